import errno
import json
import os
import sys
from pathlib import Path

import pytest
import torch

from kinespike.checkpoints import read_checkpoint
from kinespike.runs import Run
from kinespike.training import train
from tests.running import FEW_SHOT, IDENTITY, finish, fit, refusal, start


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
def test_ten_kills_change_nothing(config, data, workers, request, tmp_path):
    root = request.getfixturevalue(data)
    options = [
        *config,
        "--trainer.max_epochs=40",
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
    assert json.loads(Path("exit_codes.json").read_text()) == [-9] * 10 + [0], output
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
    with Run(tmp_path / "busy").hold():
        assert "another job" in refusal(
            capsys,
            "fit",
            *IDENTITY,
            f"--data.root={walkers}",
            "--trainer.default_root_dir=busy",
            "--ckpt_path=last",
        )
