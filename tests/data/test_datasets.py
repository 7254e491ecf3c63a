"""The three published datasets, on trees in their exact layouts."""

import shutil

import numpy as np
import pytest
import torch

from datamodules.casia_b import CasiaB
from datamodules.catalogue import labels_of
from datamodules.clip_set import View
from datamodules.errors import InputError
from datamodules.gait import DvsGait
from datamodules.gesture import GestureClassification, GestureFewShot, read_labels
from kinespike.training import train
from tests import trees
from tests.running import QUIET, TINY, TINY_EPISODES, call, fit, refusal


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return trees.gesture_original(tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="module")
def tonic_copy(tmp_path_factory):
    return trees.gesture_tonic(tmp_path_factory.mktemp("tonic") / "DVSGesture").parent


def fit_then_test(config, root, tmp_path, *options):
    run = fit([f"--config={config}", *TINY], root, tmp_path / "run", *options)
    tested = train("test", [f"--ckpt_path={run.best}", *QUIET]).metrics()
    assert tested.items() <= run.metrics().items()
    return run


def test_both_copies_of_the_gestures_give_the_same_frames(original, tonic_copy):
    modules = [GestureFewShot(root=str(root), download=False) for root in (original, tonic_copy)]
    for loader in ("train_dataloader", "val_dataloader", "test_dataloader"):
        torch.manual_seed(0)
        for module in modules:
            module.n_shot = module.n_query = 1
        first, second = (next(iter(getattr(module, loader)()))[0] for module in modules)
        assert first.any()
        assert torch.equal(first, second)
    assert [len(module.entries) for module in modules] == [14 * 11 - 1] * 2


@pytest.mark.parametrize("split_seed", range(3))
def test_no_person_or_class_crosses_a_gesture_split(split_seed, original):
    train_, val, test = GestureFewShot(
        root=str(original), download=False, split_seed=split_seed
    ).splits.values()
    people = [{entry.person for entry in split} for split in (train_, val, test)]
    assert people[2] == {"user24", "user25", "user29"}
    assert people[0] | people[1] == {"user01", "user02", "user03", "user04"}
    assert people[1] and not people[0] & people[1]  # noqa: PT018
    assert (len(labels_of(train_)), len(labels_of(test)), len(labels_of(train_ + val + test))) == (
        6,
        5,
        11,
    )


def test_the_published_class_splits_stay(original):
    from tests.running import ROOT

    page = (ROOT / "docs" / "datasets.md").read_text()
    for split_seed in range(3):
        novel = GestureFewShot(
            root=str(original), download=False, split_seed=split_seed
        ).describe()["novel classes"]
        assert f"| {split_seed} | {', '.join(novel)} |" in page


def test_gesture_config(tonic_copy, tmp_path):
    run = fit_then_test("gesture", tonic_copy, tmp_path, *TINY_EPISODES, "--data.download=false")
    assert {"test/acc_1shot", "test/acc_5shot_ci95"} <= run.metrics().keys()
    assert len(run.data()["novel classes"]) == 5


def test_eleven_classes_keep_both_arm_rolls(original, tmp_path):
    run = fit_then_test("gesture_11", original, tmp_path, "--data.download=false")
    assert (len(run.data()["classes"]), run.data()["test clips"]) == (11, 6 * 12)
    rolls = [
        entry
        for entry in GestureClassification(root=str(original), download=False).entries
        if entry.label == "arm_roll"
    ]
    assert len(rolls) == 2 * 14


def test_the_default_root_is_fetched_into_but_a_mistyped_one_is_not(tonic_copy, monkeypatch):
    def fetch(archive, root):
        shutil.copytree(tonic_copy / "DVSGesture" / archive.name, root / archive.name)

    monkeypatch.setattr("datamodules.gesture.fetch", fetch)
    assert len(GestureFewShot().catalogue()) == 14 * 11 - 1
    with pytest.raises(InputError, match="dtaa is not a folder"):
        GestureFewShot(root="dtaa/DVSGesture").catalogue()


def test_label_files(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text(
        "\ufeffclass;startTime_usec;endTime_usec\r\n\r\n8;30;50\r\n1;0;35\r\n8;10;20\r\n"
    )
    assert read_labels(path) == [
        ("hand_clapping", 0, 35),
        ("arm_roll", 10, 20),
        ("arm_roll", 30, 50),
    ]
    path.write_text("class,start,end\n1,0,35\n12,40,50\n")
    with pytest.raises(InputError, match="line 3"):
        read_labels(path)


def test_a_missing_trial_is_named(original, tmp_path):
    shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns("user25_lab.aedat"))
    with pytest.raises(InputError, match=r"user25_lab\.aedat is missing"):
        GestureFewShot(root=str(tmp_path / "copy"), download=False).catalogue()


