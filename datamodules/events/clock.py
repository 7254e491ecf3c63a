"""A file's timestamps as microseconds, and the signs that they are something else."""

import numpy as np

from datamodules.errors import require
from datamodules.events.raw import TimeUnit, is_whole, option
from datamodules.events.recording import MAX_SENSOR_SIDE, Array

CLOCK_PERIOD = 1 << 32

# While a person moves, a pixel fires again after 1 to 30 ms: the median in each of six sets of
# recordings and converted video. These limits lie a factor of ten or more to either side.
SHORTEST_GAP_US, LONGEST_GAP_US = 100, 500_000
MOMENT_US = 100_000
FEWEST_GAPS, MOST_GAPS_OF_A_PIXEL = 100, 32

_MICROSECONDS: dict[TimeUnit, int] = {"s": 1_000_000, "ms": 1000, "us": 1}


class Clock:
    """Converts one file's timestamps, chunk after chunk. Without a unit they are microseconds."""

    def __init__(self, unit: TimeUnit | None) -> None:
        self.unit = unit
        self._last_tick: int | None = None
        self._wraps = 0

    def microseconds(self, times: Array) -> Array:
        require(
            self.unit or is_whole(times),
            f"its timestamps have fractions and no unit; give it with {option('time_unit', 's')}",
        )
        unit = self.unit or "us"
        if times.dtype.kind == "f":
            ticks = np.rint(
                times.astype(np.float64) * (1e-3 if unit == "ns" else _MICROSECONDS[unit])
            )
            require(np.abs(ticks).max() < 2**62, f"its timestamps are too large to be in {unit}")
            ticks = ticks.astype(np.int64)
        elif unit == "ns":
            ticks = (times.astype(np.int64) + 500) // 1000
        else:
            ticks = times.astype(np.int64) * _MICROSECONDS[unit]
        return self._unwrap(ticks) if unit == "us" else ticks

    def _unwrap(self, ticks: Array) -> Array:
        """Undo the overflow of a 32-bit microsecond clock, signed or not."""
        steps = np.diff(ticks, prepend=ticks[0] if self._last_tick is None else self._last_tick)
        self._last_tick = int(ticks[-1])
        if steps.min() > -0.9 * CLOCK_PERIOD and not self._wraps:
            return ticks
        near_period = np.abs(np.abs(steps) - CLOCK_PERIOD) < 0.1 * CLOCK_PERIOD
        wraps = self._wraps - np.cumsum(np.sign(steps) * near_period)
        self._wraps = int(wraps[-1])
        return np.asarray(ticks + wraps * CLOCK_PERIOD)


class UnitCheck:
    """Tells when timestamps that were taken as microseconds are milli- or nanoseconds.

    A mean rate says little of a stream that is mostly still. So this also looks at how soon a
    pixel fires again in the busiest moment.
    """

    def __init__(self) -> None:
        self._count = 0
        self._ends: list[int] = []
        self._busiest: dict[int, Array] = {}  # by the moment's length

    def add(self, events: Array) -> None:
        t = events["t"]
        self._count += len(t)
        self._ends = [min([int(t.min()), *self._ends]), max([int(t.max()), *self._ends])]
        for length in (MOMENT_US, 1000 * MOMENT_US) if self._is_slow else (MOMENT_US,):
            moments = t // length
            starts = np.flatnonzero(
                np.diff(moments, prepend=moments[0] - 1, append=moments[-1] + 1)
            )
            longest = np.diff(starts).argmax()
            moment = events[starts[longest] : starts[longest + 1]]
            if len(moment) > len(self._busiest.get(length, ())):
                self._busiest[length] = moment

    @property
    def _seconds(self) -> float:
        return (self._ends[1] - self._ends[0]) / 1e6

    @property
    def _is_slow(self) -> bool:
        return self._seconds > 120 and self._count / self._seconds < 2000

    def conclude(self) -> None:
        if not self._count:
            return
        too_fast = self._count >= 1000 and (
            self._seconds < 0.05 or _median_gap(self._busiest[MOMENT_US]) < SHORTEST_GAP_US
        )
        too_slow = self._is_slow and _median_gap(self._busiest[1000 * MOMENT_US]) > LONGEST_GAP_US
        require(
            not (too_fast or too_slow),
            f"as microseconds its {self._count:,} events would span {self._seconds:.3g} s, and be "
            f"too {'fast' if too_fast else 'slow'} for a person's motion; "
            f"state the unit with {option('time_unit', 'ms' if too_fast else 'ns')}",
        )


def _median_gap(events: Array) -> float:
    """Between one pixel's events. A hot pixel counts no more than a busy one."""
    pixels = events["y"].astype(np.int32) * MAX_SENSOR_SIDE + events["x"]
    order = np.argsort(pixels, kind="stable")
    pixels, gaps = pixels[order], np.diff(events["t"][order])
    earlier = np.arange(len(pixels)) - np.searchsorted(pixels, pixels)
    gaps = gaps[(earlier[1:] > 0) & (earlier[1:] <= MOST_GAPS_OF_A_PIXEL) & (gaps > 0)]
    return float(np.median(gaps)) if len(gaps) >= FEWEST_GAPS else np.inf


def refuse_restarted_clock(events: Array) -> None:
    """Sorting mends jitter or another order of rows, but would lay two takes over each other."""
    steps = np.diff(events["t"])
    back = np.flatnonzero(steps < 0)
    if not len(back) or len(back) > max(3, len(events) // 1000) or len(events) < 100:
        return
    worst = back[steps[back].argmin()]
    by_polarity = np.count_nonzero(np.diff(events["p"])) == 1
    one_stray = (
        0 < worst < len(steps) - 1 and max(steps[worst - 1], steps[worst + 1]) >= -steps[worst]
    )
    restarts = -steps[worst] > max(np.ptp(events["t"]) / 10, 100_000)
    require(
        by_polarity or one_stray or not restarts,
        f"its timestamps jump back by {-steps[worst]:,} us after event {worst + 1:,}: "
        "the clock was reset or wrapped, or two recordings were joined",
    )
