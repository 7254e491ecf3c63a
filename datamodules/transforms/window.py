"""A stretch of time cut out of a recording."""

from dataclasses import dataclass

import numpy as np

from datamodules.errors import require
from datamodules.events.recording import Array, as_records, in_time_order
from datamodules.transforms.timeline import positions_of


@dataclass(frozen=True)
class Window:
    """Keep ``span_us`` of the events, with time counted from the window's start.

    Args:
        position: From 0, which starts at the first event, to 1, which ends at the last.
            None draws it from ``rng`` at each call. Shorter recordings are kept whole.
    """

    span_us: int
    position: float | None = 0.5
    rng: np.random.Generator | None = None

    def __post_init__(self) -> None:
        require(self.span_us > 0, f"span_us must be above 0, not {self.span_us}")
        require(0 <= (self.position or 0) <= 1, f"position must be 0 to 1, not {self.position}")

    def __call__(self, events: Array) -> Array:
        if not len(events):
            return events.copy()
        events = in_time_order(events)
        return cut(events, self.start_us(int(events["t"][0]), int(events["t"][-1])), self.span_us)

    def start_us(self, first_us: int, last_us: int) -> int:
        """Where the window starts, given the times of the first and the last event."""
        position = (
            np.random.default_rng(self.rng).random() if self.position is None else self.position
        )
        return first_us + round(position * max(0, last_us + 1 - first_us - self.span_us))


def cut(events: Array, start_us: int, span_us: int) -> Array:
    """The ordered events within ``span_us`` of ``start_us``, with time counted from there."""
    begin, end = positions_of(events["t"], np.array([start_us, start_us + span_us]))
    window = as_records(events[begin:end]).copy().view(events.dtype)
    window["t"] -= start_us
    return window
