"""The report of one run: which parts it has, and in what order."""

from typing import Any

from datamodules.base import EventDataModule
from kinespike.report import charts
from kinespike.report.accuracy import summary_table, view_tables
from kinespike.report.cost import ablation_parts, cost_table, layer_parts
from kinespike.report.input_stages import input_stages
from kinespike.report.mistakes import mistake_parts
from kinespike.report.parts import Chart, Part, Table
from lightning_modules.scoring.scores import Confusion
from lightning_modules.task import Task


def run_parts(
    task: Task,
    data: EventDataModule,
    history: list[dict[str, float]],
    cost: dict[str, Any],
    settings: dict[str, Any],
) -> list[Part]:
    metrics, tested = task.results, task.tested
    parts: list[Part] = [summary_table(metrics), *view_tables(metrics)]
    if (costs := cost_table(metrics, cost)).rows:
        parts.append(costs)
    if tested is not None:
        parts += _confusion(tested.network.confusion, data.classes)
        parts += mistake_parts(tested, data)
    if len(history) > 1:
        parts.append(Chart("Training", charts.curves(history)))
    parts += [*layer_parts(metrics), *ablation_parts(metrics), *_spikes(task.findings)]
    if len(clips := data.clips("test")):
        parts.append(input_stages(clips))
    options = [(name, str(value)) for name, value in settings.items() if value is not None]
    return [
        *parts,
        *_data(data.describe()),
        Table("Settings", ["option", "value"], options, folded=True),
    ]


def _confusion(confusion: Confusion | None, classes: list[str]) -> list[Part]:
    if confusion is None:
        return []
    figure = charts.confusion([classes[n] for n in confusion.labels], confusion.counts.tolist())
    return [Chart("Confusion", figure, f"In percent of each true class's {confusion.title}.")]


def _spikes(findings: dict[str, Any]) -> list[Part]:
    if not findings.get("rasters"):
        return []
    rates, rasters = (
        charts.channel_rates(findings["channel_rates"]),
        charts.rasters(findings["rasters"]),
    )
    return [
        Chart("Channel rates", rates, "Over the test set, busiest first."),
        Chart("Rasters", rasters, "A sample of each layer's outputs, for the first test clip."),
    ]


def _data(description: dict[str, Any]) -> list[Part]:
    facts = [
        (name, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in description.items()
        if value and name != "skipped"
    ]
    parts: list[Part] = [Table("Data", ["", "value"], facts)]
    if skipped := description["skipped"]:
        parts.append(Table("Skipped", ["recording"], [[line] for line in skipped], folded=True))
    return parts
