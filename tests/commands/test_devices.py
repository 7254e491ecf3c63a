"""How many devices a run takes, and what it says of them."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch.accelerators import CPUAccelerator

from datamodules import loading
from datamodules.folder import FolderIdentity
from kinespike.configs import FOLDER
from lightning_modules.spiking import backends
from tests.running import IDENTITY, PROGRAM, QUIET, call, finish, fit, refusal, start

SLURM = {
    "SLURM_JOB_NAME": "job",
    "SLURM_JOB_ID": "7",
    "SLURM_NODEID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_PROCID": "0",
}


def test_a_run_takes_one_device_of_several_and_says_so(walkers, monkeypatch, capsys):
    monkeypatch.setattr(CPUAccelerator, "auto_device_count", lambda *_: 2)
    call("fit", *IDENTITY, f"--data.root={walkers}", "--trainer.precision=bf16-mixed")
    line = "Device: CPU, 1 threads. Ranks: 1. Back end: Numba. Precision: bf16-mixed."
    assert line in capsys.readouterr().err.splitlines()


def test_demo_and_export_work_on_two_ranks(few_shot_run):
    brief = [
        "--trainer.max_epochs=1",
        "--trainer.limit_train_batches=1",
        "--ablation.enabled=false",
    ]
    small = ["--data.people=6", "--data.time_bins=2", "--model.channels=[4,4]", *brief, *QUIET]
    output = finish(start([*PROGRAM, "demo", "--trainer.devices=2", *small]))
    assert (output.count("Ranks: 2"), output.count("Results on simulated data")) == (2, 1)
    options = [f"--ckpt_path={few_shot_run.best}", "--out=graph.nir", "--trainer.accelerator=cpu"]
    output = finish(start([*PROGRAM, "export", *options, "--trainer.devices=2"]))
    assert (output.count("Wrote graph.nir"), output.count("8-bit weights")) == (1, 1)
    assert "Traceback" not in output


def test_one_slurm_task_starts_the_ranks_itself(walkers):
    command = [*PROGRAM, "fit", *IDENTITY, f"--data.root={walkers}", "--trainer.devices=2"]
    output = finish(start([*command, "--trainer.max_epochs=1"], SLURM_NTASKS="1", **SLURM))
    (folder,) = Path("runs").iterdir()
    assert "Ranks: 2" in output
    # 25 training clips, in batches of 4 on each of two ranks
    assert (folder / "history.csv").read_text().splitlines()[1].startswith("1,4,")


def test_slurm_tasks_without_devices_get_the_remedy(walkers, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", {**os.environ, **SLURM, "SLURM_NTASKS": "4"})
    assert "--trainer.devices 4" in refusal(capsys, "fit", *IDENTITY, f"--data.root={walkers}")
    assert not list(Path().glob("runs/*"))
    os.environ["ENVIRONMENT"] = "BATCH"  # the script's own shell, with no srun
    assert fit(IDENTITY, walkers, "run").finished


@pytest.mark.parametrize(
    "script", sorted((FOLDER / "cluster").iterdir()), ids=lambda path: path.stem
)
def test_the_scripts_pass_their_cores_on(script):
    Path("srun").write_text('#!/bin/sh\necho "$@"\n')
    Path("srun").chmod(0o755)
    job = {"SLURM_JOB_NUM_NODES": "1", "SLURM_NTASKS_PER_NODE": "4", "SLURM_CPUS_PER_TASK": "6"}
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    words = finish(start(["bash", script], PATH=path, **job, **SLURM)).replace("=", " ").split()
    assert words[words.index("--cpus-per-task") + 1] == "6"


def test_each_rank_uses_its_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    assert loading.cores_of_rank(4) == 2
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert loading.cores_of_rank(4) == 8
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert loading.cores_of_rank(4) == 3


@pytest.mark.parametrize(("free", "shared"), [(64 << 20, False), (64 << 30, True)])
def test_batches_avoid_shared_memory_that_is_too_small(free, shared, walkers, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    options = {"root": str(walkers), "time_bins": 600}  # a batch of 37 MB
    loader = FolderIdentity(**options, num_workers=1).test_dataloader()
    sent, direct = next(iter(loader)), next(iter(FolderIdentity(**options).test_dataloader()))
    assert sent.frames.is_shared() == shared
    assert torch.equal(sent.frames, direct.frames)


def test_running_out_of_memory_gives_advice(walkers, monkeypatch, capsys):
    def runs_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.34 GiB")

    monkeypatch.setattr(backends, "run", runs_out)
    assert "--data.batch_size" in refusal(capsys, "fit", *IDENTITY, f"--data.root={walkers}")
