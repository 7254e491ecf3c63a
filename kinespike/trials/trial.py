"""One run of ``fit``: its folder, its lock and its process."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from datamodules.atomic import lock_if_free, write_text
from datamodules.errors import InputError
from kinespike.runs import Run
from kinespike.trials.slot import Slot


@dataclass(frozen=True)
class Trial:
    """``fingerprint`` is of its settings and data. It refuses to train on any others."""

    name: str
    folder: Path
    arguments: tuple[str, ...]
    fingerprint: str

    @property
    def run(self) -> Run:
        return Run(self.folder)

    @property
    def failure(self) -> str | None:
        """The last words of the latest attempt, if it ended badly."""
        if self.run.finished:
            return None
        try:
            return self._failure_path.read_text(encoding="utf-8")
        except FileNotFoundError:
            return None

    @property
    def _failure_path(self) -> Path:
        return self.folder / "failure.txt"

    @property
    def _log_path(self) -> Path:
        return self.folder / "output.log"

    def claim(self) -> FileLock | None:
        """Whoever holds a trial's lock runs it."""
        return lock_if_free(self.folder / ".trial.lock")

    def start(self, slot: Slot) -> subprocess.Popen[bytes]:
        self._failure_path.unlink(missing_ok=True)
        return slot.launch([self.fingerprint, str(self.folder), *self.arguments], self._log_path)

    def conclude(self, exit_status: int) -> None:
        """Record why its process ended, unless it finished."""
        if self.run.finished:
            return
        lines = self._log_path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if exit_status < 0:
            reason = f"killed by signal {-exit_status}"
        else:
            reason = lines[-1].removeprefix("error: ") if lines else f"exit status {exit_status}"
        write_text(self._failure_path, reason)


def require_no_failure(trials: list[Trial]) -> None:
    if failed := [trial for trial in trials if trial.failure]:
        raise InputError(f"{len(failed)} runs failed, first {failed[0].name}: {failed[0].failure}")
