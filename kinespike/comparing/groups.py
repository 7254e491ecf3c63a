"""Runs of one experiment: its seeds, on the same test clips, and its folds, on different ones."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from datamodules.errors import listed, printable, require
from kinespike.runs import Run
from kinespike.runs.clip_table import ClipTable
from kinespike.tracking import flatten
from lightning_modules.scoring.significance import Tally

# They change where and how fast a run reads its data, and not what it learns.
_INCIDENTAL = {"data.root", "data.num_workers", "data.keep_gib"}
_TRAINING = "trainer.max_epochs", "trainer.max_steps", "weight_bits"


class Member(NamedTuple):
    run: Run
    clips: ClipTable
    seed: Any
    settings: dict[str, Any]

    @classmethod
    def read(cls, run: Run) -> Member:
        config = flatten(run.config())
        settings = {
            name: value
            for name, value in config.items()
            if name.startswith(("model.", "data.", "optimizer", "lr_scheduler", *_TRAINING))
            and name not in _INCIDENTAL
        }
        return cls(run, ClipTable.read(run), config.get("seed_everything"), settings)


class Group:
    """Refuses runs that are not one experiment's.

    Attributes:
        folds: The runs that tested each set of clips, in the order of their seeds.
    """

    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        self.name = printable(name)
        require(runs, f"{self.name} holds no finished run")
        self.members = [Member.read(run) for run in runs]
        by_clips = defaultdict(list)
        for member in sorted(self.members, key=lambda member: str(member.seed)):
            by_clips[member.clips.queries].append(member)
        self.folds = list(by_clips.values())
        self.seeds = len(self.folds[0])
        self.queries = sorted(itertools.chain(*by_clips))
        require(
            len(set(self.queries)) == sum(len(set(clips)) for clips in by_clips),
            f"the runs in {self.name} tested partly the same clips, so they are neither seeds nor "
            "folds of one experiment",
        )
        for fold in self.folds:
            self._require_seeds(fold)
        for one, other in itertools.pairwise(fold[0] for fold in self.folds):
            _require_alike(one, other, "model.")

    def _require_seeds(self, fold: list[Member]) -> None:
        for one, other in itertools.pairwise(fold):
            _require_alike(one, other)
            require(
                one.seed != other.seed,
                f"{_both(one, other)} have the same seed, and would count twice",
            )
        require(
            len(fold) == self.seeds,
            f"the folds in {self.name} have different numbers of finished seeds",
        )

    def has(self, column: str) -> bool:
        return all(column in member.clips.numbers for member in self.members)

    def mean_of(self, metric: str) -> float | None:
        """Over its runs' metrics.json, if all have it."""
        found = [member.run.metrics().get(metric) for member in self.members]
        return None if None in found else float(np.mean(np.array(found)))

    def tally(self, system: str, metric: str, units: Mapping[str, int]) -> Tally:
        """Folds are pooled. ``units`` has the number of each digest's person or clip."""
        size = max(units.values()) + 1
        hits, weights = np.zeros((self.seeds, size)), np.zeros(size)
        for fold in self.folds:
            for seed, (_, clips, _, _) in enumerate(fold):
                owners = [units[digest] for digest in clips.digests]
                hits[seed] += np.bincount(owners, clips.hits(system, metric), size)
                weights += np.bincount(owners, clips.weights(metric), size) / self.seeds
        return Tally(hits, weights)


def _require_alike(one: Member, other: Member, prefix: str = "") -> None:
    names = sorted(name for name in one.settings | other.settings if name.startswith(prefix))
    changed = [name for name in names if one.settings.get(name) != other.settings.get(name)]
    require(
        not changed,
        f"{_both(one, other)} differ in {listed(changed, 3)}, so they are not of one experiment; "
        "give each as an argument of its own",
    )


def _both(one: Member, other: Member) -> str:
    return f"{printable(one.run.folder)} and {printable(other.run.folder)}"


class Units(NamedTuple):
    """What is independent among the tested clips.

    Attributes:
        numbers: By a clip's digest.
        words: How many of them were tested, as in "10 people".
    """

    numbers: dict[str, int]
    words: str


def independent_units(groups: Sequence[Group]) -> Units:
    """People, where several are known. Any other clip stands for itself."""
    tables = [member.clips for group in groups for member in group.members]
    pairs = [pair for table in tables for pair in zip(table.digests, table.people, strict=True)]
    people = {digest: person for digest, person in pairs if person}
    queries = groups[0].queries
    if len({people.get(digest, digest) for digest in queries}) < 2:
        people = {}
    owners = {digest: people.get(digest, digest) for digest, _ in pairs}
    numbers = {owner: number for number, owner in enumerate(sorted(set(owners.values())))}
    counts = {
        "people": len({people[digest] for digest in queries if digest in people}),
        "clips": len(set(queries) - people.keys()),
    }
    return Units(
        {digest: numbers[owner] for digest, owner in owners.items()},
        " and ".join(f"{count} {kind}" for kind, count in counts.items() if count),
    )
