"""Several ranks, as CPU processes on loopback."""

import socket
import sys
from pathlib import Path

import pytest

from kinespike.runs import Run
from kinespike.training import train
from tests.running import FEW_SHOT, IDENTITY, PROGRAM, QUIET, finish, fit, start

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def only_run():
    (folder,) = Path("runs").iterdir()
    return Run(folder)


@pytest.mark.parametrize("compiler", ["numba", "triton"])
def test_two_ranks_gradients_equal_the_joined_batchs(compiler, port):
    pytest.importorskip(compiler)
    script = Path(__file__).with_name("two_rank_gradients.py")
    command = [*TORCHRUN, f"--master-port={port}", "--nproc-per-node=2", script, compiler]
    assert finish(start(command, TRITON_INTERPRET="1")).count("gradients agree") == 2


@pytest.mark.parametrize(("ranks", "trained"), [(2, "few_shot_run"), (3, "identity_run")])
def test_results_are_the_same_on_any_number_of_ranks(ranks, trained, request):
    """27 clips make 7 batches and 15 make 4, which 2 and 3 ranks cannot share evenly."""
    options = [
        f"--ckpt_path={request.getfixturevalue(trained).best}",
        "--data.batch_size=4",
        "--ablation.enabled=true",
        *QUIET,
    ]
    finish(start([*PROGRAM, "test", *options, f"--trainer.devices={ranks}"]))
    assert only_run().metrics() == train("test", options).metrics()


def test_two_torchrun_nodes_share_one_run(gestures, port):
    options = [
        *FEW_SHOT,
        "--config=wandb",
        f"--data.root={gestures}",
        "--trainer.num_nodes=2",
        "--trainer.accumulate_grad_batches=2",
        "--model.neuron=plif",
        "--model.alpha=0",
        "--model.gamma=0",
    ]
    nodes = [
        start(
            [
                *TORCHRUN,
                f"--master-port={port}",
                "--nnodes=2",
                f"--node-rank={node}",
                PROGRAM[1],
                "fit",
                *options,
            ]
        )
        for node in range(2)
    ]
    for node in nodes:
        finish(node)
    assert only_run().finished
    assert len(list(Path().rglob("offline-run-*"))) == 1


def test_under_slurms_variables(walkers, port):
    shared = {
        "SLURM_NTASKS": "2",
        "SLURM_JOB_NAME": "kinespike",
        "SLURM_JOB_ID": "7",
        "SLURM_NODEID": "0",
        "SLURM_NTASKS_PER_NODE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }
    command = [
        *PROGRAM,
        "fit",
        *IDENTITY,
        f"--data.root={walkers}",
        "--trainer.devices=2",
        "--trainer.precision=bf16-mixed",
        "--model.neuron=liaf",
        "--data.val_fraction=0",
    ]
    for task in [start(command, SLURM_PROCID=rank, SLURM_LOCALID=rank, **shared) for rank in "01"]:
        finish(task)
    assert only_run().finished


def test_two_ranks_predict_each_recording_once(identity_run):
    options = [f"--ckpt_path={identity_run.best}", "--data.batch_size=7", *QUIET]
    finish(start([*PROGRAM, "predict", *options, "--trainer.devices=2"]))
    runs = only_run(), train("predict", options)
    first, second = ((run.folder / "predictions.csv").read_text() for run in runs)
    assert first == second
    assert len(first.splitlines()) == 1 + 45


def test_a_rank_that_dies_ends_the_job(walkers):
    options = [
        f"--data.root={walkers}",
        "--trainer.devices=2",
        "--trainer.callbacks+=tests.commands.mishaps.RankDies",
    ]
    finish(start([*PROGRAM, "fit", *IDENTITY, *options]), code=None)
    assert only_run().config_path.exists()
    assert not only_run().finished


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("backend", ["auto", "snntorch"])
def test_mixed_precision_learns(precision, backend, gestures, tmp_path):
    run = fit(
        FEW_SHOT,
        gestures,
        tmp_path / "run",
        f"--trainer.precision={precision}",
        f"--model.backend={backend}",
    )
    assert run.metrics()["test/acc_5shot"] > 0.9
