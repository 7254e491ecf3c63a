"""The table of a comparison."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.errors import require
from kinespike.comparing.groups import Group, Units, independent_units
from kinespike.report.comparison import write_comparison
from kinespike.report.parts import Chart, Part, Table
from kinespike.report.wording import measure_name, significant
from kinespike.runs import Run
from lightning_modules.headline import accuracies
from lightning_modules.scoring.significance import Estimate, accuracy, difference


class Line(NamedTuple):
    """One group's accuracy by one metric, as fractions.

    Attributes:
        gain: The network's accuracy less its baseline's.
        versus_first: Its accuracy less that of the first group.
    """

    metric: str
    group: str
    network: Estimate
    baseline: Estimate | None
    gain: Estimate | None
    versus_first: Estimate | None
    chance: float | None


def compare(
    groups: Mapping[str, Sequence[Run]], folder: Path, title: str = "Comparison"
) -> list[Line]:
    """Pair each group of runs with its baseline and with the first, print it and write ``folder``.

    A group is the seeds and folds of one experiment. All groups must have tested the same clips.
    """
    read = [Group(name, runs) for name, runs in groups.items()]
    metrics = _shared_metrics(read)
    units = independent_units(read)
    lines = [line for metric in metrics for line in _lines(read, metric, units)]
    folder.mkdir(parents=True, exist_ok=True)
    table = _to_read(lines)._replace(title=title, note=_note(read, units))
    write_comparison(folder, table, [*_charts(lines), _groups(read)], _to_compute_with(lines))
    return lines


def _shared_metrics(groups: list[Group]) -> list[str]:
    first = groups[0]
    for other in groups[1:]:
        shared = len(set(first.queries) & set(other.queries))
        require(
            first.queries == other.queries,
            f"{first.name} and {other.name} tested different clips ({len(first.queries)} and "
            f"{len(other.queries)}, with {shared} in common), so they cannot be paired",
        )
    columns = accuracies(first.members[0].clips.numbers, "test/")
    metrics = [
        column.removeprefix("test/")
        for column in columns
        if all(group.has(column) for group in groups)
    ]
    require(metrics, "the runs have no accuracy in common")
    for metric in metrics:
        chances = [group.mean_of(f"chance/{metric}") or 0 for group in groups]
        require(
            math.isclose(min(chances), max(chances)),
            f"the runs chose among different numbers of classes for {metric}, "
            "so they cannot be paired",
        )
    return metrics


def _lines(groups: list[Group], metric: str, units: Units) -> Iterator[Line]:
    tallies = [group.tally("test", metric, units.numbers) for group in groups]
    for group, tally in zip(groups, tallies, strict=True):
        baseline = gain = None
        if group.has(f"baseline/{metric}"):
            no_network = group.tally("baseline", metric, units.numbers)
            baseline, gain = accuracy(no_network), difference(tally, no_network)
        versus_first = None if group is groups[0] else difference(tally, tallies[0])
        chance = group.mean_of(f"chance/{metric}")
        yield Line(metric, group.name, accuracy(tally), baseline, gain, versus_first, chance)


def _to_read(lines: list[Line]) -> Table:
    header = ["measure", "runs", "network", "no network", "gain", "p"]
    if any(line.versus_first for line in lines):
        header += [f"versus {lines[0].group}", "p"]
    rows = [
        [
            measure_name(line.metric) if line.group == lines[0].group else "",
            line.group,
            _percent(line.network),
            f"{100 * line.baseline.mean:.1f}" if line.baseline else "",
            *_tested(line.gain),
            *_tested(line.versus_first),
        ][: len(header)]
        for line in lines
    ]
    return Table("", header, rows)


def _percent(estimate: Estimate, sign: str = "") -> str:
    interval = "" if math.isnan(estimate.ci95) else f" ± {100 * estimate.ci95:.1f}"
    return f"{100 * estimate.mean:{sign}z.1f}{interval}"


def _tested(estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None:
        return "", ""
    if math.isnan(estimate.p):
        return _percent(estimate, "+"), ""
    return _percent(estimate, "+"), "<0.001" if estimate.p < 0.001 else f"{estimate.p:.3f}"


def _to_compute_with(lines: list[Line]) -> Table:
    columns = {
        "network": ["mean", "ci95"],
        "baseline": ["mean", "ci95"],
        "gain": ["mean", "ci95", "p"],
        "versus_first": ["mean", "ci95", "p"],
    }
    pairs = [(name, part) for name, parts in columns.items() for part in parts]
    header = [f"{name}_{part}".removesuffix("_mean") for name, part in pairs]
    rows: list[list[Any]] = []
    for line in lines:
        numbers = [getattr(getattr(line, name), part, "") for name, part in pairs]
        rows.append([line.metric, line.group, *numbers, line.chance])
    return Table("", ["metric", "runs", *header, "chance"], rows)


def _note(groups: list[Group], units: Units) -> str:
    single = [group.name for group in groups if group.seeds == 1]
    over_seeds = " and over seeds" * (len(single) < len(groups))
    note = (
        f"In percent, with 95% intervals over {units.words}{over_seeds}. Differences are paired, "
        "and p is two-sided, with no correction for the number of rows."
    )
    if single:
        whose = "" if len(single) == len(groups) else f" of {', '.join(single)}"
        note += f" With one seed{whose}, they leave out how training varies."
    if any(group.members[0].run.data().get("simulated") for group in groups):
        note += " The data is simulated."
    return note


def _groups(groups: list[Group]) -> Table:
    energies = [group.mean_of("energy/total_mj") for group in groups]
    rows = [
        [group.name, group.seeds, len(group.folds), len(group.queries), significant(energy)]
        for group, energy in zip(groups, energies, strict=True)
    ]
    return Table("Runs", ["runs", "seeds", "folds", "test clips", "total mJ"], rows)


def _charts(lines: list[Line]) -> list[Part]:
    from kinespike.report import charts  # Matplotlib is slow to import

    shown = [line for line in lines if line.metric == lines[0].metric]
    series = {
        "network": {line.group: line.network[:2] for line in shown},
        "no network": {line.group: line.baseline[:2] for line in shown if line.baseline},
    }
    figure = charts.intervals(series, measure_name(shown[0].metric), shown[0].chance)
    note = "Intervals that overlap may still differ: the table's differences are paired."
    return [Chart("Side by side", figure, note)] if len(shown) > 1 else []
