"""The closed-set protocol: the same classes in training and testing, in different clips."""

from abc import ABC
from dataclasses import dataclass, field, replace

from datamodules.augmentation import Augmentation
from datamodules.base import EventDataModule
from datamodules.catalogue import Entry, Splits, hold_out, labels_of
from datamodules.errors import listed, require
from datamodules.people import people_of
from datamodules.preprocessing import GaitPreprocessing
from datamodules.sampling import ShuffledBatches


@dataclass(kw_only=True, eq=False)
class ClassificationDataModule(EventDataModule, ABC):
    """Novel classes are tested apart: training clips as a gallery, test clips as probes."""

    test_fraction: float = 0.2
    """The share of people, or else of each class, to test on if nothing else chooses the test."""
    shortest_crop: float = 1.0
    """Train on random stretches of each clip, from this share of it to the whole."""
    augmentation: Augmentation = field(default_factory=Augmentation)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.shortest_crop <= 1, "--data.shortest_crop must be above 0 and at most 1")
        require(
            0 < self.test_fraction < 1,
            f"--data.test_fraction must be between 0 and 1, not {self.test_fraction}",
        )

    def new_people(self, entries: list[Entry]) -> list[str]:
        """Where people are known and nothing else chooses the test, whole people are drawn."""
        if not self._draws_test(entries) or len(people_of(entries)) < 2:
            return super().new_people(entries)
        # Another draw, from people who have been added since, could test those who trained.
        earlier = self.record.tested_people(entries, self.digests)
        _, drawn = hold_out(entries, self.test_fraction, 1, "test", self.split_seed)
        return sorted(earlier) or people_of(drawn)

    def _draws_test(self, entries: list[Entry]) -> bool:
        has_own = any(entry.split == "test" for entry in entries)
        return not (has_own or self.held_out_people or self.folds)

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
        if stage == "fit" and self.trained_classes is None:
            self.augmentation.check(self.preprocessing)
            require(
                self._draws_test(self.entries) or self.test_fraction == type(self).test_fraction,
                "--data.test_fraction does nothing, since the data or an option names the test",
            )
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
            self.clips("train"), self.batch_size, seed, ranks, self.shortest_crop, self.augmentation
        )


@dataclass(kw_only=True, eq=False)
class IdentityDataModule(ClassificationDataModule, ABC):
    """Classes are people, seen through GaitSpike's preprocessing."""

    preprocessing: GaitPreprocessing = field(default_factory=GaitPreprocessing)
    time_bins: int = 128
    """T, the number of time steps. The model reads it from the batch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            getattr(self, "person_pattern", None) is None,
            "--data.person_pattern is for gestures: here each class is a person",
        )
        require(
            not (self.novel_classes and (self.held_out_people or self.folds)),
            "here the classes are people, so --data.novel_classes, --data.held_out_people and "
            "--data.folds all choose who is new; give one of them",
        )

    def new_people(self, entries: list[Entry]) -> list[str]:
        people = super().new_people(entries)
        if self.folds:
            most = len(labels_of(entries)) // 2
            require(
                self.folds != "each" and self.folds <= most,
                f"telling people apart takes 2 in each fold, so --data.folds can be {most} at most",
            )
        return people

    def named_novel_classes(self, entries: list[Entry]) -> list[str]:
        """New people are novel classes: their training clips enrol them, and the others probe."""
        people = self.new_people(entries)
        seen = sorted(self.seen_classes(entries).intersection(people))
        require(not seen, f"the checkpoint was trained on {listed(seen)}, who cannot be new to it")
        return people or super().named_novel_classes(entries)

    def _with_chosen_test(self, entries: list[Entry], new_people: list[str]) -> list[Entry]:
        return entries

    def _draws_test(self, entries: list[Entry]) -> bool:
        return not any(entry.split == "test" for entry in entries)

    def person_of(self, entry: Entry) -> str:
        return entry.label
