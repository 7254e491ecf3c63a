"""The people of one clip, each named by their own events."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array, Recording, as_records
from kinespike.recognition.detection import Detection, Judge, box_of
from kinespike.recognition.motion import FEWEST_EVENTS
from kinespike.recognition.neighbours import Stander
from kinespike.recognition.people import Person, Scene

# Where people touch, each is tried with the events that are likely theirs, and then with more and
# with fewer, for as long as that helps.
LIKELY, MORE, FEWER = 0.5, (0.2, 0.03), (0.8, 0.97)
LEAST_CHANGE = 0.03  # of a person's events, for another try to be worth its time
HOPELESS = -0.25  # a margin that no other try makes up
MUCH_DISPUTED = 0.1  # of a person's events
SHADOW = 0.12  # of all the events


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
        parts = [part for part in self._parts() if not self.is_shadow(part)]
        return sorted(parts, key=_rank, reverse=True) or [self.whole]

    def is_shadow(self, finding: Finding) -> bool:
        """Whether it is unknown, and faint beside somebody who walks past."""
        if finding.person is None or finding.detection.label is not None or not self.scene.passers:
            return False
        return bool(self.shares[self.scene.people.index(finding.person)].mean() < SHADOW)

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
        judge = partial(self._judge, crosses=bool(self.scene.passers and not self.scene.standers))
        return self._judged(None, np.ones(len(self.events), bool), judge, self._whole)

    def part(self, person: Person) -> Finding | None:
        """None if the person turns out to have next to no events of their own."""
        if person not in self._found:
            self._found[person] = self._best_try(person)
        return self._found[person]

    def is_of_others(self, person: Person | None) -> Array:
        """For each event, whether it is likely to be anybody else's."""
        if person is None:
            return np.zeros(len(self.events), bool)
        return np.asarray(np.delete(self.shares, self.scene.people.index(person), 0).sum(0) > 0.5)

    @cached_property
    def shares(self) -> Array:
        return self.scene.shares(self.events)

    def _best_try(self, person: Person) -> Finding | None:
        shares = self.shares[self.scene.people.index(person)]
        likely = int((shares > LIKELY).sum())
        if likely < FEWEST_EVENTS:
            return None
        # Of a walk, what was lost in one stride shows in the next.
        disputed = ((shares > MORE[0]) & (shares < FEWER[0])).sum() / likely
        doubt = min(1.0, float(disputed) / MUCH_DISPUTED) * isinstance(person, Stander)
        judge = partial(self._judge, doubt=doubt, crosses=not isinstance(person, Stander))
        best = self._judged(person, shares > LIKELY, judge)
        for leasts in (MORE, FEWER) if best.margin > HOPELESS else ():
            before = likely
            for is_own in (shares > least for least in leasts):
                count = int(is_own.sum())
                if count < FEWEST_EVENTS or abs(count - before) <= LEAST_CHANGE * before:
                    continue
                finding, before = self._judged(person, is_own, judge), count
                if finding.margin <= best.margin:
                    break
                best = finding
        return best

    def _parts(self) -> Iterator[Finding]:
        return (part for person in self.scene.people if (part := self.part(person)))

    def _judged(
        self, person: Person | None, is_own: Array, judge: Judge, given: Recording | None = None
    ) -> Finding:
        events = as_records(self.events)[is_own].view(self.events.dtype)
        start, end, box = int(events["t"][0]), int(events["t"][-1]) + 1, box_of(events)
        verdict = judge(given or Recording.of(events, self.scene.grid.sensor_size))
        return Finding(Detection(*verdict.match, start, end, box), verdict.margin, person)


def _rank(finding: Finding) -> tuple[bool, float]:
    is_named = finding.detection.label is not None
    return is_named, finding.margin if is_named else finding.detection.score
