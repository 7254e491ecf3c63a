"""What a run leaves in its folder and on the screen."""

import json
from typing import Any

import numpy as np
from lightning import Trainer

from datamodules.atomic import replacing, write_text
from datamodules.base import EventDataModule
from datamodules.batches import NONE
from datamodules.errors import listed, printable
from kinespike.report.accuracy import summary_table
from kinespike.report.cost import cost_table
from kinespike.report.page import write_page
from kinespike.report.parts import Chart, Part, Table, file_name
from kinespike.report.tables import as_csv, as_latex, print_table
from kinespike.runs import Run
from kinespike.runs.clip_table import write_clip_table
from kinespike.runs.cost import measure_cost
from kinespike.tracking import flatten, run_loggers
from lightning_modules.scoring.collecting import ClipCollector, Rows
from lightning_modules.task import Task


def write_results(
    run: Run,
    trainer: Trainer,
    model: Task,
    data: EventDataModule,
    history: list[dict[str, float]],
    draw: bool,
) -> None:
    """metrics.json comes last, because it marks the run as finished."""
    description = data.describe()
    write_text(run.folder / "data.json", json.dumps(description, indent=2) + "\n")
    if history:
        names = list({name: None for row in history for name in row})
        write_text(
            run.folder / "history.csv",
            as_csv(names, [[row.get(name, "") for name in names] for row in history]),
        )
    if columns := model.findings.get("energy_by_recording"):
        write_text(
            run.folder / "energy.csv",
            as_csv(list(columns), list(zip(*columns.values(), strict=True))),
        )

    cost = {}
    if model.tested is not None:
        write_clip_table(run, model.tested, data)
        cost = measure_cost(model, data, trainer.strategy.root_device)
        write_text(run.cost_path, json.dumps(cost, indent=2) + "\n")

    parts: list[Part] = []
    if draw:
        from kinespike.report.run import run_parts  # Matplotlib is slow to import

        parts = run_parts(model, data, history, cost, flatten(run.config()))
        write_page(run.report, run.folder.name, _subtitle(model, data, description), parts)
        _write_for_papers(run, parts)
    for logger in run_loggers(trainer):
        logger.conclude(run, model.results, parts)
    run.finish(model.results)


def _write_for_papers(run: Run, parts: list[Part]) -> None:
    """Tables of figures as LaTeX, and charts as PDF."""
    tables = [part for part in parts if isinstance(part, Table) and part.has_figures()]
    write_text(run.folder / "tables.tex", "\n".join(map(as_latex, tables)))
    (run.folder / "charts").mkdir(exist_ok=True)
    for part in parts:
        if isinstance(part, Chart):
            with replacing(run.folder / "charts" / f"{file_name(part)}.pdf") as file:
                file.write(part.pdf())


def _subtitle(model: Task, data: EventDataModule, description: dict[str, Any]) -> str:
    simulated = " The data is simulated." if description.get("simulated") else ""
    return f"{type(model).__name__} on {type(data).__name__}.{simulated}"


def write_predictions(
    run: Run, trainer: Trainer, data: EventDataModule, batches: list[Rows]
) -> None:
    """predictions.csv from a classifier; embeddings.npz from a few-shot model."""
    collector = ClipCollector()
    for batch in batches:
        rows = {name: values.to(trainer.strategy.root_device) for name, values in batch.items()}
        collector.add(rows.pop("indices"), rows)
    rows = collector.take()
    if not trainer.is_global_zero:
        return
    names = [data.unlabelled_clips.entries[index].source.name for index in rows["indices"]]
    if "embeddings" in rows:
        path = run.folder / "embeddings.npz"
        with replacing(path) as file:
            np.savez_compressed(file, files=np.array(names), embeddings=rows["embeddings"].numpy())
    else:
        path, classes = run.folder / "predictions.csv", data.trained_classes or []
        labels = ["" if label == NONE else classes[label] for label in rows["predictions"].tolist()]
        write_text(
            path,
            as_csv(
                ["file", "label", "score"],
                list(zip(names, labels, rows["scores"].tolist(), strict=True)),
            ),
        )
    run.finish({"predict/recordings": len(names)})
    print(f"{len(names)} recordings: {printable(path)}")


def print_summary(run: Run) -> None:
    metrics = run.metrics()
    if not (table := summary_table(metrics)).rows:
        return
    description = run.data()
    if description.get("simulated"):
        table = table._replace(title="Results on simulated data")
    if novel := description["novel classes"]:
        table = table._replace(note=f"{table.note}\nNovel classes: {listed(novel, 20)}.")
    print_table(table)
    if (costs := cost_table(metrics, run.cost())).rows:
        print_table(costs)
    print(printable(run.report if run.report.exists() else run.folder))
