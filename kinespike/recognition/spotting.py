"""Where in a flow the enrolled gestures may be, by subsequence time warping.

Each tick is described about its own centre and spread, so place and size play no part. That is too
coarse to name a gesture, but enough to say when one starts and ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from kinespike.recognition.flow import COUNT, DOWN, RIGHT

GRID, HEADINGS = 3, 4
FEATURES = GRID * GRID * HEADINGS
DEVIATIONS = 1.2  # from the middle of the grid to its edge
HALF_WEIGHT = 0.25  # a tick with this share of the busiest one's motion counts half
FAINT = 10.0  # events; as does one with so few
TRIMMED = 0.03  # of an example's motion, at each end
RESTING = 0.15  # a tick's weight
CHANCE = 0.25  # the cosine from which two ticks count for a match, not against it
STAY_COST, SKIP_COST = 0.08, 0.02
SHARED_TICKS = 2  # that two gestures in a row may have in common
_NEVER = -1e9


class Span(NamedTuple):
    """From tick ``start`` up to ``end``."""

    start: int
    end: int


def describe(flow: Array) -> Array:
    """``[ticks, FEATURES]``. A row's squared length is its weight: from 0 at rest to nearly 1."""
    pooled, motion = np.zeros((len(flow), HEADINGS, GRID, GRID), np.float32), np.zeros(len(flow))
    _pool(np.ascontiguousarray(flow), pooled, motion)
    # Flicker goes every way at once, so each place loses its mean over the headings.
    roots = np.sqrt(pooled)
    centred = (roots - roots.mean(1, keepdims=True)).reshape(-1, FEATURES)
    weights = motion / (motion + HALF_WEIGHT * motion.max() + FAINT)
    scales = np.sqrt(weights / (weights_of(centred) + 1e-9))
    return np.asarray(centred * scales[:, None], np.float32)


def template_of(flow: Array) -> Array:
    """An example without the rest before and after it."""
    described = describe(flow)
    so_far = np.cumsum(motion_of(flow) * weights_of(described))
    first, last = np.searchsorted(so_far, so_far[-1] * np.array([TRIMMED, 1 - TRIMMED]))
    return described[first : last + 1].astype(np.float16)


def motion_of(flow: Array) -> Array:
    """For each tick, the events that agree with their cell on where it moves."""
    return np.asarray(np.hypot(flow[:, RIGHT], flow[:, DOWN]).sum((1, 2)))


def weights_of(described: Array) -> Array:
    return np.asarray(np.einsum("tf,tf->t", described, described))


def runs_of(marks: Array) -> list[Span]:
    edges = np.flatnonzero(np.diff(marks, prepend=False, append=False)).tolist()
    return [Span(*pair) for pair in zip(edges[::2], edges[1::2], strict=True)]


