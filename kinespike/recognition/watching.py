"""Detections for each person in a stream, from its last few seconds.

At every tick the people are found afresh in the motion that no detection has explained yet, so an
early mistake about who is who does not last. What a person did is judged as a clip would be: when
the spotter finds a gesture in it, or else when it pauses.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array, Size
from kinespike.recognition.backlog import Backlog
from kinespike.recognition.crowd import Crowd, Finding
from kinespike.recognition.detection import Detection, Judge
from kinespike.recognition.flow import TICK_US, FlowGrid, active_ticks
from kinespike.recognition.motion import SHORTEST_SHARE
from kinespike.recognition.neighbours import Stander
from kinespike.recognition.passers import Passer
from kinespike.recognition.people import Person, Scene
from kinespike.recognition.spotting import Span, Spotter, describe

SLOWEST = 2  # times an example's length
SHORTEST_BACKLOG, LONGEST_BACKLOG = 50, 600  # ticks
LONGEST_HOLD = 1.5  # times the examples' longest; a hold within a gesture is no pause
LONGEST_TAIL = 0.5  # of the typical example; so much motion may trail a gesture that was named
LEAD_IN, LEAD_OUT = 3, 1  # ticks around a match, for what trimming took off its template
MOST_AT_ONCE = 16  # motions explained in one tick
SAME_TICKS, SAME_PLACE = 3, 0.1  # for a match to be one that was judged; widths of the picture


class _Match(NamedTuple):
    """``place`` is a share of the picture's width, or -1 for all of it."""

    start_us: int
    end_us: int
    place: float

    def is_like(self, other: _Match) -> bool:
        moved_us = abs(self.start_us - other.start_us) + abs(self.end_us - other.end_us)
        return moved_us <= SAME_TICKS * TICK_US and abs(self.place - other.place) <= SAME_PLACE


