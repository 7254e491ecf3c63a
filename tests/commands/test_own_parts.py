"""A network, a loss, a transform and an optimiser from outside, with no edit to kinespike."""

import json
import logging
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Trainer
from torch import nn

from datamodules.errors import InputError
from datamodules.events.recording import Recording
from datamodules.folder import FolderFewShot, FolderIdentity
from datamodules.parts import make
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing
from kinespike.checkpoints import read_checkpoint
from kinespike.recognition import Recognizer
from kinespike.runs import Run
from kinespike.training import train
from lightning_modules.classification import Classification
from lightning_modules.few_shot import FewShot
from lightning_modules.networks import GaitStack
from lightning_modules.spiking import OverTime, Pool, SpikingConv
from tests import trees
from tests.commands.test_resume import assert_same_run
from tests.running import (
    FEW_SHOT,
    IDENTITY,
    PROGRAM,
    QUIET,
    ROOT,
    call,
    finish,
    fit,
    refusal,
    setting,
    start,
)

OUTSIDE = ROOT / "tests" / "outside"
OWN = {
    "model": {
        "init_args": {
            "network": "lab.TinyNet",
            "losses": {"quiet": {"class_path": "lab.Quiet", "init_args": {"weight": 0.01}}},
        }
    },
    "optimizer": {"class_path": "torch.optim.AdamW", "init_args": {"lr": 0.01}},
    "data": {
        "init_args": {
            "train_transforms": [
                {"class_path": "tonic.transforms.DropEvent", "init_args": {"p": 0.2}}
            ]
        }
    },
}


def without_channels(config):
    return [option for option in config if not option.startswith("--model.channels")]


@pytest.fixture(scope="module", autouse=True)
def _importable():
    sys.path.append(str(OUTSIDE))
    yield
    sys.path.remove(str(OUTSIDE))


