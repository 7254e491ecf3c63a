"""Timed detections in an endless stream of events.

Time is cut into ticks from the first event on, and every decision depends on whole ticks alone.
So the answer is the same however the events are chunked.
"""

from typing import Protocol

import numpy as np

from datamodules.errors import require
from datamodules.events.recording import Array, Size, in_time_order, join, make_events
from datamodules.transforms import NoiseFilter
from datamodules.transforms.timeline import checked, positions_of
from kinespike.recognition.detection import Detection
from kinespike.recognition.flow import TICK_US
from kinespike.recognition.pauses import PauseCutter
from kinespike.recognition.recognizer import Recognizer
from kinespike.recognition.watching import Watcher


class Detector(Protocol):
    """Finds detections in ticks that follow one another."""

    @property
    def is_idle(self) -> bool:
        """Whether nothing is under way, so that empty ticks may be left out."""

    def step(self, events: Array, clean: Array, start_us: int) -> list[Detection]:
        """Take a tick's events, and those of them that are no noise."""

    def flush(self) -> list[Detection]: ...


class Stream:
    """Recognises gestures or walkers as their events arrive, in constant memory."""

    def __init__(
        self, recognizer: Recognizer, sensor_size: Size | None = None, pause_ms: float = 600
    ) -> None:
        """Start a stream.

        Args:
            recognizer: It must know at least one name.
            sensor_size: The camera's width and height; by default those of training.
            pause_ms: Stillness for this long ends a stretch of motion.
        """
        require(pause_ms > 0, "pause_ms must be above 0")
        self._sensor_size = sensor_size or recognizer.sensor_size
        self._detector: Detector = _detector_for(recognizer, self._sensor_size, 1000 * pause_ms)
        self._denoise = NoiseFilter(self._sensor_size)
        self._tick_start: int | None = None
        self._waiting: list[Array] = []  # the events of the tick that has not ended

    def push(self, events: Array, now_us: int | None = None) -> list[Detection]:
        """Take some events, or none, and give what has just ended.

        Args:
            events: A structured array of x, y, p and t in microseconds.
            now_us: A time, on the events' clock, before which no more events will come. With it
                the stream answers during silence.
        """
        require(
            {"t", "x", "y", "p"} <= set(events.dtype.names or ()),
            "events must be a structured array with the fields t, x, y and p",
        )
        require(now_us is None or np.isfinite(now_us), f"now_us must be a time, not {now_us}")
        detections = self._take(events) if len(events) else []
        return detections if now_us is None else detections + self._advance(int(now_us))

    def flush(self) -> list[Detection]:
        """End the stream, and give what was under way."""
        start, self._tick_start = self._tick_start, None
        detections = [] if start is None else self._end_tick(start) + self._detector.flush()
        self._denoise = NoiseFilter(self._sensor_size)
        return detections

    def _take(self, events: Array) -> list[Detection]:
        events = checked(events, self._sensor_size)
        events = make_events(events["t"], events["x"], events["y"], events["p"] > 0)
        if self._tick_start is None:
            self._tick_start = int(events["t"][0])
        lateness = self._tick_start - int(events["t"][0])
        require(
            lateness < TICK_US,
            f"events came {lateness:,} us or more late; a stream must be in order of time",
        )
        if lateness > 0:
            events["t"] = np.maximum(events["t"], self._tick_start)

        detections = []
        while events["t"][-1] >= self._tick_start + TICK_US:
            (end,) = positions_of(events["t"], np.array([self._tick_start + TICK_US]))
            self._waiting.append(events[:end])
            events = events[end:]
            detections += self._advance(int(events["t"][0]))
        self._waiting.append(events)
        return detections

    def _advance(self, now_us: int) -> list[Detection]:
        detections = []
        while self._tick_start is not None and now_us >= self._tick_start + TICK_US:
            detections += self._end_tick(self._tick_start)
            ticks = (now_us - self._tick_start) // TICK_US if self._detector.is_idle else 1
            self._tick_start += ticks * TICK_US
        return detections

    def _end_tick(self, start_us: int) -> list[Detection]:
        events, self._waiting = in_time_order(join(self._waiting)), []
        return self._detector.step(events, self._denoise(events), start_us)


def _detector_for(recognizer: Recognizer, sensor_size: Size, pause_us: float) -> Detector:
    if not recognizer.tells_people_apart:
        return PauseCutter(recognizer, sensor_size, pause_us)
    return Watcher(
        recognizer.judge, recognizer.templates, recognizer.typical_span_us, sensor_size, pause_us
    )
