"""What trained a network never scores as test data, whatever is done to the data afterwards."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from datamodules.events.recording import make_events
from kinespike.checkpoints import read_checkpoint
from kinespike.training import train
from tests import trees
from tests.running import FEW_SHOT, IDENTITY, QUIET, ROOT, TINY, TINY_EPISODES, fit, refusal


def clips_tested(run):
    with (run.folder / "energy.csv").open() as file:
        return {"/".join(Path(row["recording"]).parts[-2:]) for row in csv.DictReader(file)}


def retest(run, *options):
    return train("test", [f"--ckpt_path={run.best}", *QUIET, *options])


@pytest.fixture(scope="module")
def unsplit(tmp_path_factory):
    return trees.class_folders(tmp_path_factory.mktemp("unsplit"), classes=3, clips=10)


@pytest.fixture(scope="module")
def run(unsplit, tmp_path_factory):
    return fit(IDENTITY, unsplit, tmp_path_factory.mktemp("run"))


@pytest.fixture
def data(unsplit):
    return Path(shutil.copytree(unsplit, "data"))


@pytest.mark.parametrize("option", ["split_seed=1", "test_fraction=0.5", "val_fraction=0.4"])
def test_other_split_options_keep_the_split(run, option):
    assert clips_tested(retest(run, f"--data.{option}")) == clips_tested(run)


def test_added_clips_keep_the_split_and_join_training(run, data):
    for kind in range(3):
        trees.write_npz(data / f"c{kind}" / "!first.npz", trees.blob(kind, 50))
    assert clips_tested(retest(run, "--data.root=data")) == clips_tested(run)
    longer = train(
        "fit", [f"--ckpt_path={run.last}", "--data.root=data", "--trainer.max_epochs=3", *QUIET]
    )
    assert clips_tested(longer) == clips_tested(run)
    assert longer.data()["train clips"] == run.data()["train clips"] + 3
    shutil.rmtree(data)
    for kind in range(3):
        trees.write_npz(data / "test" / f"c{kind}" / "later.npz", trees.blob(kind, 50))
        trees.write_npz(data / "test" / f"c{kind}" / "new.npz", trees.blob(kind, 51))
    assert {name[3:] for name in clips_tested(retest(longer, "--data.root=data"))} == {"new.npz"}


def test_a_clip_is_known_in_another_format_and_under_other_options(run, data, capsys):
    trained = sorted({f"c0/{clip}.npz" for clip in range(10)} - clips_tested(run))
    for number, name in enumerate(trained):
        events = trees.blob(0, int(Path(name).stem))
        table = np.stack([events[field] for field in "txyp"], 1)
        path = trees.parent_made(Path("again/test/c0", f"{number}.csv"))
        np.savetxt(path, table, "%d", ",", header="t,x,y,p", comments="")
        shutil.copy(data / name, trees.parent_made(Path("moved/test", name)))
    for options in (["--data.root=again"], ["--data.root=moved", "--data.reader.time_unit=ms"]):
        assert "every test clip trained" in refusal(
            capsys, "test", f"--ckpt_path={run.best}", *options
        )


def test_a_renamed_class_is_never_novel(few_shot_run, gestures, capsys):
    shutil.copytree(gestures, "data")
    Path("data/c0").rename("data/C0")
    options = ["--data.root=data", "--data.novel_classes=null"]
    again = retest(few_shot_run, *options)
    assert again.data()["novel classes"] == ["c1", "c3", "c5"]
    assert again.metrics()["test/acc_1shot"] == few_shot_run.metrics()["test/acc_1shot"]
    Path("data/C0").rename("data/wave")
    line = refusal(capsys, "test", f"--ckpt_path={few_shot_run.best}", *options)
    assert "as 'c0', and is now in 'wave'" in line


def test_people_who_trained_cannot_test(capsys):
    cast = ["--data.people=4", "--data.test_people=2", "--data.invented=4", "--data.test_shots=[1]"]
    ways = ["--data.n_way=2", "--data.test_way=2", "--trainer.max_epochs=1"]
    run = train("fit", ["--config=simulated_gestures", *TINY, *TINY_EPISODES, *cast, *ways])
    assert "trained on person 3" in refusal(
        capsys, "test", f"--ckpt_path={run.best}", "--data.people=3"
    )


def test_other_classes_are_for_fine_tuning(run, few_shot_run, gestures, walkers, capsys):
    others = trees.class_folders(Path("others"), classes=6, clips=9, seed=7)
    for folder in list(others.iterdir()):
        folder.rename(others / f"new {folder.name}")
    for trained in (run, few_shot_run):
        options = [f"--ckpt_path={trained.last}", "--data.root=others", "--data.novel_classes=null"]
        assert "--init_from" in refusal(capsys, "fit", *options, "--trainer.max_epochs=9")

    frozen = [f"--init_from={run.best}", "--model.learning_rate=1e-12"]
    before, after = (
        read_checkpoint(each.best)["state_dict"]
        for each in (run, fit(IDENTITY, others, "tuned", *frozen))
    )
    first = "encoder.network.blocks.0.conv.weight"
    torch.testing.assert_close(after[first], before[first])


def test_fine_tuning_inherits_the_record(run, unsplit, few_shot_run, gestures, capsys):
    tuned = fit(IDENTITY, unsplit, "tuned", f"--init_from={run.best}", "--data.split_seed=5")
    assert clips_tested(tuned) == clips_tested(run)

    origin = f"--init_from={few_shot_run.best}"
    tuned = fit(FEW_SHOT, gestures, "few", origin, "--data.split_seed=5")
    assert tuned.data()["novel classes"] == ["c1", "c3", "c5"]
    named = [f"--data.root={gestures}", "--data.novel_classes=[c0,c1,c3]"]
    assert "was trained on c0" in refusal(capsys, "fit", *FEW_SHOT, origin, *named)


def test_a_checkpoint_with_no_record_keeps_its_split_options(gestures, capsys):
    old = Path(shutil.copy(ROOT / "tests/formats/1/identity.ckpt", "old.ckpt"))
    saved = torch.load(old)
    saved["kinespike"]["config"]["data"]["init_args"]["root"] = str(gestures)
    torch.save(saved, old)
    assert "--data.split_seed must stay" in refusal(
        capsys, "test", f"--ckpt_path={old}", "--data.split_seed=1"
    )


def test_files_that_state_no_sensor_get_trainings():
    def walk(kind, seed, left):
        events = trees.blob(kind, seed)
        return make_events(events["t"], events["x"] + left, events["y"], events["p"])

    for kind in range(6):
        for seed in range(7):
            trees.write_npz(Path(f"data/c{kind}/{seed}.npz"), walk(kind, seed, 210 * (seed == 0)))
    run = fit(FEW_SHOT, "data", "run")

    def embedding():
        options = [f"--ckpt_path={run.best}", "--data.root=new", *QUIET]
        return np.load(train("predict", options).folder / "embeddings.npz")["embeddings"][0]

    trees.write_npz(Path("new/a.npz"), walk(0, 9, 0))
    alone = embedding()
    trees.write_npz(Path("new/b.npz"), walk(0, 8, 900))
    assert alone.any()
    assert np.array_equal(embedding(), alone)
    trees.write_npz(Path("new/a.npz"), walk(0, 9, 0), width=346, height=260)
    assert np.array_equal(embedding(), alone)