@pytest.mark.parametrize(
    ("inner", "splits", "subset"),
    [
        ("DVS128-Gait-Day/origin", ("train", "test"), "day"),
        ("", ("train (1)", "test"), "day"),
        ("DVS128-Gait-Night", ("indoor_night1", "indoor_night2"), "night"),
    ],
)
def test_gait_config(inner, splits, subset, tmp_path):
    trees.gait_tree(tmp_path / "data" / inner, splits)
    data = fit_then_test("gait", tmp_path / "data", tmp_path, f"--data.subset={subset}").data()
    assert data["classes"] == ["0", "1", "10"]
    assert (data["train clips"], data["val clips"], data["test clips"]) == (9, 3, 12)
    assert ["22(1).txt" in line for line in data["skipped"]] == [True]
    module = DvsGait(root=str(tmp_path / "data"), subset=subset)
    assert (
        module.store[module.rows[module.splits["test"][0].source]].events.tolist()
        == trees.blob(0, 101, 400).tolist()
    )


@pytest.mark.parametrize(
    ("config", "advice"), [("gait", "github.com/zhangxiann"), ("casia_b", "001-nm-01-090.avi")]
)
def test_missing_data_says_where_to_get_it(config, advice, capsys):
    assert advice in refusal(capsys, "fit", "--config", config, "--data.root", "nowhere")


@pytest.mark.parametrize("form", ["video", "silhouettes", "vid2e"])
def test_casia_config(form, tmp_path):
    root = trees.casia_tree(tmp_path / "casia", form)
    run = fit_then_test("casia_b", root, tmp_path)
    metrics, data = run.metrics(), run.data()
    for condition in ("nm", "bg", "cl"):
        assert metrics[f"test/acc_{condition}"] == pytest.approx(
            (metrics[f"test/acc_{condition}_018"] + metrics[f"test/acc_{condition}_090"]) / 2
        )
    assert (data["train clips"] + data["val clips"], data["test clips"]) == (22, 35)
    assert "005-nm-02-090: missing" in data["skipped"]
    assert sum(line.endswith("blank") for line in data["skipped"]) == 1

    module = CasiaB(root=str(root))
    assert all(
        "nm-0" in entry.source.name and "nm-05" not in entry.source.name
        for entry in module.splits["train"] + module.splits["val"]
    )
    assert module.clips("test").batch(np.arange(1)).frames.shape == (
        1,
        128,
        1,
        160,
        120,
    )


def test_convert_mirrors_a_tree_and_resumes(tmp_path, capsys):
    source, converted = (
        trees.casia_tree(tmp_path / "casia", "silhouettes", subjects=[5]),
        tmp_path / "events",
    )
    call("convert", source, converted)
    listed = (converted / "skipped.txt").read_text()
    assert "005-nm-02-018: missing" in listed
    assert "005/bg-01/018: blank" in listed
    (converted / "005" / "cl-01" / "090.npz").unlink()
    capsys.readouterr()
    call("convert", source, converted)
    assert "1 converted, 16 up to date" in capsys.readouterr().out

    direct, stored = (CasiaB(root=str(root)).clips("test") for root in (source, converted))
    assert [direct.recording(View(index)).events.tolist() for index in range(11)] == [
        stored.recording(View(index)).events.tolist() for index in range(11)
    ]


def test_convert_overwrites_nothing_of_the_users(tmp_path, capsys):
    video, precious = (
        trees.write_video(tmp_path / "walk.avi", trees.silhouettes(1, 0)),
        trees.write_npz(tmp_path / "mine.npz", trees.blob(0, 0)),
    )
    before = precious.read_bytes()
    assert "not overwritten" in refusal(capsys, "convert", video, precious)
    assert precious.read_bytes() == before


def test_our_recipes_lie_over_the_papers_configs(tonic_copy, tmp_path):
    gait = trees.gait_tree(tmp_path / "gait", ("train", "test"))
    for config, overlay, root, options in (
        ("gesture", "tuned_few_shot", tonic_copy, TINY_EPISODES),
        ("gait", "tuned_identity", gait, []),
        ("casia_b", "tuned_identity", trees.casia_tree(tmp_path / "casia", "vid2e"), []),
    ):
        configs = [f"--config={config}", f"--config={overlay}", *QUIET, "--trainer.max_epochs=2"]
        run = fit(configs, root, tmp_path / "runs" / config, *options)
        tested = train("test", [f"--ckpt_path={run.best}", *QUIET]).metrics()
        assert tested["energy/conv1/synops"] > 0
        assert tested.items() <= run.metrics().items()
