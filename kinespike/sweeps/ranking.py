"""The table and charts that end a sweep: its trials, best first."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

from datamodules.errors import InputError, printable
from kinespike.report import charts
from kinespike.report.comparison import write_comparison
from kinespike.report.parts import Chart, Part, Table
from kinespike.sweeps.search import Values
from kinespike.sweeps.sweep import Sweep
from kinespike.trials.trial import Trial

ENERGY, ACCURACY = "energy/total_mj", "val/acc"
MOST_TEST_FIGURES = 4


class _Scored(NamedTuple):
    trial: Trial
    values: Values
    loss: float
    metrics: dict[str, float]


def write_ranking(sweep: Sweep, name: str) -> None:
    """Call it with the sweep's lock held."""
    scored, unscored = [], []
    for trial, (values, loss) in zip(sweep.trials(), sweep.outcomes(), strict=True):
        if loss is not None and math.isfinite(loss):
            scored.append(_Scored(trial, values, loss, trial.run.metrics()))
        else:
            unscored.append((trial, values, _state(trial)))
    scored.sort(key=lambda each: each.loss)
    if not scored and all(state != "running" for *_, state in unscored):
        raise InputError(f"no trial gave {sweep.metric}. The first {unscored[0][2]}")

    rows: list[list[Any]] = []
    for rank, (trial, values, _, metrics) in enumerate(scored, 1):
        score, energy = round(metrics[sweep.metric], 4), f"{metrics[ENERGY]:.3g}"
        rows.append([rank, *_cells(values), score, energy, trial.folder.name])
    for trial, values, state in unscored:
        rows.append(["", *_cells(values), state, "", trial.folder.name])

    header = ["rank", *sweep.proposals()[0].values, sweep.metric, "total mJ", "folder"]
    table = Table(f"Sweep {name}", header, rows, _note(sweep, scored[0]) if scored else "")
    write_comparison(sweep.folder, table, _charts(sweep.metric, scored) if scored[1:] else [])


def _state(unscored: Trial) -> str:
    if unscored.run.finished:
        return "failed: it logged no score; is --data.val_fraction above 0?"
    return f"failed: {unscored.failure}" if unscored.failure else "running"


def _cells(values: Values) -> list[Any]:
    return ["null" if value is None else value for value in values.values()]


def _note(sweep: Sweep, best: _Scored) -> str:
    note = f"Ranked on validation data, {'highest' if sweep.maximizes else 'lowest'} first."
    tested = [
        f"{name} {value:.4f}" for name, value in best.metrics.items() if name.startswith("test/acc")
    ]
    if tested:
        note += f" The winner's test: {', '.join(tested[:MOST_TEST_FIGURES])}."
    return note


def _charts(metric: str, scored: list[_Scored]) -> list[Part]:
    settings = {name: [_plotted(each.values[name]) for each in scored] for name in scored[0].values}
    scores = [each.metrics[metric] for each in scored]
    parts: list[Part] = [
        Chart("By parameter", charts.metric_by_parameter(settings, scores, metric))
    ]
    points = {
        printable(trial.name.replace("--", "")): (metrics[ENERGY], metrics[ACCURACY])
        for trial, _, _, metrics in scored
        if ACCURACY in metrics
    }
    if len(points) > 1:
        figure = charts.accuracy_against_energy(points, ACCURACY)
        parts.append(Chart("Accuracy against energy", figure))
    return parts


def _plotted(value: Any) -> Any:
    """YAML reads 1e-4 as text, which belongs on an axis of numbers."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value)
    return printable(value)
