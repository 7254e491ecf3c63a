"""The people of one clip, each named by their own events."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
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
    margin: float
    person: Person | None


class Crowd:
    """Two hands far apart look like two people, so the whole picture is tried as one as well."""

    def __init__(
        self, events: Array, scene: Scene, judge: Judge, whole: Recording | None = None
    ) -> None:
        """Time 0 of the ``events``, which must be some, is the start of their ``scene``.

        ``whole`` is judged for the whole picture, in their place.
        """
        self.events, self.scene, self._judge, self._whole = events, scene, judge, whole
        self._found: dict[Person, Finding | None] = {}

    def findings(self) -> list[Finding]:
        """One for each person: the named ones first, and of those the surest first."""
        if self.is_one_person():
            return [self.whole]
        return sorted(self._parts(), key=_rank, reverse=True) or [self.whole]

    def is_one_person(self) -> bool:
        """Whether the whole picture is known, and better than any of its parts."""
        if len(self.scene.people) < 2:
            return True
        if not all(one.goes_with(other) for one, other in combinations(self.scene.passers, 2)):
            return False
        margin = self.whole.margin
        return margin >= 0 and all(margin >= part.margin for part in self._parts())

    @cached_property
    def whole(self) -> Finding:
        return self._judged(None, np.ones(len(self.events), bool), self._whole)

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
            self._found[person] = max(findings, key=lambda each: each.margin, default=None)
        return self._found[person]

    def is_of_others(self, person: Person | None) -> Array:
        """For each event, whether it is likely to be anybody else's."""
        if person is None:
            return np.zeros(len(self.events), bool)
        return np.asarray(np.delete(self.shares, self.scene.people.index(person), 0).sum(0) > 0.5)

    @cached_property
    def shares(self) -> Array:
        return self.scene.shares(self.events)

    def _parts(self) -> Iterator[Finding]:
        return (part for person in self.scene.people if (part := self.part(person)))

    def _judged(
        self, person: Person | None, is_own: Array, given: Recording | None = None
    ) -> Finding:
        events = as_records(self.events)[is_own].view(self.events.dtype)
        start, end, box = int(events["t"][0]), int(events["t"][-1]) + 1, box_of(events)
        verdict = self._judge(given or Recording.of(events, self.scene.grid.sensor_size))
        return Finding(Detection(*verdict.match, start, end, box), verdict.margin, person)


def _rank(finding: Finding) -> tuple[bool, float]:
    is_named = finding.detection.label is not None
    return is_named, finding.margin if is_named else finding.detection.score
