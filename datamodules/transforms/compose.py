"""Transforms, one after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from datamodules.events.recording import Array


@dataclass(frozen=True)
class Compose:
    """As tonic's, but it goes on when no event is left, so that frames always have their shape."""

    transforms: Sequence[Callable[[Array], Array]]

    def __call__(self, events: Array) -> Array:
        for transform in self.transforms:
            events = transform(events)
        return events
