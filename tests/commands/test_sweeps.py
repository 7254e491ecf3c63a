import csv
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from kinespike.commands.sweep import _validate
from kinespike.configs import FOLDER, read_yaml
from kinespike.runs import Run
from kinespike.trials.trial import Trial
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
    setting,
    start,
)
from tests.trials import run_in_process

UPDATES_PER_STEP = 16 * 16 * 8 + 8 * 8 * 16
BRIEF = [*IDENTITY, "--data.root=data", "--data.val_fraction=0.25", "--trainer.max_epochs=1"]


def rows(folder):
    with (Path(folder) / "table.csv").open() as file:
        return list(csv.DictReader(file))


def write_sweep(parameters, name="sweep.yaml"):
    Path(name).write_text(
        f"method: grid\nmetric: {{name: val/acc, goal: maximize}}\nparameters: {parameters}"
    )


@pytest.fixture
def in_process(monkeypatch):
    return run_in_process(monkeypatch)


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
        setting(Run(Path("out", row["folder"])).config(), "model.beta") == float(row["model.beta"])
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


def test_values_as_people_write_them_reach_the_trials(in_process):
    trees.class_folders(Path("data"), classes=2, clips=5)
    write_sweep(
        "{model: {parameters: {learning_rate: {values: [1e-4]}}},"
        " data.preprocessing.window_ms: {value: null},"
        " data.time_bins: {distribution: q_uniform, min: 6.0, max: 7, q: 2.0}}"
    )
    call("sweep", "sweep.yaml", "--out=out", *BRIEF, "--data.preprocessing.window_ms=300")
    (trial,) = in_process
    config = trial.run.config()
    assert setting(config, "model.learning_rate") == 0.0001
    assert config["data"]["init_args"]["time_bins"] == 6
    assert config["data"]["init_args"]["preprocessing"]["window_ms"] is None
    assert config["data"]["init_args"]["preprocessing"]["frame_size"] == [16, 16]


def test_an_ablation_knows_its_data_by_content(in_process):
    trees.class_folders(Path("data"), classes=2, clips=5)
    trees.class_folders(Path("other"), classes=2, clips=5, seed=1)
    Path("table.yaml").write_text(
        "{title: t, config: gait, columns: {acc: test/acc},"
        " rows: [{name: first}, {name: second, options: {data.root: other}}]}"
    )

    def trained(*options):
        in_process.clear()
        call("ablate", "table.yaml", "--seeds", 0, "--out=out", *BRIEF, *options)
        return [trial.name.split()[0] for trial in in_process]

    assert trained() == ["first", "second"]
    shutil.copytree("data", "moved", copy_function=shutil.copyfile)
    assert trained("--data.root=moved") == []
    trees.write_npz(Path("other/c0/0.npz"), trees.blob(4, 0))
    assert trained() == ["second"]
    assert len(list(Path("out").glob("table-*/table.md"))) == 2


def test_a_sweep_never_mixes_old_data_with_new(in_process, capsys):
    """Only the second trial's data changes, and at first it is not there at all."""
    trees.class_folders(Path("data"), classes=2, clips=5)
    write_sweep("{data.root: {values: [data, other]}}")
    command = ["sweep", "sweep.yaml", *BRIEF]
    call(*command)
    (first,) = Path("runs").iterdir()
    assert [row["rank"] for row in rows(first)] == ["1", ""]

    trees.class_folders(Path("other"), classes=2, clips=5, seed=1)
    call(*command)
    assert [row["rank"] for row in rows(first)] == ["1", "2"]
    assert len(in_process) == 3

    trees.write_npz(Path("other/c0/0.npz"), trees.blob(4, 0))
    assert "changed or gone; choose another --out" in refusal(capsys, *command, f"--out={first}")
    for _ in range(2):
        call(*command)
        assert [trial.folder.parent.name for trial in in_process[3:]] == [f"{first.name}-2"] * 2


def test_a_sweep_leaves_the_users_files_alone(in_process, capsys):
    trees.class_folders(Path("data"), classes=2, clips=5)
    write_sweep("{data.time_bins: {value: 4}}")
    command = ["sweep", "sweep.yaml", "--out=out", *BRIEF]
    for theirs in ("trials.json", "trial-001/output.log"):
        for text in ("[1, 2]", "notes"):
            trees.parent_made(Path("out", theirs)).write_text(text)
            assert "choose another --out" in refusal(capsys, *command)
            assert Path("out", theirs).read_text() == text
        shutil.rmtree("out")
    assert not in_process

    trees.parent_made(Path("out/report.html")).write_text("mine")
    call(*command)
    call(*command)
    assert [path.name for path in Path("out").glob("*.md")] == ["table-2.md"]
    Path("out/table-2.md").write_text("edited")
    call(*command)
    assert Path("out/report.html").read_text() == "mine"
    assert Path("out/table-2.md").read_text() == "edited"
    assert "trial-001" in Path("out/table-3.md").read_text()


@pytest.mark.usefixtures("in_process")
def test_names_that_are_not_utf8_are_spelt_out(capsys):
    name = b"caf\xe9".decode(errors="surrogateescape")
    trees.class_folders(Path("data"), classes=2, clips=5)
    write_sweep("{data.time_bins: {value: 4}}", f"{name}.yaml")
    call("sweep", f"{name}.yaml", f"--out={name}", *BRIEF)
    assert r"Sweep caf\xe9" in Path(name, "report.html").read_text()
    assert r"Sweep caf\xe9" in capsys.readouterr().out


@pytest.mark.usefixtures("in_process")
def test_a_sweep_stops_if_its_data_changes_under_it(monkeypatch, capsys):
    trees.class_folders(Path("data"), classes=2, clips=5)
    write_sweep("{data.time_bins: {values: [4, 5]}}")
    new_clip = Path("data/c0/new.npz"), trees.blob(4, 0)
    monkeypatch.setattr(Trial, "conclude", lambda *_: trees.write_npz(*new_clip))
    assert "data has since changed" in refusal(capsys, "sweep", "sweep.yaml", "--out=out", *BRIEF)
    assert not Path("out/trial-002").exists()
