"""The last few seconds of a stream, less what has been explained."""

import numpy as np

from datamodules.events.recording import Array, as_records, join
from kinespike.recognition.flow import TICK_US, FlowGrid, active_ticks
from kinespike.recognition.spotting import Span


class Backlog:
    """At most ``longest`` ticks, from the first with motion on. Tick 0 starts at ``start_us``."""

    def __init__(self, grid: FlowGrid, longest: int) -> None:
        self.grid, self.longest = grid, longest
        self.start_us = 0
        self.flow = np.zeros((0, 3, grid.rows, grid.columns), np.float32)
        self._events: list[Array] = []

    def __len__(self) -> int:
        return len(self._events)

    def add(self, events: Array, start_us: int) -> None:
        self.start_us = start_us - len(self) * TICK_US
        self._events.append(events)
        self.flow = np.concatenate([self.flow, self.grid.tick(events)[None]])
        self.trim()

    def trim(self) -> None:
        active = active_ticks(self.flow)
        active = active[active >= len(self) - self.longest]
        self.forget(int(active[0]) if len(active) else len(self))

    def forget(self, ticks: int) -> None:
        self._events, self.flow = self._events[ticks:], self.flow[ticks:]
        self.start_us += ticks * TICK_US

    def time_of(self, tick: int) -> int:
        return self.start_us + tick * TICK_US

    def events(self, span: Span) -> Array:
        """A copy, on a clock that starts with the span."""
        events = join(self._events[span.start : span.end])
        events["t"] -= self.time_of(span.start)
        return events

    def keep(self, span: Span, is_kept: Array) -> None:
        """Keep only these of the first of the span's events."""
        for tick in range(*span):
            events = self._events[tick]
            own, is_kept = is_kept[: len(events)], is_kept[len(events) :]
            if not own.all():
                self._events[tick] = as_records(events)[own].view(events.dtype)
                self.flow[tick] = self.grid.tick(self._events[tick])

    def erase(self, cells: Array) -> None:
        """Drop the events in these cells of ``[ticks, rows, columns]``, from tick 0 on."""
        span = Span(0, len(cells))
        places = self.grid.places(self.events(span))
        self.keep(span, ~cells[tuple(place.astype(int) for place in places)])
