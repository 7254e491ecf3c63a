"""Many files at once, with a progress bar."""

import os
import time
from collections.abc import Callable, Iterator, Sequence

from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from datamodules.workers import end_with

MAX_WORKERS = 16
SECONDS_BEFORE_WORKERS = 1.0  # small jobs end before processes would have started


def parallel_map[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], title: str
) -> Iterator[Result]:
    """``map(work, items)``, in order, with only a few results in memory at a time."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        yield from progress.track(_map(work, items), len(items), description=title)


def _map[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    start, done = time.monotonic(), 0
    while done < len(items):
        elapsed = time.monotonic() - start
        if (
            elapsed > SECONDS_BEFORE_WORKERS
            and elapsed * (len(items) - done) > 2 * SECONDS_BEFORE_WORKERS * done
        ):
            break
        yield work(items[done])
        done += 1
    if done == len(items):
        return
    workers = min(cpu_count(), MAX_WORKERS)
    # joblib runs ahead of a slow consumer, so hand it a bounded share at a time.
    with Parallel(
        workers,
        return_as="generator",
        max_nbytes=None,
        initializer=end_with,
        initargs=[os.getpid()],
    ) as pool:
        for first in range(done, len(items), 32 * workers):
            yield from pool(delayed(work)(item) for item in items[first : first + 32 * workers])
