"""Arrays for the kernels. Large ones are used again, as CUDA's allocator does on a GPU.

The system hands out fresh memory page by page and clears it, which can take a quarter of a step.
"""

import ctypes
import math
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from lightning_modules.spiking.cpu.lanes import Array

CACHE_LINE = 64
LEAST_POOLED_BYTES = 2**20  # malloc keeps smaller blocks itself
HEADROOM = 1.25  # all blocks together, over the most that were ever in use at once


class Pool:
    def __init__(self) -> None:
        self._idle: list[Array] = []  # the longest idle first
        self._returned: deque[Array] = deque()  # finalisers run at any time, so they take no lock
        self._used_bytes = self._peak_bytes = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> Array:
        """At least ``size`` bytes. They come back when the last array or tensor on them is gone."""
        with self._lock:
            self._collect()
            fitting = [
                (len(each), at)
                for at, each in enumerate(self._idle)
                if size <= len(each) <= 2 * size
            ]
            block = self._idle.pop(min(fitting)[1]) if fitting else self._new_block(size)
            self._used_bytes += len(block)
            self._peak_bytes = max(self._peak_bytes, self._used_bytes)
        # Through a memoryview, so that views of the loan keep it alive, and not just the block.
        loan = np.frombuffer(block.data, np.uint8)
        weakref.finalize(loan, self._returned.append, block)
        return loan

    def release(self) -> None:
        """Give all idle memory back to the system."""
        with self._lock:
            self._collect()
            self._idle, self._peak_bytes = [], self._used_bytes

    def _collect(self) -> None:
        while self._returned:
            self._idle.append(self._returned.popleft())
            self._used_bytes -= len(self._idle[-1])

    def _new_block(self, size: int) -> Array:
        needed = self._used_bytes + size
        spare = HEADROOM * max(self._peak_bytes, needed) - needed
        while sum(map(len, self._idle)) > spare:
            del self._idle[0]
        return _aligned(size)


pool = Pool()


def empty(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """It starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = pool.take(size) if size >= LEAST_POOLED_BYTES else _aligned(size)
    return np.ndarray(shape, dtype, memory)


def zeros(*shape: int) -> Array:
    floats = empty(shape)
    floats.fill(0)
    return floats


def _aligned(size: int) -> Array:
    """NumPy's memory, unlike PyTorch's, comes in huge pages."""
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % CACHE_LINE
    return memory[start : start + size]
