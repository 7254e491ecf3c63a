"""Detections for each person in a stream, from its last few seconds.

At every tick the people are found afresh in the motion that no detection has explained yet, so an
early mistake about who is who does not last. What a person did is judged as a clip would be: when
the spotter finds a gesture in it, or else when it pauses.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from datamodules.events.recording import Array, Size, join
from kinespike.recognition.crowd import Crowd, Finding
from kinespike.recognition.detection import Detection, Judge
from kinespike.recognition.flow import COUNT, TICK_US, FlowGrid, moving_cells
from kinespike.recognition.motion import ACTIVE_EVENTS, SHORTEST_SHARE
from kinespike.recognition.neighbours import Stander
from kinespike.recognition.people import Person, Scene
from kinespike.recognition.spotting import Span, Spotter, describe

SLOWEST = 2  # times an example's length
SHORTEST_WINDOW = 50  # ticks
LONGEST_HOLD = 1.5  # times the examples' longest; a hold within a gesture is no pause
LEAD_IN, LEAD_OUT = 3, 1  # ticks around a match, for what trimming took off its template
GONE = 3  # ticks after which a passer has left
SAME_TICKS, SAME_PLACE = 3, 0.1  # for a match to be one that was judged; widths of the picture


class Watcher:
    """Without templates, as for walkers, only pauses and the edges of the picture end a motion."""

    def __init__(
        self,
        judge: Judge,
        templates: Sequence[Array],
        typical_span_us: int,
        sensor_size: Size,
        pause_us: float,
    ) -> None:
        self._judge, self._grid = judge, FlowGrid(sensor_size)
        self._spotter = Spotter(templates) if templates else None
        typical = math.ceil(typical_span_us / TICK_US)
        longest = self._spotter.longest if self._spotter else typical
        hold = self._spotter.longest_hold if self._spotter else 0
        self._pause = math.ceil(max(pause_us / TICK_US, LONGEST_HOLD * hold))
        self._shortest = SHORTEST_SHARE * typical
        self._window = max(SHORTEST_WINDOW, SLOWEST * longest + LEAD_IN) + self._pause
        # The window: each tick's events and flow, and the flow that is still unexplained.
        self._ticks: deque[tuple[Array, Array]] = deque()
        self._open = np.zeros((0, 3, self._grid.rows, self._grid.columns), np.float32)
        self._start_us = 0
        self._refused: list[tuple[int, int, float | None]] = []  # start and end in us, column

    @property
    def is_idle(self) -> bool:
        return not self._ticks

    def step(self, events: Array, clean: Array, start_us: int) -> list[Detection]:
        flow = self._grid.tick(clean)
        self._ticks.append((clean, flow))
        self._open = np.concatenate([self._open, flow[None]])
        self._start_us = start_us - (len(self._ticks) - 1) * TICK_US
        self._forget()
        return self._look(is_over=False)

    def flush(self) -> list[Detection]:
        detections = self._look(is_over=True)
        self._open[:] = 0
        self._forget()
        return detections

    def _forget(self) -> None:
        """Drop the ticks that are too old, and those before the first unexplained motion."""
        active = np.flatnonzero(_is_active(self._open))
        active = active[active >= len(self._open) - self._window]
        gone = len(self._open)
        if len(active):
            gone = max(0, int(active[0]), len(self._open) - self._window)
        for _ in range(gone):
            self._ticks.popleft()
        self._open = self._open[gone:]
        self._start_us += gone * TICK_US
        self._refused = [each for each in self._refused if each[1] > self._start_us]

    def _look(self, is_over: bool) -> list[Detection]:
        detections = []
        while self._ticks and (detection := next(self._detections(is_over), None)):
            detections.append(detection)
            self._forget()
        return sorted(detections, key=lambda detection: detection.end_us)

    def _detections(self, is_over: bool) -> Iterator[Detection]:
        """Each one changes the scene, so only the first is good."""
        scene = Scene(self._open, self._grid)
        flows: dict[Person | None, Array] = {}
        if len(scene.people) > 1:
            flows = {person: scene.flow_of(person) for person in scene.standers}

        if self._spotter:
            for person, flow in (flows | {None: self._open}).items():
                for span, _ in sorted(self._spotter.matches(describe(flow), is_over)):
                    yield from self._spotted(person, span)

        for passer in scene.passers:
            if is_over or passer.end + GONE <= len(self._open):
                about = np.flatnonzero(passer.is_about(np.arange(len(self._open)) + 0.5))
                yield from self._ended(passer, Span(int(about[0]), int(about[-1]) + 1))
        for person, flow in (flows or ({} if scene.passers else {None: self._open})).items():
            if stretch := self._paused(flow, is_over):
                yield from self._ended(person, stretch)

    def _spotted(self, person: Person | None, match: Span) -> Iterator[Detection]:
        start_us, end_us = (self._start_us + tick * TICK_US for tick in match)
        column = None if person is None else float(person.column(match.end))
        if any(
            abs(start_us - start) + abs(end_us - end) <= SAME_TICKS * TICK_US
            and (column is None) == (other is None)
            and abs((column or 0) - (other or 0)) <= SAME_PLACE * self._grid.columns
            for start, end, other in self._refused
        ):
            return
        span = Span(max(0, match.start - LEAD_IN), min(len(self._open), match.end + LEAD_OUT))
        events, finding = self._find(person, span, must_name=True)
        if finding is None or finding.detection.label is None:
            self._refused.append((start_us, end_us, column))
            return
        self._explain(finding, events, Span(span.start, match.end))
        self._erase(person or finding.person, match.end)
        yield self._timed(finding, span)

    def _paused(self, flow: Array, is_over: bool) -> Span | None:
        """The first stretch of motion, if it has ended, or else could not be kept any longer."""
        active = np.flatnonzero(_is_active(flow))
        if not len(active):
            return None
        gaps = np.diff(active, append=len(flow)) - 1
        if len(pauses := np.flatnonzero(gaps >= self._pause)):
            return Span(int(active[0]), int(active[pauses[0]]) + 1)
        is_full = not self._spotter and len(flow) - active[0] >= self._window
        return Span(int(active[0]), int(active[-1]) + 1) if is_over or is_full else None

    def _ended(self, person: Person | None, span: Span) -> Iterator[Detection]:
        finding = None
        if span.end - span.start >= self._shortest:
            events, finding = self._find(person, span, must_name=False)
            if finding is not None:
                self._explain(finding, events, span)
        self._erase(person, span.end)
        if finding is not None and finding.detection.score > -1:
            yield self._timed(finding, span)

    def _find(
        self, person: Person | None, span: Span, must_name: bool
    ) -> tuple[Array, Finding | None]:
        """The events of a span, and what they say of this person, or of anybody."""
        parts, flows = zip(*list(self._ticks)[span.start : span.end], strict=True)
        events = join(list(parts))
        if not len(events):
            return events, None
        events["t"] -= self._start_us + span.start * TICK_US
        crowd = Crowd(events, np.stack(flows), self._grid, self._judge)
        people = crowd.scene.people
        if len(people) < 2:
            return events, crowd.whole
        if person is None:
            if must_name and crowd.whole.detection.label is None:
                return events, None
            findings = crowd.findings()
        else:
            ends = np.array([0, span.end - span.start])
            path = person.column(span.start + ends)
            same = min(people, key=lambda other: abs(other.column(ends) - path).sum())
            findings = [part] if (part := crowd.part(same)) else []
            if crowd.whole.detection.label is not None and crowd.findings()[0].person is None:
                findings.insert(0, crowd.whole)
        return events, next((each for each in findings if self._is_new(each, events, span)), None)

    def _is_new(self, finding: Finding, events: Array, span: Span) -> bool:
        """Whether most of its events are unexplained."""
        ticks, rows, columns = (
            place.astype(int) for place in self._grid.places(events[finding.is_own])
        )
        return bool((self._open[span.start + ticks, COUNT, rows, columns] > 0).mean() > 0.5)

    def _explain(self, finding: Finding, events: Array, span: Span) -> None:
        """Take the cells that are mostly the finding's out of the unexplained flow."""
        part = self._open[span.start : span.end]
        ticks, rows, columns = (place.astype(int) for place in self._grid.places(events))
        size = self._grid.rows * self._grid.columns
        cells = ticks * size + rows * self._grid.columns + columns
        votes = np.bincount(cells, finding.is_own - 0.5, len(part) * size)[: len(part) * size]
        part *= (votes < 0).reshape(len(part), 1, *part.shape[2:])

    def _erase(self, person: Person | None, end: int) -> None:
        """All that a person did up to this tick is over."""
        if person is None:
            self._open[:end] = 0
        elif isinstance(person, Stander):
            self._open[:end, ..., person.place.start : person.place.stop] = 0
        else:
            self._open[:end] *= ~person.carries(self._open[:end])[:, None]

    def _timed(self, finding: Finding, span: Span) -> Detection:
        detection, start_us = finding.detection, self._start_us + span.start * TICK_US
        return detection._replace(
            start_us=start_us + detection.start_us, end_us=start_us + detection.end_us
        )


def _is_active(flow: Array) -> Array:
    return np.asarray((flow[:, COUNT] * moving_cells(flow)).sum((1, 2)) >= ACTIVE_EVENTS)
