"""Whose each event is, where people walk across others: a layered model of motion, fitted by EM.

A passer looks much the same all along their path, so their layer is a map of event rates that moves
with them. People who stay put share one layer, whose rates vary smoothly in space and time.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from datamodules.events.recording import Array
from kinespike.recognition.flow import FlowGrid
from kinespike.recognition.passers import Passer

FINE = 2  # bins a side in a cell of the flow
ROUNDS = 5
BLOCK = 4  # ticks. No block's events vouch for themselves in a passer's layer
STANDING_ODDS = 0.35  # under 1: a stray event does a gesture more harm than a lost one
LEAST_RATE = 0.08  # events of one polarity in a bin and a tick, anywhere within a passer's reach
LEGS = 0.4  # of a passer's height; feet and shadows there stand still, or reach far

Places = tuple[Array, Array, Array]  # each event's tick, row and column
Shape = tuple[int, int, int]  # of the flow


def shares_of_layers(
    events: Array, grid: FlowGrid, passers: Sequence[Passer], standing: Array
) -> Array:
    """``[layers, events]``: how likely each event is each passer's, and last, anybody else's.

    ``standing`` says for each column, from 0 to 1, whether anybody stands there.
    """
    places = times, rows, columns = grid.places(events)
    cells = tuple(place.astype(np.intp) for place in places)
    shape = int(cells[0][-1]) + 1, grid.rows, grid.columns
    polarity = (events["p"] > 0).astype(np.intp)
    layers: list[_Layer] = [_Moving(passer, places, polarity, shape) for passer in passers]

    near = np.stack([passer.covers(shape)[cells] for passer in passers])
    is_doubtful = near.any(0)
    for passer in passers:
        is_low = rows > passer.bottom - LEGS * (passer.bottom - passer.top)
        is_doubtful |= is_low & passer.is_about(times)
    odds = STANDING_ODDS * np.where(is_doubtful, standing[cells[2]], standing.max())
    layers.append(_Standing(odds, places, polarity, shape))

    # What no layer explains goes to the nearest passer.
    distances = np.stack([abs(columns - passer.column(times)) for passer in passers])
    floors = np.vstack([LEAST_RATE * near + 1e-6 / (1 + distances), np.zeros(len(events))])
    rates = np.vstack([near + 0.02, np.full(len(events), 0.05 * standing.any())])
    for _ in range(ROUNDS):
        shares = rates / rates.sum(0)
        rates = floors + [layer.rates(own) for layer, own in zip(layers, shares, strict=True)]
    return np.asarray(rates / rates.sum(0))


class _Layer(Protocol):
    def rates(self, shares: Array) -> Array:
        """The rate at each event, of a layer that is fitted to these shares of the events."""


class _Moving:
    """Bins of ``[blocks, polarities, rows, columns from the passer]``."""

    def __init__(self, passer: Passer, places: Places, polarity: Array, shape: Shape) -> None:
        (times, rows, columns), (ticks, height, width) = places, shape
        middles, bins = np.arange(ticks) + 0.5, 2 * FINE * width
        on_sensor = (np.arange(bins) + 0.5) / FINE - width + passer.column(middles)[:, None]
        is_seen = (on_sensor > 0) & (on_sensor < width) & passer.is_about(middles)[:, None]
        seen = np.add.reduceat(is_seen.astype(np.float32), np.arange(0, ticks, BLOCK))
        self._other_ticks = np.maximum(seen.sum(0) - seen, 3)[:, None, None]
        self._is_about = passer.is_about(times)
        self._shape = len(seen), 2, FINE * height, bins
        shifted = np.clip(FINE * (columns - passer.column(times) + width), 0, bins - 1)
        self._bins = _bins(self._shape, times / BLOCK, polarity, FINE * rows, shifted)

    def rates(self, shares: Array) -> Array:
        counts = _blurred(_blurred(_counts(self._bins, shares, self._shape), -2, 0.27), -1, 0.1)
        rates = np.maximum(counts.sum(0) - counts, 0) / self._other_ticks
        return np.asarray(rates.take(self._bins) * self._is_about)


class _Standing:
    """Bins of ``[ticks, polarities, rows, columns]``."""

    def __init__(self, odds: Array, places: Places, polarity: Array, shape: Shape) -> None:
        (times, rows, columns), (ticks, height, width) = places, shape
        self._odds, self._shape = odds, (ticks, 2, FINE * height, FINE * width)
        self._bins = _bins(self._shape, times, polarity, FINE * rows, FINE * columns)

    def rates(self, shares: Array) -> Array:
        counts = _counts(self._bins, shares, self._shape)
        usual = counts.mean((0, 1))
        for axis in (0, 1) * 8:
            usual = _blurred(usual, axis, 1 / 3)
        for axis in (0, 2, 3):
            counts = _blurred(counts, axis, 0.3)
        return np.asarray((counts + usual).take(self._bins) * self._odds)


def _bins(shape: tuple[int, ...], *places: Array) -> Array:
    return np.asarray(np.ravel_multi_index([place.astype(np.intp) for place in places], shape))


def _counts(bins: Array, shares: Array, shape: tuple[int, ...]) -> Array:
    return np.bincount(bins, shares, np.prod(shape)).astype(np.float32).reshape(shape)


def _blurred(values: Array, axis: int, share: float) -> Array:
    """With this share given to each side. A row's end touches the next row, which does no harm."""
    stride = values.strides[axis] // values.itemsize
    sides, blurred = share * values.ravel(), (1 - 2 * share) * values.ravel()
    blurred[stride:] += sides[:-stride]
    blurred[:-stride] += sides[stride:]
    return blurred.reshape(values.shape)
