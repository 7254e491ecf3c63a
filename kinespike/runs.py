"""A run's folder: claimed once, never overwritten."""

import itertools
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from datamodules.atomic import write_text
from datamodules.errors import InputError

RUNS = Path("runs")


@dataclass(frozen=True)
class Run:
    """config.yaml marks the folder as taken; metrics.json, written last, as finished."""

    folder: Path

    @classmethod
    def claim(cls, wanted: Path) -> "Run":
        """``wanted``, or if a run is there, the first free of ``wanted-2``, ``wanted-3``, ..."""
        for number in itertools.count(1):
            run = cls(
                wanted
                if number == 1
                else Path(f"{wanted.resolve() if not wanted.name else wanted}-{number}")
            )
            if run.finished or run.last.exists():
                continue
            run.folder.mkdir(parents=True, exist_ok=True)
            try:
                run.config_path.touch(exist_ok=False)
            except FileExistsError:
                continue
            return run
        raise AssertionError

    def release(self) -> None:
        """Give up a folder that was claimed and never used."""
        if self.config_path.exists() and not self.config_path.stat().st_size:
            self.config_path.unlink()
            with suppress(OSError):
                self.folder.rmdir()

    @classmethod
    def holding(cls, checkpoint: Path) -> "Run | None":
        run = cls(checkpoint.parent.parent)
        return run if checkpoint.parent.name == "checkpoints" and run.config_path.exists() else None

    @classmethod
    def latest_like(
        cls, config: dict[str, Any], with_defaults: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> "Run | None":
        """The newest run under ``runs/`` of the same data, model and seed.

        A run from an earlier release says nothing of the options that have been added since.
        ``with_defaults`` fills them in, but is slow, so it sees only runs that agree otherwise.
        """
        wanted = _identity(config)
        for path in sorted(
            RUNS.glob("*/config.yaml"), key=lambda path: path.stat().st_mtime_ns, reverse=True
        ):
            run = cls(path.parent)
            if not run.last.exists():
                continue
            saved = _identity(run.config())
            if saved != wanted and _agrees(saved, wanted):
                saved = _identity(with_defaults(saved))
            if saved == wanted:
                return run
        return None

    @property
    def config_path(self) -> Path:
        return self.folder / "config.yaml"

    @property
    def best(self) -> Path:
        return self.folder / "checkpoints" / "best.ckpt"

    @property
    def last(self) -> Path:
        return self.folder / "checkpoints" / "last.ckpt"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def finished(self) -> bool:
        return (self.folder / "metrics.json").exists()

    def config(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.config_path.read_text(encoding="utf-8")) or {})

    def metrics(self) -> dict[str, float]:
        return dict(json.loads((self.folder / "metrics.json").read_text()))

    def data(self) -> dict[str, Any]:
        """The classes, the splits' sizes, and what was skipped."""
        return dict(json.loads((self.folder / "data.json").read_text()))

    def hold(self) -> FileLock:
        """Keep other jobs out, for as long as the lock is held and this process lives."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"another job is still writing to {self.folder}") from None
        return lock

    def finish(self, metrics: dict[str, float]) -> None:
        write_text(self.folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")


def new_folder(name: str) -> Path:
    return RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"


def _identity(config: dict[str, Any]) -> dict[str, Any]:
    return {name: config.get(name) for name in ("data", "model", "seed_everything")}


def _agrees(saved: Any, wanted: Any) -> bool:
    """In all that ``saved`` states."""
    if isinstance(saved, dict) and isinstance(wanted, dict):
        return all(_agrees(value, wanted.get(name)) for name, value in saved.items())
    return bool(saved == wanted)
