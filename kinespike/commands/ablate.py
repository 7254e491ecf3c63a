"""``kinespike ablate``: a table whose rows are trained anew, defined in configs/ablations."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock

from datamodules.errors import InputError, require
from datamodules.events.sources import digest
from kinespike.commands.options import CommandParser, positive
from kinespike.configs import FOLDER, find_config, read_yaml
from kinespike.options import CONFIG, last_value, with_config_paths
from kinespike.report.comparison import write_comparison
from kinespike.report.parts import Chart, Part, Table
from kinespike.runs import RUNS, Run
from kinespike.trials import Trial, as_options, identity, merged_arguments, run_trials


@dataclass(frozen=True)
class Row:
    """``paper`` holds figures by data module and column; ``fill`` goes in the metrics' ``{}``."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    paper: dict[str, dict[str, Any]] = field(default_factory=dict)
    fill: str = ""


@dataclass(frozen=True)
class Ablation:
    """``options`` are for every row. They follow all configs, so one may be an overlay."""

    title: str
    config: str
    columns: dict[str, str]
    rows: list[Row]
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Ablation":
        content = read_yaml(path)
        try:
            return cls(
                **{
                    **content,
                    "rows": [Row(**row) for row in content["rows"]],
                    "columns": dict(content["columns"]),
                }
            )
        except (TypeError, KeyError, ValueError) as error:
            raise InputError(
                f"{path} needs title, config, columns, and rows that each have a name ({error})"
            ) from None


def main(arguments: Sequence[str]) -> None:
    names = ", ".join(sorted(path.stem for path in (FOLDER / "ablations").glob("*.yaml")))
    parser = CommandParser(
        "ablate",
        "Other options go to every fit. Run it again to resume; "
        "tables share the runs that they have in common.",
    )
    parser.add_argument("name", help=f"a YAML file, or one of: {names}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="0 1 2 by default")
    parser.add_argument(
        "--splits",
        nargs="+",
        default=[None],
        help="each a --data.split_seed, or novel classes as a,b,c,d,e",
    )
    parser.add_argument(
        "--out",
        "--trainer.default_root_dir",
        type=Path,
        default=RUNS / "ablations",
        help="runs/ablations by default",
    )
    parser.add_argument("--jobs", type=positive, help="runs at a time; by default one for each GPU")
    given, passed_on = parser.parse_known_args(arguments)

    path = find_config(given.name, "ablations")
    ablation = Ablation.read(path)
    fixed = merged_arguments(
        [f"{CONFIG}{ablation.config}"], passed_on, as_options(ablation.options)
    )
    require(
        last_value(fixed, "seed_everything") is None,
        "give seeds with --seeds, not --seed_everything",
    )
    repeats = [
        [f"--seed_everything={seed}", *_split_options(split)]
        for seed, split in product(dict.fromkeys(given.seeds), dict.fromkeys(given.splits))
    ]
    grid = [[_trial(given.out, row, fixed, repeat) for repeat in repeats] for row in ablation.rows]
    run_trials(
        lambda: [trials[repeat] for repeat in range(len(repeats)) for trials in grid],
        lambda: False,
        given.jobs,
    )

    folder = (
        given.out
        / f"{path.stem}-{digest([trial.folder.name for trials in grid for trial in trials])[:8]}"
    )
    failures = [
        f"{trial.name}: {trial.failure}" for trials in grid for trial in trials if trial.failure
    ]
    runs = [[trial.run for trial in trials if trial.run.finished] for trials in grid]
    if any(runs):
        folder.mkdir(exist_ok=True)
        with FileLock(folder / ".lock"):
            _report(folder, ablation, runs)
    require(not failures, f"{len(failures)} runs failed, first {''.join(failures[:1])}")


def _split_options(split: str | None) -> list[str]:
    if split is None:
        return []
    return (
        [f"--data.split_seed={split}"]
        if split.isdecimal()
        else with_config_paths([f"--data.novel_classes={split}"])
    )


def _trial(out: Path, row: Row, fixed: list[str], repeat: list[str]) -> Trial:
    arguments = (*fixed, *sorted(as_options(row.options)), *repeat)
    return Trial(
        f"{row.name} {' '.join(repeat)}", out / "runs" / digest(identity(arguments))[:12], arguments
    )


def _report(folder: Path, ablation: Ablation, runs: list[list[Run]]) -> None:
    from kinespike.report import charts

    first = next(run for row_runs in runs for run in row_runs)
    data = first.config()["data"]
    dataset = data["class_path"].rsplit(".", 1)[-1] + (
        "Night" if data["init_args"].get("subset") == "night" else ""
    )
    metrics = [[run.metrics() for run in row_runs] for row_runs in runs]
    samples = [
        {
            column: [run[key] for run in row_metrics if (key := metric.format(row.fill)) in run]
            for column, metric in ablation.columns.items()
        }
        for row, row_metrics in zip(ablation.rows, metrics, strict=True)
    ]
    columns = [column for column in ablation.columns if any(row[column] for row in samples)]
    require(
        columns,
        "the runs gave none of the table's metrics, "
        f"such as {next(iter(ablation.columns.values()))}",
    )
    quoted = [
        column
        for column in columns
        if any(column in row.paper.get(dataset, {}) for row in ablation.rows)
    ]

    header = [
        "",
        *(
            name
            for column in columns
            for name in [column, f"{column}, paper"][: 1 + (column in quoted)]
        ),
        "runs",
    ]
    rows, numbers = [], []
    for row, sample, row_runs in zip(ablation.rows, samples, runs, strict=True):
        cells = []
        for column in columns:
            is_share = bool(re.search("acc|rank1|eer|spikes/", ablation.columns[column]))
            values = [100 * value if is_share else value for value in sample[column]]
            summary = (
                [statistics.fmean(values), *([statistics.stdev(values)] if values[1:] else [])]
                if values
                else []
            )
            paper = row.paper.get(dataset, {}).get(column, "")
            cells += [
                " ± ".join(format(number, ".1f" if is_share else ".3g") for number in summary),
                paper,
            ][: 1 + (column in quoted)]
            numbers.append([row.name, column, *[*summary, "", ""][:2], len(values), paper])
        rows.append([row.name, *cells, len(row_runs)])

    facts = [run.data() for row_runs in runs for run in row_runs]
    splits = sorted({", ".join(fact["novel classes"]) for fact in facts} - {""})
    simulated = " (simulated data)" if facts[0].get("simulated") else ""
    note = f"Mean ± standard deviation over runs, on {dataset}{simulated}."
    note += f" Novel classes: {'; '.join(splits)}." if splits else ""
    accuracy = next(
        (name for name in ("test/acc_1shot", "test/acc") if name in first.metrics()), None
    )
    points = {
        row.name: (
            statistics.fmean(run["energy/total_mj"] for run in row_metrics),
            statistics.fmean(run[accuracy] for run in row_metrics),
        )
        for row, row_metrics in zip(ablation.rows, metrics, strict=True)
        if row_metrics and accuracy
    }
    parts: list[Part] = (
        [Chart("Accuracy against energy", charts.accuracy_against_energy(points, accuracy))]
        if accuracy
        else []
    )
    write_comparison(
        folder,
        Table(ablation.title, header, rows, note),
        parts,
        Table("", ["row", "column", "mean", "sd", "runs", "paper"], numbers),
    )
