"""Randomness that depends on a seed alone, whichever generator a transform draws from."""

import copy
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from datamodules.events.recording import Array

Seed = tuple[int, ...]


@dataclass
class Chance:
    """The randomness of one clip's way through the transforms.

    Attributes:
        seed: Without one, each transform is seeded by its input, so a clip always looks the same.
        was_used: Whether a transform has drawn a random number.
    """

    seed: Seed | None = None
    was_used: bool = False

    @contextmanager
    def seeded(self, step: str, data: Array) -> Iterator[np.random.Generator]:
        """Seed NumPy's, Python's and torch's global generators, and put them back afterwards."""
        seed = (zlib.crc32(step.encode()), *(self.seed or [zlib.crc32(data.tobytes())]))
        states = np.random.get_state(), random.getstate(), torch.get_rng_state()
        try:
            rng = _seed_all(seed)
            yield rng
            self.was_used |= _next_numbers(rng) != _next_numbers(_seed_all(seed))
        finally:
            np.random.set_state(states[0])
            random.setstate(states[1])
            torch.set_rng_state(states[2])


def with_generators(transform: Any, rng: np.random.Generator | None) -> Any:
    """A copy that holds the seeded generators in place of its own, or with no ``rng``, none."""
    seeded = {
        np.random.Generator: rng,
        np.random.RandomState: np.random,  # the modules have the methods of these classes
        random.Random: random,
        torch.Generator: torch.default_generator,
    }
    fresh = copy.copy(transform)
    for name, value in getattr(transform, "__dict__", {}).items():
        if type(value) in seeded:
            object.__setattr__(fresh, name, seeded[type(value)] if rng else None)
    return fresh


def _seed_all(seed: Seed) -> np.random.Generator:
    rng = np.random.default_rng(seed)
    for seed_global in (np.random.seed, random.seed, torch.default_generator.manual_seed):
        seed_global(int(rng.integers(2**32)))
    return rng


def _next_numbers(rng: np.random.Generator) -> tuple[float, ...]:
    on_cpu = torch.rand((), dtype=torch.float64, device="cpu")
    return rng.random(), np.random.random(), random.random(), on_cpu.item()
