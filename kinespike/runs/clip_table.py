"""clips.csv: each test clip's truth, answer and score, and its share in each accuracy."""

import csv
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from datamodules.atomic import write_text
from datamodules.base import EventDataModule
from datamodules.batches import NONE
from datamodules.errors import InputError, printable, require
from kinespike.report.tables import as_csv
from kinespike.runs import Run
from lightning_modules.scoring.scores import Tested

FILE = "clips.csv"
DIGITS = 9


def write_clip_table(run: Run, tested: Tested, data: EventDataModule) -> None:
    entries = [data.splits["test"][index] for index in tested.indices.tolist()]
    columns: dict[str, list[Any]] = {
        "recording": [entry.source.name for entry in entries],
        "truth": [entry.label for entry in entries],
    }
    for prefix, scores in (("", tested.network), ("baseline_", tested.baseline)):
        if scores.answers is not None:
            labels = scores.answers.labels.tolist()
            columns[f"{prefix}answer"] = ["" if n == NONE else data.classes[n] for n in labels]
            columns[f"{prefix}score"] = _cells(scores.answers.scores.tolist())
    for group in dict.fromkeys(["person", *data.groups]):
        columns[group] = [data.groups_of(entry).get(group, "") for entry in entries]
    columns["role"] = ["example" if entry.gallery else "query" for entry in entries]
    columns["digest"] = [data.digests(entry)[1] for entry in entries]

    systems = {"test": tested.network.hits, "baseline": tested.baseline.hits}
    for system, by_metric in systems.items():
        for name, hits in by_metric.items():
            rates = hits.rates.where(hits.weights > 0, math.nan)
            columns[f"{system}/{name}"] = _cells(rates.tolist())
    for name, hits in tested.network.hits.items():
        columns[f"weight/{name}"] = _cells(hits.weights.tolist())
    for system, by_metric in systems.items():
        for name, hits in by_metric.items():
            if hits.as_example.any():
                columns[f"as_example/{system}/{name}"] = _cells(hits.as_example.tolist())
    write_text(run.folder / FILE, as_csv(list(columns), list(zip(*columns.values(), strict=True))))


def _cells(numbers: list[float]) -> list[float | str]:
    return ["" if math.isnan(number) else round(number, DIGITS) for number in numbers]


@dataclass(frozen=True)
class ClipTable:
    """A run's clips.csv.

    Attributes:
        queries: The sorted digests of the clips that were tested, and not only examples.
        numbers: The columns of the accuracies. An empty cell is 0.
    """

    digests: list[str]
    people: list[str]
    queries: tuple[str, ...]
    numbers: dict[str, np.ndarray]

    @classmethod
    def read(cls, run: Run) -> Self:
        path = run.folder / FILE
        require(
            path.exists(),
            f"{printable(run.folder)} has no {FILE}; test its checkpoint to get a run that has",
        )
        try:
            with path.open(encoding="utf-8", newline="") as file:
                rows = list(csv.DictReader(file))
            numbers = {
                name: np.array([float(row[name] or 0) for row in rows])
                for name in rows[0]
                if "/" in name
            }
            queries = tuple(sorted(row["digest"] for row in rows if row["role"] == "query"))
            digests, people = ([row[name] for row in rows] for name in ("digest", "person"))
        except ValueError, LookupError, TypeError, csv.Error:
            raise InputError(f"{printable(path)} is no longer as its run wrote it") from None
        return cls(digests, people, queries, numbers)

    def weights(self, metric: str) -> np.ndarray:
        return self.numbers[f"weight/{metric}"]

    def hits(self, system: str, metric: str) -> np.ndarray:
        """What each clip adds to an accuracy of ``test`` or ``baseline``, as query and example."""
        as_example = self.numbers.get(f"as_example/{system}/{metric}", 0)
        return np.asarray(self.numbers[f"{system}/{metric}"] * self.weights(metric) + as_example)
