"""The time and the memory that a piece of work takes."""

import ctypes
import statistics
import threading
import time
from collections.abc import Callable
from pathlib import Path

import torch

from lightning_modules.spiking.cpu import memory


def median_seconds(work: Callable[[], object], repeats: int = 5, warmups: int = 1) -> float:
    times = []
    for _ in range(warmups + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warmups:])


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def peak_bytes(work: Callable[[], object], device: str) -> int:
    """What one call adds at its peak: allocated on a GPU, resident on a CPU."""
    if device == "cuda":
        torch.cuda.empty_cache()  # of earlier graphs
        torch.cuda.reset_peak_memory_stats()
        work()
        idle_in_graphs = sum(
            segment["total_size"] - segment["allocated_size"]
            for segment in torch.cuda.memory_snapshot()
            if any(segment["segment_pool_id"])
        )
        return int(torch.cuda.max_memory_allocated() + idle_in_graphs)
    # Memory that was freed earlier would be reused unseen.
    memory.pool.release()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    samples, done = [resident_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            samples.append(resident_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(samples) - samples[0]
