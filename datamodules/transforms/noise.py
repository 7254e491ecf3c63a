"""A sensor's background activity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.events.recording import Array, in_time_order


@dataclass(frozen=True)
class BackgroundNoise:
    """Add Poisson events over ``[0, span_us)``, at ``rate_hz`` for each pixel."""

    sensor_size: Sequence[int]
    span_us: int
    rate_hz: float
    rng: np.random.Generator | None = None

    def __call__(self, events: Array) -> Array:
        rng = np.random.default_rng(self.rng)
        width, height = self.sensor_size[:2]
        noise: Array = np.zeros(
            rng.poisson(self.rate_hz * width * height * self.span_us / 1e6), events.dtype
        )
        for name, limit in (("t", self.span_us), ("x", width), ("y", height), ("p", 2)):
            noise[name] = rng.integers(limit, size=len(noise))
        return in_time_order(np.concatenate([events, noise]))
