"""What every data module does: turn its splits into batches of frames."""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from datamodules.batches import NONE
from datamodules.catalogue import Entry, Split
from datamodules.clip_set import ClipSet, View
from datamodules.errors import require, require_positive
from datamodules.events.raw import ReadOptions
from datamodules.events.recording import Recording, Size, assume_sensor
from datamodules.events.sources import Source
from datamodules.frame_cache import GIB, FrameCache, spare_bytes
from datamodules.loading import HOST, make_loader
from datamodules.packing import dense_packing
from datamodules.part_option import PartOption
from datamodules.people import (
    person_pattern,
    with_people,
)
from datamodules.pipeline.listed import flattened, listed_steps, spec_of
from datamodules.preprocessing import Preprocessing, commonest
from datamodules.record import TrainingRecord
from datamodules.sampling import Batches, BatchKey, OrderedBatches
from datamodules.splitting import SplitData
from datamodules.store import Store, open_store
from datamodules.transforms import ToDirections

FITTING_CLIPS = 64

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class EventDataModule(SplitData, LightningDataModule, ABC):
    """A dataset of event recordings. A new one needs only `catalogue`."""

    preprocessing: Preprocessing
    transforms: list[PartOption] = field(default_factory=list)
    """Transforms of events, such as tonic's, by class_path. They act after the window and the
    resampling, and before the steps that --data.preprocessing switches on."""
    train_transforms: list[PartOption] = field(default_factory=list)
    """The same for training alone. They act just before --data.transforms."""
    time_bins: int = 16
    """T, the number of time steps. The model reads it from the batch."""
    batch_size: int = 64
    """Clips in a batch, on each device."""
    num_workers: int | None = None
    """Loader processes for each device. By default none on a CPU, and up to 8 for a GPU."""
    keep_gib: float | None = None
    """Training or validation frames that are the same in each epoch are kept, packed and with no
    loader processes, if they fit in this many GiB and --data.num_workers asks for none. By
    default, in a share of the GPU's free memory, or else of the host's."""

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        super().__post_init__()
        require_positive("data", time_bins=self.time_bins, batch_size=self.batch_size)
        require((self.num_workers or 0) >= 0, "--data.num_workers cannot be negative")
        require((self.keep_gib or 0) >= 0, "--data.keep_gib cannot be negative")
        self._take_transforms()
        self._training_sensor: Size | None = None
        self._epochs_done = 0

    def _take_transforms(self) -> None:
        self.transforms = list(flattened(self.transforms)) or self.preprocessing.listed
        self.train_transforms = list(flattened(self.train_transforms))
        self.preprocessing = self.preprocessing.with_transforms(self.transforms)
        for transform in self.transforms:
            spec_of(transform)  # checkpoints must hold it, so refuse now what they cannot
        self._train_steps = listed_steps(self.train_transforms, self.preprocessing.stages())
        for step in self._train_steps:
            require(
                not (step.makes_frames or step.takes_frames or step.kind is ToDirections),
                f"--data.train_transforms: {step.kind.__name__} changes what the network's input "
                "means, so it belongs in --data.transforms",
            )

    @abstractmethod
    def check(self, stage: str) -> None:
        """Raise an `InputError` if the splits cannot serve this stage."""

    @abstractmethod
    def training_batches(self, seed: int, ranks: int) -> Batches: ...

    def read_options(self) -> ReadOptions:
        """What a recogniser should take as given in files like these."""
        return ReadOptions()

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
            **self._describe_people(),
            "preprocessing": self.preprocessing.stages(),
            "training transforms": [step.name for step in self._train_steps],
            "skipped": self.skipped,
        }

    @cached_property
    def store(self) -> Store:
        """Files that state no sensor get training's, unless they are all from a larger one."""
        store, known = self._prepared, self._training_sensor
        if store.assumed_sensor is None:
            return store
        if known and (
            assume_sensor(store.assumed_sensor, known) == known
            or any(self.record.use_of(entry, self.digests) for entry in self.entries)
        ):
            return store.assuming(known)
        note = "The files state no sensor size; their coordinates suggest %dx%d"
        log.info(note, *store.assumed_sensor)
        return store

    def camera_sensor(self) -> Size:
        """The sensor of the training recordings, before any resampling."""
        return self._training_sensor or self.store.assumed_sensor or commonest(self._sensors())

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of the network's input. Reads no clip."""
        return self.preprocessing.frame_shape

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
        groups = {}
        for name, values in self.groups.items():
            positions = {value: position for position, value in enumerate(values)}
            found = (self.groups_of(entry).get(name, "") for entry in entries)
            groups[name] = [positions.get(value, NONE) for value in found]
        preprocessing = self.fitted_preprocessing()
        return ClipSet(
            entries,
            rows,
            labels,
            self.store,
            preprocessing,
            self.time_bins,
            groups,
            self._train_steps,
        )

    @cached_property
    def unlabelled_clips(self) -> ClipSet:
        sources = self.unlabelled()
        sensor = self._training_sensor or self.preprocessing.sensor_size or self.camera_sensor()
        store = open_store(self.origin(), sources).assuming(sensor)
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
        if stage == "fit" and self.trained_classes is not None:
            self._refuse_other_classes()
        if stage != "predict":
            self.check(stage)
        if stage == "fit" and (self.transforms or self.train_transforms):
            self._try_transforms()

    def _try_transforms(self) -> None:
        """So that a mistake shows now, in one line, and not in a loader process or at the test."""
        self.training_batches(0, 1)[BatchKey(0, 0)]
        clips = self.clips("train")
        (frames,) = clips.frames([View(0)])
        saved = clips.preprocessing.as_dict()
        is_local = any("<locals>" in spec["class_path"] for spec in saved["transforms"])
        if saved["transforms"] == self.transforms or is_local or clips.is_random():
            return
        rebuilt = replace(clips, preprocessing=Preprocessing.from_dict(saved))
        require(
            torch.equal(frames, *rebuilt.frames([View(0)])),
            "a checkpoint would rebuild one of the transforms differently: let each keep its "
            "arguments as attributes of the same names, or give it as a functools.partial",
        )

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
        if count is None or self.num_workers or self.keep_gib == 0:
            return batches
        clips, device = batches.clips, self._device()
        frames = clips.frames([View(0)])[0].numpy()
        packing = dense_packing(frames, clips.preprocessing.is_binary)
        needed = count * packing.pack(frames).nbytes / clips.time_bins
        ranks = self.trainer.num_devices if self.trainer else 1
        for place in (device, HOST):
            room = spare_bytes(place, ranks) if self.keep_gib is None else self.keep_gib * GIB
            if needed <= room:
                cache = FrameCache(packing, room, place, device)
                return replace(batches, clips=replace(clips, cache=cache))
        return batches

    def _loader(self, batches: Batches) -> DataLoader[Any]:
        device = self._device()
        return make_loader(batches, device, self.trainer, self.num_workers, self._epochs_done)

    def _device(self) -> torch.device:
        """Where frames are wanted. A trainer that has finished has put its model on the host."""
        trainer = self.trainer
        return trainer.strategy.root_device if trainer and not trainer.state.finished else HOST

    @cached_property
    def _facts_of_training(self) -> dict[str, Any]:
        return {
            "classes": self.classes[: self.n_classes],
            "time_bins": self.time_bins,
            "preprocessing": self.fitted_preprocessing().as_dict(),
            "camera_sensor": self.camera_sensor(),
            "read_options": asdict(self.read_options()),
            "record": self.record.including(self.splits, self.digests).as_dict(),
            "fingerprint": self.fingerprint,
        }

    def state_dict(self) -> dict[str, Any]:
        # A checkpoint is saved at an epoch's end, before Lightning has counted that epoch.
        trainer = self.trainer
        epochs_done = trainer.current_epoch + (not trainer.state.finished) if trainer else 0
        return {"epochs_done": epochs_done, **self._facts_of_training}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on what training fixed and no option says: classes, splits, sensor and framing."""
        self._epochs_done = state_dict["epochs_done"]
        self.preprocessing = self.preprocessing.fitted_as(state_dict["preprocessing"])
        if self.trained_classes != state_dict["classes"]:
            self.trained_classes = list(state_dict["classes"])
            sensor = state_dict["camera_sensor"]
            self._training_sensor = (sensor[0], sensor[1]) if sensor else None
            self.respect(TrainingRecord.from_dict(state_dict["record"]))

    def respect(self, record: TrainingRecord) -> None:
        """Keep what trained a network, such as one to fine-tune, out of the test."""
        if record != self.record or self.trained_classes:
            self.record = record
            for derived in ("store", "splits", "classes", "groups", "_facts_of_training"):
                vars(self).pop(derived, None)


@dataclass(kw_only=True, eq=False)
class OnDisk(EventDataModule, ABC):
    """A dataset in a folder."""

    root: str
    """The dataset's folder, which may be read-only."""
    person_pattern: str | None = None
    """A regular expression whose one group, in a clip's path from the root, is the person."""

    @cached_property
    def entries(self) -> list[Entry]:
        if self.person_pattern is None:
            return self.catalogue()
        pattern = person_pattern(self.person_pattern)
        return with_people(self.catalogue(), pattern, Path(self.root).expanduser())

    def origin(self) -> str:
        return str(Path(self.root).expanduser().resolve())
