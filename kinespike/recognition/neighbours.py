"""Whose each event is, where people stand side by side: the random walker algorithm (Grady).

Each trunk's name spreads through space and time, most easily along dense motion. So a hand stays
with its arm, though it be nearer to the neighbour.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from kinespike.recognition.flow import FlowGrid

# How firmly a cell's usual events tie it to a person: in their trunk, and elsewhere in their place.
TRUNK_TIE, PLACE_TIE = 0.5, 0.2
SWEEPS = 20


class Stander(NamedTuple):
    """Someone who stays put: the columns of the trunk, and those nearer than to anybody else."""

    trunk: range
    place: range

    def column(self, ticks: Array | float) -> Array:
        return np.full(np.shape(ticks), (self.trunk.start + self.trunk.stop) / 2)


def shares_of_neighbours(
    events: Array, counted: Array, grid: FlowGrid, standers: Sequence[Stander], keep_strays: bool
) -> Array:
    """``[standers, events]``: how likely each event is each one's. Only the ``counted`` are links.

    Strays, which nothing links to a trunk, are either nobody's or go by their place.
    """
    ticks, rows, columns = (place.astype(np.int32) + 1 for place in grid.places(events))
    ticks -= ticks[0] - 1
    shape = int(ticks[-1]) + 2, grid.rows + 2, grid.columns + 2  # with a margin all round
    cells = (ticks * shape[1] + rows) * shape[2] + columns
    counts = np.bincount(cells[counted], minlength=np.prod(shape)).reshape(shape).astype(np.float32)

    ties = np.zeros((len(standers), 1, 1, shape[2]), np.float32)
    for own, (trunk, place) in zip(ties, standers, strict=True):
        own[..., place.start + 1 : place.stop + 1] = PLACE_TIE * keep_strays
        own[..., trunk.start + 1 : trunk.stop + 1] = TRUNK_TIE
    # What lasts is a body's, and what passes may be the neighbour's arm.
    usual = np.sqrt(counts[1:-1]).mean(0) ** 2
    anchors = (ties * np.minimum(counts, usual)).reshape(len(standers), -1)
    return np.asarray(_spread(counts, anchors).take(cells, 1))


def _spread(counts: Array, anchors: Array) -> Array:
    """Each cell with events is linked to those that touch it, as firmly as the sparser is dense."""
    around = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ counts.strides // counts.itemsize
    counts, cells = counts.ravel(), np.flatnonzero(counts)
    links = cells[:, None] + around[around != 0]
    weights = np.minimum(counts[cells, None], counts[links])
    totals = weights.sum(1) + anchors[:, cells].sum(0) + np.float32(1e-9)
    is_link = weights > 0
    ends = np.append(0, is_link.sum(1).cumsum())
    links, weights = links[is_link].astype(np.uint32), weights[is_link]
    shares = np.zeros_like(anchors)
    for own, anchor in zip(shares, anchors, strict=True):
        _relax(own, anchor, cells, ends, links, weights, totals)
    return np.asarray(shares / np.maximum(shares.sum(0), 1e-6))


@njit(cache=True, fastmath=True)
def _relax(
    shares: Array,
    anchors: Array,
    cells: Array,
    ends: Array,
    links: Array,
    weights: Array,
    totals: Array,
) -> None:
    """Each cell becomes the weighted mean of its anchor and its links (Gauss-Seidel)."""
    for sweep in range(SWEEPS):
        for at in range(len(cells)):
            i = at if sweep % 2 else len(cells) - 1 - at
            total = anchors[cells[i]]
            for link in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
                total += weights[link] * shares[links[link]]
            shares[cells[i]] = total / totals[i]
