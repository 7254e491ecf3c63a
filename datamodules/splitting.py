"""A dataset's clips, classes and people, and which of them train, validate and test."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from datamodules.catalogue import Entry, Splits, as_spelt, labels_of
from datamodules.errors import InputError, listed, require
from datamodules.events.files import natural_order
from datamodules.events.layout import class_key
from datamodules.events.sources import Source, digest
from datamodules.people import (
    Folds,
    fold_of_clips,
    fold_of_people,
    with_test,
)
from datamodules.record import TrainingRecord
from datamodules.store import Store, open_store

log = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False)
class SplitData(ABC):
    """Knows nothing of frames or batches."""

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

    def __post_init__(self) -> None:
        require(0 <= self.val_fraction < 1, "--data.val_fraction must be from 0 to under 1")
        self._check_split_options()
        self.trained_classes: list[str] | None = None
        self.record = TrainingRecord()
        self.skipped: list[str] = []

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

    @abstractmethod
    def catalogue(self) -> list[Entry]:
        """Every clip, in an order that is the same on every machine. Reads no events."""

    @abstractmethod
    def split(self, entries: list[Entry]) -> Splits:
        """Deal the clips out to training, validation and testing."""

    @abstractmethod
    def origin(self) -> str:
        """Where the clips come from, which names their store."""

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


def _sources(entries: list[Entry]) -> set[Source]:
    return {entry.source for entry in entries}