@pytest.fixture(scope="module")
def options(walkers, tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "own.yaml"
    path.write_text(yaml.safe_dump(OWN))
    return [
        IDENTITY[0],
        f"--config={path}",
        *without_channels(IDENTITY[1:]),
        f"--data.root={walkers}",
    ]


@pytest.fixture(scope="module")
def run(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return train(
        "fit",
        [
            *options,
            "--trainer.max_epochs=4",
            f"--trainer.default_root_dir={folder}",
            "--report=true",
        ],
    )


def test_it_learns_and_its_operations_are_as_on_paper(run, walkers):
    data = FolderIdentity(
        root=str(walkers), time_bins=8, preprocessing=GaitPreprocessing(frame_size=(16, 16))
    )
    frames, metrics = next(iter(data.test_dataloader())).frames, run.metrics()
    # Filters of 2x2 at a stride of 2 cover each pixel once, so an event reaches each filter once.
    assert metrics["energy/conv/synops"] == pytest.approx(4 * frames.sum().item() / len(frames))
    assert metrics["energy/neuron_updates"] == 8 * (4 * 8 * 8 + 5)
    spikes = metrics["spikes/test/cell"] * 8 * 4 * 8 * 8
    assert metrics["energy/readout.head/synops"] == pytest.approx(5 * spikes)
    assert metrics["test/acc"] > 0.6
    assert "train/quiet" in (run.folder / "history.csv").read_text()
    # AdamW has its own default, and not that of the Adam which it replaced.
    (group,) = read_checkpoint(run.last)["optimizer_states"][0]["param_groups"]
    assert (group["weight_decay"], group["lr"]) == (0.01, 0.003)


def test_a_checkpoint_builds_it_only_under_trust(run, options, capsys):
    checkpoint = f"--ckpt_path={run.best}"
    for words in ([], ["--trust=la"], ["--trust=lab.Quiet"]):
        assert "--trust lab" in refusal(capsys, "test", checkpoint, *words)
    for words in (["--trust", "lab"], options):
        assert (
            train("test", [checkpoint, *words, *QUIET]).metrics().items() <= run.metrics().items()
        )


def test_it_resumes_exactly(run, options):
    short = train("fit", options)
    resumed = train(
        "fit", [f"--ckpt_path={short.last}", "--trust=lab", "--trainer.max_epochs=4", *QUIET]
    )
    assert_same_run(resumed, run)


def test_a_sweep_of_its_arguments_on_two_ranks(options):
    search = {"method": "grid", "metric": {"name": "val/acc", "goal": "maximize"}}
    Path("sweep.yaml").write_text(
        yaml.safe_dump(search | {"parameters": {"model.network.width": {"values": [3]}}})
    )
    command = [*PROGRAM, "sweep", "sweep.yaml", "--out=out", *options, "--trainer.devices=2"]
    finish(start(command, PYTHONPATH=f"{ROOT}:{OUTSIDE}"))
    trial = Run(Path("out/trial-001"))
    assert trial.metrics()["energy/neuron_updates"] == 8 * (3 * 8 * 8 + 5)
    assert "Ranks: 2" in (trial.folder / "output.log").read_text()


def test_enroll_and_recognize(run, walkers, capsys):
    enroll = [
        "enroll",
        f"--ckpt_path={run.best}",
        f"--examples={walkers / 'train'}",
        "--out=own.ksr",
    ]
    assert "--trust lab" in refusal(capsys, *enroll)
    call(*enroll, "--trust=lab")
    recognize = ["recognize", "own.ksr", walkers / "test/c3/0.npz", "--json", "--threshold=-1"]
    assert "--trust lab" in refusal(capsys, *recognize)
    call(*recognize, "--trust=lab")
    assert json.loads(capsys.readouterr().out)["label"] == "c3"


def test_it_has_an_auxiliary_twin_in_few_shot_training(gestures):
    run = fit(
        without_channels(FEW_SHOT),
        gestures,
        "run",
        "--model.network=lab.TinyNet",
        "--model.network.width=6",
    )
    weights = read_checkpoint(run.last)["state_dict"]
    main, twin = (weights[f"{name}.network.conv.weight"] for name in ("encoder", "auxiliary"))
    assert main.shape == twin.shape == (6, 2, 2, 2)
    assert (main - twin).abs().mean() > 0.05
    assert run.metrics()["test/acc_5shot"] > 0.9


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--model.network=lab.TimeFirst"], "must give one tensor of activity, [B, T, ...]"),
        (
            ["--model.network=lab.TinyNet", "--model.neuron=plif"],
            "TinyNet has no option --model.neuron",
        ),
        (
            ["--model.neuron=plif", "--model.network=lab.TinyNet"],
            "TinyNet has no option --model.neuron",
        ),
        (["--model.network=lab.Masked"], "Masked has an annotation with Tensor"),
        (["--data.transforms=[lab.Masked]"], "Masked has an annotation with Tensor"),
        (["--model.network=lab.Missing"], "lab.Missing cannot be imported"),
        (["--model.losses.ld=PrototypeCrossEntropy"], "is not for Classification"),
        (["--model.readout=Harmonics"], "gives embeddings, not classes"),
        (["--model.decay=2"], "decay must be from 0 to 1"),
        (["--lr_scheduler.step_size=2"], "name a class with --model.lr_scheduler"),
        (["--optimizer=SGD", "--optimizer.betas=[0,1]"], "no option --model.optimizer.betas"),
    ],
)
def test_a_part_that_does_not_fit_is_named(words, expected, walkers, capsys):
    line = refusal(capsys, "fit", *without_channels(IDENTITY), f"--data.root={walkers}", *words)
    assert expected in line


@pytest.mark.parametrize(
    "named",
    [
        "os.system",
        {
            "class_path": "lightning_modules.saving.logging.FileHandler",
            "init_args": {"filename": "sprung"},
        },
        {"class_path": "torch.optim.Adam", "init_args": {"lr": "${oc.env:HOME}"}},
        '{"class\\x5fpath": "subprocess.Popen"}',
    ],
)
def test_a_checkpoint_cannot_reach_other_code_through_ours(named, identity_run, capsys):
    checkpoint = read_checkpoint(identity_run.last)
    checkpoint["kinespike"]["config"]["model"]["init_args"]["optimizer"] = named
    torch.save(checkpoint, "named.ckpt")
    assert "never loaded" in refusal(capsys, "fit", "--ckpt_path=named.ckpt")
    assert not Path("sprung").exists()


