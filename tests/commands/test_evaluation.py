"""What a whole test writes, against the recogniser and against sums made here."""

import base64
import csv
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kinespike.recognition import Recognizer
from kinespike.training import train
from tests import trees
from tests.running import FEW_SHOT, IDENTITY, QUIET, fit


def clips_of(run):
    with (run.folder / "clips.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def unseen(walkers, tmp_path_factory):
    """Two unseen people. One of c3's probes shows c4."""
    folder = tmp_path_factory.mktemp("unseen")
    root = Path(shutil.copytree(walkers, folder / "data"))
    trees.write_npz(root / "test/c3/odd.npz", trees.blob(4, 77))
    options = "--data.novel_classes=[c3,c4]", "--trainer.max_epochs=6", "--report=true"
    return root, fit(IDENTITY, root, folder / "run", *options)


def test_strangers_fare_as_with_a_recognizer(unseen):
    root, run = unseen
    named, accepted = [], []
    for name in ("c3", "c4"):
        recognizer = Recognizer.from_checkpoint(run.best)
        recognizer.enroll(name, sorted((root / "train" / name).iterdir()))
        for probe in root.glob("test/c[34]/*"):
            is_named = recognizer.recognize(probe).label == name
            (named if probe.parent.name == name else accepted).append(is_named)
    metrics = run.metrics()
    assert any(named)
    assert any(accepted)
    assert metrics["test/known_named"] == pytest.approx(np.mean(named))
    assert metrics["test/strangers_accepted"] == pytest.approx(np.mean(accepted))


def test_each_clip_has_its_truth_and_both_answers(unseen):
    _, run = unseen
    rows, metrics = clips_of(run), run.metrics()
    known = [row for row in rows if row["truth"] < "c3"]
    assert metrics["test/acc"] == np.mean([row["answer"] == row["truth"] for row in known])
    assert [row["answer"] for row in rows if row["role"] == "example"] == [""] * 12
    wrong = [row for row in rows if row["baseline_answer"] not in ("", row["truth"])]
    assert [(Path(row["recording"]).name, row["baseline_answer"]) for row in wrong] == [
        ("odd.npz", "c4")
    ]
    expected = {
        "baseline/acc": 1,
        "baseline/rank1": 6 / 7,
        "chance/acc": 1 / 3,
        "chance/rank1": 0.5,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_the_report_plays_a_mistake_beside_its_nearest_example(unseen):
    page = unseen[1].report.read_text()
    assert re.search(r"taken for c4 <small>test/c3/odd.npz((?!taken).)*train/c4/", page, re.DOTALL)
    gifs = re.findall(r'data:image/gif;base64,([^"]+)', page)
    assert 2 <= len(gifs) <= 16
    assert Image.open(io.BytesIO(base64.b64decode(gifs[0]))).n_frames > 8


def test_the_cost_around_the_network(unseen):
    """1,500 events make 8 frames of 16x16, and those 8 steps of 16 channels of 4x4."""
    cost = unseen[1].cost()
    assert cost["preprocessing_operations"] == 1500 + 8 * 16 * 16
    assert (cost["readout_operations"], cost["matching_operations"]) == (8 * 256, 2 * 256)
    assert min(cost[f"{step}_ms"] for step in ("preprocessing", "network", "matching")) > 0


def test_other_data_has_the_checkpoints_threshold(unseen, tmp_path):
    for kind in (6, 7):
        for clip in range(5):
            trees.write_npz(tmp_path / f"others/p{kind}/{clip}.npz", trees.blob(kind, clip))
    options = [f"--ckpt_path={unseen[1].best}", f"--data.root={tmp_path / 'others'}", *QUIET]
    metrics = train("test", [*options, "--data.novel_classes=null"]).metrics()
    assert {"test/strangers_accepted", "baseline/rank1"} <= metrics.keys()
    assert not {"test/acc", "baseline/strangers_accepted"} & metrics.keys()


def test_known_people_add_episodes_by_a_new_person(tmp_path):
    for kind in range(6):
        for clip in range(12):
            trees.write_npz(
                tmp_path / f"data/c{kind}/s{clip % 6}_{clip}.npz", trees.blob(kind, clip)
            )
    people = r"--data.person_pattern=(s\d)_", "--data.held_out_people=[s0,s1,s2]"
    run = fit(FEW_SHOT, tmp_path / "data", tmp_path / "run", *people)
    metrics = run.metrics()
    assert metrics["baseline/acc_1shot_new_person"] == 1
    assert metrics["chance/acc_1shot_new_person"] == 1 / 3
    assert "test/acc_5shot" in metrics
    assert "test/acc_5shot_new_person" not in metrics  # two others have four clips
    assert {row["person"] for row in clips_of(run)} == {"s0", "s1", "s2"}
