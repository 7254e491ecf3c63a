"""Who is in each clip, and splits that keep people apart."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from datamodules.catalogue import Entry, Split, by_label, shuffled
from datamodules.errors import InputError, listed, printable, require
from datamodules.events.files import natural_order

Folds = int | Literal["each"]


def person_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise InputError(f"--data.person_pattern is no regular expression: {error}") from None
    require(
        pattern.groups == 1,
        f"--data.person_pattern needs one group in brackets, as in '(s\\d+)_', "
        f"and {text} has {pattern.groups}",
    )
    return pattern


def with_people(entries: Sequence[Entry], pattern: re.Pattern[str], root: Path) -> list[Entry]:
    """Each clip's person is the pattern's group, in its path from ``root``. S01 is s01."""
    named, missed = [], []
    for entry in entries:
        file = entry.source.path or Path(entry.source.name)
        path = printable((file.relative_to(root) if file.is_relative_to(root) else file).as_posix())
        match = pattern.search(path)
        if match and match[1]:
            named.append(replace(entry, person=match[1].lower()))
        else:
            missed.append(path)
    require(
        not missed,
        f"--data.person_pattern {pattern.pattern} finds no person in {listed(missed, 3)}",
    )
    _refuse_two_spellings(people_of(named))
    return named


def _refuse_two_spellings(people: Iterable[str]) -> None:
    """One person under two names could be on both sides of a split."""
    spellings: dict[str, str] = {}
    for person in people:
        other = spellings.setdefault(re.sub(r"(?<!\d)0+(?=\d)", "", person), person)
        require(
            other == person,
            f"--data.person_pattern finds both {other} and {person}; if they are one person, "
            "rename the files or leave the zeros out of the group, as in 's0*(\\d+)_'",
        )


def people_of(entries: Iterable[Entry]) -> list[str]:
    people = {entry.person for entry in entries if entry.person is not None}
    return sorted(people, key=natural_order)


def fold_of_people(people: Sequence[str], folds: Folds, fold: int, seed: int) -> list[str]:
    count = len(people) if folds == "each" else folds
    require(
        2 <= count <= len(people),
        f"--data.folds {folds} needs at least {max(2, count)} people, and there are {len(people)}",
    )
    require(fold < count, f"--data.fold must be from 0 to {count - 1}, not {fold}")
    order = people if folds == "each" else shuffled(people, seed, "folds")
    return sorted(order[fold::count], key=natural_order)


def fold_of_clips(entries: Sequence[Entry], folds: int, fold: int, seed: int) -> list[Entry]:
    """Each class's clips are dealt out in turn, so every fold has its share of each."""
    classes = by_label(entries)
    for label, clips in classes.items():
        require(
            len(clips) >= folds,
            f"--data.folds {folds} needs {folds} clips of each class; {label!r} has {len(clips)}",
        )
    order = [clip for label in classes for clip in shuffled(classes[label], seed, "folds", label)]
    return order[fold::folds]


def with_test(entries: Sequence[Entry], test: Collection[Entry]) -> list[Entry]:
    """``test`` in place of the dataset's own test split, which trains instead."""
    chosen, marked = set(test), []
    for entry in entries:
        otherwise: Split = "val" if entry.split == "val" else "train"
        marked.append(replace(entry, split="test" if entry in chosen else otherwise))
    return marked
