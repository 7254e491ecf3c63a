import csv
import json
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from kinespike.commands.ablate import Ablation
from kinespike.commands.sweep import _validate
from kinespike.configs import FOLDER, read_yaml
from kinespike.runs import Run
from kinespike.training import train
from kinespike.trials import Trial, as_options, worker_environments
from tests import trees
from tests.running import (
    FEW_SHOT,
    IDENTITY,
    PROGRAM,
    ROOT,
    TINY,
    TINY_EPISODES,
    call,
    finish,
    refusal,
    start,
)

UPDATES_PER_STEP = 16 * 16 * 8 + 8 * 8 * 16


def rows(folder):
    with (Path(folder) / "table.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def in_process(monkeypatch):
    """Saves starting Python for every trial, where the processes are not what is tested."""

    def execute(trial, environment):
        train("fit", [*trial.arguments, f"--trainer.default_root_dir={trial.folder}"], quiet=True)

    monkeypatch.setattr(Trial, "execute", execute)


def test_the_agents_command_line_changes_t(tmp_path, monkeypatch):
    """W&B's own agent builds the command from our sweep file; only the data is made small."""
    from wandb import wandb_agent

    definition, launched = read_yaml(FOLDER / "sweeps" / "time_bins.yaml"), []
    monkeypatch.setattr(
        wandb_agent,
        "AgentProcess",
        lambda command, env, **_: launched.append((command, env)) or Mock(),
    )
    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_SWEEP_ID", "local")
    agent = wandb_agent.Agent.__new__(wandb_agent.Agent)
    vars(agent).update(
        _sweep_command=definition["command"],
        _function=None,
        _in_jupyter=False,
        _run_processes={},
        _last_report_time=None,
        _forward_signals=False,
        _term_timeout=None,
    )
    agent._command_run(
        {
            "run_id": "trial1",
            "program": str(ROOT / definition["program"]),
            "args": {"data.time_bins": {"value": 6}},
        }
    )

    ((command, environment),) = launched
    assert command[-4:] == ["fit", "--config=gesture", "--config=wandb", "--data.time_bins=6"]
    trees.gesture_tonic(tmp_path / "data" / "DVSGesture")
    small = [
        option
        for option in [*TINY, *TINY_EPISODES, "--data.download=false"]
        if "time_bins" not in option
    ]
    finish(
        start(
            [*command, *small],
            **{**environment, "PATH": f"{Path(sys.executable).parent}:{environment['PATH']}"},
        )
    )
    (folder,) = Path("runs").iterdir()
    assert Run(folder).metrics()["energy/neuron_updates"] == 6 * UPDATES_PER_STEP
    assert (folder / "wandb_id").read_text() == "trial1"


def test_a_sweep_outlives_a_failure_is_shared_and_resumes(gestures):
    definition = read_yaml(FOLDER / "sweeps" / "time_bins.yaml") | {
        "parameters": {"data.time_bins": {"values": [2, 0, 5]}}
    }
    Path("sweep.yaml").write_text(yaml.safe_dump(definition))
    command = ["sweep", "sweep.yaml", "--out=out", *FEW_SHOT, f"--data.root={gestures}"]
    outputs = [
        finish(process) for process in [start([*PROGRAM, *command]), start([*PROGRAM, *command])]
    ]
    assert sum(output.count("=5: started") for output in outputs) == 1

    table = rows("out")
    assert [row["rank"] for row in table] == ["1", "2", ""]
    assert float(table[0]["val/acc"]) >= float(table[1]["val/acc"])
    assert "must be above 0" in table[2]["val/acc"]
    for row in table[:2]:
        assert (
            Run(Path("out", row["folder"])).metrics()["energy/neuron_updates"]
            == int(row["data.time_bins"]) * UPDATES_PER_STEP
        )
    assert not list(Path("out").rglob("wandb*"))
    assert finish(start([*PROGRAM, *command])).count("started") == 1  # the failed one alone


@pytest.mark.usefixtures("in_process")
def test_a_bayesian_sweep_goes_on_where_it_stopped(gestures, capsys):
    command = ["sweep", "loss_weights_bayes", "--out=out", *FEW_SHOT, f"--data.root={gestures}"]
    call(*command, "--count=2")
    first = json.loads(Path("out/trials.json").read_text())["trials"]
    call(*command, "--count=4")
    assert json.loads(Path("out/trials.json").read_text())["trials"][:2] == first
    table = rows("out")
    assert len({row["model.beta"] for row in table}) == 4
    assert all(
        Run(Path("out", row["folder"])).config()["model"]["init_args"]["beta"]
        == float(row["model.beta"])
        for row in table
    )
    assert "other settings" in refusal(capsys, *command, "--data.time_bins=3")


def test_sweeps_optimise_validation(capsys):
    for path in (FOLDER / "sweeps").iterdir():
        _validate(path, read_yaml(path))
    Path("peek.yaml").write_text(path.read_text().replace("val/acc", "test/acc_1shot"))
    assert "validation metric" in refusal(capsys, "sweep", "peek.yaml")


@pytest.mark.usefixtures("in_process")
def test_an_ablation_averages_its_runs_and_quotes_the_paper_on_its_data(walkers, tmp_path):
    call("ablate", "gait_table4", "--seeds", 0, 1, "--out=own", *IDENTITY, f"--data.root={walkers}")
    runs = [Run(folder) for folder in Path("own/runs").iterdir()]
    energies = [
        run.metrics()["energy/total_mj"]
        for run in runs
        if not run.config()["data"]["init_args"]["preprocessing"]["lir"]
    ]
    (folder,) = Path("own").glob("gait_table4-*")
    last = rows(folder)[-1]
    assert (last["row"], last["runs"], last["paper"]) == ("without LIR", "2", "")
    assert (float(last["mean"]), float(last["sd"])) == pytest.approx(
        (sum(energies) / 2, abs(energies[0] - energies[1]) / 2**0.5)
    )
    assert "paper" not in (folder / "table.md").read_text()

    root = trees.gait_tree(tmp_path / "gait", ("train", "test"))
    for name in ("gait_table4", "gait_table1"):
        call("ablate", name, "--seeds", 0, "--out=papers", *TINY, f"--data.root={root}")
    assert len(list(Path("papers/runs").iterdir())) == 2  # both tables share a run
    assert "86.6" in next(Path("papers").glob("gait_table4-*/table.tex")).read_text()


@pytest.mark.parametrize(
    "path", sorted((FOLDER / "ablations").iterdir()), ids=lambda path: path.stem
)
def test_every_tables_options_and_metrics_exist(path, gestures, tmp_path):
    ablation = Ablation.read(path)
    row = ablation.rows[0]
    assert all(
        column in ablation.columns
        for each in ablation.rows
        for figures in each.paper.values()
        for column in figures
    )
    options = as_options(
        {name: value for each in ablation.rows for name, value in each.options.items()}
    )
    if ablation.config == "gesture":
        config = [*FEW_SHOT, f"--data.root={gestures}", "--model.channels=[8,8,8,8]"]
        options += ["--data.n_way=3", "--data.n_query=1"]
    else:
        config = [
            "--config=demo_identity",
            *TINY,
            "--data.people=2",
            "--data.takes=2",
            "--data.test_takes=1",
            "--data.conditions=[nm,bg,cl]",
            f"--data.views={list(range(0, 181, 18))}",
        ]
    shared = ["--ablation.enabled=false", *as_options(ablation.options)]
    metrics = train("fit", [*config, *shared, *options, "--trainer.max_epochs=1"]).metrics()
    assert {metric.format(row.fill) for metric in ablation.columns.values()} <= metrics.keys()


def test_trials_spread_over_the_gpus():
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in worker_environments(None, ["2", "5"])] == [
        "2",
        "5",
    ]
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in worker_environments(3, ["0", "1"])] == [
        "0",
        "1",
        "0",
    ]
    assert worker_environments(None, []) == [{}]
