"""What every data module does: list, split, prepare once, and serve batches."""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from datamodules.batches import NONE
from datamodules.catalogue import Entry, Split, Splits, as_spelt, labels_of
from datamodules.clip_set import ClipSet, View
from datamodules.errors import InputError, listed, require, require_positive
from datamodules.events.files import natural_order
from datamodules.events.layout import class_key
from datamodules.events.raw import ReadOptions
from datamodules.events.recording import Recording, Size, assume_sensor
from datamodules.events.sources import Source, digest
from datamodules.loading import make_loader
from datamodules.part_option import PartOption
from datamodules.people import (
    Folds,
    fold_of_clips,
    fold_of_people,
    person_pattern,
    with_people,
    with_test,
)
from datamodules.pipeline.listed import flattened, listed_steps, spec_of
from datamodules.preprocessing import Preprocessing, commonest
from datamodules.record import TrainingRecord
from datamodules.sampling import Batches, BatchKey, OrderedBatches
from datamodules.store import Store, open_store
from datamodules.transforms import ToDirections

FITTING_CLIPS = 64

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class EventDataModule(LightningDataModule, ABC):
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
    novel_classes: list[str] | None = None
    """Classes that training and validation never see."""
    held_out_people: list[str] | None = None
    """People who only test, in place of the dataset's own test split."""
    folds: Folds | None = None
    """Cross-validation over people or, if they are unknown, over each class's clips: a number of
    folds, or each to leave out one person at a time."""
    fold: int = 0
    """Which of the folds tests, counted from 0."""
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
        self._check_split_options()
        self._take_transforms()
        self.trained_classes: list[str] | None = None
        self.record = TrainingRecord()
        self.skipped: list[str] = []
        self._training_sensor: Size | None = None
        self._epochs_done = 0

    def _check_split_options(self) -> None:
        require(self.held_out_people != [], "--data.held_out_people must name someone, or be null")
        require(
            not (self.held_out_people and self.folds),
            "--data.held_out_people and --data.folds both choose the test; give one of them",
        )
        require(self.folds is not None or not self.fold, "--data.fold needs --data.folds")
        require(self.fold >= 0, "--data.fold cannot be negative")
        if self.folds is not None and self.folds != "each":
            require(self.folds >= 2, f"--data.folds must be each or at least 2, not {self.folds}")
            require(
                self.fold < self.folds,
                f"--data.fold must be from 0 to {self.folds - 1}, not {self.fold}",
            )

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
        """Where the clips come from, which names their store."""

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

    def _describe_people(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if self.folds:
            facts |= {"fold": self.fold, "folds": self.fold_count()}
        if self.known_people:
            train, val, test = (self._people_in(self.splits[name]) for name in self.splits)
            seen = {*train, *val, *self.record.seen_people(self.entries, self.digests)}
            facts |= {"train people": train, "val people": val, "test people": test}
            facts["test people who also trained"] = [person for person in test if person in seen]
        return facts

    def on_blank(self, source: Source) -> None:
        raise InputError(f"{source.name}: it holds no events")

    @cached_property
    def entries(self) -> list[Entry]:
        return self.catalogue()

    @cached_property
    def _prepared(self) -> Store:
        return open_store(self.origin(), [entry.source for entry in self.entries])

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

    @cached_property
    def rows(self) -> dict[Source, int]:
        return {entry.source: row for row, entry in enumerate(self.entries)}

    def digests(self, entry: Entry) -> tuple[str, str]:
        clip = self._prepared.clips[self.rows[entry.source]]
        return clip.summary.events_digest, clip.source_digest

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same clips under the same labels, wherever they lie."""
        return digest(
            [
                f"{self.digests(entry)[0]} {entry.label} {entry.split} {entry.person}"
                for entry in self.entries
            ]
        )

    @cached_property
    def splits(self) -> Splits:
        spellings = {class_key(label): label for label in self.trained_classes or ()}
        entries = [
            replace(entry, label=spellings.get(class_key(entry.label), entry.label))
            for entry in self._usable_entries
        ]
        if self.trained_classes is not None:
            self.record.refuse_relabelled(entries, self.digests)
        new_people = self.new_people(entries)
        entries = self._with_chosen_test(entries, new_people)
        dealt = self.split(entries)
        if not self.record.clips:
            self._warn_of_copies(dealt)
            return dealt
        splits = self.record.restore(entries, dealt, self.digests, by_person=bool(new_people))
        self.record.refuse_seen_people(splits["test"])
        if new_people:
            seen = self.record.seen_people(entries, self.digests)
            self.record.refuse_seen_people([*dealt["test"], *splits["test"]], seen)
        if any(_sources(splits[split]) != _sources(dealt[split]) for split in splits):
            log.info("Clips that the checkpoint has met stay in the splits that they had then")
        require(
            splits["test"] or not dealt["test"],
            "every test clip trained the checkpoint; test it on other recordings",
        )
        return splits

    @cached_property
    def known_people(self) -> list[str]:
        """Everyone in the data; nobody if people are unknown."""
        return self._people_in(self._usable_entries)

    def _people_in(self, entries: list[Entry]) -> list[str]:
        people = (self.person_of(entry) for entry in entries if not entry.gallery)
        return sorted({person for person in people if person is not None}, key=natural_order)

    def fold_count(self) -> int:
        """How many values --data.fold can take: 1 if there are no folds."""
        self.new_people(self._usable_entries)  # refuses folds that the data cannot fill
        return len(self.known_people) if self.folds == "each" else self.folds or 1

    def new_people(self, entries: list[Entry]) -> list[str]:
        """Those whom the options keep out of training, to test on."""
        people = self._people_in(entries)
        option = "held_out_people" if self.held_out_people else "folds each"
        require(
            people or not (self.held_out_people or self.folds == "each"),
            f"--data.{option} needs to know who is in each clip; see --data.person_pattern",
        )
        if self.held_out_people:
            return as_spelt(self.held_out_people, people, "held_out_people", "person")
        if self.folds and people:
            return fold_of_people(people, self.folds, self.fold, self.split_seed)
        return []

    def _with_chosen_test(self, entries: list[Entry], new_people: list[str]) -> list[Entry]:
        if new_people:
            return with_test(entries, [entry for entry in entries if entry.person in new_people])
        if isinstance(self.folds, int):
            return with_test(
                entries, fold_of_clips(entries, self.folds, self.fold, self.split_seed)
            )
        return entries

    def seen_classes(self, entries: list[Entry]) -> set[str]:
        """Those of the labels that the weights have trained on, which cannot be novel."""
        return self.record.seen_classes(entries, self.digests) | set(self.trained_classes or ())

    def named_novel_classes(self, entries: list[Entry]) -> list[str]:
        novel = as_spelt(self.novel_classes or [], labels_of(entries), "novel_classes", "class")
        seen = self.seen_classes(entries).intersection(novel)
        require(
            not seen, f"--data.novel_classes: the checkpoint was trained on {listed(sorted(seen))}"
        )
        return novel

    @cached_property
    def _usable_entries(self) -> list[Entry]:
        usable = []
        for entry, clip in zip(self.entries, self._prepared.clips, strict=True):
            if clip.summary.events:
                usable.append(entry)
            else:
                self.on_blank(entry.source)
        usable = self.select(usable)
        if self.skipped:
            log.warning(
                "Skipping %d (the report lists all): %s", len(self.skipped), listed(self.skipped, 5)
            )
        return usable

    def select(self, entries: list[Entry]) -> list[Entry]:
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

    def person_of(self, entry: Entry) -> str | None:
        return entry.person

    def groups_of(self, entry: Entry) -> dict[str, str]:
        person = self.person_of(entry)
        return dict(entry.groups) | ({} if person is None else {"person": person})

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The values of each group, such as ``person``, that some clip of a split belongs to."""
        values = defaultdict(set)
        for entries in self.splits.values():
            for entry in entries:
                for name, value in self.groups_of(entry).items():
                    values[name].add(value)
        return {name: sorted(found, key=natural_order) for name, found in values.items()}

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

    def _warn_of_copies(self, splits: Splits) -> None:
        """A published dataset's splits are left as they are, so that results compare."""
        trained = {self.digests(entry)[0] for entry in splits["train"]}
        copies = [each.source.name for each in splits["test"] if self.digests(each)[0] in trained]
        if copies:
            log.warning("The dataset has these test clips in training too: %s", listed(copies, 3))

    def _refuse_other_classes(self) -> None:
        changed = set(labels_of(self.splits["train"])) ^ set(self.trained_classes or ())
        require(
            not changed,
            f"the data's training classes differ from the checkpoint's in "
            f"{listed(sorted(changed), 4)}; to fine-tune, give it as --init_from, not --ckpt_path",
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
        if count is None or self.num_workers:
            return batches
        (frame,) = batches.clips.frames([View(0)], 1)
        if count * frame.nbytes > self.keep_gib * 2**30:
            return batches
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        return replace(batches, clips=replace(batches.clips, keep_on=device))

    def _loader(self, batches: Batches) -> DataLoader[Any]:
        return make_loader(batches, self.trainer, self.num_workers, self._epochs_done)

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


def _sources(entries: list[Entry]) -> set[Source]:
    return {entry.source for entry in entries}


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
