"""People who cross the picture. In a plot of column against time, each is a slanted band."""

from typing import NamedTuple

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from kinespike.recognition.flow import COUNT, RIGHT, moving_cells

SPEEDS = np.geomspace(0.006, 0.1, 24)  # widths of the picture in a tick: it is crossed in 1 to 17 s
BAND = 0.1  # widths of the picture on each side of a path, in which its evidence is added up
FAINTEST = 0.25  # of a path's usual evidence, for the passer to be in view
FEWEST_TICKS = 8
FEWEST_ROWS = 4
# Widths of the picture. Who appears or vanishes in mid-picture must go farther than an arm does.
LEAST_TRAVEL, LEAST_TRAVEL_FROM_NOWHERE = 0.2, 0.55
LEAST_SOLIDITY = 0.7  # cells that move ahead, for each row of the passer
FASTEST = 0.2  # the passer's heights in a tick; what is faster is a hand
REACH = 0.45  # the passer's heights, from the trunk to the end of a stride
HEAD_REACH = 0.45  # of that
MOST_PASSERS = 4


class Passer(NamedTuple):
    """In view from tick ``start`` to ``end``, at column ``origin + speed * tick``."""

    origin: float
    speed: float
    start: int
    end: int
    top: int
    bottom: int

    @property
    def reach(self) -> float:
        return REACH * (self.bottom - self.top)

    def column(self, ticks: Array | float) -> Array:
        return np.asarray(self.origin + self.speed * ticks)

    def since(self, tick: int) -> Passer:
        """On a clock that starts at this tick."""
        return self._replace(
            origin=float(self.column(tick)), start=self.start - tick, end=self.end - tick
        )

    def goes_with(self, other: Passer) -> bool:
        """As a shadow does."""
        together = min(self.end, other.end) - max(self.start, other.start)
        shorter = min(self.end - self.start, other.end - other.start)
        return self.speed * other.speed > 0 and together > shorter / 2

    def is_about(self, ticks: Array) -> Array:
        early = self.reach / abs(self.speed)  # a foot shows before the trunk does
        return np.asarray((ticks > self.start - early) & (ticks < self.end + early))

    def covers(self, shape: tuple[int, ...]) -> Array:
        """Which cells of ``[ticks, rows, columns]`` may hold some of this person."""
        ticks, rows, columns = (np.arange(size) + 0.5 for size in shape)
        reach = np.interp(rows, [self.top, self.bottom], [HEAD_REACH * self.reach, self.reach])
        reach[(rows < self.top - 2) | (rows > self.bottom + 2)] = -1
        away = np.where(
            self.is_about(ticks)[:, None], abs(columns - self.column(ticks)[:, None]), np.inf
        )
        return np.asarray(away[:, None] <= reach[:, None])

    def carries(self, flow: Array) -> Array:
        """Which of the cells that the passer covers do not move the other way."""
        ahead = flow[:, RIGHT] * self.speed >= 0
        return np.asarray(ahead & self.covers(ahead.shape))


def find_passers(flow: Array) -> list[Passer]:
    """By the Hough transform: the straight paths along which most cells move the path's way."""
    sideways = moving_cells(flow) * flow[:, RIGHT] / np.maximum(flow[:, COUNT], 1)
    found: list[Passer] = []
    while len(found) < MOST_PASSERS:
        before = len(found)
        for heading in (1, -1):
            if passer := _best_passer(heading * sideways, heading):
                found.append(passer)
                sideways[passer.carries(flow)] = 0
        if len(found) == before:
            break
    return found


