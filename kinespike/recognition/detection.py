"""What a recogniser answers."""

from typing import NamedTuple, Protocol

import numpy as np

from datamodules.events.recording import Array, Recording

OUTLIERS = 0.005  # of the events, beyond each side of a box

Box = tuple[int, int, int, int]


class Match(NamedTuple):
    """``label`` is None for unknown. ``score`` runs from -1 to 1, and is -1 if nothing moves."""

    label: str | None
    score: float


class Verdict(NamedTuple):
    """The nearest name, or None for a negative example, and the score that it would need."""

    name: str | None
    score: float
    least_score: float

    @property
    def match(self) -> Match:
        return Match(self.name if self.score >= self.least_score else None, self.score)

    @property
    def margin(self) -> float:
        return self.score - self.least_score


class Judge(Protocol):
    def __call__(
        self, recording: Recording, doubt: float = 0, crosses: bool = False
    ) -> Verdict: ...


class Detection(NamedTuple):
    """One person's stretch of motion, on the clock of the events. ``label`` is None for unknown.

    ``box`` is left, top, right and bottom, in the sensor's pixels. The last two lie just outside.
    """

    label: str | None
    score: float
    start_us: int
    end_us: int
    box: Box


def box_of(events: Array) -> Box:
    sides = []
    for name in "xy":
        below = np.bincount(events[name]).cumsum()
        sides.append(
            np.searchsorted(below, len(events) * np.array([OUTLIERS, 1 - OUTLIERS])).tolist()
        )
    (left, right), (top, bottom) = sides
    return left, top, right + 1, bottom + 1
