"""Detections in a stream that is cut at its pauses, with the whole picture taken as one person."""

from typing import TYPE_CHECKING

from datamodules.events.recording import Array, Recording, Size, join
from datamodules.transforms import Resample
from datamodules.transforms.timeline import checked
from kinespike.recognition.detection import Detection, box_of
from kinespike.recognition.flow import TICK_US
from kinespike.recognition.motion import ACTIVE_EVENTS, SHORTEST_SHARE, dense_events

if TYPE_CHECKING:
    from kinespike.recognition.recognizer import Recognizer

LONGEST_SHARE = 2.0  # of the typical example's length


class PauseCutter:
    """Longer motion is cut into pieces: a network's windows, or twice the examples' length.

    Pieces in a row with one label make one detection, with their mean score.
    """

    def __init__(self, recognizer: Recognizer, sensor_size: Size, pause_us: float) -> None:
        self._recognizer, self._sensor_size, self._pause_us = recognizer, sensor_size, pause_us
        # Resampling would thin out a small person before the preprocessing could zoom in.
        zooms = recognizer.preprocessing.zooms
        self._kept_size = sensor_size if zooms else recognizer.sensor_size
        window_ms = recognizer.preprocessing.window_ms
        self._longest_us = (
            1000 * window_ms if window_ms else LONGEST_SHARE * recognizer.typical_span_us
        )
        self._shortest_us = SHORTEST_SHARE * min(self._longest_us, recognizer.typical_span_us)
        self._ticks: list[tuple[Array, Array]] = []  # the piece so far: to judge, and denoised
        self._piece_start = self._last_motion_end = 0
        self._pieces: tuple[Detection, int] | None = None  # merged so far, and how many

    @property
    def is_idle(self) -> bool:
        return not self._ticks and self._pieces is None

    def step(self, events: Array, clean: Array, start_us: int) -> list[Detection]:
        end = start_us + TICK_US
        moving = len(dense_events(self._kept(clean), self._kept_size)) >= ACTIVE_EVENTS
        if moving:
            self._piece_start = self._piece_start if self._ticks else start_us
            self._last_motion_end = end
        if moving or self._ticks:
            self._ticks.append((self._kept(events), clean))

        if end - self._last_motion_end >= self._pause_us:
            return self.flush()
        return self._end_piece() if end - self._piece_start >= self._longest_us else []

    def flush(self) -> list[Detection]:
        return self._end_piece() + self._end_detection()

    def _kept(self, events: Array) -> Array:
        if self._kept_size == self._sensor_size:
            return events
        return Resample(self._sensor_size, self._kept_size)(events)

    def _end_piece(self) -> list[Detection]:
        start, end = self._piece_start, self._last_motion_end
        ticks, self._ticks = self._ticks[: (end - start) // TICK_US], []
        if not ticks or end - start < self._shortest_us:
            return []
        events, clean = (join(list(parts)) for parts in zip(*ticks, strict=True))
        recording = Recording.of(checked(events, self._kept_size), self._kept_size)
        piece = Detection(*self._recognizer.recognize(recording), start, end, box_of(clean))
        if self._pieces is not None and self._pieces[0].label == piece.label:
            merged, count = self._pieces
            score = (merged.score * count + piece.score) / (count + 1)
            left, top, right, bottom = zip(merged.box, piece.box, strict=True)
            box = min(left), min(top), max(right), max(bottom)
            self._pieces = merged._replace(score=score, end_us=end, box=box), count + 1
            return []
        ended, self._pieces = self._end_detection(), (piece, 1)
        return ended

    def _end_detection(self) -> list[Detection]:
        pieces, self._pieces = self._pieces, None
        return [] if pieces is None else [pieces[0]]