class Watcher:
    """Without templates, as for walkers, only pauses and the edges of the picture end a motion.

    Wherever a person is None, it is the whole picture.
    """

    def __init__(
        self,
        judge: Judge,
        templates: Sequence[Array],
        typical_span_us: int,
        sensor_size: Size,
        pause_us: float,
    ) -> None:
        self._judge, self._grid = judge, FlowGrid(sensor_size)
        templates = [each for each in templates if SLOWEST * len(each) <= LONGEST_BACKLOG]
        self._spotter = Spotter(templates) if templates else None
        self._typical = min(math.ceil(typical_span_us / TICK_US), LONGEST_BACKLOG // SLOWEST)
        longest = self._spotter.longest if self._spotter else self._typical
        hold = self._spotter.longest_hold if self._spotter else 0
        self._pause = math.ceil(max(pause_us / TICK_US, LONGEST_HOLD * hold))
        ticks = max(SHORTEST_BACKLOG, SLOWEST * longest + LEAD_IN) + self._pause
        self._backlog = Backlog(self._grid, ticks)
        self._judged: list[_Match] = []
        self._spotted_until_us: int | None = None

    @property
    def is_idle(self) -> bool:
        return not self._backlog

    def step(self, events: Array, clean: Array, start_us: int) -> list[Detection]:
        self._backlog.add(clean, start_us)
        self._judged = [each for each in self._judged if each.end_us > self._backlog.start_us]
        return self._look(is_over=False)

    def flush(self) -> list[Detection]:
        detections = self._look(is_over=True)
        self._backlog.forget(len(self._backlog))
        self._judged, self._spotted_until_us = [], None
        return detections

    def _look(self, is_over: bool) -> list[Detection]:
        detections: list[Detection] = []
        for _ in range(MOST_AT_ONCE):
            explained = next(self._explanations(is_over), None) if self._backlog else None
            if explained is None:
                break
            detections += explained
            self._backlog.trim()
        return sorted(detections, key=lambda detection: detection.end_us)

    def _explanations(self, is_over: bool) -> Iterator[list[Detection]]:
        """Each takes motion out of the backlog, so only the first is good."""
        backlog = self._backlog
        scene = Scene(backlog.flow, self._grid)
        whole: dict[Stander | None, Array] = {None: backlog.flow}
        apart = {each: scene.flow_of(each) for each in scene.standers if len(scene.people) > 1}

        if self._spotter:
            for stander, flow in (apart | whole).items():
                for match, _ in sorted(self._spotter.matches(describe(flow), is_over)):
                    if detection := self._spotted(scene, stander, match):
                        yield [detection]

        for passer in scene.passers:
            about = np.flatnonzero(passer.is_about(np.arange(len(backlog)) + 0.5))
            if is_over or self._has_gone(passer) or self._is_full(passer.start):
                yield self._ended(scene, passer, Span(int(about[0]), int(about[-1]) + 1))
        for stander, flow in (apart if apart or scene.passers else whole).items():
            if stretch := self._paused(flow, scene.hidden_ticks(stander), is_over):
                yield self._ended(scene, stander, stretch)

    def _has_gone(self, passer: Passer) -> bool:
        """Out of the picture, or else out of sight for a pause."""
        now, half = len(self._backlog), self._grid.columns / 2
        is_out = abs(passer.column(now - 1) - half) > half + passer.reach / 2
        return now > passer.end and bool(is_out or now >= passer.end + self._pause)

    def _is_full(self, start: int) -> bool:
        """Whether motion since this tick must be judged now, or be forgotten unnamed."""
        return not self._spotter and len(self._backlog) - start >= self._backlog.longest

    def _paused(self, flow: Array, hidden: Array, is_over: bool) -> Span | None:
        """The first stretch of motion, if it has ended. It may go on behind a passer."""
        seen = active_ticks(flow)
        if not len(seen):
            return None
        active = np.union1d(seen, hidden[hidden > seen[0]]).tolist()
        if len(pauses := np.flatnonzero(np.diff(active, append=len(flow)) > self._pause)):
            return Span(active[0], active[pauses[0]] + 1)
        return Span(active[0], active[-1] + 1) if is_over or self._is_full(active[0]) else None

    def _spotted(self, scene: Scene, stander: Stander | None, match: Span) -> Detection | None:
        backlog = self._backlog
        place = -1 if stander is None else float(stander.column(0)) / self._grid.columns
        timed = _Match(backlog.time_of(match.start), backlog.time_of(match.end), place)
        if any(timed.is_like(other) for other in self._judged):
            return None
        span = Span(max(0, match.start - LEAD_IN), min(len(backlog), match.end + LEAD_OUT))
        crowd = self._crowd(scene, span)
        finding = (
            self._finding(crowd, stander, span)
            if crowd and self._may_be_named(scene, crowd, stander, span)
            else None
        )
        self._judged.append(timed)
        if crowd is None or finding is None or finding.detection.label is None:
            return None
        backlog.keep(Span(span.start, match.end), crowd.is_of_others(finding.person))
        # What came before must not join with what follows, to make up a gesture.
        if not isinstance(finding.person, Passer):
            self._erase(scene, stander or finding.person, span.start)
        self._spotted_until_us = timed.end_us
        return self._timed(finding, span)

    def _ended(self, scene: Scene, person: Person | None, span: Span) -> list[Detection]:
        until_us, start_us = self._spotted_until_us, self._backlog.time_of(span.start)
        is_tail = until_us is not None and abs(start_us - until_us) <= SAME_TICKS * TICK_US
        shortest = (LONGEST_TAIL if is_tail else SHORTEST_SHARE) * self._typical
        crowd = self._crowd(scene, span) if span.end - span.start >= shortest else None
        finding = self._finding(crowd, person, span) if crowd else None
        if crowd is None or finding is None:
            self._erase(scene, person, span.end)
            return []
        self._backlog.keep(span, crowd.is_of_others(finding.person))
        if isinstance(person, Stander) or crowd.is_of_others(finding.person).all():
            self._erase(scene, person, span.end)
        detection = self._timed(finding, span)
        is_brief = detection.end_us - detection.start_us < (shortest - 2) * TICK_US
        return [] if is_brief or detection.score == -1 or crowd.is_shadow(finding) else [detection]

    def _crowd(self, scene: Scene, span: Span) -> Crowd | None:
        events, ticks = self._backlog.events(span), np.arange(*span) + 0.5
        passers = [each.since(span.start) for each in scene.passers if each.is_about(ticks).any()]
        flow = self._backlog.flow[span.start : span.end].copy()
        return Crowd(events, Scene(flow, self._grid, passers), self._judge) if len(events) else None

    def _may_be_named(
        self, scene: Scene, crowd: Crowd, stander: Stander | None, span: Span
    ) -> bool:
        """In company, each person and the whole picture have a search of their own.

        So the others need not be judged unless this one is named, which saves most of the time.
        """
        if len(scene.people) < 2 or len(crowd.scene.people) < 2:
            return True
        own = crowd.part(_same(crowd, stander, span)) if stander else crowd.whole
        return own is not None and own.detection.label is not None

    def _finding(self, crowd: Crowd, person: Person | None, span: Span) -> Finding | None:
        """What the crowd of a span says of this person, or of its best one."""
        if person is None or crowd.is_one_person():
            return crowd.findings()[0]
        return crowd.part(_same(crowd, person, span))

    def _erase(self, scene: Scene, person: Person | None, end: int) -> None:
        """Drop all that a person did before this tick."""
        cells = np.ones_like(scene.crossed[:end])
        if isinstance(person, Passer):
            cells = person.covers(cells.shape)
        elif person is not None:
            cells &= ~scene.crossed[:end] & np.isin(np.arange(self._grid.columns), person.place)
        self._backlog.erase(cells)

    def _timed(self, finding: Finding, span: Span) -> Detection:
        detection, start_us = finding.detection, self._backlog.time_of(span.start)
        return detection._replace(
            start_us=start_us + detection.start_us, end_us=start_us + detection.end_us
        )


def _same(crowd: Crowd, person: Person, span: Span) -> Person:
    """Who, in the crowd of a span, is this person of the backlog."""
    ends = np.array([0, span.end - span.start])
    path = person.column(span.start + ends)
    return min(crowd.scene.people, key=lambda other: abs(other.column(ends) - path).sum())
