"""The enrolled names and what is kept of their examples."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from datamodules.errors import InputError, listed, printable, require
from datamodules.events.layout import class_key

IGNORED = ""  # the entry of the negative examples; no name can be blank


@dataclass(frozen=True, eq=False)
class Enrolled:
    """What the matching keeps of a name, in half precision as saved, and its clips' lengths."""

    name: str
    rows: Tensor
    spans_us: list[int]
    templates: tuple[Tensor, ...] = ()  # of gestures, by which a stream spots them
    crosses: bool = False  # whether a gesture's example crosses the picture, as a close swipe does

    @property
    def count(self) -> int:
        return len(self.spans_us)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Enrolled)
            and (self.name, self.spans_us) == (other.name, other.spans_us)
            and torch.equal(self.rows, other.rows)
        )


class Gallery:
    """Names that only look different are one name, though files of version 1 may hold both."""

    def __init__(self, entries: Iterable[Enrolled] = ()) -> None:
        self.entries: dict[str, Enrolled] = {}
        self._spellings: dict[str, list[str]] = {}
        for entry in entries:
            self._insert(entry)

    @property
    def names(self) -> list[str]:
        return [name for name in self.entries if name != IGNORED]

    def require_new(self, name: str) -> None:
        require(_key(name), "a name cannot be blank")
        if known := self._spelling(name):
            spelt = f" as {known!r}" * (known != name)
            raise InputError(f"{name!r} is enrolled already{spelt}; remove it first to replace it")

    def add(self, entry: Enrolled) -> None:
        """Negative examples join those that there are."""
        if entry.name != IGNORED:
            self.require_new(entry.name)
        elif before := self.entries.get(IGNORED):
            self.remove(IGNORED)
            rows = torch.cat([before.rows, entry.rows])
            spans_us, templates = (
                before.spans_us + entry.spans_us,
                before.templates + entry.templates,
            )
            entry = Enrolled(IGNORED, rows, spans_us, templates)
        self._insert(entry)

    def remove(self, name: str) -> None:
        known = self._spelling(name)
        if known is None:
            raise InputError(f"{name!r} is not enrolled; these are: {listed(self.names, 20)}")
        del self.entries[known]
        self._spellings[_key(known)].remove(known)

    def take_changes(self, before: dict[str, Enrolled], after: dict[str, Enrolled]) -> None:
        """Remove and add what another copy of the gallery did, from ``before`` to ``after``."""
        for name, entry in before.items():
            if after.get(name) != entry and self.entries.get(name) == entry:
                self.remove(name)
        for name, entry in after.items():
            if entry not in (before.get(name), self.entries.get(name)):
                self.add(entry)

    def _insert(self, entry: Enrolled) -> None:
        self.entries[entry.name] = entry
        self._spellings.setdefault(_key(entry.name), []).append(entry.name)

    def _spelling(self, name: str) -> str | None:
        return (
            name if name in self.entries else next(iter(self._spellings.get(_key(name), ())), None)
        )


def _key(name: str) -> str:
    return class_key(printable(name))
