"""From packets of events to detections, and from both to whatever shows them."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from datamodules.errors import InputError
from datamodules.events.reader import Packet, naming_file
from datamodules.events.recording import Array, join

if TYPE_CHECKING:
    from kinespike.recognition import Detection, Stream

STALLS_REMEMBERED = 4096


class Display(Protocol):
    def show(self, packet: Packet, detections: Sequence[Detection]) -> None:
        """Take the next packet, and the detections that it completed."""


def watch(
    name: str, stream: Stream, packets: Iterable[Packet], displays: Sequence[Display]
) -> None:
    """What was under way is answered at the end, even if the source ends in an error."""
    patient = StallProofStream(stream)

    def show(packet: Packet, detections: Sequence[Detection]) -> None:
        for display in displays:
            display.show(packet, detections)

    try:
        for packet in packets:
            with naming_file(name):
                detections = patient.push(*packet)
            show(packet, detections)
    except InputError:
        show(Packet(join([])), patient.flush())
        raise
    show(Packet(join([])), patient.flush())


class _Stall(NamedTuple):
    resumed_us: int  # on the source's clock
    delay_us: int  # of the stream's clock, from then on


class StallProofStream:
    """A `Stream` that takes events from before a time that it was told had passed.

    A source that seemed silent may only have been held up. Its events then follow a pause that
    never was, on a clock that is later by that much. Detections are on the source's clock.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._told_us: int | None = None  # on the stream's clock
        self._stalls = deque([_Stall(-(1 << 62), 0)], STALLS_REMEMBERED)

    def push(self, events: Array, now_us: int | None = None) -> list[Detection]:
        delay = self._stalls[-1].delay_us
        first = int(events["t"].min()) if len(events) else now_us
        if first is not None and self._told_us is not None and first + delay < self._told_us:
            delay = self._told_us - first
            self._stalls.append(_Stall(first, delay))
        if delay:
            events = events.copy()
            events["t"] += delay
        if now_us is not None:
            self._told_us = now_us = now_us + delay
        return self._restored(self._stream.push(events, now_us))

    def flush(self) -> list[Detection]:
        return self._restored(self._stream.flush())

    def _restored(self, detections: list[Detection]) -> list[Detection]:
        return [
            each._replace(
                start_us=self._source_us(each.start_us), end_us=self._source_us(each.end_us)
            )
            for each in detections
        ]

    def _source_us(self, time_us: int) -> int:
        latest = time_us  # a time within a pause that never was is that of its end
        for resumed_us, delay_us in reversed(self._stalls):
            if time_us - delay_us >= resumed_us:
                break
            latest = resumed_us
        return min(time_us - delay_us, latest)
