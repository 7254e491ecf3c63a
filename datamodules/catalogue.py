"""A dataset as a list of labelled clips, and the ways to split it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from datamodules.errors import listed, require
from datamodules.events.files import natural_order
from datamodules.events.layout import Split, class_key
from datamodules.events.sources import Source

Item = TypeVar("Item")
Groups = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Entry:
    """One clip.

    Attributes:
        split: Where the dataset puts it; None if it has no splits of its own.
        person: Who performs a gesture, if known. Validation then holds out whole people.
        groups: What else is known of it, as names and values, such as ``("view", "090")``.
        gallery: At test time it enrols its person, who is not a class of the network.
    """

    source: Source
    label: str
    split: Split | None = None
    person: str | None = None
    groups: Groups = ()
    gallery: bool = False


Splits = dict[Split, list[Entry]]


def walk_groups(condition: str, view: int) -> Groups:
    """As CASIA-B names them: nm is normal, bg with a bag and cl in a coat; views are degrees."""
    return ("condition", condition), ("view", f"{view:03}")


def labels_of(entries: Iterable[Entry]) -> list[str]:
    return sorted({entry.label for entry in entries}, key=natural_order)


def by_label(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.label].append(entry)
    return dict(groups)


def shuffled(items: Sequence[Item], *seed: object) -> list[Item]:
    """An order that no library's upgrade can change, since published splits depend on it."""
    keys = [
        hashlib.sha256(repr((*seed, position)).encode()).digest() for position in range(len(items))
    ]
    return [items[position] for position in sorted(range(len(items)), key=keys.__getitem__)]


def known_classes(names: Iterable[str], entries: Sequence[Entry]) -> list[str]:
    """``--data.novel_classes`` as the dataset spells them: in any case, and 7 for 007."""
    labels = labels_of(entries)
    chosen = []
    for name in names:
        matches = (
            [name]
            if name in labels
            else [
                label
                for label in labels
                if class_key(label).lstrip("0") == class_key(name).lstrip("0")
            ]
        )
        require(
            len(matches) == 1,
            f"--data.novel_classes: there is no class {name!r}; "
            f"the classes are {listed(labels, 20)}",
        )
        chosen.append(matches[0])
    return sorted(set(chosen), key=natural_order)


def hold_out(
    entries: Sequence[Entry], fraction: float, at_least: int, split: Split, seed: int
) -> tuple[list[Entry], list[Entry]]:
    """What stays, and what goes to ``split``: whole people if known, else part of each class."""
    if not fraction:
        return list(entries), []
    people = sorted({entry.person for entry in entries if entry.person is not None})
    if len(people) > 1:
        chosen = shuffled(people, seed, split)[
            : min(len(people) - 1, max(at_least, round(fraction * len(people))))
        ]
        held = {entry for entry in entries if entry.person in chosen}
    else:
        held = set()
        for label, group in by_label(entries).items():
            count = min(len(group) - 1, max(at_least, round(fraction * len(group))))
            held.update(shuffled(group, seed, split, label)[:count])
    return [entry for entry in entries if entry not in held], [
        replace(entry, split=split) for entry in entries if entry in held
    ]
