"""Every command reads a file the same way, and says what it passes over."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from datamodules.events.layout import labelled_recordings
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording
from datamodules.folder import FolderIdentity
from datamodules.gait import DvsGait
from kinespike.recognition import Recognizer
from tests import trees
from tests.running import IDENTITY, call, fit, refusal


def output(capsys, *arguments):
    capsys.readouterr()
    call(*arguments)
    return "".join(capsys.readouterr())


def test_a_dvs128_gait_file_is_upright_everywhere(few_shot_run, capsys, monkeypatch):
    root = trees.gait_tree(Path("DVS128-Gait-Day/origin"), ("train", "test"))
    path, upright = root / "test/0/1.txt", trees.blob(0, 101, 400)
    for data in (DvsGait(root=str(root)), FolderIdentity(root=str(root))):
        (source,) = [
            entry.source for entry in data.catalogue() if entry.source.name.endswith(str(path))
        ]
        assert np.array_equal(source.read().events, upright)

    call("convert", path, "converted.npz")
    assert np.array_equal(read_recording("converted.npz").events, upright)

    drawn = {}
    monkeypatch.setattr(
        "kinespike.report.drawing.draw_recordings", lambda clips, _: drawn.update(clips)
    )
    call("inspect", path, "--draw=picture.png")
    assert np.array_equal(drawn[str(path)].events, upright)

    # A clip scores 1 against itself alone.
    dense = trees.blob(1, 0)
    example = Path("DVS128-Gait-Day/examples/ada/1.txt")
    trees.write_gait_text(example, dense)
    call("enroll", "--ckpt_path", few_shot_run.best, "--examples", example.parents[1], "--out=r")
    assert Recognizer.load("r").recognize(Recording.of(dense, (128, 128))).score > 0.999
    assert json.loads(output(capsys, "recognize", "r", example, "--json"))["score"] > 0.999


def test_every_command_lists_what_it_skips(few_shot_run, capsys):
    root = trees.class_folders(Path("data"), classes=2, clips=3)
    (root / "c1/take.bag").write_bytes(b"#ROSBAG")
    for command in (
        ["inspect", root],
        ["convert", root, "events"],
        ["enroll", "--ckpt_path", few_shot_run.best, "--examples", root, "--out=r"],
        ["recognize", "r", root],
    ):
        assert "c1/take.bag: not a kind of recording" in output(capsys, *command), command[0]
    run = fit(IDENTITY, root, "run", "--trainer.max_epochs=1", "--data.val_fraction=0")
    assert "c1/take.bag: not a kind of recording" in (run.folder / "data.json").read_text()


def test_train_set_and_test_set_are_splits():
    for name in ("train_set", "test_set"):
        trees.class_folders(Path("data", name), classes=2, clips=1)
    found = {(clip.split, clip.label) for clip in labelled_recordings(Path("data"))[0]}
    assert found == {("train", "c0"), ("train", "c1"), ("test", "c0"), ("test", "c1")}


def test_names_that_are_not_utf_8(few_shot_run, capsys):
    name, shown = os.fsdecode(b"Jos\xe9"), "Jos\\xe9"
    try:
        root = Path(f"all {name}")
        clip = trees.write_npz(root / name / f"{name}.npz", trees.blob(1, 0))
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    out = f"{name}.ksr"
    for command in (
        ["inspect", root, "--draw", f"{name}.png"],
        ["convert", root, f"{name} events"],
        ["enroll", "--ckpt_path", few_shot_run.best, "--examples", root, "--out", out],
        ["recognize", out, clip],
    ):
        assert shown in output(capsys, *command), command[0]
    assert "knows 0 names" in output(capsys, "enroll", "--out", out, "--remove", name)
    clip.write_bytes(b"")
    assert f"{shown}.npz: it is empty" in refusal(capsys, "inspect", clip)
