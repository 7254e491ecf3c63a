"""A source's packets as they arrive, with the time carried on through its silences."""

import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from datamodules.errors import require
from datamodules.events.reader import Packet
from datamodules.events.recording import EVENT, Size, in_time_order

POLL_S = 0.02
QUEUED_PACKETS = 16  # when they are full, the source waits
# Packets may be this late before their absence counts as stillness: more, if a source needs it.
LEAST_PATIENCE_US, MOST_PATIENCE_US = 100_000, 1_000_000
MOST_DISORDER_US = 500_000

_NOTHING = np.empty(0, EVENT)


class Opened(NamedTuple):
    sensor_size: Size
    packets: Iterable[Packet]


class Feed:
    """Opens and reads a source in a thread, since either may wait for ever.

    It ends with the source, or at Ctrl-C or SIGTERM. Those take effect when it is left, so that
    what was under way is answered and a drawing is finished; a second one does so at once.
    """

    def __init__(self, name: str, opener: Callable[[], Opened]) -> None:
        self._name, self._closed = name, threading.Event()
        self._queue: queue.Queue[Any] = queue.Queue(QUEUED_PACKETS)
        self._reader = threading.Thread(target=self._read, args=[opener], daemon=True)
        self._handlers: dict[int, Any] = {}
        self._signal: int | None = None

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            in_main_thread = threading.current_thread() is threading.main_thread()
            if in_main_thread and callable(signal.getsignal(number)):
                self._handlers[number] = signal.signal(number, self._stop)
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._restore_handlers()
        self._reader.join(0.3)  # time to release a camera; a silent pipe is left waiting
        if self._signal is not None:
            signal.raise_signal(self._signal)

    def _stop(self, number: int, _: object) -> None:
        self._signal = number
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def opened(self) -> Opened | None:
        """Wait for the source to begin. None if it was stopped first."""
        items = self._items()
        size = next((item for item in items if item is not None), None)
        return None if size is None else Opened(size, self._with_time(items))

    def _read(self, opener: Callable[[], Opened]) -> None:
        try:
            sensor_size, packets = opener()
            self._put(sensor_size)
            for packet in packets:
                if self._closed.is_set():
                    break
                if len(packet.events) or packet.now_us is not None:
                    self._put(packet)
            self._put(StopIteration())
        except BaseException as error:
            self._put(error)

    def _put(self, item: object) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=POLL_S)
        return None

    def _items(self) -> Iterator[Any]:
        """What was read, and None for each poll in which nothing came."""
        while self._signal is None:
            try:
                item = self._queue.get(timeout=POLL_S)
            except queue.Empty:
                item = None
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            yield item

    def _with_time(self, packets: Iterator[Packet | None]) -> Iterator[Packet]:
        """Only time spent waiting counts as silence, so a busy machine invents none."""
        reached = guessed = None
        patience, waiting_since = LEAST_PATIENCE_US, time.monotonic()
        for packet in packets:
            if packet is None:
                silence = round(1e6 * (time.monotonic() - waiting_since)) - patience
                if reached is not None and silence > 0:
                    guessed = reached + silence
                    yield Packet(_NOTHING, guessed)
                continue
            times = packet.events["t"] if len(packet.events) else np.array([packet.now_us])
            back = -np.diff(times, prepend=times[0] if reached is None else reached).min()
            require(
                back < MOST_DISORDER_US,
                f"{self._name}: its timestamps jump back by {back:,} us; "
                "a stream must be in order of time",
            )
            if guessed is not None and 0 < guessed - times[0] < MOST_PATIENCE_US:
                patience = min(patience + guessed - int(times[0]), MOST_PATIENCE_US)
            reached, guessed = max(int(times.max()), packet.now_us or int(times[0])), None
            yield packet
            waiting_since = time.monotonic()


def at_real_speed(packets: Iterable[Packet], step_us: int = 20_000) -> Iterator[Packet]:
    """A file's packets as a camera would deliver them."""
    began, first, now = time.monotonic(), None, 0
    for events, until in packets:
        events = in_time_order(events)
        times = np.ascontiguousarray(events["t"])
        end = int(times[-1]) if until is None and len(times) else until
        if end is None:
            continue
        if first is None:
            began = time.monotonic()
            first = now = int(times[0]) if len(times) else end
        given = 0
        while now < end or given < len(times):
            now = min(now + step_us, max(now, end))
            time.sleep(max(0, began + (now - first) / 1e6 - time.monotonic()))
            due = int(np.searchsorted(times, now, "right"))
            yield Packet(events[given:due], now)
            given = due
