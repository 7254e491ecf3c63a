"""The closed-set protocol: the same classes in training and testing, in different clips."""

from abc import ABC
from dataclasses import dataclass, field, replace

from datamodules.augmentation import Augmentation
from datamodules.base import EventDataModule
from datamodules.catalogue import Entry, Splits, hold_out, labels_of
from datamodules.errors import listed, require
from datamodules.preprocessing import GaitPreprocessing
from datamodules.sampling import ShuffledBatches


@dataclass(kw_only=True, eq=False)
class ClassificationDataModule(EventDataModule, ABC):
    """Novel classes are tested apart: training clips as a gallery, test clips as probes."""

    test_fraction: float = 0.2
    """The share of each class's clips to test on, if the dataset has no test split."""
    shortest_crop: float = 1.0
    """Train on random stretches of each clip, from this share of it to the whole."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.shortest_crop <= 1, "--data.shortest_crop must be above 0 and at most 1")
        require(
            0 < self.test_fraction < 1,
            f"--data.test_fraction must be between 0 and 1, not {self.test_fraction}",
        )

    def split(self, entries: list[Entry]) -> Splits:
        novel = self.named_novel_classes(entries)
        if self.trained_classes is not None:
            seen = self.seen_classes(entries)
            novel = [label for label in labels_of(entries) if label not in seen]
            usable = {*novel, *self.trained_classes}
            entries = [entry for entry in entries if entry.label in usable]

        train = [entry for entry in entries if entry.split in ("train", None)]
        val = [entry for entry in entries if entry.split == "val" and entry.label not in novel]
        test = [entry for entry in entries if entry.split == "test"]
        if not test:
            train, test = hold_out(train, self.test_fraction, 1, "test", self.split_seed)
        gallery = [replace(entry, gallery=True) for entry in train if entry.label in novel]
        train = [entry for entry in train if entry.label not in novel]
        if not val:
            train, val = hold_out(train, self.val_fraction, 1, "val", self.split_seed)
        return {"train": train, "val": val, "test": test + gallery}

    def check(self, stage: str) -> None:
        train, val, test = self.splits.values()
        if stage == "fit":
            trainable = labels_of(train)
            require(
                len(trainable) >= 2,
                f"training needs at least 2 classes, and the data has {len(trainable)}",
            )
        require(
            stage == "test" or val or not self.val_fraction or self.record.clips,
            "no class has a clip to spare for validation: "
            "each needs at least 2 besides its test clips",
        )
        require(
            stage == "validate" or test,
            "there are no test clips: each class needs at least 3 clips",
        )

        known = self.classes[: self.n_classes] + labels_of(entry for entry in test if entry.gallery)
        strangers = [
            label
            for label in labels_of(val if stage == "validate" else val + test)
            if label not in known
        ]
        require(
            not strangers,
            f"{listed(strangers)}: 0 training clips to learn or enrol from, "
            "and at least 1 is needed",
        )
        require(
            len(known) - self.n_classes != 1,
            f"{known[-1]!r} is the only novel class, and telling people apart takes at least 2",
        )

    def training_batches(self, seed: int, ranks: int) -> ShuffledBatches:
        return ShuffledBatches(
            self.clips("train"), self.batch_size, seed, ranks, self.shortest_crop
        )


@dataclass(kw_only=True, eq=False)
class IdentityDataModule(ClassificationDataModule, ABC):
    """Classes are people, seen through GaitSpike's preprocessing."""

    preprocessing: GaitPreprocessing = field(default_factory=GaitPreprocessing)
    time_bins: int = 128
    """T, the number of time steps. The model reads it from the batch."""
    augmentation: Augmentation = field(default_factory=Augmentation)

    def check(self, stage: str) -> None:
        super().check(stage)
        if stage == "fit" and self.trained_classes is None:
            self.augmentation.check(self.preprocessing, self.time_bins)

    def person_of(self, entry: Entry) -> str:
        return entry.label

    def training_batches(self, seed: int, ranks: int) -> ShuffledBatches:
        return replace(super().training_batches(seed, ranks), augmentation=self.augmentation)
