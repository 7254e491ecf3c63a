"""Gathering what all ranks have seen of a split."""

from collections.abc import Iterable
from types import SimpleNamespace

import numpy as np
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

Rows = dict[str, Tensor]  # one row for each clip


class PerClip(Metric):
    """Collects rows from all ranks, and gives each clip's once, in the order of the split."""

    full_state_update = False

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.names = list(names)
        for name in ["indices", *self.names]:
            self.add_state(f"rows_{name}", [], dist_reduce_fx="cat")

    def update(self, indices: Tensor, rows: Rows) -> None:
        for name, values in {
            "indices": indices,
            **{name: rows[name] for name in self.names},
        }.items():
            getattr(self, f"rows_{name}").append(values.detach())

    def compute(self) -> SimpleNamespace:
        """Not a dictionary, in which torchmetrics would squeeze a single clip's axis away."""
        columns = {
            name: dim_zero_cat(getattr(self, f"rows_{name}")).cpu()
            for name in ["indices", *self.names]
        }
        _, first = np.unique(columns["indices"].numpy(), return_index=True)
        return SimpleNamespace(**{name: values[first] for name, values in columns.items()})


class ClipCollector:
    """A `PerClip` that takes its columns from the first rows, and starts afresh once read."""

    def __init__(self) -> None:
        self._metric: PerClip | None = None

    def add(self, indices: Tensor, rows: Rows) -> None:
        if self._metric is None:
            self._metric = PerClip(rows).to(indices.device)
        self._metric.update(indices, rows)

    def take(self) -> Rows:
        """All ranks must call this together."""
        metric, self._metric = self._metric, None
        return {} if metric is None else vars(metric.compute())
