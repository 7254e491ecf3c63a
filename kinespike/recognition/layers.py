"""Whose each event is, where people walk across others: a layered model of motion, fitted by EM.

A passer looks much the same all along their path, so their layer is a map of event rates that moves
with them. People who stay put share one layer, whose rates vary smoothly in space and time.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from kinespike.recognition.flow import FlowGrid
from kinespike.recognition.passers import Passer

FINE = 2  # bins a side in a cell of the flow
ROUNDS = 4
BLOCK = 4  # ticks. No block's events vouch for themselves in a passer's layer
STANDING_ODDS = 0.35  # under 1: a stray event does a gesture more harm than a lost one
LEAST_RATE = 0.08  # events of one polarity in a bin and a tick, anywhere within a passer's reach
LEGS = 0.4  # of a passer's height; feet and shadows there stand still, or reach far


def shares_of_layers(
    events: Array, grid: FlowGrid, passers: Sequence[Passer], standing: Array
) -> Array:
    """``[layers, events]``: how likely each event is each passer's, and last, anybody else's.

    ``standing`` says for each column, from 0 to 1, whether anybody stands there.
    """
    times, rows, columns = grid.places(events)
    cells = times.astype(np.int32), rows.astype(np.int32), columns.astype(np.int32)
    shape = int(cells[0][-1]) + 1, grid.rows, grid.columns
    polarity, row = (events["p"] > 0).astype(np.int32), (FINE * rows).astype(np.int32)
    column = (FINE * columns).astype(np.int32)

    near = np.stack([passer.covers(shape)[cells] for passer in passers])
    is_doubtful = near.any(0)
    layers, floors = [], []
    for passer, own in zip(passers, near, strict=True):
        offsets = columns - passer.column(times)
        shifted = np.clip(FINE * (offsets + grid.columns), 0, 2 * FINE * grid.columns - 1)
        seen = _ticks_seen(passer, shape)
        layers.append((shifted.astype(np.int32), seen))
        # What no layer explains goes to the nearest passer.
        floors.append(LEAST_RATE * own + 1e-6 / (1 + abs(offsets)))
        is_low = rows > passer.bottom - LEGS * (passer.bottom - passer.top)
        is_doubtful |= is_low & passer.is_about(times)
    odds = STANDING_ODDS * np.where(is_doubtful, standing[cells[2]], standing.max())

    rates = np.vstack([near + 0.02, np.full(len(events), 0.05)]).astype(np.float32)
    size = FINE * grid.rows, FINE * grid.columns
    for _ in range(ROUNDS):
        shares = rates / rates.sum(0)
        for at, (passer, (shifted, seen)) in enumerate(zip(passers, layers, strict=True)):
            moving = _moving_rates(cells[0], polarity, row, shifted, shares[at], seen, size[0])
            rates[at] = moving * passer.is_about(times) + floors[at]
        if standing.any():
            still = _standing_rates(cells[0], polarity, row, column, shares[-1], *size)
            rates[-1] = odds * still
        else:
            rates[-1] = 0
    return np.asarray(rates / rates.sum(0))


def _ticks_seen(passer: Passer, shape: tuple[int, int, int]) -> Array:
    """``[blocks, bins]``: for how long each column of the passer's layer was in the picture."""
    ticks, width = np.arange(shape[0]) + 0.5, shape[2]
    columns = (np.arange(2 * FINE * width) + 0.5) / FINE - width + passer.column(ticks)[:, None]
    is_seen = (columns > 0) & (columns < width) & passer.is_about(ticks)[:, None]
    return np.add.reduceat(is_seen.astype(np.float32), np.arange(0, len(ticks), BLOCK))


@njit(cache=True)
def _moving_rates(
    tick: Array, polarity: Array, row: Array, column: Array, shares: Array, seen: Array, height: int
) -> Array:
    blocks, width = seen.shape
    counts = np.zeros((blocks, 2, height, width), np.float32)
    for i in range(len(tick)):
        counts[tick[i] // BLOCK, polarity[i], row[i], column[i]] += shares[i]
    counts = _blurred(_blurred(counts, width, 0.27), 1, 0.1)
    total, always = counts.sum(0), seen.sum(0)
    rates = np.empty(len(tick), np.float32)
    for i in range(len(tick)):
        block, p, y, x = tick[i] // BLOCK, polarity[i], row[i], column[i]
        rates[i] = (total[p, y, x] - counts[block, p, y, x]) / max(3, always[x] - seen[block, x])
    return np.maximum(rates, 0)


@njit(cache=True)
def _standing_rates(
    tick: Array, polarity: Array, row: Array, column: Array, shares: Array, height: int, width: int
) -> Array:
    counts = np.zeros((tick[-1] + 1, 2, height, width), np.float32)
    for i in range(len(tick)):
        counts[tick[i], polarity[i], row[i], column[i]] += shares[i]
    usual = counts.sum(0).sum(0) / np.float32(2 * len(counts))
    for _ in range(8):
        usual = _blurred(_blurred(usual, width, 1 / 3), 1, 1 / 3)
    counts = _blurred(_blurred(_blurred(counts, 2 * height * width, 0.3), width, 0.3), 1, 0.3)
    rates = np.empty(len(tick), np.float32)
    for i in range(len(tick)):
        rates[i] = counts[tick[i], polarity[i], row[i], column[i]] + usual[row[i], column[i]]
    return rates


@njit(cache=True)
def _blurred(values: Array, stride: int, share: float) -> Array:
    """Along the axis of this stride. A row's ends touch the next row's, which does no harm."""
    flat, side = values.ravel(), np.float32(share)
    blurred = (np.float32(1) - np.float32(2) * side) * flat
    for at in range(np.uint64(max(0, len(flat) - stride))):
        blurred[at] += side * flat[at + np.uint64(stride)]
    for at in range(np.uint64(max(0, len(flat) - stride))):
        blurred[at + np.uint64(stride)] += side * flat[at]
    return blurred.reshape(values.shape)
