"""Which clips, classes and people trained a network, so that none is ever scored as test data.

Clips are known by content, so the record holds whatever is added, renamed or split anew.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from datamodules.catalogue import Entry, Split, Splits, labels_of
from datamodules.errors import listed, require
from datamodules.events.layout import class_key

# What a clip is known by: its events, in whatever format, and its file, however that is read.
Digests = Callable[[Entry], Sequence[str]]

SEEN: tuple[Split, ...] = ("train", "val")  # validation chooses among the weights


class Use(NamedTuple):
    split: Split
    label: str


@dataclass(frozen=True)
class TrainingRecord:
    """All that the weights have met, in this run and in those that it went on from.

    Attributes:
        clips: By digest. A clip has several uses only if a published dataset has it twice.
        people: Those who trained, but for any whom the dataset itself put in the test too.
        familiar: Those others. They may test again, but never as new people.
    """

    clips: dict[str, list[Use]] = field(default_factory=dict)
    classes: frozenset[str] = frozenset()
    people: frozenset[str] = frozenset()
    familiar: frozenset[str] = frozenset()

    def including(self, splits: Splits, digests: Digests) -> TrainingRecord:
        clips = defaultdict(list)
        for split, entries in splits.items():
            for entry in entries:
                for digest in () if entry.gallery else digests(entry):
                    clips[digest].append(Use(split, entry.label))
        seen = [entry for split in SEEN for entry in splits[split]]
        familiar = _people(seen) & _people(splits["test"])
        classes = {class_key(label) for label in labels_of(seen)}
        return TrainingRecord(
            self.clips | clips,
            self.classes | classes,
            self.people | (_people(seen) - familiar),
            self.familiar | familiar,
        )

    def use_of(self, entry: Entry, digests: Digests) -> Use | None:
        """Of several uses, the one that is most like the entry's present one."""
        uses = [use for digest in digests(entry) for use in self.clips.get(digest, ())]
        return max(
            uses,
            key=lambda use: (use.label == entry.label, use.split == entry.split, use.split in SEEN),
            default=None,
        )

    def seen_classes(self, entries: Iterable[Entry], digests: Digests) -> set[str]:
        """The labels that trained, by name or because one of their clips did."""
        return {
            entry.label
            for entry in entries
            if class_key(entry.label) in self.classes
            or ((use := self.use_of(entry, digests)) and use.split in SEEN)
        }

    def refuse_relabelled(self, entries: Iterable[Entry], digests: Digests) -> None:
        for entry in entries:
            if (use := self.use_of(entry, digests)) and use.split in SEEN:
                require(
                    class_key(use.label) == class_key(entry.label),
                    f"{entry.source.name} trained the checkpoint as {use.label!r}, and is now in "
                    f"{entry.label!r}; put it back, or train anew",
                )

    def restore(
        self, entries: Sequence[Entry], dealt: Splits, digests: Digests, by_person: bool = False
    ) -> Splits:
        """``dealt``, with each clip that the weights have met back in the split that it was in.

        If the earlier test clips are there, a new clip of a known class is not drawn to join them.
        In a split ``by_person``, an earlier test clip goes where its person does.
        """
        places = {entry.source: (split, entry) for split in dealt for entry in dealt[split]}
        uses = (self.use_of(entry, digests) for entry in entries)
        has_earlier_test = any(use and use.split == "test" for use in uses)

        splits: Splits = {"train": [], "val": [], "test": []}
        for given in entries:
            split, entry = places.get(given.source, (None, given))
            use, is_known = self.use_of(entry, digests), class_key(entry.label) in self.classes
            if by_person and entry.person is not None and use and use.split == "test":
                use = None
            if use and (use.split in SEEN or (split and is_known) or entry.gallery):
                split, entry = use.split, replace(entry, gallery=False)
            elif is_known and has_earlier_test and split and split != given.split:
                split = "train"
            if split:
                splits[split].append(replace(entry, split=split))
        splits["test"].sort(key=lambda entry: entry.gallery)
        return splits

    def seen_people(self, entries: Iterable[Entry], digests: Digests) -> set[str]:
        """Everyone who trained, by name or because one of their clips did."""
        seen = (
            entry for entry in entries if (use := self.use_of(entry, digests)) and use.split in SEEN
        )
        return {*self.people, *self.familiar, *_people(seen)}

    def tested_people(self, entries: Iterable[Entry], digests: Digests) -> set[str]:
        return _people(
            entry
            for entry in entries
            if (use := self.use_of(entry, digests)) and use.split == "test"
        )

    def refuse_seen_people(self, test: Collection[Entry], also: Collection[str] = ()) -> None:
        seen = sorted(self.people.union(also) & _people(test))
        require(not seen, f"the checkpoint was trained on {listed(seen)}, who cannot test it")

    def as_dict(self) -> dict[str, Any]:
        """With one string for each class of a split, which loads far faster than one a clip."""
        groups = defaultdict(list)
        for digest, uses in self.clips.items():
            for use in uses:
                groups[use].append(digest)
        return {
            "clips": [[*use, " ".join(digests)] for use, digests in groups.items()],
            "classes": sorted(self.classes),
            "people": sorted(self.people),
            "familiar": sorted(self.familiar),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> TrainingRecord:
        clips = defaultdict(list)
        for split, label, digests in saved["clips"]:
            for digest in digests.split():
                clips[digest].append(Use(split, label))
        names = (frozenset(saved.get(key, ())) for key in ("classes", "people", "familiar"))
        return cls(dict(clips), *names)


def _people(entries: Iterable[Entry]) -> set[str]:
    """A gallery's people are not tested: they only show what a novel class looks like."""
    return {entry.person for entry in entries if entry.person is not None and not entry.gallery}
