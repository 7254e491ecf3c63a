"""A sweep's folder: the trials proposed so far, which every process that shares it adds to."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from datamodules.atomic import write_text
from datamodules.errors import InputError, require
from kinespike.sweeps.search import SEARCHES, Outcome, Values
from kinespike.sweeps.space import read_space
from kinespike.trials.arguments import UNREADABLE, as_options, planned_fingerprint
from kinespike.trials.trial import Trial

FORMAT_VERSION = 2


class FolderTaken(InputError):
    """The folder holds something other than this sweep on this data."""

    def __init__(self, folder: Path, what: str) -> None:
        super().__init__(f"{folder} holds {what}; choose another --out")


class Proposal(NamedTuple):
    values: Values
    fingerprint: str


@dataclass(frozen=True)
class Sweep:
    """``key`` is a digest of the sweep file and of the arguments that all its trials share."""

    definition: dict[str, Any]
    fixed_arguments: list[str]
    folder: Path
    key: str
    count: int | None

    @property
    def metric(self) -> str:
        return str(self.definition["metric"]["name"])

    @property
    def maximizes(self) -> bool:
        return bool(self.definition["metric"].get("goal") == "maximize")

    @property
    def _record(self) -> Path:
        return self.folder / "trials.json"

    def lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".sweep.lock")

    def open(self) -> None:
        """Start in the folder, or make sure that its trials are of the data as it is now.

        A swept parameter may choose the data, so each trial has a fingerprint of its own.
        """
        with self.lock():
            proposals = self.proposals()
            if proposals:
                self._save([self._confirmed(proposal) for proposal in proposals])
            elif any(self.folder.glob("trial-[0-9][0-9][0-9]")):
                raise FolderTaken(self.folder, "trials that are not this sweep's")
            else:
                self._add_proposal()

    def propose(self) -> bool:
        """Add a trial, unless the sweep is complete."""
        with self.lock():
            return self._add_proposal()

    def proposals(self) -> list[Proposal]:
        if not self._record.exists():
            return []
        try:
            saved = json.loads(self._record.read_bytes())
            key, trials = saved["key"], saved["trials"]
        except ValueError, TypeError, KeyError:
            raise FolderTaken(self.folder, "a trials.json that is not a sweep's") from None
        if saved.get("version") != FORMAT_VERSION:
            raise FolderTaken(self.folder, "a sweep by another release of kinespike")
        if key != self.key:
            raise FolderTaken(self.folder, "a sweep with other settings")
        return [Proposal(**trial) for trial in trials]

    def trials(self) -> list[Trial]:
        return [
            Trial(
                name=" ".join(as_options(values)),
                folder=self.folder / f"trial-{number:03}",
                arguments=self._arguments(values),
                fingerprint=fingerprint,
            )
            for number, (values, fingerprint) in enumerate(self.proposals(), 1)
        ]

    def outcomes(self) -> list[Outcome]:
        """Call it with the lock held, or another process may add a trial meanwhile."""
        return [
            Outcome(proposal.values, self._loss(trial))
            for proposal, trial in zip(self.proposals(), self.trials(), strict=True)
        ]

    def _loss(self, trial: Trial) -> float | None:
        if not trial.run.finished:
            return math.inf if trial.failure else None
        score = trial.run.metrics().get(self.metric, math.nan)
        if not math.isfinite(score):
            return math.inf
        return -score if self.maximizes else score

    def _arguments(self, values: Values) -> tuple[str, ...]:
        return (*self.fixed_arguments, *as_options(values))

    def _confirmed(self, proposal: Proposal) -> Proposal:
        now = planned_fingerprint(self._arguments(proposal.values))
        # A trial that could not be read never trained, so mending it changes no result.
        if proposal.fingerprint not in (now, UNREADABLE):
            raise FolderTaken(self.folder, "trials whose data has since changed or gone")
        return Proposal(proposal.values, now)

    def _add_proposal(self) -> bool:
        so_far = self.outcomes()
        if self.count and len(so_far) >= self.count:
            return False
        space = read_space(self.definition["parameters"])
        values = SEARCHES[self.definition["method"]](space, so_far)
        if values is None:
            return False
        if "data.val_fraction" not in space:
            self._check_metric_is_logged()
        proposals = self.proposals()
        if trained := [each for each in proposals if each.fingerprint != UNREADABLE]:
            self._confirmed(trained[-1])  # the data may change while the sweep runs
        self._save([*proposals, Proposal(values, planned_fingerprint(self._arguments(values)))])
        return True

    def _check_metric_is_logged(self) -> None:
        """Stop after one trial, not after all of them, if none can be ranked."""
        logged = [trial.run.metrics() for trial in self.trials() if trial.run.finished]
        require(
            not logged or any(self.metric in metrics for metrics in logged),
            f"the trials log no {self.metric}; is --data.val_fraction above 0?",
        )

    def _save(self, proposals: list[Proposal]) -> None:
        trials = [proposal._asdict() for proposal in proposals]
        saved = {"version": FORMAT_VERSION, "key": self.key, "trials": trials}
        write_text(self._record, json.dumps(saved, indent=1))
