import os

import pytest
import torch
from hypothesis import settings

from tests import trees
from tests.running import FEW_SHOT, IDENTITY, fit

os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    for name in ("KINESPIKE_CACHE", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        os.environ[name] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gestures(tmp_path_factory):
    return trees.class_folders(tmp_path_factory.mktemp("gestures"), classes=6, clips=9)


@pytest.fixture(scope="session")
def walkers(tmp_path_factory):
    root = tmp_path_factory.mktemp("walkers")
    trees.class_folders(root / "train", classes=5, clips=6)
    trees.class_folders(root / "test", classes=5, clips=3, seed=1)
    return root


@pytest.fixture(scope="session")
def few_shot_run(gestures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("few_shot")
    return fit(
        FEW_SHOT,
        gestures,
        folder,
        "--data.novel_classes=[c1,c3,c5]",
        "--report=true",
        "--ablation.enabled=true",
    )


@pytest.fixture(scope="session")
def identity_run(walkers, tmp_path_factory):
    return fit(
        IDENTITY,
        walkers,
        tmp_path_factory.mktemp("identity"),
        "--trainer.max_epochs=12",
        "--report=true",
    )