def test_a_neurons_constants_and_a_schedule_can_be_set(walkers):
    constants = ["--model.decay=0.25", "--model.neuron.threshold=0.75", "--model.surrogate=arctan"]
    schedule = ["--lr_scheduler=StepLR", "--lr_scheduler.step_size=1", "--lr_scheduler.gamma=0.5"]
    run = fit(IDENTITY, walkers, "run", *constants, *schedule)
    assert read_checkpoint(run.last)["optimizer_states"][0]["param_groups"][0]["lr"] == 0.003 / 4
    neuron = Recognizer.from_checkpoint(run.best)._model.readout.head.neuron
    assert (neuron.decay, neuron.threshold, neuron.surrogate, neuron.subtracts) == (
        0.25,
        0.75,
        "arctan",
        True,
    )


@pytest.mark.parametrize("overlay", ["resnet", "cnn"])
def test_the_overlays_change_the_network(overlay, walkers):
    run = fit(
        [IDENTITY[0], f"--config={overlay}", *IDENTITY[1:]],
        walkers,
        "run",
        "--trainer.max_epochs=5",
    )
    network = setting(run.config(), "model.network")
    assert ("ResNet" in network["class_path"], network["init_args"]["neuron"]) == {
        "resnet": (True, "lif"),
        "cnn": (False, "relu"),
    }[overlay]
    assert run.metrics()["test/acc"] > 0.7
    assert (
        train("test", [f"--ckpt_path={run.best}", *QUIET]).metrics().items()
        <= run.metrics().items()
    )


def plain_fit(task, data):
    torch.manual_seed(0)
    trainer = Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.fit(task, data)
    return trainer.checkpoint_callback.best_model_path


def networks():
    from lab import TinyNet

    return {
        "made": make(TinyNet, in_channels=1, width=6, beta=0.8),
        "ours": GaitStack(channels=(8,), neuron="plif"),
        "sequential": nn.Sequential(
            SpikingConv(1, 8, pool=Pool.AFTER_NEURON), OverTime(nn.AvgPool2d(2))
        ),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["made", "ours", "sequential"])
def test_a_plain_trainer_gives_a_checkpoint_that_enroll_takes(name, walkers):
    data = FolderIdentity(
        root=str(walkers),
        time_bins=8,
        batch_size=5,
        preprocessing=GaitPreprocessing(frame_size=(16, 16)),
    )
    task = Classification(networks()[name], optimizer=partial(torch.optim.AdamW, lr=0.003))
    path, trust = plain_fit(task, data), ["lab", "torch.nn"]
    recognizer = Recognizer.from_checkpoint(path, trust)
    frames = next(iter(data.test_dataloader())).frames
    assert torch.equal(recognizer._model.embed(frames), task.eval().embed(frames))
    for kind in (0, 3):
        recognizer.enroll(f"c{kind}", [Recording.of(trees.blob(kind, 0), (128, 128))])
    recognizer.threshold = -1
    assert recognizer.recognize(walkers / "test/c3/0.npz").label == "c3"
    assert (
        "test/acc"
        in train("test", [f"--ckpt_path={path}", f"--trust={','.join(trust)}", *QUIET]).metrics()
    )


@pytest.mark.filterwarnings("ignore")
def test_a_network_that_forgot_its_arguments_is_never_rebuilt_wrongly(gestures, monkeypatch):
    from lab import TinyNet

    warnings = []
    monkeypatch.setattr(
        logging.getLogger("lightning_modules.saving"),
        "warning",
        lambda *words: warnings.append(words),
    )
    episodes = {"n_way": 2, "n_shot": 1, "n_query": 1, "test_way": 2, "episodes_per_epoch": 2}
    data = FolderFewShot(
        root=str(gestures),
        time_bins=4,
        preprocessing=GesturePreprocessing(frame_size=(16, 16)),
        **episodes,
    )
    path = plain_fit(FewShot(TinyNet(2, width=7)), data)
    assert len(warnings) == 1
    with pytest.raises(InputError, match=r"parts\.make"):
        Recognizer.from_checkpoint(path, "lab")
