"""The tables of a run's accuracies, beside its baseline's and chance."""

import re
from collections import defaultdict

from kinespike.report.parts import Table
from kinespike.report.wording import main_measures, measure_name, percent

_BY_VIEW = {
    "acc": "Accuracy by view",
    "rank1": "Rank-1 by view",
    "eer": "Equal error rate by view",
    "rank1_opengait": "Rank-1 as OpenGait scores it",
}


def summary_table(metrics: dict[str, float]) -> Table:
    stage = "test/" if any(name.startswith("test/") for name in metrics) else "val/"
    names = [name.removeprefix(stage) for name in metrics if name.startswith(stage)]
    rows = [
        [
            measure_name(name),
            percent(metrics[stage + name], metrics.get(f"{stage}{name}_ci95")),
            percent(metrics.get(f"baseline/{name}"), metrics.get(f"baseline/{name}_ci95")),
            percent(metrics.get(f"chance/{name}")),
        ]
        for name in main_measures(names)
        if name != "silent" or metrics[stage + name]
    ]
    over = "episodes of these clips" if any("shot" in name for name in names) else "clips"
    note = "In percent."
    if any(name.endswith("_ci95") for name in names):
        note += f" The 95% intervals are over {over}; compare gives them over people and seeds."
    if "strangers_accepted" in names:
        note += " Known clips and strangers meet up to four names at the default threshold."
    if stage == "val/":
        return Table("Results", ["validation", "network"], [row[:2] for row in rows], note)
    return Table("Results", ["test", "network", "no network", "chance"], rows, note)


def view_tables(metrics: dict[str, float]) -> list[Table]:
    tables = (_by_view(metrics, metric, title) for metric, title in _BY_VIEW.items())
    return [table for table in tables if table is not None]


def _by_view(metrics: dict[str, float], metric: str, title: str) -> Table | None:
    """None unless there are several figures."""
    cells = defaultdict(list)
    for name in metrics:
        match = re.fullmatch(rf"test/{metric}_([^_]+)_([^_]+)", name)
        if match and match[2] != "ci95" and f"test/{metric}_{match[1]}" in metrics:
            cells[match[1]].append(match[2])
    if sum(map(len, cells.values())) < 2:
        return None
    views = sorted({view for found in cells.values() for view in found})
    rows = []
    for system, words in (("test", ""), ("baseline", ", no network")):
        for condition in cells:
            mean = f"{system}/{metric}_{condition}"
            if mean in metrics:
                figures = [*(metrics.get(f"{mean}_{view}") for view in views), metrics[mean]]
                rows.append([condition + words, *map(percent, figures)])
    header = ["condition", *(f"{int(v)}°" if v.isdecimal() else v for v in views), "mean"]
    note = "In percent, by the view of the tested walk."
    if {"bg", "cl"} & cells.keys():
        note += " Walks are normal (nm), with a bag (bg) or in a coat (cl)."
    return Table(title, header, rows, note)
