"""A dataset as a list of labelled clips, and the ways to split it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from datamodules.errors import listed, require
from datamodules.events.files import natural_order
from datamodules.events.layout import Split, class_key
from datamodules.events.sources import Source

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


def shuffled[Item](items: Sequence[Item], *seed: object) -> list[Item]:
    """An order that no library's upgrade can change, since published splits depend on it."""
    keys = [
        hashlib.sha256(repr((*seed, position)).encode()).digest() for position in range(len(items))
    ]
    return [items[position] for position in sorted(range(len(items)), key=keys.__getitem__)]


def as_spelt(names: Iterable[str], known: Sequence[str], option: str, noun: str) -> list[str]:
    """An option's names as the dataset spells them: given in any case, and 7 for 007."""
    chosen = set()
    for name in map(str, names):
        key = class_key(name).lstrip("0")
        alike = [each for each in known if class_key(each).lstrip("0") == key]
        matches = [name] if name in known else alike
        require(
            len(matches) == 1,
            f"--data.{option}: there is no {noun} {name!r}; there are {listed(known, 20)}",
        )
        chosen.add(matches[0])
    return sorted(chosen, key=natural_order)


def hold_out(
    entries: Sequence[Entry], fraction: float, at_least: int, split: Split, seed: int
) -> tuple[list[Entry], list[Entry]]:
    """What stays, and what goes to ``split``: whole people if known, else part of each class."""
    if not fraction:
        return list(entries), []
    people = sorted({entry.person for entry in entries if entry.person is not None})
    if len(people) > 1:
        count = min(len(people) - 1, max(at_least, round(fraction * len(people))))
        chosen = _spared(shuffled(people, seed, split), entries, count)
        held = {entry for entry in entries if entry.person in chosen}
    else:
        held = set()
        for label, group in by_label(entries).items():
            count = min(len(group) - 1, max(at_least, round(fraction * len(group))))
            held.update(shuffled(group, seed, split, label)[:count])
    return [entry for entry in entries if entry not in held], [
        replace(entry, split=split) for entry in entries if entry in held
    ]


def _spared(people: list[str], entries: Sequence[Entry], count: int) -> set[str]:
    """The first ``count`` people, passing over the last performer of a class if others will do."""
    performers = [{entry.person for entry in group} for group in by_label(entries).values()]
    chosen: set[str] = set()
    for person in people:
        if len(chosen) < count and all(each - chosen - {person} for each in performers):
            chosen.add(person)
    return chosen or {people[0]}
