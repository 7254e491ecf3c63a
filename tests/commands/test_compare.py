import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml
from scipy import stats

from kinespike.comparing import compare
from kinespike.report.tables import as_csv
from kinespike.runs import Run
from tests.running import call, refusal

HEADER = ["person", "role", "digest", "test/acc", "baseline/acc", "weight/acc"]


def made_run(folder, hits, seed=0, chance=0.1, **model):
    """``hits`` is how many of 20 clips each person gets right. The baseline gets 10."""
    run = Run.claim(Path(folder))
    rows = [
        [person, "query", f"{person}{clip}", int(clip < count), int(clip < 10), 1]
        for person, count in hits.items()
        for clip in range(20)
    ]
    (run.folder / "clips.csv").write_text(as_csv(HEADER, rows))
    (run.folder / "data.json").write_text("{}")
    run.config_path.write_text(yaml.safe_dump({"seed_everything": seed, "model": model}))
    run.finish({"chance/acc": chance})
    return run


def table(folder="out"):
    with Path(folder, "table.csv").open() as file:
        return list(csv.DictReader(file))


def test_folds_are_pooled_and_paired_by_person(capsys):
    ours, theirs = [18, 12, 15, 20, 9], [14, 13, 10, 15, 6]
    for person, count in zip("abcde", ours, strict=True):
        made_run(f"ours/{person}", {person: count})
    made_run("theirs", dict(zip("edcba", theirs[::-1], strict=True)))
    call("compare", "theirs", "ours", "--out", "out")

    first, second = table()
    assert (first["runs"], first["versus_first"]) == ("theirs", "")
    assert float(second["network"]) == pytest.approx(0.74)
    assert float(second["versus_first"]) == pytest.approx(0.16)
    assert float(second["versus_first_p"]) == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    assert float(second["gain_p"]) == pytest.approx(stats.ttest_1samp(ours, 10).pvalue)
    assert "over 5 people." in capsys.readouterr().out
    assert Path("out/side_by_side.pdf").read_bytes().startswith(b"%PDF")


def test_seeds_that_disagree_widen_the_interval():
    def gain(name, counts):
        runs = [
            made_run(f"{name}/{seed}{person}", {person: count}, seed)
            for seed, count in enumerate(counts)
            for person in "abcde"
        ]
        (line,) = compare({name: runs}, Path(name, "out"))
        return line.gain

    steady, unsteady = gain("steady", [15, 15, 15]), gain("unsteady", [11, 15, 19])
    assert steady.mean == unsteady.mean == pytest.approx(0.25)
    assert steady.p < 0.001
    assert unsteady.p == pytest.approx(stats.ttest_1samp([11, 15, 19], 10).pvalue)


@pytest.mark.parametrize(
    ("second", "arguments", "cause"),
    [
        ({"hits": {"a": 9, "c": 9}}, ["g/1", "g/2"], "tested different clips"),
        ({"hits": {"a": 9, "c": 9}}, ["g"], "partly the same clips"),
        ({"seed": 1, "width": 2}, ["g"], "differ in model.width"),
        ({"hits": {"c": 9}, "width": 2}, ["g"], "differ in model.width"),
        ({}, ["g"], "the same seed"),
        ({"chance": 0.2}, ["g/1", "g/2"], "different numbers of classes"),
        ({}, ["g/1", "g/../g/1"], "given twice"),
        ({}, ["g/3"], "not a folder"),
    ],
)
def test_what_cannot_be_paired_is_refused(capsys, second, arguments, cause):
    made_run("g/1", {"a": 9, "b": 9})
    made_run("g/2", **{"hits": {"a": 9, "b": 9}} | second)
    assert cause in refusal(capsys, "compare", *arguments)
    assert not Path("runs").exists()


def test_a_missing_or_edited_table_of_clips_is_named(capsys):
    clips = made_run("run", {"a": 9}).folder / "clips.csv"
    clips.write_text(clips.read_text().replace(",", ";"))
    assert "no longer as its run wrote it" in refusal(capsys, "compare", "run")
    clips.unlink()
    assert "has no clips.csv" in refusal(capsys, "compare", "run")


@pytest.mark.parametrize("name", ["few_shot_run", "identity_run"])
def test_a_real_runs_clips_add_up_to_its_metrics(request, name):
    run = request.getfixturevalue(name)
    shutil.copytree(run.folder, "copy")
    call("compare", run.folder, "copy", "--out", "out")
    metrics = json.loads(Path("copy/metrics.json").read_text())
    assert table()[-1]["versus_first_p"] == "1.0"
    for row in table():
        assert float(row["network"]) == pytest.approx(metrics[f"test/{row['metric']}"], abs=1e-7)
        assert float(row["baseline"]) == pytest.approx(
            metrics[f"baseline/{row['metric']}"], abs=1e-7
        )
