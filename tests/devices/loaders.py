"""Data modules with each kind of frames, and their batches as a trainer on a device gets them."""

from functools import partial
from types import SimpleNamespace

from datamodules.augmentation import Augmentation
from datamodules.folder import FolderFewShot, FolderIdentity
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing


def walks(root, augmentation=None, keep_gib=None, num_workers=0, **preprocessing):
    return FolderIdentity(
        root=str(root),
        time_bins=3,
        batch_size=4,
        keep_gib=keep_gib,
        num_workers=num_workers,
        preprocessing=GaitPreprocessing(**preprocessing),
        augmentation=augmentation or Augmentation(),
    )


def episodes(root, keep_gib=None, num_workers=0, **preprocessing):
    sizes = {"n_way": 2, "test_way": 2, "n_shot": 1, "n_query": 1, "episodes_per_epoch": 3}
    return FolderFewShot(
        root=str(root),
        time_bins=3,
        val_fraction=0,
        keep_gib=keep_gib,
        num_workers=num_workers,
        preprocessing=GesturePreprocessing(**preprocessing),
        **sizes,
    )


MODULES = [
    partial(walks, frame_size=(12, 10)),
    partial(walks, frame_size=(5, 3)),  # no whole bytes
    partial(walks, lir=False, augmentation=Augmentation(steps=2, mirror=True)),
    partial(episodes, frame_size=(15, 9), window_ms=200),
    partial(episodes, frame_size=(3, 3)),  # some counts pass 255
    partial(episodes, frame_size=(8, 8), root_counts=True),
]


def bound(data, device):
    data.trainer = SimpleNamespace(
        strategy=SimpleNamespace(root_device=device),
        state=SimpleNamespace(finished=False),
        global_rank=0,
        world_size=1,
        num_devices=1,
    )
    return data


def two_epochs(data):
    """The frames of each batch and stream."""
    loader, streams = data.train_dataloader(), []
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            streams += [batch.frames] if hasattr(batch, "frames") else [batch.fast, batch.slow]
    return streams
