"""The table and chart that end an ablation: each row's mean and spread over its runs."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.errors import printable, require
from kinespike.report import charts
from kinespike.report.comparison import write_comparison
from kinespike.report.parts import Chart, Part, Table
from kinespike.runs import Run
from kinespike.sweeps.ablation import Ablation, Row
from lightning_modules.headline import headline

ENERGY = "energy/total_mj"
_SHOWN_IN_PERCENT = re.compile("acc|rank1|eer|auroc|known_named|spikes/")


@dataclass(frozen=True)
class _Cell:
    """One metric over a row's runs, and the paper's figure for it."""

    samples: list[float]
    digits: str
    paper: Any

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.samples)) if self.samples else None

    @property
    def deviation(self) -> float | None:
        return float(np.std(self.samples, ddof=1)) if len(self.samples) > 1 else None

    def __str__(self) -> str:
        numbers = [number for number in (self.mean, self.deviation) if number is not None]
        return " ± ".join(format(number, self.digits) for number in numbers)


@dataclass(frozen=True)
class _Line:
    name: str
    runs: list[Run]
    cells: dict[str, _Cell]


def write_ablation(folder: Path, ablation: Ablation, runs: list[list[Run]]) -> None:
    """``runs`` are the finished ones of each row."""
    lines = [
        _Line(row.name, row_runs, _cells(ablation.columns, row, row_runs))
        for row, row_runs in zip(ablation.rows, runs, strict=True)
    ]
    columns = [name for name in ablation.columns if any(line.cells[name].samples for line in lines)]
    example = next(iter(ablation.columns.values()))
    require(columns, f"the runs gave none of the table's metrics, such as {example}")

    note = _note([run for row_runs in runs for run in row_runs])
    table = _to_read(lines, columns)._replace(title=ablation.title, note=note)
    write_comparison(folder, table, _charts(lines), _to_compute_with(lines, columns))


def _cells(columns: dict[str, str], row: Row, runs: list[Run]) -> dict[str, _Cell]:
    metrics = [run.metrics() for run in runs]
    paper = row.paper.get(_dataset(runs[0]), {}) if runs else {}
    cells = {}
    for column, pattern in columns.items():
        name = row.metric(pattern)
        scale, digits = (100, ".1f") if _SHOWN_IN_PERCENT.search(pattern) else (1, ".3g")
        samples = [scale * each[name] for each in metrics if name in each]
        cells[column] = _Cell(samples, digits, paper.get(column, ""))
    return cells


def _to_read(lines: list[_Line], columns: list[str]) -> Table:
    by_heading: dict[str, list[Any]] = {}
    for column in columns:
        cells = [line.cells[column] for line in lines]
        by_heading[column] = [str(cell) for cell in cells]
        if any(cell.paper != "" for cell in cells):
            by_heading[f"{column}, paper"] = [cell.paper for cell in cells]
    rows = [
        [line.name, *cells, len(line.runs)]
        for line, *cells in zip(lines, *by_heading.values(), strict=True)
    ]
    return Table("", ["", *by_heading, "runs"], rows)


def _to_compute_with(lines: list[_Line], columns: list[str]) -> Table:
    rows = []
    for line in lines:
        for column in columns:
            cell = line.cells[column]
            rows.append(
                [line.name, column, cell.mean, cell.deviation, len(cell.samples), cell.paper]
            )
    return Table("", ["row", "column", "mean", "sd", "runs", "paper"], rows)


def _dataset(run: Run) -> str:
    """The name under which a table gives the paper's figures for this run's data."""
    data = run.config()["data"]
    night = data["init_args"].get("subset") == "night"
    return f"{data['class_path'].rsplit('.', 1)[-1]}{'Night' if night else ''}"


def _note(runs: list[Run]) -> str:
    facts = [run.data() for run in runs]
    datasets = " and ".join(dict.fromkeys(map(_dataset, runs)))
    simulated = " (simulated data)" if any(fact.get("simulated") for fact in facts) else ""
    note = f"Mean ± standard deviation over runs, on {datasets}{simulated}."
    if splits := sorted({", ".join(fact["novel classes"]) for fact in facts} - {""}):
        note += f" Novel classes: {'; '.join(splits)}."
    return note


def _charts(lines: list[_Line]) -> list[Part]:
    metrics = {line.name: [run.metrics() for run in line.runs] for line in lines if line.runs}
    every_run = [each for row in metrics.values() for each in row]
    accuracy = headline(set.intersection(*map(set, every_run)))
    if accuracy is None or len(metrics) < 2:
        return []
    points = {
        printable(name): (_mean(row, ENERGY), _mean(row, accuracy)) for name, row in metrics.items()
    }
    return [Chart("Accuracy against energy", charts.accuracy_against_energy(points, accuracy))]


def _mean(runs: list[dict[str, float]], metric: str) -> float:
    return float(np.mean([run[metric] for run in runs]))
