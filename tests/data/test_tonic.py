"""tonic's own dataset classes, on small trees in their layouts."""

import shutil

import numpy as np
import pytest
import tonic

from datamodules.errors import InputError
from datamodules.store.cache import prune_stores, store_folder
from datamodules.tonic_data import TonicClasses, TonicFewShot
from kinespike.training import train
from tests import trees
from tests.running import QUIET, fit

NMNIST = "tonic.datasets.NMNIST"


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    calls = []
    monkeypatch.setattr(tonic.Dataset, "download", lambda dataset: calls.append(dataset))
    return calls


def digit(kind, seed):
    return trees.blob(kind, seed, 300, 300_000, size=34)


def write_bin(path, events):
    t, x, y, p = (events[name].astype(int) for name in "txyp")
    rows = np.stack([x, y, p << 7 | t >> 16, t >> 8 & 255, t & 255], 1)
    trees.parent_made(path).write_bytes(rows.astype(np.uint8).tobytes())


def nmnist(root):
    for split, seeds in (("Train", range(6)), ("Test", range(6, 9))):
        for kind in range(4):
            for seed in seeds:
                write_bin(root / f"NMNIST/{split}/{kind}/{seed:05}.bin", digit(kind, seed))
    return str(root)


def stored(data):
    return len(list(store_folder(data.origin()).glob("*.events")))


def test_nmnist_has_its_splits_classes_and_events(tmp_path, downloads):
    data = TonicClasses(root=nmnist(tmp_path), dataset=NMNIST)
    assert data.classes == ["0 - zero", "1 - one", "2 - two", "3 - three"]
    assert [len(split) for split in data.splits.values()] == [20, 4, 12]
    clips = data.clips("test")
    first = clips.store[clips.rows[0]]
    assert sorted(first.events.tolist()) == sorted(digit(0, 6).tolist())
    assert first.sensor_size == clips.preprocessing.sensor_size == (34, 34)
    assert not downloads
    inner = TonicClasses(root=f"{tmp_path}/NMNIST", dataset=tonic.datasets.NMNIST)
    assert inner.fingerprint == data.fingerprint
    saccade = {"class_path": NMNIST, "init_args": {"first_saccade_only": True}}
    assert TonicClasses(root=str(tmp_path), dataset=saccade).store[0].span_us <= 100_000


def test_dvs_gesture_has_its_users_and_equals_our_own_reading(tmp_path):
    from datamodules.gesture import GestureClassification

    root = trees.gesture_tonic(tmp_path / "DVSGesture")
    for litter in list(root.rglob(".*")):
        litter.unlink()
    data = TonicFewShot(root=str(tmp_path), dataset="tonic.datasets.DVSGesture")
    assert {entry.person for entry in data.splits["test"]} == {"user24", "user25", "user29"}
    assert "Arm roll" in data.classes
    own = GestureClassification(root=str(root))
    for entry in own.entries[:11]:
        (same,) = (each for each in data.entries if each.source.path == entry.source.path)
        theirs, ours = data.store[data.rows[same.source]], own.store[own.rows[entry.source]]
        assert np.abs(theirs.events["t"] - ours.events["t"]).max() <= 1  # tonic rounds down
        assert theirs.events[["x", "y", "p"]].tolist() == ours.events[["x", "y", "p"]].tolist()


def test_a_dataset_with_no_splits_classes_or_sensor(tmp_path):
    for kind, name in enumerate(("ant", "bee")):
        for seed in range(5):
            write_bin(tmp_path / f"NCALTECH101/Caltech101/{name}/{seed}.bin", digit(kind, seed))
    data = TonicClasses(root=str(tmp_path), dataset="tonic.datasets.NCALTECH101")
    assert data.classes == ["ant", "bee"]
    assert [len(split) for split in data.splits.values()] == [6, 2, 2]
    assert next(iter(data.test_dataloader())).frames.any()


def test_the_store_drops_clips_whose_files_are_gone(tmp_path):
    data = TonicClasses(root=nmnist(tmp_path), dataset=NMNIST)
    assert len(data.store) == stored(data) == 36
    (tmp_path / "NMNIST/Train/0/00000.bin").unlink()
    prune_stores()
    assert stored(data) == len(TonicClasses(root=str(tmp_path), dataset=NMNIST).store) == 35


def test_so_it_does_for_a_dataset_that_names_no_files(tmp_path):
    def opened():
        return TonicClasses(root=str(tmp_path), dataset="tonic.datasets.POKERDVS")

    for seed in range(12):
        events = digit(seed % 2, seed)
        folder = f"POKERDVS/pips_{'train' if seed < 8 else 'test'}/{['cl', 'he'][seed % 2]}"
        table = np.stack([events[name] for name in "txyp"], 1)
        np.save(trees.parent_made(tmp_path / folder / f"{seed}.npy"), table)
    assert len(opened().store) == stored(opened()) == 12
    (tmp_path / "POKERDVS/pips_train/cl/0.npy").unlink()
    assert len(opened().store) == stored(opened()) == 11
    shutil.rmtree(tmp_path / "POKERDVS")
    prune_stores()
    assert not stored(opened())


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (NMNIST, "holds no train clips of NMNIST; --data.download true"),
        ("tonic.datasets.CIFAR10DVS", "--data.download true"),
        ("tonic.datasets.DVSLip", "--data.download true"),
        ("tonic.datasets.SHD", "not from a 2D event camera"),
        ("tonic.datasets.SMNIST", "not from a 2D event camera"),
        ("tonic.datasets.DSEC", "DSEC"),
        ("tonic.transforms.Denoise", "not a dataset's class"),
        ({"class_path": NMNIST, "train": False}, "dataset.train cannot be set"),
    ],
)
def test_refusals_download_nothing(dataset, words, tmp_path, downloads):
    with pytest.raises(InputError, match=words):
        TonicClasses(root=str(tmp_path), dataset=dataset).setup("fit")
    assert not downloads
    assert not list(tmp_path.iterdir())


def test_downloads_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(tonic.Dataset, "download", lambda dataset: nmnist(tmp_path))
    assert len(TonicClasses(root=str(tmp_path), dataset=NMNIST, download=True).entries) == 36


@pytest.mark.parametrize(
    ("config", "options", "metric"),
    [
        ("tonic_classes", [f"--data.dataset={NMNIST}", "--data.batch_size=4"], "test/acc"),
        (
            "tonic_few_shot",
            [
                f"--data.dataset={NMNIST}",
                "--data={init_args: {n_way: 2, n_shot: 1, n_query: 1, test_way: 2}}",
                "--data={init_args: {test_shots: [1], episodes_per_epoch: 2, test_episodes: 20}}",
            ],
            "test/acc_1shot",
        ),
        ("folder_classes", ["--data.batch_size=4"], "test/acc"),
    ],
)
def test_the_configs_train(config, options, metric, tmp_path, walkers):
    root = walkers if config == "folder_classes" else nmnist(tmp_path / "data")
    small = "--data.preprocessing.frame_size=[32,32]", "--trainer.max_epochs=3"
    run = fit([f"--config={config}", *QUIET], root, tmp_path / "run", *options, *small)
    assert run.metrics()[metric] > 0.5
    again = train("test", [f"--ckpt_path={run.best}", *QUIET])
    assert again.metrics()[metric] == run.metrics()[metric]
