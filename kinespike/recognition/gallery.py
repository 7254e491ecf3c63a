"""The enrolled names, and the search for the nearest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from datamodules.errors import InputError, listed, printable, require
from datamodules.events.layout import class_key


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A name's mean embedding, in half precision as it is saved, and its examples' lengths."""

    name: str
    prototype: Tensor
    spans_us: list[int]

    @classmethod
    def of(cls, name: str, embeddings: Tensor, spans_us: list[int]) -> Self:
        return cls(printable(name), embeddings.mean(0).half(), spans_us)

    @property
    def count(self) -> int:
        return len(self.spans_us)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Enrolled)
            and (self.name, self.spans_us) == (other.name, other.spans_us)
            and torch.equal(self.prototype, other.prototype)
        )


class Gallery:
    """Names that only look different are one name, though files of version 1 may hold both."""

    def __init__(self, entries: Iterable[Enrolled] = ()) -> None:
        self.entries: dict[str, Enrolled] = {}
        self._spellings: dict[str, list[str]] = {}
        for entry in entries:
            self._insert(entry)

    def require_new(self, name: str) -> None:
        require(_key(name), "a name cannot be blank")
        if known := self._spelling(name):
            spelt = f" as {known!r}" * (known != name)
            raise InputError(f"{name!r} is enrolled already{spelt}; remove it first to replace it")

    def add(self, entry: Enrolled) -> None:
        self.require_new(entry.name)
        self._insert(entry)

    def remove(self, name: str) -> None:
        known = self._spelling(name)
        if known is None:
            raise InputError(f"{name!r} is not enrolled; these are: {listed(self.entries, 20)}")
        del self.entries[known]
        self._spellings[_key(known)].remove(known)
        self._forget_table()

    def take_changes(self, before: dict[str, Enrolled], after: dict[str, Enrolled]) -> None:
        """Remove and add what another copy of the gallery did, from ``before`` to ``after``."""
        for name, entry in before.items():
            if after.get(name) != entry and self.entries.get(name) == entry:
                self.remove(name)
        for name, entry in after.items():
            if entry not in (before.get(name), self.entries.get(name)):
                self.add(entry)

    def nearest(self, embedding: Tensor, by_angle: bool) -> Enrolled:
        """As ``test`` decides: by distance for a few-shot network, by angle for a classifier."""
        entries, prototypes, lengths = self._table
        products = prototypes @ embedding
        closeness = products / lengths.clamp(min=1e-8) if by_angle else 2 * products - lengths**2
        return entries[int(closeness.argmax())]

    @cached_property
    def _table(self) -> tuple[list[Enrolled], Tensor, Tensor]:
        entries = list(self.entries.values())
        prototypes = torch.stack([entry.prototype for entry in entries]).float()
        return entries, prototypes, prototypes.norm(dim=1)

    def _forget_table(self) -> None:
        self.__dict__.pop("_table", None)

    def _insert(self, entry: Enrolled) -> None:
        self.entries[entry.name] = entry
        self._spellings.setdefault(_key(entry.name), []).append(entry.name)
        self._forget_table()

    def _spelling(self, name: str) -> str | None:
        return (
            name if name in self.entries else next(iter(self._spellings.get(_key(name), ())), None)
        )


def _key(name: str) -> str:
    return class_key(printable(name))
