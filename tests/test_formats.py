"""Files that each release wrote, from the data of `trees`. They are never written again."""

import json
from pathlib import Path

import pytest

from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording
from kinespike.recognition import Recognizer
from kinespike.training import train
from tests import trees
from tests.running import QUIET

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda path: path.name
)


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", ["few_shot", "identity", "tuned_few_shot", "tuned_identity"])
def test_checkpoints_test_and_resume(folder, name, gestures):
    options = [f"--ckpt_path={folder / name}.ckpt", f"--data.root={gestures}", *QUIET]
    metrics, saved = train("test", options).metrics(), expected(folder, name)
    assert {key: metrics[key] for key in saved} == pytest.approx(saved, rel=1e-3)
    history = train("fit", [*options, "--trainer.max_epochs=7"]).folder / "history.csv"
    assert [line.split(",")[0] for line in history.read_text().splitlines()[1:]] == list("1234567")


def test_recognizers(folder):
    clip = Recording.of(trees.blob(3, 5), (128, 128))
    label, score = Recognizer.load(folder / "recognizer.ksr").recognize(clip)
    assert (label, score) == ("c3", pytest.approx(expected(folder, "recognizer"), abs=1e-2))


def test_converted_events(folder):
    recording = read_recording(folder / "events.npz")
    assert recording.events.tolist() == trees.blob(0, 0, 50).tolist()
    assert (recording.sensor_size, recording.assumptions) == ((130, 129), ())
