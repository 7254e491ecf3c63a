"""The people in a few seconds of motion, and the share of it that is each one's."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from datamodules.events.recording import Array
from kinespike.recognition.flow import FlowGrid, moving_cells
from kinespike.recognition.layers import shares_of_layers
from kinespike.recognition.neighbours import Stander, shares_of_neighbours
from kinespike.recognition.passers import Passer, find_passers

SMOOTHING = 1.5  # cells; it closes the hollow between the two sides of a body
SHALLOWEST_VALLEY = 0.96  # of the lower peak beside it, for two peaks to be two people
LEAST_PRESENCE = 20.0  # a body's rows, added up over the ticks
TRUNK = 0.7  # of a peak
SURELY_STANDING = 0.15  # of the highest peak


Person = Stander | Passer


class Scene:
    """Who is in ``flow``: first those who cross the picture, then those who stand side by side."""

    def __init__(self, flow: Array, grid: FlowGrid, passers: Sequence[Passer] = ()) -> None:
        """``passers`` that were found in a longer flow save looking for them in this one."""
        self._flow, self.grid = flow, grid
        moving = moving_cells(flow)
        self.passers = list(passers) or find_passers(flow)
        self.crossed = np.zeros_like(moving)
        for passer in self.passers:
            self.crossed |= passer.covers(moving.shape)
        self._profile = _heights(moving, self.crossed)
        self.standers = _standers(self._profile)
        self.people: list[Person] = [*self.passers, *self.standers]

    def flow_of(self, stander: Stander) -> Array:
        """Roughly, and quickly."""
        place = slice(stander.place.start, stander.place.stop)
        own = self._flow[..., place]
        return np.asarray(own * ~self.crossed[:, None, :, place]) if self.passers else own

    def hidden_ticks(self, stander: Stander | None) -> Array:
        """When somebody crosses the trunk, or with None, any of the picture."""
        trunk = slice(stander.trunk.start, stander.trunk.stop) if stander else slice(None)
        return np.flatnonzero(self.crossed[..., trunk].any((1, 2)))

    def shares(self, events: Array) -> Array:
        """``[people, events]``: how likely each event is each one's. Time 0 is the flow's start."""
        shares = np.zeros((len(self.people), len(events)), np.float32)
        standing = np.ones(len(events), np.float32)
        if self.passers and len(events):
            is_taken = np.zeros_like(self._profile)
            if self.standers:
                is_taken = np.minimum(self._profile / (SURELY_STANDING * self._profile.max()), 1)
            layers = shares_of_layers(events, self.grid, self.passers, is_taken**2)
            shares[: len(self.passers)], standing = layers[:-1], layers[-1]
        if self.standers and len(events):
            shares[len(self.passers) :] = standing * shares_of_neighbours(
                events, standing > 0.5, self.grid, self.standers, keep_strays=not self.passers
            )
        return shares


def _standers(profile: Array) -> list[Stander]:
    """A person for each peak that a valley parts from every higher one."""
    peaks: list[int] = []
    for column in np.argsort(-profile, kind="stable").tolist():
        if profile[column] < LEAST_PRESENCE:
            break
        between = (profile[min(column, peak) : max(column, peak) + 1] for peak in peaks)
        if all(part.min() < SHALLOWEST_VALLEY * profile[column] for part in between):
            peaks.append(column)
    peaks.sort()
    valleys = [left + int(profile[left:right].argmin()) for left, right in pairwise(peaks)]
    standers = []
    for peak, (left, right) in zip(peaks, pairwise([0, *valleys, len(profile)]), strict=False):
        trunk = left + np.flatnonzero(profile[left:right] >= TRUNK * profile[peak])
        standers.append(Stander(range(trunk[0], trunk[-1] + 1), range(left, right)))
    return standers


def _heights(moving: Array, crossed: Array) -> Array:
    """For each column, the rows from its top moving cell to its bottom one, summed over the ticks.

    A trunk is tall even if only its outline shows, and an arm is not.
    """
    ticks, rows, width = moving.shape
    numbers = np.arange(1, rows + 1, dtype=np.int16)[:, None]
    heights = (moving * numbers).max(1) + (moving * numbers[::-1]).max(1) - rows
    is_seen = ~crossed.any(1)
    sums = (np.maximum(heights, 0) * is_seen).sum(0) * ticks / np.maximum(is_seen.sum(0), ticks / 2)
    weights = np.exp(-(((np.arange(width) - np.arange(width)[:, None]) / SMOOTHING) ** 2) / 2)
    return np.asarray(weights @ sums / weights.sum(1))
