"""The few-shot protocol: episodes of base classes to train on, novel classes to test on."""

import math
from abc import ABC
from dataclasses import dataclass, field, replace

from datamodules.augmentation import Augmentation
from datamodules.base import EventDataModule
from datamodules.batches import EpisodeProtocol
from datamodules.catalogue import (
    Entry,
    Split,
    Splits,
    by_label,
    hold_out,
    labels_of,
    shuffled,
)
from datamodules.episodes import Episodes
from datamodules.errors import listed, require, require_positive
from datamodules.people import people_of
from datamodules.preprocessing import GesturePreprocessing

MIN_VAL_CLIPS = 2  # one to learn from and one to ask about


@dataclass(kw_only=True, eq=False)
class FewShotDataModule(EventDataModule, ABC):
    """Novel classes never take part in training or validation."""

    preprocessing: GesturePreprocessing = field(default_factory=GesturePreprocessing)
    batch_size: int = 16
    """Clips in a validation or test batch."""
    val_fraction: float = 0.15
    """The share of training people, or else of each class, to validate on. At 0 the last
    checkpoint is tested."""
    n_way: int = 5
    """Classes in a training episode."""
    n_shot: int = 5
    """Support clips for each class of a training episode."""
    n_query: int = 5
    """Query clips for each class of a training episode."""
    mirror_classes: bool = False
    """In training, the mirror image of each base class is a class of its own."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    episodes_per_epoch: int = 100
    """Training episodes between two validations, shared among the devices."""
    test_way: int = 5
    """Classes in a test episode; also the number of novel classes, unless they are named."""
    test_shots: tuple[int, ...] = (1, 5)
    """The numbers of support clips to test with."""
    test_queries: int = 15
    """Query clips for each class of a test episode, if it has so many."""
    test_episodes: int = 1000
    """Test episodes for each number of shots."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.with_slow_stream = True  # a model that reads only the fast one turns it off
        names = "n_shot", "n_query", "episodes_per_epoch", "test_queries"
        require_positive(
            "data",
            test_shots=min(self.test_shots, default=0),
            **{name: getattr(self, name) for name in names},
        )
        for name in ("n_way", "test_way", "test_episodes"):
            require(
                getattr(self, name) >= 2,
                f"--data.{name} must be at least 2, not {getattr(self, name)}",
            )

    def split(self, entries: list[Entry]) -> Splits:
        novel = set(self._novel_classes(entries))
        base = [entry for entry in entries if entry.label not in novel]
        if self.trained_classes is not None:
            base = [entry for entry in base if entry.label in self.trained_classes]
        train = [entry for entry in base if entry.split in ("train", None)]
        val = [entry for entry in base if entry.split == "val"]
        if not val:
            train, val = hold_out(train, self.val_fraction, MIN_VAL_CLIPS, "val", self.split_seed)
        test = [
            entry for entry in entries if entry.label in novel and entry.split in ("test", None)
        ]
        if len(people_of(test)) == 1 and self.new_people(entries):
            # Nobody else in the test could show this person's gestures, so those who trained do.
            test += [
                replace(entry, gallery=True)
                for entry in entries
                if entry.label in novel and entry.split not in ("test", None)
            ]
        return {"train": train, "val": val, "test": test}

    def _novel_classes(self, entries: list[Entry]) -> list[str]:
        if self.novel_classes is not None:
            return self.named_novel_classes(entries)
        if self.trained_classes is None:
            entries = self._usable_entries  # in their own splits, so that all folds get the same
        unseen = set(labels_of(entries)) - self.seen_classes(entries)
        testable = labels_of(
            entry for entry in entries if entry.split in ("test", None) and entry.label in unseen
        )
        if self.trained_classes is not None:
            return testable
        trainable = labels_of(entry for entry in entries if entry.split != "test")
        only_in_test = [label for label in testable if label not in trainable]
        return only_in_test or shuffled(testable, self.split_seed, "novel")[: self.test_way]

    def protocol(self, split: Split) -> EpisodeProtocol:
        """Validation follows the test protocol as far as its clips allow."""
        if split == "test":
            return EpisodeProtocol(
                self.test_way, tuple(self.test_shots), self.test_queries, self.test_episodes
            )
        counts = [len(group) for group in by_label(self.splits[split]).values()]
        shots = tuple(shot for shot in self.test_shots if shot < min(counts)) or (1,)
        return EpisodeProtocol(
            min(self.test_way, len(counts)), shots, self.test_queries, self.test_episodes
        )

    def check(self, stage: str) -> None:
        if stage == "fit":
            self.augmentation.check(self.preprocessing)
            self._check(
                "train",
                "base",
                self.n_way,
                "n_way",
                self.n_shot + self.n_query,
                "--data.n_shot + --data.n_query",
            )
            lost = sorted(set(labels_of(self.splits["val"])) - set(self.classes))
            require(not lost, f"all clips of {listed(lost)} validate, and none is left to train on")
        wants_validation = self.val_fraction and not self.record.clips
        if stage != "test" and (wants_validation or self.splits["val"]):
            self._check("val", "base", 2, "n_way", MIN_VAL_CLIPS, "validation")
        if stage != "validate":
            self._check(
                "test",
                "novel",
                self.test_way,
                "test_way",
                max(self.test_shots) + 1,
                "--data.test_shots + one query",
            )

    def _check(
        self, split: Split, kind: str, ways: int, option: str, clips: int, purpose: str
    ) -> None:
        groups = by_label(self.splits[split])
        total = len(labels_of(self.entries))
        needed = math.ceil(ways / 2) if split == "train" and self.mirror_classes else ways
        require(
            len(groups) >= needed,
            f"{len(groups)} of the {total} classes are {kind} classes with {split} clips, "
            f"but --data.{option} needs {needed}",
        )
        for label, group in groups.items():
            held = (
                sum(entry.label == label for entry in self.splits["val"]) if split == "train" else 0
            )
            has = (
                f"{len(group) + held} clips, {len(group)} after validation's share"
                if held
                else f"{len(group)} {split} clips"
            )
            if split == "test" and (self.held_out_people or self.folds):
                has += " in this fold" if self.folds else " by the held-out people"
            require(len(group) >= clips, f"class {label!r} has {has}, but {purpose} needs {clips}")

    def training_batches(self, seed: int, ranks: int) -> Episodes:
        return Episodes(
            self.clips("train"),
            self.n_way,
            self.n_shot,
            self.n_query,
            self.episodes_per_epoch,
            seed,
            self.mirror_classes,
            with_slow=self.with_slow_stream,
            augmentation=self.augmentation,
        )
