"""Trials' processes: what they see, and that they end with their sweep."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from lightning.fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

from kinespike.configs import FOLDER
from kinespike.options import with_config_paths
from kinespike.trials import environments, pool
from kinespike.trials.arguments import fingerprint
from kinespike.trials.environments import trial_environments
from kinespike.trials.slot import Slot
from kinespike.trials.trial import Trial
from tests import trees
from tests.running import IDENTITY, PROGRAM, finish, start


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_trial_ends_with_its_sweep_and_has_not_failed(stop, walkers):
    options = [*IDENTITY, f"--data.root={walkers}", "--trainer.max_epochs=100000"]
    options += ["--trainer.max_steps=-1", "--data.val_fraction=0.2"]
    sweep = start([*PROGRAM, "sweep", "time_bins", "--out=out", *options])
    wait_until(lambda: Path("out/trial-001/checkpoints/last.ckpt").exists() or sweep.poll())
    trials = psutil.Process(sweep.pid).children(recursive=True)
    assert trials
    sweep.send_signal(stop)
    try:
        finish(sweep, code=143 if stop == signal.SIGTERM else -stop)
        wait_until(lambda: all(map(has_ended, trials)), seconds=20)
    finally:
        for process in trials:
            if not has_ended(process):
                process.kill()
    assert not list(Path("out").rglob("failure.txt"))
    assert not Path("out/trial-002").exists()


def test_an_interruption_ends_even_trials_and_ranks_that_ignore_it(monkeypatch):
    deaf = (
        "import os, signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); os.fork();"
        "open(f'{os.getpid()}.pid', 'w'); time.sleep(100)"
    )
    monkeypatch.setattr(Trial, "start", lambda *_: subprocess.Popen([sys.executable, "-c", deaf]))
    monkeypatch.setattr(pool, "GRACE_SECONDS", 0.1)
    trials, processes = [Trial(name, Path(name), (), "") for name in "ab"], []

    def interrupt():
        wait_until(lambda: len(list(Path().glob("*.pid"))) == 4)
        processes.extend(psutil.Process(int(path.stem)) for path in Path().glob("*.pid"))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pool.run_trials(lambda: trials, interrupt, [{}] * 3)
    wait_until(lambda: all(map(has_ended, processes)), seconds=20)
    assert all(trial.failure is None and trial.claim() for trial in trials)


def test_a_trial_refuses_data_that_changed_while_it_waited():
    trees.class_folders(Path("data"), classes=2, clips=5)
    arguments = tuple(with_config_paths([*IDENTITY, "--data.root=data"]))
    trial = Trial("late", Path("out"), arguments, fingerprint(arguments))
    trees.write_npz(Path("data/c0/0.npz"), trees.blob(4, 0))
    pool.run_trials(lambda: [trial], lambda: False, trial_environments(arguments, None))
    assert "changed while the trials ran" in trial.failure


def test_a_slots_next_process_is_started_ahead_and_ends_with_the_slot():
    slot = Slot(os.environ | {"OF_THIS_SLOT": "yes"})
    others = set(psutil.Process().children())
    try:
        first = slot.launch(["", "out", "--config=first"], Path("first.log"))
        (spare,) = (
            each for each in set(psutil.Process().children()) - others if each.pid != first.pid
        )
        assert spare.environ()["OF_THIS_SLOT"] == "yes"
        second = slot.launch(["", "out", "--config=second"], Path("second.log"))
        assert second.pid == spare.pid
    finally:
        slot.close()
    assert [first.wait(), second.wait()] == [1, 1]
    assert set(psutil.Process().children()) == others
    for name in ("first", "second"):
        (line,) = Path(f"{name}.log").read_text().splitlines()
        assert line.startswith("error: ")
        assert name in line


@pytest.mark.parametrize(
    ("arguments", "jobs", "expected"),
    [
        ([], None, ["2", "3", "5", "6", "7"]),
        ([], 2, ["2", "3"]),
        (["--trainer.devices=2"], None, ["2,3", "5,6"]),
        (["--trainer.devices=2"], 3, ["2,3", "5,6", "2,3"]),
        (["--config=four.yaml"], None, ["2,3,5,6"]),
        (["--config=four.yaml", "--trainer.devices=3"], None, ["2,3,5"]),
        (["--trainer.devices=-1"], None, ["2,3,5,6,7"]),
        (["--trainer.devices=[0,4]"], None, ["2,3,5,6,7"]),
        (["--trainer.accelerator=cpu"], None, [None]),
    ],
)
def test_trials_spread_over_the_gpus(arguments, jobs, expected, monkeypatch):
    Path("four.yaml").write_text("trainer: {devices: 4}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(environments, "visible_gpus", lambda: list("23567"))
    slots = trial_environments(arguments, jobs)
    assert [slot.get("CUDA_VISIBLE_DEVICES") for slot in slots] == expected


def test_a_trial_is_no_rank_of_the_job_that_launched_it(monkeypatch):
    ranks = ["SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_PROCID", "SLURM_LOCALID", "RANK"]
    ranks += ["LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_RUN_ID"]
    monkeypatch.setattr(os, "environ", dict.fromkeys([*ranks, "SLURM_JOB_ID", "MY_RANK"], "3"))
    assert TorchElasticEnvironment.detect()
    (environment,) = trial_environments(["--trainer.accelerator=cpu"], None)
    assert environment.keys() == {"SLURM_JOB_ID", "MY_RANK"}
    monkeypatch.setattr(os, "environ", environment)
    assert not SLURMEnvironment.detect()
    assert not TorchElasticEnvironment.detect()


def test_the_job_array_passes_its_cores_to_srun(tmp_path):
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\necho "$@"\n')
    srun.chmod(0o755)
    script = ["bash", FOLDER / "cluster" / "trials.sbatch", "sweep", "time_bins"]
    output = finish(start(script, PATH=f"{tmp_path}:{os.environ['PATH']}", SLURM_CPUS_PER_TASK="6"))
    assert output.split() == ["--cpus-per-task=6", "kinespike", "sweep", "time_bins"]
