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

from datamodules.folder import FolderFewShot, FolderIdentity
from datamodules.preprocessing import GesturePreprocessing

SENSOR_SIDE = 128
CLASSES, CLIPS = 10, 14
SPAN_US, EVENTS = 1_000_000, 50_000  # in each clip
BATCHES = 6  # the first loads the kernels

# Nothing is kept between batches, as on a dataset that is too large for that.
_UNKEPT: dict[str, Any] = {"keep_gib": 0, "num_workers": 0, "val_fraction": 0}


class Loader(NamedTuple):
    name: str
    make: Callable[[str], Any]


LOADERS = [
    Loader(
        "gait, 64 clips of 1 s, T=128",
        lambda root: FolderIdentity(root=root, batch_size=64, time_bins=128, **_UNKEPT),
    ),
    Loader(
        "gesture, 50 windows of 300 ms, T=16 and 8",
        lambda root: FolderFewShot(
            root=root, time_bins=8, preprocessing=GesturePreprocessing(window_ms=300), **_UNKEPT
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
                _write_circling_patch(root / f"{label}/{take}.npz", rng)
        yield str(root)


def batch_seconds(loader: Loader, root: str, device: str) -> float:
    """The median time until a batch's frames are on the device."""
    data = loader.make(root)
    data.prepare_data()
    data.setup("fit")
    marks = []
    for batch in islice(chain.from_iterable(repeat(data.train_dataloader())), BATCHES):
        moved = data.transfer_batch_to_device(batch, torch.device(device), 0)
        data.on_after_batch_transfer(moved, 0)
        if device == "cuda":
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return statistics.median(np.diff(marks).tolist())


def _write_circling_patch(path: Path, rng: np.random.Generator) -> None:
    times = np.sort(rng.integers(SPAN_US, size=EVENTS))
    angles = 2 * np.pi * (times / SPAN_US + rng.random())
    centres = SENSOR_SIDE * (0.5 + 0.3 * np.stack([np.cos(angles), np.sin(angles)]))
    x, y = rng.normal(centres, 4).clip(0, SENSOR_SIDE - 1).astype(np.int16)
    np.savez(path, t=times, x=x, y=y, p=rng.integers(2, size=EVENTS, dtype=np.int8))
