"""Calling the command line with settings small enough for a test."""

import os
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

from kinespike.cli import main
from kinespike.settings.model import SHORT_NAMES
from kinespike.training import train

ROOT = Path(__file__).parents[1]
PROGRAM = [sys.executable, str(ROOT / "train.py")]

QUIET = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu", "--report=false"]
TINY = [
    *QUIET,
    "--model.channels=[8,16]",
    "--data.time_bins=4",
    "--data.preprocessing.frame_size=[16,16]",
    "--trainer.max_epochs=2",
]
TINY_EPISODES = [
    "--data.n_shot=1",
    "--data.n_query=1",
    "--data.episodes_per_epoch=4",
    "--data.test_episodes=50",
]
FEW_SHOT = [
    "--config=folder_few_shot",
    *TINY,
    *TINY_EPISODES,
    "--data.n_way=3",
    "--data.test_way=3",
]
IDENTITY = [
    "--config=folder_identity",
    *TINY,
    "--data.batch_size=4",
    "--data.time_bins=8",
    "--model.learning_rate=0.003",
]


def fit(config, root, folder, *options):
    return train(
        "fit", [*config, f"--data.root={root}", f"--trainer.default_root_dir={folder}", *options]
    )


def setting(config, option):
    """The value in a run's config of an option, such as ``model.beta``."""
    section, _, name = option.partition(".")
    path = f"model.{SHORT_NAMES.get(name, name)}" if section == "model" else option
    return reduce(lambda at, key: at.get("init_args", at)[key], path.split("."), config)


def call(*arguments):
    main([str(argument) for argument in arguments])


def refusal(capsys, *arguments):
    """The one line with which the command gives up."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        call(*arguments)
    assert stop.value.code == 2
    errors = capsys.readouterr().err
    assert "Traceback" not in errors
    line = errors.splitlines()[-1]
    assert line.startswith("error: ")
    assert len(line) < 500
    return line


def start(command, **environment):
    """A process of its own, in a group of its own so that its children can be killed with it."""
    return subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0, timeout=400):
    try:
        output, _ = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        raise
    assert process.returncode == code if code is not None else process.returncode != 0, output
    return output
