"""How long one core takes to load a training batch of each paper, from simulated clips."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from datamodules.events.recording import Array, Size, make_events
from datamodules.folder import FolderFewShot, FolderIdentity
from datamodules.loading import make_loader
from datamodules.preprocessing import GesturePreprocessing

SENSOR = (128, 128)
CLASSES, CLIPS = 10, 14
SPAN_US, EVENTS = 1_000_000, 50_000  # in each clip
STRAY_SHARE = 0.03
BATCHES = 6  # the first loads the kernels


class Loader(NamedTuple):
    name: str
    make: Callable[[str], Any]


LOADERS = [
    Loader(
        "gait, 64 clips of 1 s, T=128",
        lambda root: FolderIdentity(root=root, batch_size=64, time_bins=128, val_fraction=0),
    ),
    Loader(
        "gesture, 50 windows of 300 ms, T=16 and 8",
        lambda root: FolderFewShot(
            root=root,
            time_bins=8,
            preprocessing=GesturePreprocessing(window_ms=300),
            val_fraction=0,
        ),
    ),
]


@contextmanager
def simulated_dataset() -> Iterator[str]:
    """A folder of classes, which goes afterwards, and its stores with it."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, KINESPIKE_CACHE=scratch):
        root = Path(scratch, "clips")
        for label in range(CLASSES):
            (root / str(label)).mkdir(parents=True)
            for take in range(CLIPS):
                events = circling_patch(SPAN_US, EVENTS, SENSOR, rng)
                t, x, y, p = (events[name] for name in "txyp")
                np.savez(root / f"{label}/{take}.npz", t=t, x=x, y=y, p=p)
        yield str(root)


def batch_seconds(loader: Loader, root: str, device: str) -> float:
    """The median time until a batch's frames are on the device, with none kept."""
    data = loader.make(root)
    data.prepare_data()
    data.setup("fit")
    batches = make_loader(data.training_batches(0, 1), torch.device(device), workers=0)
    marks = []
    for _ in islice(chain.from_iterable(repeat(batches)), BATCHES):
        if device == "cuda":
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return statistics.median(np.diff(marks).tolist())


def circling_patch(span_us: int, rate_hz: int, sensor: Size, rng: np.random.Generator) -> Array:
    """A patch that circles once a second. As in DVS128 Gesture, a few events are stray ones."""
    times = np.sort(rng.integers(span_us, size=span_us * rate_hz // 1_000_000))
    angles = (2 * np.pi * (times / 1e6 + rng.random())).astype(np.float32)
    spread = np.where(rng.random(len(times)) < STRAY_SHARE, 0.3, 0.04)
    x, y = (
        side * (rng.normal(0.5 + 0.3 * wave(angles), spread) % 1)
        for side, wave in zip(sensor, (np.cos, np.sin), strict=True)
    )
    return make_events(times, x, y, rng.integers(2, size=len(times)))