class Spotter:
    """Looks for any of the templates."""

    def __init__(self, templates: Sequence[Array]) -> None:
        self._steps = np.concatenate(templates, dtype=np.float32)
        self._weights = weights_of(self._steps)
        self._ends = np.cumsum([len(template) for template in templates])
        self.longest = max(map(len, templates))
        rests = runs_of(self._weights < RESTING)
        self.longest_hold = max((end - start for start, end in rests), default=0)

    def matches(self, described: Array, is_over: bool) -> list[tuple[Span, float]]:
        """The matches and their gains, best first, that no better one overlaps.

        Unless the flow ``is_over``, those are left out that may yet grow or be overtaken.
        """
        gains = described @ self._steps.T
        gains -= CHANCE / 2 * (weights_of(described)[:, None] + self._weights)
        found, parts = [], [Span(0, len(gains))]
        # A good match hides what follows it, by stretching over that too. So each side of it is
        # searched again.
        while parts:
            first, end = parts.pop()
            whole, starts, open_gains, open_starts = warp(gains[first:end], self._ends)
            last = int(whole.argmax())
            if whole[last] <= 0:
                continue
            span, gain = Span(first + int(starts[last]), first + last + 1), float(whole[last])
            shared = min(SHARED_TICKS, (span.end - span.start) // 3)
            sides = Span(first, span.start + shared), Span(span.end - shared, end)
            parts += [side for side in sides if side.end - side.start > shared]
            rivals = open_gains[first + open_starts < span.end - shared]
            is_open = end == len(gains) and (span.end == end or (rivals > gain).any())
            if is_over or not is_open:
                found.append((span, gain))
        return sorted(found, key=lambda match: -match[1])


@njit(cache=True)
def warp(gains: Array, ends: Array) -> tuple[Array, Array, Array, Array]:
    """The best alignments of any stretch of ticks with a template.

    ``gains`` is ``[ticks, steps]``, and ``ends`` says where each template ends. From one tick
    to the next an alignment stays on its step, goes to the next, or skips one, even the first.

    Returns:
        For each tick, the gain and first tick of the best whole template that ends there; and
        the same of each alignment that is under way at the last tick.
    """
    ticks, steps = gains.shape
    whole, whole_starts = np.full(ticks, _NEVER), np.zeros(ticks, np.int64)
    # Each template has two places before it, so that all take one loop, which can be vectorised.
    size = steps + 2 * len(ends)
    totals, before = np.full(size, _NEVER, np.float32), np.empty(size, np.float32)
    starts, started = np.zeros(size, np.int32), np.empty(size, np.int32)
    row = np.full(size, _NEVER, np.float32)
    for tick in range(ticks):
        first = 0
        for number, end in enumerate(ends):
            totals[first + 2 * number + 1], starts[first + 2 * number + 1] = 0, tick
            for step in range(np.uint64(first), np.uint64(end)):
                row[step + np.uint64(2 * number + 2)] = gains[tick, step]
            first = end
        totals, before, starts, started = before, totals, started, starts
        _advance(before, started, row, totals, starts)
        for number, end in enumerate(ends):
            if totals[end + 2 * number + 1] > whole[tick]:
                whole[tick], whole_starts[tick] = (
                    totals[end + 2 * number + 1],
                    starts[end + 2 * number + 1],
                )
    return whole, whole_starts, totals, starts


@njit(cache=True)
def _advance(before: Array, started: Array, gains: Array, totals: Array, starts: Array) -> None:
    totals[0] = totals[1] = _NEVER
    starts[0] = starts[1] = 0
    for at in range(len(gains) - 2):
        staying, stepping = before[at + 2] - np.float32(STAY_COST), before[at + 1]
        skipping = before[at] - np.float32(SKIP_COST) + min(np.float32(0), gains[at + 1])
        same, last, earlier = started[at + 2], started[at + 1], started[at]
        best, start = (stepping, last) if stepping > staying else (staying, same)
        best, start = (skipping, earlier) if skipping > best else (best, start)
        totals[at + 2], starts[at + 2] = best + gains[at + 2], start


@njit(cache=True)
def _pool(flow: Array, pooled: Array, motion: Array) -> None:
    """For each tick, the motion right, left, down and up at each point of the grid, and in all."""
    ticks, _, height, width = flow.shape
    cells = np.empty((height * width, 2), np.int64)
    for tick in range(ticks):
        n, total, x_sum, y_sum, squares = 0, 0.0, 0.0, 0.0, 0.0
        for y in range(height):
            for x in range(width):
                if flow[tick, COUNT, y, x]:
                    size = np.sqrt(flow[tick, RIGHT, y, x] ** 2 + flow[tick, DOWN, y, x] ** 2)
                    total, x_sum, y_sum = total + size, x_sum + size * x, y_sum + size * y
                    squares += size * (x * x + y * y)
                    cells[n, 0], cells[n, 1] = y, x
                    n += 1
        if total == 0:
            continue
        motion[tick], x_mean, y_mean = total, x_sum / total, y_sum / total
        spread = np.sqrt((squares / total - x_mean**2 - y_mean**2) / 2 + 0.5)
        zoom = GRID / (2 * DEVIATIONS * spread)
        for i in range(n):
            y, x = cells[i, 0], cells[i, 1]
            right, down = flow[tick, RIGHT, y, x], flow[tick, DOWN, y, x]
            row, lower = _between((y - y_mean) * zoom)
            column, further = _between((x - x_mean) * zoom)
            for dy in range(2):
                for dx in range(2):
                    share = (lower if dy else 1 - lower) * (further if dx else 1 - further)
                    pooled[tick, int(right < 0), row + dy, column + dx] += share * abs(right)
                    pooled[tick, 2 + int(down < 0), row + dy, column + dx] += share * abs(down)


@njit(cache=True, forceinline=True)
def _between(offset: float) -> tuple[int, float]:
    """The point of the grid before an offset from its middle, and the way from it to the next."""
    place = min(max(offset + (GRID - 1) / 2, 0), GRID - 1)
    before = min(int(place), GRID - 2)
    return before, place - before
