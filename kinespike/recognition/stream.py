"""Timed detections in an endless stream of events.

Time is cut into ticks from the first event on, and every decision depends on whole ticks alone.
So the answer is the same however the events are chunked.
"""

from typing import NamedTuple

import numpy as np

from datamodules.errors import require
from datamodules.events.recording import Array, Recording, Size, join, make_events
from datamodules.transforms import Resample
from datamodules.transforms.timeline import checked, positions_of
from kinespike.recognition.motion import dense_events
from kinespike.recognition.recognizer import Recognizer

TICK_US = 100_000
ACTIVE_EVENTS = 20  # dense ones, in a tick
SHORTEST_SHARE = 0.25  # of the typical example's length
LONGEST_SHARE = 2.0


class Detection(NamedTuple):
    """A stretch of motion, on the clock of the events. ``label`` is None for unknown."""

    label: str | None
    score: float
    start_us: int
    end_us: int
    box: tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


class Stream:
    """Recognises each stretch of motion between pauses, in constant memory.

    Longer motion is cut into pieces: a network's windows, or twice the enrolled examples' length.
    Pieces in a row with one label make one detection, with their mean score.
    """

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
        self._recognizer = recognizer
        self._sensor_size = sensor_size or recognizer.sensor_size
        # Resampling would thin out a small person before the preprocessing could zoom in.
        zooms = recognizer.preprocessing.zooms
        self._kept_size = self._sensor_size if zooms else recognizer.sensor_size
        self._pause_us = 1000 * pause_ms
        window_ms = recognizer.preprocessing.window_ms
        self._longest_us = (
            1000 * window_ms if window_ms else LONGEST_SHARE * recognizer.typical_span_us
        )
        self._shortest_us = SHORTEST_SHARE * min(self._longest_us, recognizer.typical_span_us)
        self._tick_start: int | None = None
        self._waiting: list[Array] = []  # the events of the tick that has not ended
        self._ticks: list[Array] = []  # those of the piece so far
        self._piece_start = self._last_motion_end = 0
        self._pieces: tuple[Detection, int] | None = None  # merged so far, and how many

    def push(self, events: Array, now_us: int | None = None) -> list[Detection]:
        """Take a structured array of x, y, p and t in microseconds; give what has just ended."""
        require(
            {"t", "x", "y", "p"} <= set(events.dtype.names or ()),
            "events must be a structured array with the fields t, x, y and p",
        )
        detections = self._take(events) if len(events) else []
        while now_us is not None and self._ticks and self._tick_start is not None:
            if now_us < self._tick_start + TICK_US:
                break
            detections += self._end_tick(self._tick_start)
            self._tick_start += TICK_US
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

        detections = []
        while len(events) and events["t"][-1] >= self._tick_start + TICK_US:
            (end,) = positions_of(events["t"], np.array([self._tick_start + TICK_US]))
            self._waiting.append(events[:end])
            detections += self._end_tick(self._tick_start)
            events = events[end:]
            # While nothing is under way, empty ticks change nothing and can be skipped.
            idle = not self._ticks and self._pieces is None
            self._tick_start += TICK_US * (
                max(1, (int(events["t"][0]) - self._tick_start) // TICK_US) if idle else 1
            )
        self._waiting.append(events)
        return detections

    def flush(self) -> list[Detection]:
        """End the stream, and give what was under way."""
        start, self._tick_start = self._tick_start, None
        return (
            []
            if start is None
            else self._end_tick(start) + self._end_piece() + self._end_detection()
        )

    def _end_tick(self, start: int) -> list[Detection]:
        events, self._waiting, end = join(self._waiting), [], start + TICK_US
        sensor = self._kept_size
        events = (
            checked(events, sensor)
            if sensor == self._sensor_size
            else Resample(self._sensor_size, sensor)(events)
        )
        moving = len(dense_events(events, sensor)) >= ACTIVE_EVENTS
        if moving:
            self._piece_start, self._last_motion_end = (
                self._piece_start if self._ticks else start,
                end,
            )
        if moving or self._ticks:
            self._ticks.append(events)

        if end - self._last_motion_end >= self._pause_us:
            return self._end_piece() + self._end_detection()
        return self._end_piece() if end - self._piece_start >= self._longest_us else []

    def _end_piece(self) -> list[Detection]:
        start, end = self._piece_start, self._last_motion_end
        ticks, self._ticks = self._ticks[: (end - start) // TICK_US], []
        if not ticks or end - start < self._shortest_us:
            return []
        recording = Recording.of(checked(join(ticks), self._kept_size), self._kept_size)
        piece = Detection(
            *self._recognizer.recognize(recording), start, end, (0, 0, *self._sensor_size)
        )
        if self._pieces is not None and self._pieces[0].label == piece.label:
            merged, count = self._pieces
            self._pieces = (
                merged._replace(
                    score=(merged.score * count + piece.score) / (count + 1), end_us=end
                ),
                count + 1,
            )
            return []
        ended, self._pieces = self._end_detection(), (piece, 1)
        return ended

    def _end_detection(self) -> list[Detection]:
        pieces, self._pieces = self._pieces, None
        return [] if pieces is None else [pieces[0]]
