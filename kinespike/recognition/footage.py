"""A whole recording, looked through for its people and its takes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from datamodules.events.recording import Array, Recording, make_events
from datamodules.transforms import NoiseFilter
from datamodules.transforms.timeline import checked, positions_of
from kinespike.recognition.crowd import Crowd
from kinespike.recognition.detection import Detection, Judge, Verdict, box_of
from kinespike.recognition.flow import TICK_US, FlowGrid, active_ticks
from kinespike.recognition.passers import find_passers
from kinespike.recognition.people import Scene
from kinespike.recognition.spotting import Span, template_of

LOUD_NOISE_HZ = 0.1
# Memory grows with length. What is longer is taken as one person, and as one take.
LONGEST_CLIP_US, LONGEST_TAKES_US = 60_000_000, 900_000_000


class Footage:
    def __init__(self, recording: Recording) -> None:
        self.recording, self._grid = recording, FlowGrid(recording.sensor_size)

    @property
    def quiet(self) -> Recording:
        """As it is, and as training and `test` read it, unless it is loud with noise."""
        clean, is_loud = self._filtered
        return replace(self.recording, events=clean) if is_loud else self.recording

    def people(self, judge: Judge) -> list[Detection]:
        clean, _ = self._filtered
        if not len(clean) or clean["t"][-1] > LONGEST_CLIP_US:
            return [self.as_one(judge(self.quiet))]
        crowd = Crowd(clean, Scene(self._flow, self._grid), judge, self.quiet)
        return [finding.detection for finding in crowd.findings()]

    def as_one(self, verdict: Verdict) -> Detection:
        clean, _ = self._filtered
        box = box_of(clean) if len(clean) else (0, 0, *self.recording.sensor_size)
        return Detection(*verdict.match, 0, self.recording.span_us, box)

    def takes(self, find: Callable[[Array], list[Span]]) -> list[tuple[int, int]]:
        span_us = self.recording.span_us
        found = find(self._flow) if span_us <= LONGEST_TAKES_US else []
        if len(found) < 2:
            return [(0, span_us)]
        return [(start * TICK_US, min(end * TICK_US, span_us)) for start, end in found]

    def templates(self) -> list[Array]:
        """One, or none if the motion is too faint or too long to be spotted."""
        is_fit = self.recording.span_us <= LONGEST_CLIP_US and len(active_ticks(self._flow))
        return [template_of(self._flow)] if is_fit else []

    def shows_passer(self) -> bool:
        return self.recording.span_us <= LONGEST_CLIP_US and bool(find_passers(self._flow))

    def part(self, start_us: int, end_us: int) -> Footage:
        if (start_us, end_us) == (0, self.recording.span_us):
            return self
        first, end = positions_of(self._events["t"], np.array([start_us, end_us]))
        events = self._events[first:end].copy()
        events["t"] -= start_us
        return Footage(replace(self.recording, events=events, span_us=end_us - start_us))

    @cached_property
    def _events(self) -> Array:
        events = checked(self.recording.events, self.recording.sensor_size)
        return make_events(events["t"], events["x"], events["y"], events["p"])

    @cached_property
    def _filtered(self) -> tuple[Array, bool]:
        denoise = NoiseFilter(self.recording.sensor_size)
        clean = denoise(self._events)
        return clean, denoise.noise_hz >= LOUD_NOISE_HZ or len(denoise.hot_pixels) > 0

    @cached_property
    def _flow(self) -> Array:
        return self._grid.ticks(self._filtered[0])
