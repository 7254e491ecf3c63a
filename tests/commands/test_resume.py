import errno
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from kinespike.checkpoints import read_checkpoint
from kinespike.runs import Run
from kinespike.training import train
from tests import trees
from tests.running import FEW_SHOT, IDENTITY, PROGRAM, QUIET, call, finish, fit, refusal, start


def assert_same_run(first, second):
    for name in ("best", "last"):
        torch.testing.assert_close(
            *(read_checkpoint(getattr(run, name))["state_dict"] for run in (first, second)),
            rtol=0,
            atol=0,
        )
    assert first.metrics() == second.metrics()
    assert (first.folder / "history.csv").read_text() == (second.folder / "history.csv").read_text()


@pytest.mark.parametrize(
    ("config", "data", "workers"), [(FEW_SHOT, "gestures", 0), (IDENTITY, "walkers", 1)]
)
def test_five_kills_change_nothing(config, data, workers, request, tmp_path):
    root = request.getfixturevalue(data)
    options = [
        *config,
        "--trainer.max_epochs=20",
        "--data.preprocessing.window_ms=400",
        "--model.schedule=cosine",
    ]
    options += ["--data.shortest_crop=0.8"] * (config is IDENTITY)
    script = Path(__file__).with_name("killed_runs.py")
    output = finish(
        start(
            [
                sys.executable,
                script,
                *options,
                f"--data.root={root}",
                "--trainer.default_root_dir=killed",
                f"--data.num_workers={workers}",
            ]
        )
    )
    assert json.loads(Path("exit_codes.json").read_text()) == [-9] * 5 + [0], output
    assert_same_run(Run(tmp_path / "killed"), fit(options, root, tmp_path / "whole"))


def test_a_full_disk_leaves_the_last_good_checkpoint(gestures, tmp_path, monkeypatch, capsys):
    options, fsync = [*FEW_SHOT, f"--data.root={gestures}", "--trainer.max_epochs=3"], os.fsync

    def fills_up(descriptor):
        if list(Path().glob("runs/*/checkpoints/last.ckpt")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", fills_up)
        assert "No space left" in refusal(capsys, "fit", *options)
    (folder,) = Path("runs").iterdir()
    assert sorted(path.name for path in Run(folder).last.parent.iterdir()) == [
        "best.ckpt",
        "last.ckpt",
    ]
    assert read_checkpoint(Run(folder).last)["epoch"] == 0

    assert "no run with these settings" in refusal(
        capsys, "fit", *options, "--model.gamma=2", "--ckpt_path=last"
    )
    assert train("fit", [*options, "--ckpt_path=last"]) == Run(folder)
    assert_same_run(Run(folder), fit(options, gestures, tmp_path / "whole"))


def test_training_on_from_a_finished_run_makes_a_new_one(walkers, tmp_path):
    short = fit(IDENTITY, walkers, tmp_path / "short")
    before = short.last.read_bytes()
    longer = train("fit", [f"--ckpt_path={short.last}", "--trainer.max_epochs=4", "--report=false"])
    assert short.last.read_bytes() == before
    assert_same_run(longer, fit(IDENTITY, walkers, tmp_path / "whole", "--trainer.max_epochs=4"))


def test_two_jobs_never_write_to_one_run(walkers, tmp_path, capsys):
    with Run.claim(tmp_path / "busy").hold():
        assert "another job" in refusal(
            capsys,
            "fit",
            *IDENTITY,
            f"--data.root={walkers}",
            "--trainer.default_root_dir=busy",
            "--ckpt_path=last",
        )


def interrupted(epoch, *options):
    stop = [
        "--trainer.callbacks+=tests.commands.mishaps.StopsAt",
        f"--trainer.callbacks.epoch={epoch}",
    ]
    with pytest.raises(SystemExit) as ended:
        call("fit", *options, *stop)
    assert ended.value.code == 130


def test_last_is_the_run_that_this_command_started(walkers, gestures, capsys):
    mine = [*IDENTITY, "--trainer.default_root_dir=mine"]
    first, second = ([*mine, f"--data.root={root}"] for root in (walkers, gestures))
    train("fit", first)
    interrupted(1, *second)
    assert "another --data.time_bins" in refusal(
        capsys, "fit", *second, "--data.time_bins=3", "--ckpt_path=last"
    )
    assert train("fit", [*first, "--ckpt_path=last"]) == Run(Path("mine"))
    resumed = train("fit", [*second, "--ckpt_path=last"])
    assert resumed == Run(Path("mine-2"))
    assert_same_run(resumed, fit(IDENTITY, gestures, "whole"))
    assert train("fit", [*second, "--seed_everything=1", "--ckpt_path=last"]) == Run(Path("mine-3"))


def test_training_on_is_resumed_in_turn(walkers):
    fit(IDENTITY, walkers, "mine")
    longer = [
        "--trainer.default_root_dir=mine",
        "--ckpt_path=last",
        "--trainer.max_epochs=5",
        *QUIET,
    ]
    interrupted(2, *longer)
    interrupted(4, *longer)
    resumed = train("fit", longer)
    assert sorted(path.name for path in Path().glob("mine*")) == ["mine", "mine-2"]
    assert_same_run(resumed, fit(IDENTITY, walkers, "whole", "--trainer.max_epochs=5"))


def test_a_run_is_not_finished_for_data_that_has_changed(walkers, capsys):
    shutil.copytree(walkers, "data")
    options = [*IDENTITY, "--data.root=data", "--trainer.default_root_dir=mine", "--ckpt_path=last"]
    train("fit", options)
    trees.write_npz(Path("data/train/c0/new.npz"), trees.blob(0, 99))
    assert "data has changed" in refusal(capsys, "fit", *options)


@pytest.mark.parametrize("resuming", [[], ["--ckpt_path=last"]])
@pytest.mark.parametrize("name", ["config.yaml", "report.html", "history.csv"])
def test_the_users_own_files_are_untouched(name, resuming, walkers):
    trees.parent_made(Path("mine", name)).write_text("# my own")
    assert fit(IDENTITY, walkers, "mine", "--trainer.max_epochs=1", *resuming) == Run(
        Path("mine-2")
    )
    assert [path.read_text() for path in Path("mine").iterdir()] == ["# my own"]


@pytest.mark.parametrize("option", ["--data.num_workers=1", "--trainer.devices=2"])
def test_sigterm_ends_every_process_with_status_143_and_a_line(option, walkers):
    options = [
        f"--data.root={walkers}",
        "--trainer.default_root_dir=mine",
        "--trainer.max_epochs=9999",
    ]
    job = start([*PROGRAM, "fit", *IDENTITY, *options, option])
    while not Run(Path("mine")).last.exists() and job.poll() is None:
        time.sleep(0.05)
    children = psutil.Process(job.pid).children()
    job.send_signal(signal.SIGTERM)
    output = finish(job, 143)  # which also waits for the children, who share its output
    assert children
    assert "stopped by SIGTERM; the same command with --ckpt_path last" in output
    assert "Traceback" not in output
    assert not Run(Path("mine")).finished
