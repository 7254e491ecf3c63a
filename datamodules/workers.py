"""Worker processes that end with the job that started them."""

import os
import threading
import time
from contextlib import suppress

import psutil

POLL_SECONDS = 0.5


def end_with(job: int, *_: object) -> None:
    """Call this first in a worker, with the job's process id.

    A killed job cannot stop its workers, and they would keep its memory and its output pipes.
    joblib's wait for minutes. PyTorch's notice, unless the kill comes while they are starting.
    """
    threading.Thread(target=_exit_after, args=[job], daemon=True).start()


def _exit_after(job: int) -> None:
    with suppress(psutil.NoSuchProcess):
        # The job is not the parent of a fork server's workers.
        while os.getppid() == job or psutil.Process(job).status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    os._exit(1)
