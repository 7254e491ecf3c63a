import csv
from pathlib import Path

import pytest

from kinespike.runs import Run
from tests import trees
from tests.running import TINY, TINY_EPISODES, call, refusal
from tests.trials import run_in_process


@pytest.fixture
def command(monkeypatch):
    run_in_process(monkeypatch)
    for kind in range(3):
        for person in range(4):
            for take in range(2):
                path = Path(f"data/c{kind}/s{person}_take{take}.npz")
                trees.write_npz(path, trees.blob(kind, 10 * person + take))
    return ["crossval", "--config=folder_classes", *TINY, "--data.root=data", "--out=out"]


def test_each_person_is_left_out_once_and_the_table_pools_them(command, capsys):
    command.append(r"--data.person_pattern=(s\d)_")
    call(*command)
    runs = [Run(folder) for folder in sorted(Path("out").glob("fold*"))]
    assert [run.data()["test people"] for run in runs] == [["s0"], ["s1"], ["s2"], ["s3"]]
    with Path("out/table.csv").open() as file:
        (row,) = csv.DictReader(file)
    for column, metric in (("network", "test/acc"), ("baseline", "baseline/acc")):
        assert float(row[column]) == pytest.approx(sum(run.metrics()[metric] for run in runs) / 4)
    assert 0 <= float(row["gain_p"]) <= 1

    capsys.readouterr()
    call(*command)
    assert "started" not in capsys.readouterr().err
    assert "another --out" in refusal(capsys, *command, "--data.time_bins=3")


def test_people_must_be_known_to_be_left_out(command, capsys):
    assert "--data.person_pattern" in refusal(capsys, *command)


def test_few_shot_queries_are_by_the_person_left_out_and_examples_by_the_others(command):
    for kind in (3, 4):
        for person in range(4):
            trees.write_npz(Path(f"data/c{kind}/s{person}_take0.npz"), trees.blob(kind, person))
    few_shot = ["--config=folder_few_shot", *TINY, *TINY_EPISODES, "--data.val_fraction=0"]
    few_shot += ["--data.n_way=3", "--data.test_way=2", "--data.test_shots=[3]"]
    data = ["--data.root=data", r"--data.person_pattern=(s\d)_", "--data.novel_classes=[c3,c4]"]
    call("crossval", *few_shot, *data, "--out=out")
    with (min(Path("out").glob("fold0*")) / "clips.csv").open() as file:
        roles = {(row["person"], row["role"]) for row in csv.DictReader(file)}
    assert roles == {("s0", "query"), ("s1", "example"), ("s2", "example"), ("s3", "example")}
    with Path("out/table.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["metric"], float(row["network"])) == ("acc_3shot_new_person", 1)
