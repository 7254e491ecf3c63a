"""Our own recipes, from the command line to a recogniser and a graph."""

import json

import nir
import pytest
import torch

from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk
from kinespike.checkpoints import read_checkpoint
from kinespike.models import build_model, model_state
from kinespike.recognition import Recognizer
from kinespike.training import train
from tests.commands.test_export import run_in_snntorch
from tests.running import QUIET, call, fit, refusal

CIRCLES = ["right_arm_clockwise", "right_arm_counter_clockwise"]
WALKERS = ["--config=simulated_walkers", "--config=tuned_identity", "--data.people=4", *QUIET]

pytestmark = pytest.mark.xdist_group("recipes")


@pytest.fixture(scope="module")
def gesture_run(tmp_path_factory):
    options = [
        "--config=simulated_gestures",
        "--config=tuned_few_shot",
        *QUIET,
        "--data.people=6",
        "--data.test_people=8",
        "--data.test_way=2",
        f"--data.novel_classes={CIRCLES + [name.replace('right', 'left') for name in CIRCLES]}",
        "--trainer.max_epochs=1",
        "--report=true",
        "--ablation.enabled=true",
    ]
    folder = tmp_path_factory.mktemp("tuned")
    return train("fit", [*options, f"--trainer.default_root_dir={folder}"])


@pytest.fixture(scope="module")
def walk_run(tmp_path_factory):
    options = ["--trainer.max_epochs=80", "--report=true", "--ablation.enabled=true"]
    noise = ["--ablation.noise_hz=[0.02]", "--ablation.idle_ms=1000"]
    folder = tmp_path_factory.mktemp("tuned")
    return train("fit", [*WALKERS, *options, *noise, f"--trainer.default_root_dir={folder}"])


def test_circles_are_told_apart_though_training_saw_none(gesture_run):
    recognizer = Recognizer.from_checkpoint(gesture_run.best)
    recognizer.threshold = -1
    for name in CIRCLES:
        recognizer.enroll(name, SimulatedGesture(gesture=name, person=50).read())
    recognizer.save("circles.ksr")
    recognizer = Recognizer.load("circles.ksr")
    for name in CIRCLES:
        clips = [SimulatedGesture(gesture=name, person=person).read() for person in range(51, 56)]
        assert [recognizer.recognize(clip).label for clip in clips] == [name] * 5


def test_walkers_are_named_in_noise_and_idle_time(walk_run):
    metrics = walk_run.metrics()
    assert min(metrics["test/acc"], metrics["ablation/noise_0.02_hz/acc"]) > 0.85


def test_checkpoints_test_as_they_did_on_either_back_end(gesture_run, walk_run):
    for run, name in ((gesture_run, "test/acc_1shot"), (walk_run, "test/acc")):
        metrics = train("test", [f"--ckpt_path={run.best}", "--model.backend=snntorch", *QUIET])
        for key in (name, "energy/total_mj"):
            assert metrics.metrics()[key] == pytest.approx(run.metrics()[key], rel=5e-3)


def test_both_export(gesture_run, walk_run):
    clips = SimulatedGesture(gesture="arm_roll", person=0), SimulatedWalk(person=0)
    for run, clip in zip((walk_run, gesture_run), reversed(clips), strict=True):
        call("export", "--ckpt_path", run.best, "--out", "net.nir", "--skip_test")
        graph, network = (
            nir.read("net.nir"),
            build_model(model_state(read_checkpoint(run.best))),
        )
        prepare = Recognizer.from_checkpoint(run.best).preprocessing
        frames = torch.from_numpy(prepare(clip.read(), 8)).float()[None]
        ours = network(frames).output if run is walk_run else network.network(frames)
        assert ours.any()
        assert torch.equal(run_in_snntorch(graph, frames[0]), ours[0])
    assert json.loads(graph.metadata["readout"])["logits"] == network.readout.logits.tolist()


def test_augmented_training_resumes_exactly(tmp_path):
    def weights(*options):
        run = train("fit", [*WALKERS, "--model.schedule=constant", *options])
        return run, read_checkpoint(run.last)["state_dict"]

    first, _ = weights("--trainer.max_epochs=1")
    _, resumed = weights("--trainer.max_epochs=3", f"--ckpt_path={first.last}")
    _, whole = weights("--trainer.max_epochs=3")
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


def test_an_input_that_the_weights_cannot_take_is_refused_by_name(gesture_run, capsys):
    options = f"--ckpt_path={gesture_run.best}", "--data.preprocessing.directions=false"
    assert "--data.preprocessing.directions" in refusal(capsys, "test", *options)


def test_predict_needs_no_training_clips_for_the_view(walkers, tmp_path):
    configs = ["--config=folder_identity", "--config=tuned_identity", "--trainer.max_epochs=1"]
    run = fit([*configs, *QUIET], walkers, tmp_path / "run")
    options = [f"--ckpt_path={run.best}", f"--data.root={walkers / 'test/c1'}", *QUIET]
    assert train("predict", options).metrics() == {"predict/recordings": 3}
