"""The CPU kernels' memory is used again, but never while anything can still see it."""

import numpy as np
import pytest
import torch

from lightning_modules.spiking.cpu import memory

LARGE = (memory.LEAST_POOLED_BYTES // 4,)


@pytest.fixture(autouse=True)
def _own_pool(monkeypatch):
    monkeypatch.setattr(memory, "pool", memory.Pool())


@pytest.mark.parametrize(
    "part", [lambda array: array[5:].T, lambda array: torch.from_numpy(array)[5:]]
)
def test_memory_returns_only_with_its_last_view(part):
    first = memory.empty(LARGE)
    address, view = first.ctypes.data, part(first)
    first[:] = 7
    del first
    second = memory.zeros(*LARGE)
    assert (view == 7).all()
    del view
    assert memory.empty(LARGE).ctypes.data == address != second.ctypes.data
    assert address % memory.CACHE_LINE == 0


def test_changing_shapes_hold_little_more_than_the_largest_needs():
    sizes = np.random.default_rng(0).integers(1, 40, 200) * memory.LEAST_POOLED_BYTES
    for size in sizes.tolist():
        memory.empty((size,), np.uint8)
        held = [*memory.pool._idle, *memory.pool._returned]
        assert sum(map(len, held)) <= memory.HEADROOM * sizes.max()
    memory.pool.release()
    assert not memory.pool._idle
    assert not memory.pool._returned
