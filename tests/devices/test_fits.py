"""Whole fits of every model on a second device: a GPU if there is one, or else a pretend one."""

import csv
import json
import math
import sys

import pytest
import torch

from kinespike.checkpoints import read_checkpoint
from kinespike.runs import Run
from kinespike.training import train
from tests import trees
from tests.devices.precision import float32_convolutions
from tests.running import finish, start

pytest.importorskip("triton")
pytestmark = pytest.mark.xdist_group("devices")

BRIEF = [
    "--seed_everything=0",
    "--model.channels=[8,8]",
    "--data.time_bins=2",
    "--data.preprocessing.frame_size=[8,8]",
    "--trainer.max_epochs=1",
    "--trainer.limit_train_batches=2",
    "--trainer.enable_progress_bar=false",
    "--report=false",
]
EPISODES = [
    "--data.n_way=2",
    "--data.n_shot=1",
    "--data.n_query=1",
    "--data.test_way=2",
    "--data.test_shots=[1]",
    "--data.test_episodes=10",
    "--data.novel_classes=[c0,c2]",
]
BATCHES = ["--data.batch_size=4"]
MODELS = {
    "few_shot": ["--config=folder_few_shot", *EPISODES, "--model.neuron=plif"],
    "tuned_few_shot": ["--config=folder_few_shot", "--config=tuned_few_shot", *EPISODES],
    "tuned_classes": ["--config=folder_classes", "--config=tuned_classes", *BATCHES],
    "gait": ["--config=folder_identity", *BATCHES],
    "tuned_identity": [
        "--config=folder_identity",
        "--config=tuned_identity",
        *BATCHES,
        "--data.augmentation.steps=2",
    ],
    "gesture": ["--config=gesture_11", *BATCHES],
}
HAS_GPU = torch.cuda.is_available()
if HAS_GPU:
    CASES = [(model, kind) for model in MODELS for kind in ("32-true", "bf16-mixed", "16-mixed")]
else:  # Triton's interpreter cannot multiply in bf16
    CASES = [*((model, "32-true") for model in MODELS), ("tuned_identity", "16-mixed")]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """The options of a fit, and its run."""
    folder = tmp_path_factory.mktemp("devices")
    trees.class_folders(folder / "classes", classes=4, clips=4)
    trees.gesture_tonic(folder / "gestures")

    def choose(model, accelerator, precision, name):
        run = Run(folder / f"{model}-{precision}-{name}")
        return run, [
            *MODELS[model],
            *BRIEF,
            f"--data.root={folder / ('gestures' if model == 'gesture' else 'classes')}",
            f"--trainer.accelerator={accelerator}",
            f"--trainer.precision={precision}",
            f"--trainer.default_root_dir={run.folder}",
        ]

    return choose


@pytest.fixture(scope="module")
def rehearsals(options, tmp_path_factory):
    """All in one process, which takes longer to start than a fit does."""
    path = tmp_path_factory.mktemp("rehearsal") / "fits.json"
    fits = {f"{model} {kind}": options(model, "cpu", kind, "device")[1] for model, kind in CASES}
    path.write_text(json.dumps(fits))
    finish(start([sys.executable, "-m", "tests.devices.rehearsal", path]))
    return json.loads(path.read_text())


def training_loss(run):
    with (run.folder / "history.csv").open() as file:
        return float(next(csv.DictReader(file))["train/loss"])


@pytest.mark.parametrize(("model", "precision"), CASES)
def test_a_fit_goes_as_on_the_cpu(model, precision, options, request):
    run, arguments = options(model, "cuda", precision, "device")
    if HAS_GPU:
        with float32_convolutions("ieee"):
            train("fit", arguments)
    else:
        outcome = request.getfixturevalue("rehearsals")[f"{model} {precision}"]
        assert "error" not in outcome, outcome["error"]
        dtype = torch.float32 if precision == "32-true" else torch.float16
        assert outcome["launches"][f"backward {dtype}"] >= 4  # two steps of two blocks

    on_cpu, arguments = options(model, "cpu", "32-true", "cpu")
    if not on_cpu.finished:
        train("fit", arguments)
    found, expected = run.metrics(), on_cpu.metrics()
    assert found.keys() == expected.keys()
    assert all(map(math.isfinite, found.values()))
    assert found["energy/conv1/synops"] == expected["energy/conv1/synops"] > 0
    # Rounding flips a few spikes, and in fp16 the scaler may skip a step.
    slack = 0.02 if precision == "32-true" else 0.25
    assert found["spikes/test/conv1"] == pytest.approx(expected["spikes/test/conv1"], rel=slack)
    assert training_loss(run) == pytest.approx(training_loss(on_cpu), rel=slack)
    if precision == "16-mixed":
        assert read_checkpoint(run.last)["MixedPrecision"]["scale"] > 1
