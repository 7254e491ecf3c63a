import os
import pickle
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from datamodules.errors import InputError
from datamodules.events import parallel, store
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource
from datamodules.events.store import open_store
from tests import trees
from tests.running import finish, start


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
    sources = [
        Logged(Path(folder) / f"{number}.npz", ReadOptions(**options)) for number in range(6)
    ]
    return open_store(str(folder), sources)


@pytest.fixture
def folder(tmp_path):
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


def test_parsed_once_compact_private_and_outside_the_data(folder):
    opened = prepare(folder)
    assert_right(prepare(folder))
    assert reads(folder) == 6
    assert opened.path.stat().st_size < 9.1 * 6 * 1500
    assert not opened.path.is_relative_to(folder.parent)
    assert opened.path.parent.stat().st_mode & 0o077 == 0
    assert len(pickle.dumps(opened)) < 2000  # a loader's worker maps the file itself
    assert_right(pickle.loads(pickle.dumps(opened)))


def test_source_settings_and_version_are_its_key(folder, monkeypatch):
    first, before = prepare(folder), (folder / "2.npz").stat()
    trees.write_npz(folder / "2.npz", trees.blob(3, 3))
    os.utime(folder / "2.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert prepare(folder)[2].events.tolist() == trees.blob(3, 3).tolist()
    assert not first.path.exists()
    assert prepare(folder, sensor_size=(200, 150))[0].sensor_size == (200, 150)
    monkeypatch.setattr(store, "FORMAT_VERSION", 2)
    prepare(folder, sensor_size=(200, 150))
    assert reads(folder) == 4 * 6


def test_a_killed_preparation_leaves_nothing_wrong(folder):
    finish(job(folder, DIE_AT="4.npz"), -signal.SIGKILL)
    opened = prepare(folder)
    assert_right(opened)
    assert {path.name for path in opened.path.parent.iterdir()} <= {opened.path.name, "lock"}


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
