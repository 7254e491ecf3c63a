import os
import pickle
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from datamodules.errors import InputError
from datamodules.events import parallel
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource
from datamodules.store import cache, index, open_store, preparing
from tests import trees
from tests.running import call, finish, refusal, start


@dataclass(frozen=True)
class Logged(FileSource):
    """Notes each read beside the file, and dies at the file that DIE_AT names."""

    def read(self):
        with (self.path.parent / "reads.log").open("a") as log:
            log.write(f"{self.path.name}\n")
        if os.environ.get("DIE_AT") == self.path.name:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().read()


def prepare(folder, **options):
    sources = [Logged(path, ReadOptions(**options)) for path in sorted(Path(folder).glob("*.npz"))]
    return open_store(str(folder), sources)


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KINESPIKE_CACHE", str(tmp_path_factory.mktemp("cache")))
    return trees.class_folders(tmp_path, classes=1, clips=6) / "c0"


def reads(folder):
    return len((folder / "reads.log").read_text().split())


def assert_right(opened):
    assert [opened[number].events.tolist() for number in range(len(opened))] == [
        trees.blob(0, number).tolist() for number in range(6)
    ]


def job(folder, **environment):
    return start(
        [
            sys.executable,
            "-c",
            f"from tests.data.test_store import prepare; prepare({str(folder)!r})",
        ],
        **environment,
    )


def stored_files():
    return list(Path(os.environ["KINESPIKE_CACHE"]).rglob("*.events"))


def test_parsed_once_compact_private_and_outside_the_data(folder):
    opened = prepare(folder)
    assert_right(prepare(folder))
    assert reads(folder) == 6
    assert sum(path.stat().st_size for path in stored_files()) == 9 * 6 * 1500
    assert all(path.parent.stat().st_mode & 0o077 == 0 for path in stored_files())
    assert len(pickle.dumps(opened)) < 5000  # a loader's worker reads the files itself
    assert_right(pickle.loads(pickle.dumps(opened)))


def test_only_what_changed_is_parsed_again(folder, monkeypatch):
    prepare(folder)
    (folder / "1.npz").chmod(0o600)
    (folder / "3.npz").touch()
    (folder / "5.npz").rename(folder / "5_renamed.npz")
    assert_right(prepare(folder, contrast=0.3))  # which bears on video alone
    assert reads(folder) == 6

    before = (folder / "2.npz").stat()
    trees.write_npz(folder / "2.npz", trees.blob(3, 3))
    os.utime(folder / "2.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    trees.write_npz(folder / "6.npz", trees.blob(4, 4))
    assert prepare(folder)[2].events.tolist() == trees.blob(3, 3).tolist()
    assert (reads(folder), len(stored_files())) == (8, 7)

    assert prepare(folder, sensor_size=(200, 150))[0].sensor_size == (200, 150)
    monkeypatch.setattr(index, "FORMAT_VERSION", 99)
    prepare(folder)
    assert (reads(folder), len(stored_files())) == (8 + 7 + 7, 7)


def test_no_clip_outlives_its_file_past_the_next_use_of_any_store(folder, tmp_path):
    other = trees.class_folders(tmp_path / "other", classes=1, clips=1, seed=1) / "c0"
    older_release = cache.store_folder("unknown") / "whole.events"
    trees.parent_made(older_release).write_bytes(b"events")
    prepare(folder)
    prepare(folder, sensor_size=(200, 150))
    (folder / "0.npz").unlink()
    prepare(other)
    gone = trees.blob(0, 0)["x"]
    assert len(stored_files()) == 2 * 5 + 1
    assert not any(
        np.array_equal(np.fromfile(path, "<i2,<i2,<i4,u1")["f0"], gone) for path in stored_files()
    )
    shutil.rmtree(folder)
    prepare(other)
    assert len(stored_files()) == 1


def test_stores_are_listed_and_cleared(folder, tmp_path, capsys):
    other = trees.class_folders(tmp_path / "other", classes=1, clips=2, seed=1) / "c0"
    opened = prepare(folder)
    prepare(other)
    call("store", "list")
    (line,) = [line for line in capsys.readouterr().out.splitlines() if f"{folder} " in line]
    assert line.replace("│", " ").split() == [str(folder), "6", "0.1"]

    assert "no store" in refusal(capsys, "store", "clear", tmp_path / "nowhere")
    call("store", "clear", folder)
    assert len(stored_files()) == 2
    assert_right(opened)  # a job that was using it goes on
    call("store", "clear")
    assert not stored_files()


def test_a_cache_that_cannot_be_written_is_no_obstacle(folder, monkeypatch):
    monkeypatch.setenv("KINESPIKE_CACHE", str(folder / "0.npz" / "cache"))
    assert_right(prepare(folder))


def test_the_same_events_have_one_digest_in_any_order_and_others_another(folder):
    events = trees.blob(0, 0)
    events["t"] -= events["t"] % 1000
    trees.write_npz(folder / "0.npz", events)
    trees.write_npz(folder / "1.npz", events[np.lexsort([events["x"], events["t"]])])
    events["p"][700] ^= 1
    trees.write_npz(folder / "2.npz", events)
    first, second, *others = (clip.summary.events_digest for clip in prepare(folder).clips)
    assert first == second
    assert len({first, *others}) == 5


def test_an_interrupted_preparation_goes_on_and_leaves_nothing_wrong(folder, monkeypatch):
    finish(job(folder, DIE_AT="2.npz"), -signal.SIGKILL)
    good = (folder / "4.npz").read_bytes()
    (folder / "4.npz").write_bytes(b"junk")
    monkeypatch.setattr(preparing, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(InputError):
        prepare(folder)
    before = reads(folder)
    (folder / "4.npz").write_bytes(good)
    assert_right(prepare(folder))
    assert reads(folder) == before + 2
    assert len(list(stored_files()[0].parent.iterdir())) == 6 + 1


def test_two_jobs_at_once_prepare_once(folder):
    for process in [job(folder), job(folder)]:
        finish(process)
    assert_right(prepare(folder))
    assert reads(folder) == 6


def test_workers_keep_the_order_and_name_a_bad_file(folder, monkeypatch):
    monkeypatch.setattr(parallel, "SECONDS_BEFORE_WORKERS", 0)
    sources = [FileSource(folder / f"{number}.npz", ReadOptions()) for number in range(6)]
    assert_right(open_store(str(folder), sources))
    (folder / "4.npz").write_bytes(b"junk")
    with pytest.raises(InputError, match=r"4\.npz"):
        open_store(str(folder), sources)


def test_a_clip_too_long_for_its_clock_is_refused(folder):
    trees.write_npz(folder / "0.npz", trees.blob(0, 0, span_us=2**32))
    with pytest.raises(InputError, match=r"0\.npz.*limit for one clip"):
        prepare(folder, time_unit="us")


@pytest.mark.parametrize("tick", [1, 20_000])
def test_a_window_of_a_long_clip_has_exactly_its_events(tick, tmp_path):
    """With long ticks, one time runs across many of the events that the search remembers."""
    rng = np.random.default_rng(0)
    events = trees.blob(0, 0, count=20_000, span_us=100_000)
    events["t"] -= events["t"] % tick
    trees.write_npz(tmp_path / "long.npz", events)
    store = prepare(tmp_path)
    for begin, span in (tick * rng.integers([0, 1], 100_000 // tick, (50, 2))).tolist():
        expected = events[(events["t"] >= begin) & (events["t"] < begin + span)]
        expected["t"] -= begin
        found = store.window(0, span, lambda *_, begin=begin: begin)
        assert found.events.tolist() == expected.tolist()
