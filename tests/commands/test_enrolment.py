"""What a recogniser's file holds, and keeps."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from datamodules.errors import InputError
from datamodules.events import files
from datamodules.events.recording import Recording
from kinespike.recognition import Recognizer
from kinespike.recognition.spotting import FEATURES
from tests import trees
from tests.running import ROOT, call

VERSION_1 = ROOT / "tests/formats/1/recognizer.ksr"


def clip(kind, seed=0):
    return Recording.of(trees.blob(kind, seed), (128, 128))


@pytest.fixture
def saved(few_shot_run):
    recognizer = Recognizer.from_checkpoint(few_shot_run.best)
    recognizer.enroll("wave", clip(1))
    recognizer.enroll("clap", clip(3))
    recognizer.save("saved")
    return Path("saved")


def test_reader_options_apply_to_one_call(saved):
    before, events = Recognizer.load(saved), trees.blob(5, 0)
    events["t"] //= 1000
    trees.write_npz(Path("more/salute/1.npz"), events)
    call("enroll", "--out", saved, "--examples=more", "--time_unit=ms")
    after, path = Recognizer.load(saved), trees.write_npz(Path("clip.npz"), trees.blob(1, 0))
    assert after.read_options == before.read_options
    assert after.recognize(path) == before.recognize(path)
    assert after.recognize(clip(5)).label == "salute"


@pytest.mark.parametrize("is_new", [False, True])
def test_two_enrolls_at_once_keep_both_names(is_new, saved, few_shot_run, monkeypatch):
    start = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(files, "report_skipped", lambda _: start.wait())
    options = ["--out=new", f"--ckpt_path={few_shot_run.best}"] if is_new else ["--out=saved"]
    for name in ("ada", "ben"):
        trees.write_npz(Path(name, name, "1.npz"), trees.blob(0, 0))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: call("enroll", "--examples", name, *options), ("ada", "ben")))
    assert {"ada", "ben"} <= set(Recognizer.load("new" if is_new else saved).names)


def test_saving_keeps_what_another_changed_meanwhile(saved):
    ours, theirs = Recognizer.load(saved), Recognizer.load(saved)
    theirs.enroll("ada", clip(0))
    theirs.remove("wave")
    theirs.threshold = 0.5
    theirs.save(saved)
    ours.enroll("ben", clip(2))
    ours.remove("clap")
    ours.save(saved)
    theirs.save(saved)
    for recognizer in (ours, theirs, Recognizer.load(saved)):
        assert (recognizer.names, recognizer.threshold) == (["ada", "ben"], 0.5)


def test_changes_that_clash_are_refused(saved, identity_run):
    ours, theirs = Recognizer.load(saved), Recognizer.load(saved)
    ours.enroll("ada", clip(0))
    theirs.enroll("Ada", clip(2))
    for other, cause in (
        (theirs, "enrolled already"),
        (Recognizer.from_checkpoint(identity_run.best), "another network"),
    ):
        other.save(saved)
        before = saved.read_bytes()
        with pytest.raises(InputError, match=f"changed meanwhile.*{cause}"):
            ours.save(saved)
        assert saved.read_bytes() == before


def test_removing_through_a_link_changes_the_private_file(saved):
    saved.chmod(0o600)
    Path("link").symlink_to(saved)
    call("enroll", "--out=link", "--remove=wave")
    assert Recognizer.load(saved).names == ["clap"]
    assert saved.stat().st_mode & 0o777 == 0o600


def test_names_that_only_look_different_are_one(saved):
    recognizer = Recognizer.load(saved)
    recognizer.enroll("Zo\u00eb", clip(0))
    with pytest.raises(InputError, match="enrolled already"):
        recognizer.enroll("zoe\u0308 ", clip(2))
    recognizer.remove("ZOE\u0308")
    assert recognizer.names == ["wave", "clap"]


def test_a_name_takes_two_bytes_a_feature_and_a_few_templates(saved):
    recognizer, before = Recognizer.load(saved), saved.stat().st_size
    for number in range(10):
        recognizer.enroll(f"n{number}", [clip(number, seed) for seed in range(10)])
    answers = [recognizer.recognize(clip(kind, 9)) for kind in range(10)]
    recognizer.save(saved)
    features = len(torch.load(saved, weights_only=True)["calibration"]["centre"])
    assert saved.stat().st_size - before < 10 * (2 * features + 5 * 6 * 2 * FEATURES + 200)
    loaded = Recognizer.load(saved)
    assert [loaded.recognize(clip(kind, 9)) for kind in range(10)] == answers


def test_negative_examples_are_unknown_and_are_kept(saved):
    recognizer = Recognizer.load(saved)
    recognizer.threshold = -1
    assert recognizer.recognize(clip(5, 1)).label is not None
    recognizer.ignore(clip(5))
    recognizer.save(saved)
    recognizer = Recognizer.load(saved)
    recognizer.ignore([clip(7)])
    labels = [recognizer.recognize(clip(kind, 1)).label for kind in (1, 3, 5, 7)]
    assert (labels, recognizer.names) == (["wave", "clap", None, None], ["wave", "clap"])


def test_version_1_keeps_its_names_and_reads_video_at_full_size():
    content = torch.load(VERSION_1, weights_only=True)
    content["examples"]["C3"] = next(iter(content["examples"].values()))
    torch.save(content | {"threshold": 80}, "old")
    Recognizer.load("old").save("new")
    recognizer = Recognizer.load("new")
    assert recognizer.names == list(content["examples"])
    assert (recognizer.read_options.video_side, recognizer.threshold) == (4096, 1)
    recognizer.remove("C3")
    assert "c3" in recognizer.names
