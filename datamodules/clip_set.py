"""One split's clips, from the store to frames."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.batches import Clips
from datamodules.catalogue import Entry
from datamodules.events.recording import Array, Recording, make_events
from datamodules.frame_cache import FrameCache
from datamodules.pipeline.chance import Chance, Seed
from datamodules.pipeline.listed import ListedStep
from datamodules.pipeline.steps import Step, TransformStep
from datamodules.preprocessing import CENTRE, Preprocessing
from datamodules.store import Store
from datamodules.transforms import BackgroundNoise, Mirror, Window

REPEATS, REPEATED_EVENTS = 24, 2000


class View(NamedTuple):
    """A way to look at a clip: a share of it, and a window within that, both at ``position``.

    In training, ``seed`` drives the random transforms, and brings in those for training alone.
    """

    clip: int
    position: float = CENTRE
    share: float = 1.0
    mirrored: bool = False
    seed: Seed | None = None


@dataclass(frozen=True)
class ClipSet:
    """``rows`` are the clips' positions in the store.

    Attributes:
        groups: Each clip's position among the values of each group.
        noise_hz: Background events to add to each pixel, to test robustness.
        idle_us: That noise alone comes for this long before and after each clip.
        cache: Keeps each view's frames, if the same views will come again.
    """

    entries: Sequence[Entry]
    rows: Sequence[int]
    labels: Sequence[int]
    store: Store
    preprocessing: Preprocessing
    time_bins: int
    groups: Mapping[str, Sequence[int]] = field(default_factory=dict)
    train_steps: Sequence[ListedStep] = ()
    noise_hz: float = 0.0
    idle_us: int = 0
    cache: FrameCache | None = None

    def __len__(self) -> int:
        return len(self.entries)

    def is_whole(self, share: float = 1.0) -> bool:
        """Whether a view of this share shows all of its clip, at any position."""
        return share == 1 and self.preprocessing.window_ms is None

    def recurs(self, share: float = 1.0) -> bool:
        """Whether training would get the same frames of a clip in every epoch."""
        return self.is_whole(share) and not self.train_steps and not self.is_random()

    def is_random(self) -> bool:
        """A generator that a transform makes for itself shows only in frames that differ."""
        if not self.preprocessing.listed:
            return False
        prepare, chance = self.preprocessing, Chance((0,))
        clip = prepare.select(self.store[self.rows[0]])
        clip = replace(clip, events=clip.events[:REPEATED_EVENTS])
        results = (
            prepare.frames(prepare.clean(clip, chance), self.time_bins, chance)
            for _ in range(REPEATS)
        )
        first = next(results)
        return chance.was_used or any(not np.array_equal(first, other) for other in results)

    def recording(self, view: View, chance: Chance | None = None) -> Recording:
        """The view's events, ready for binning."""
        steps: list[Step] = [TransformStep("mirror", Mirror)] if view.mirrored else []
        steps += self.preprocessing.resampling()
        if view.seed is not None:
            steps += self.train_steps
        recording = self.preprocessing.run(steps, self._stretch(view), chance)
        if self.noise_hz:
            recording = self._in_noise(recording, np.random.default_rng(view.clip))
        return self.preprocessing.clean(recording, chance)

    def _stretch(self, view: View) -> Recording:
        """The view's share of the clip, and the window in that. The rest is not read."""
        row = self.rows[view.clip]
        clip_us = self.store.clips[row].summary.span_us
        share_us = math.ceil(view.share * clip_us) if view.share < 1 else None
        spans = filter(None, (share_us, self.preprocessing.window_us))
        windows = [Window(span_us, view.position) for span_us in spans]
        if not windows:
            return self.store[row]
        recording = self.store.window(row, windows[0].span_us, windows[0].start_us)
        for inner in windows[1:]:
            recording = replace(recording, events=inner(recording.events), span_us=inner.span_us)
        return recording

    def _in_noise(self, recording: Recording, rng: np.random.Generator) -> Recording:
        events = make_events(*(recording.events[name] for name in "txyp"))
        events["t"] += self.idle_us
        span_us = recording.span_us + 2 * self.idle_us
        noise = BackgroundNoise(recording.sensor_size, span_us, self.noise_hz, rng)
        return replace(recording, events=noise(events), span_us=span_us)

    def frames(self, views: Iterable[View], *time_bins: int) -> list[Tensor]:
        """``[views, T, C, H, W]`` for each T of ``time_bins``, by default the set's own."""
        views, time_bins = list(views), time_bins or (self.time_bins,)
        if self.cache is not None:
            shapes = [(len(views), T, *self.preprocessing.frame_shape) for T in time_bins]
            clips = [self._packed(self.cache, view, time_bins) for view in views]
            return self.cache.batch(clips, shapes)
        streams: dict[int, Array] = {}
        for place, view in enumerate(views):
            # Each is copied at once, while it is in the processor's cache.
            for stream, frames in enumerate(self._binned(view, time_bins, Chance(view.seed))):
                if not place:
                    streams[stream] = np.empty((len(views), *frames.shape), frames.dtype)
                elif not np.can_cast(frames.dtype, streams[stream].dtype):
                    streams[stream] = streams[stream].astype(frames.dtype)
                streams[stream][place] = frames
        return [torch.from_numpy(frames) for frames in streams.values()]

    def _binned(self, view: View, time_bins: tuple[int, ...], chance: Chance) -> Iterator[Array]:
        recording = self.recording(view, chance)
        return (self.preprocessing.frames(recording, T, chance) for T in time_bins)

    def _packed(self, cache: FrameCache, view: View, time_bins: tuple[int, ...]) -> list[Tensor]:
        position = CENTRE if self.is_whole(view.share) else view.position
        key = view._replace(position=position, seed=None), time_bins
        if key in cache:
            return cache[key]
        chance = Chance(view.seed)
        streams = list(self._binned(view, time_bins, chance))
        return cache.add(key if view.seed is None or not chance.was_used else None, streams)

    def by_class(
        self, classes: int, each: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, Tensor]]:
        """The label and the frames of at most ``each`` clips, for at most so many ``classes``."""
        labels = np.asarray(self.labels)
        for label in rng.permutation(np.unique(labels))[:classes]:
            own = rng.permutation(np.flatnonzero(labels == label))[:each]
            yield int(label), self.frames(map(View, own))[0]

    def batch(self, indices: Array, views: Iterable[View] | None = None) -> Clips:
        """These clips, by default as testing sees them."""
        (frames,) = self.frames(views or map(View, indices))
        entries = [self.entries[index] for index in indices]
        return Clips(
            frames=frames,
            labels=torch.tensor([self.labels[index] for index in indices]),
            indices=torch.tensor(indices),
            gallery=torch.tensor([entry.gallery for entry in entries]),
            groups={
                name: torch.tensor([positions[index] for index in indices])
                for name, positions in self.groups.items()
            },
        )
