"""Ending at once, with every child process, and with an exit status that says so."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

SECONDS_TO_CLEAN_UP = 10


class Stopped(BaseException):
    """Not a KeyboardInterrupt or a SystemExit, which Lightning turns into status 1 and 0."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.status = 128 + number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Within this, SIGTERM and Ctrl-C raise `Stopped`, unless the caller has them ignored."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGINT)
        if in_main_thread and signal.getsignal(number) not in (signal.SIG_IGN, None)
    ]
    before = {number: signal.signal(number, _stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, _: FrameType | None) -> None:
    import psutil

    stopped = Stopped(number)
    # A library may swallow the exception, or wait for a rank that has ended.
    last_resort = threading.Timer(SECONDS_TO_CLEAN_UP, os._exit, [stopped.status])
    last_resort.daemon = True
    last_resort.start()
    # PyTorch would report its loaders' workers as crashed.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.terminate()
    raise stopped
