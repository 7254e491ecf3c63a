"""Changes to one field of the events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.events.recording import Array, as_records, with_field
from datamodules.transforms.timeline import ordered


@dataclass(frozen=True)
class Mirror:
    """Swap left and right."""

    sensor_size: Sequence[int]

    def __call__(self, events: Array) -> Array:
        mirrored = as_records(events).copy().view(events.dtype)
        mirrored["x"] = self.sensor_size[0] - 1 - events["x"]
        return mirrored


@dataclass(frozen=True)
class EqualEvents:
    """Put each event's rank in place of its time, so that all bins get equally many."""

    def __call__(self, events: Array) -> Array:
        events = ordered(events)
        return with_field(events, "t", np.arange(len(events)))