def _best_passer(ahead: Array, heading: int) -> Passer | None:
    """``ahead`` is the share of each cell's motion that goes the way of ``heading``."""
    width = ahead.shape[2]
    profile, band = ahead.sum(1), max(1, round(BAND * width))
    origin, speed = _best_line(profile, heading * SPEEDS * width, band)
    for _ in range(3):
        evidence, middles = _along(profile, origin, speed, band + 1)
        start, end = _best_run(evidence - FAINTEST * np.sort(evidence)[-FEWEST_TICKS // 2 :].min())
        if end - start < FEWEST_TICKS:
            return None
        origin, speed = _fitted_line(middles[start:end], evidence[start:end], start)
        if heading * speed * (end - start) < LEAST_TRAVEL * width:
            return None

    ticks = np.arange(start, end)
    near = abs(np.arange(width) + 0.5 - (origin + speed * (ticks + 0.5))[:, None]) <= band + 1
    rows = (ahead[start:end] * near[:, None]).sum((0, 2))
    tall = np.flatnonzero(rows >= 0.15 * rows.max())
    height = int(np.ptp(tall)) + 1 if len(tall) else 0
    if height < FEWEST_ROWS or abs(speed) > FASTEST * height:
        return None
    if np.median(evidence[start:end]) < LEAST_SOLIDITY * height:
        return None
    passer = Passer(origin, speed, start, end, int(tall[0]), int(tall[-1]) + 1)
    comes_and_goes = all(
        not 2 < tick < len(ahead) - 2 or not band < passer.column(tick) < width - band
        for tick in (start, end)
    )
    goes_far = abs(speed) * (end - start) >= LEAST_TRAVEL_FROM_NOWHERE * width
    return passer if comes_and_goes or goes_far else None


@njit(cache=True)
def _best_line(profile: Array, speeds: Array, band: int) -> tuple[float, float]:
    ticks, width = profile.shape
    blurred = np.zeros((ticks, width), np.float32)
    for tick in range(ticks):
        for column in range(width):
            for other in range(max(0, column - band), min(width, column + band + 1)):
                blurred[tick, column] += profile[tick, other] * (band + 1 - abs(other - column))
    best, line = -np.inf, (0.0, speeds[0])
    for speed in speeds:
        margin = int(abs(speed) * ticks) + 1
        sums = np.zeros(width + 2 * margin, np.float32)
        for tick in range(ticks):
            first = margin - round(speed * (tick + 0.5))
            for column in range(width):
                sums[np.uint32(first + column)] += blurred[tick, column]
        if sums.max() > best:
            best, line = sums.max(), (sums.argmax() - margin + 0.5, speed)
    return line


@njit(cache=True)
def _along(profile: Array, origin: float, speed: float, band: int) -> tuple[Array, Array]:
    """For each tick, the evidence near a line, and the column of its middle."""
    evidence, middles = np.zeros(len(profile)), np.zeros(len(profile))
    for tick in range(len(profile)):
        weight = 1e-9
        for column in range(profile.shape[1]):
            if abs(column + 0.5 - origin - speed * (tick + 0.5)) <= band:
                evidence[tick] += profile[tick, column]
                weight += max(0, profile[tick, column])
                middles[tick] += max(0, profile[tick, column]) * (column + 0.5)
        middles[tick] /= weight
    return evidence, middles


@njit(cache=True)
def _best_run(values: Array) -> tuple[int, int]:
    """The slice with the largest sum (Kadane)."""
    best, run, total, start = 0.0, (0, 0), 0.0, 0
    for at, value in enumerate(values):
        if total <= 0:
            total, start = 0.0, at
        total += value
        if total > best:
            best, run = total, (start, at + 1)
    return run


def _fitted_line(columns: Array, evidence: Array, start: int) -> tuple[float, float]:
    """Least squares, in which someone half out of the picture counts for little."""
    ticks, weights = start + 0.5 + np.arange(len(columns)), np.maximum(evidence, 1e-6) ** 2
    weights /= weights.sum()
    tick, column = (weights * ticks).sum(), (weights * columns).sum()
    speed = (weights * (ticks - tick) * columns).sum() / (weights * (ticks - tick) ** 2).sum()
    return float(column - speed * tick), float(speed)
