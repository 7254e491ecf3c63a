"""The people of one clip, each named by their own events."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array, Recording, as_records
from kinespike.recognition.detection import Detection, Judge, box_of
from kinespike.recognition.motion import FEWEST_EVENTS
from kinespike.recognition.people import Person, Scene

# Where people touch, each is tried with the events that are likely theirs, possibly and surely.
LEAST_SHARES = (0.5, 0.15, 0.85)
LEAST_CHANGE = 0.03  # of a person's events, for another try to be worth its time


class Finding(NamedTuple):
    """``person`` is None where all the events were taken as one person's."""

    detection: Detection
    person: Person | None


class Crowd:
    """Two hands far apart look like two people, so the whole picture is always tried as well."""

    def __init__(self, events: Array, scene: Scene, judge: Judge) -> None:
        """Time 0 of the ``events``, which must be some, is the start of their ``scene``."""
        self.events, self.scene, self._judge = events, scene, judge
        self._found: dict[Person, Finding | None] = {}

    def findings(self) -> list[Finding]:
        """One for each person, the named ones first, and of those the best first."""
        if len(self.scene.people) < 2:
            return [self.whole]
        parts = [part for person in self.scene.people if (part := self.part(person))]
        parts.sort(key=_rank, reverse=True)
        if not parts:
            return [self.whole]
        if len(self.scene.passers) > 1 or self.whole.detection.label is None:
            return parts
        return [self.whole] if _rank(self.whole) >= _rank(parts[0]) else parts

    @cached_property
    def whole(self) -> Finding:
        return self._judged(None, np.ones(len(self.events), bool))

    def part(self, person: Person) -> Finding | None:
        """None if the person turns out to have next to no events of their own."""
        if person not in self._found:
            shares = self.shares[self.scene.people.index(person)]
            tries: list[Array] = []
            for is_own in (shares > least for least in LEAST_SHARES):
                count = is_own.sum()
                is_new = all(abs(count - each.sum()) > LEAST_CHANGE * count for each in tries)
                if count >= FEWEST_EVENTS and is_new:
                    tries.append(is_own)
            findings = (self._judged(person, is_own) for is_own in tries)
            self._found[person] = max(findings, key=_rank, default=None)
        return self._found[person]

    def is_of_others(self, person: Person | None) -> Array:
        """For each event, whether it is likely to be anybody else's."""
        if person is None:
            return np.zeros(len(self.events), bool)
        return np.asarray(np.delete(self.shares, self.scene.people.index(person), 0).sum(0) > 0.5)

    @cached_property
    def shares(self) -> Array:
        return self.scene.shares(self.events)

    def _judged(self, person: Person | None, is_own: Array) -> Finding:
        events = as_records(self.events)[is_own].view(self.events.dtype)
        start, end, box = int(events["t"][0]), int(events["t"][-1]) + 1, box_of(events)
        label, score = self._judge(Recording.of(events, self.scene.grid.sensor_size))
        return Finding(Detection(label, score, start, end, box), person)


def _rank(finding: Finding) -> tuple[bool, float]:
    return finding.detection.label is not None, finding.detection.score
