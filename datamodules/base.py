"""What every data module does: list, split, prepare once, and serve batches."""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from datamodules.batches import NONE
from datamodules.catalogue import Entry, Split, Splits, labels_of
from datamodules.clip_set import ClipSet, View
from datamodules.errors import InputError, listed, require, require_positive
from datamodules.events.recording import Recording, Size
from datamodules.events.sources import Source
from datamodules.events.store import Store, open_store
from datamodules.preprocessing import Preprocessing
from datamodules.sampling import Batches, BatchKeys, OrderedBatches
from datamodules.workers import end_with

FITTING_CLIPS = 64

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class EventDataModule(LightningDataModule, ABC):
    """A dataset of event recordings. A new one needs only `catalogue`."""

    preprocessing: Preprocessing
    time_bins: int = 16
    """T, the number of time steps. The model reads it from the batch."""
    batch_size: int = 64
    """Clips in a batch, on each device."""
    novel_classes: list[str] | None = None
    """Classes that training and validation never see."""
    val_fraction: float = 0.1
    """The share of training people, or else of each class, to validate on. At 0 the last
    checkpoint is tested."""
    split_seed: int = 0
    """Seeds the splits, which --seed_everything leaves alone."""
    num_workers: int | None = None
    """Loader processes for each device. By default none on a CPU, and up to 8 for a GPU."""
    keep_gib: float = 1.0
    """Training or validation frames that are the same in each epoch stay on the device, with no
    loader processes, if they fit in this many GiB and --data.num_workers asks for none."""

    def __post_init__(self) -> None:
        super().__init__()
        require_positive("data", time_bins=self.time_bins, batch_size=self.batch_size)
        require(0 <= self.val_fraction < 1, "--data.val_fraction must be from 0 to under 1")
        require((self.num_workers or 0) >= 0, "--data.num_workers cannot be negative")
        require(self.keep_gib >= 0, "--data.keep_gib cannot be negative")
        self.trained_classes: list[str] | None = None
        self.skipped: list[str] = []
        self._epochs_done = 0

    @abstractmethod
    def catalogue(self) -> list[Entry]:
        """Every clip, in an order that is the same on every machine. Reads no events."""

    @abstractmethod
    def split(self, entries: list[Entry]) -> Splits:
        """Deal the clips out to training, validation and testing."""

    @abstractmethod
    def check(self, stage: str) -> None:
        """Raise an `InputError` if the splits cannot serve this stage."""

    @abstractmethod
    def training_batches(self, seed: int, ranks: int) -> Batches: ...

    @abstractmethod
    def origin(self) -> str:
        """Where the clips come from. A changed dataset's store replaces that of the same origin."""

    def unlabelled(self) -> list[Source]:
        """What ``predict`` labels."""
        return [entry.source for entry in self.splits["test"]]

    def describe(self) -> dict[str, Any]:
        """What a result should say about its data."""
        sizes = {f"{split} clips": len(entries) for split, entries in self.splits.items()}
        return {
            "classes": self.classes[: self.n_classes],
            "novel classes": self.classes[self.n_classes :],
            **sizes,
            "skipped": self.skipped,
        }

    def on_blank(self, source: Source) -> None:
        raise InputError(f"{source.name}: it holds no events")

    @cached_property
    def entries(self) -> list[Entry]:
        return self.catalogue()

    @cached_property
    def store(self) -> Store:
        store = open_store(self.origin(), [entry.source for entry in self.entries])
        if store.inferred_sensor:
            log.info(
                "The files state no sensor size; their coordinates suggest %dx%d",
                *store.inferred_sensor,
            )
        return store

    @cached_property
    def rows(self) -> dict[Source, int]:
        return {entry.source: row for row, entry in enumerate(self.entries)}

    @cached_property
    def splits(self) -> Splits:
        return self.split(self._usable_entries)

    @cached_property
    def _usable_entries(self) -> list[Entry]:
        usable = []
        for entry, count in zip(self.entries, self.store.index["count"], strict=True):
            if count:
                usable.append(entry)
            else:
                self.on_blank(entry.source)
        usable = self.sift(usable)
        if self.skipped:
            log.warning(
                "Skipping %d (the report lists all): %s", len(self.skipped), listed(self.skipped, 5)
            )
        return usable

    def sift(self, entries: list[Entry]) -> list[Entry]:
        """The entries to use, out of those that hold events. Others belong in ``skipped``."""
        return entries

    @cached_property
    def classes(self) -> list[str]:
        """The classes that the network trains on, then the novel ones."""
        trained = self.trained_classes or labels_of(self.splits["train"])
        return trained + [label for label in labels_of(self.splits["test"]) if label not in trained]

    @property
    def n_classes(self) -> int:
        return len(self.trained_classes or labels_of(self.splits["train"]))

    def fitted_preprocessing(self) -> Preprocessing:
        """The preprocessing, with what was left open, such as the sensor, as in training."""
        self.preprocessing = self.preprocessing.fitted(self._sensors(), self._training_sample())
        return self.preprocessing

    def _training_rows(self) -> list[int]:
        return [self.rows[entry.source] for entry in self.splits["train"] or self.entries]

    def _sensors(self) -> Iterator[Size]:
        """Lazy, as is the sample: the folder that ``predict`` is given has no training clips."""
        yield from map(self.store.sensor_size, self._training_rows())

    def _training_sample(self) -> Iterator[Recording]:
        rows = self._training_rows()
        yield from (self.store[row] for row in rows[:: math.ceil(len(rows) / FITTING_CLIPS)])

    def clips(self, split: Split) -> ClipSet:
        entries = self.splits[split]
        positions = {label: position for position, label in enumerate(self.classes)}
        rows, labels = (
            [self.rows[entry.source] for entry in entries],
            [positions.get(entry.label, NONE) for entry in entries],
        )
        return ClipSet(
            entries, rows, labels, self.store, self.fitted_preprocessing(), self.time_bins
        )

    @cached_property
    def unlabelled_clips(self) -> ClipSet:
        sources = self.unlabelled()
        store = open_store(f"unlabelled {self.origin()}", sources)
        entries = [Entry(source, "") for source in sources]
        return ClipSet(
            entries,
            range(len(sources)),
            [NONE] * len(sources),
            store,
            self.fitted_preprocessing(),
            self.time_bins,
        )

    def setup(self, stage: str) -> None:
        """Any rank may come first: the store's lock lets one prepare it while the others wait."""
        if stage == "validate":
            require(self.splits["val"], "there are no validation clips; see --data.val_fraction")
        if stage != "predict":
            self.check(stage)

    def train_dataloader(self) -> DataLoader[Any]:
        seed = int(os.environ.get("PL_GLOBAL_SEED", torch.initial_seed()))
        ranks = self.trainer.world_size if self.trainer else 1
        return self._loader(self._kept_if_small(self.training_batches(seed, ranks)))

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        if not self.splits["val"]:
            return []
        return self._loader(self._kept_if_small(OrderedBatches(self.clips("val"), self.batch_size)))

    def test_dataloader(self) -> DataLoader[Any]:
        return self.ordered_loader(self.clips("test"))

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.ordered_loader(self.unlabelled_clips)

    def ordered_loader(self, clips: ClipSet) -> DataLoader[Any]:
        return self._loader(OrderedBatches(clips, self.batch_size))

    def _kept_if_small(self, batches: Batches) -> Batches:
        count = batches.recurring_frames()
        if count is None or self.num_workers:
            return batches
        (frame,) = batches.clips.frames([View(0)], 1)
        if count * frame.nbytes > self.keep_gib * 2**30:
            return batches
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        return replace(batches, clips=replace(batches.clips, keep_on=device))

    def _loader(self, batches: Batches) -> DataLoader[Any]:
        keys, on_gpu, devices = BatchKeys(len(batches)), False, 1
        if trainer := self.trainer:
            # On resuming, workers start before Lightning has restored the epoch.
            epoch = self._epochs_done
            keys = BatchKeys(len(batches), trainer.global_rank, trainer.world_size, epoch)
            on_gpu, devices = trainer.strategy.root_device.type == "cuda", trainer.num_devices
        is_kept = batches.clips.keep_on is not None
        workers = 0 if is_kept else self.num_workers
        if workers is None:
            cores = (
                len(os.sched_getaffinity(0))
                if hasattr(os, "sched_getaffinity")
                else os.cpu_count() or 1
            )
            workers = min(8, len(keys), max(0, cores // devices - 1)) if on_gpu else 0
        return DataLoader(
            batches,
            batch_size=None,
            sampler=keys,
            num_workers=workers,
            pin_memory=on_gpu and not is_kept,
            persistent_workers=workers > 0,
            worker_init_fn=partial(end_with, os.getpid()),
        )

    def state_dict(self) -> dict[str, Any]:
        progress: Any = self.trainer.fit_loop.epoch_progress.current if self.trainer else None
        return {
            "epochs_done": progress.processed if progress else 0,
            "classes": self.classes[: self.n_classes],
            "time_bins": self.time_bins,
            "preprocessing": self.fitted_preprocessing().as_dict(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on what training fixed and no option says: the order of classes, and the view."""
        self._epochs_done = state_dict["epochs_done"]
        if self.trained_classes != state_dict["classes"]:
            self.trained_classes = list(state_dict["classes"])
            for derived in ("splits", "classes"):
                vars(self).pop(derived, None)
        self.preprocessing = self.preprocessing.fitted_as(state_dict["preprocessing"])


@dataclass(kw_only=True, eq=False)
class OnDisk(EventDataModule, ABC):
    """A dataset in a folder."""

    root: str
    """The dataset's folder, which may be read-only."""

    def origin(self) -> str:
        return f"{type(self).__name__} {Path(self.root).expanduser().resolve()}"
