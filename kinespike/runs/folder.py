"""A run's folder: claimed once, never overwritten."""

import glob
import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from datamodules.atomic import lock_if_free, write_text
from datamodules.errors import InputError

RUNS = Path("runs")
MARKER = ".kinespike"
OUTPUTS = (
    "config.yaml", "metrics.json", "data.json", "history.csv", "energy.csv", "report.html",
    "predictions.csv", "embeddings.npz", "checkpoints/best.ckpt", "checkpoints/last.ckpt",
    "clips.csv", "cost.json", "tables.tex", "charts",
)  # fmt: skip


@dataclass(frozen=True)
class Run:
    """A marker file says that the folder is a run's; metrics.json, written last, that it ended."""

    folder: Path

    @classmethod
    def claim(cls, wanted: Path) -> Run:
        """The first of ``wanted``, ``wanted-2``, ... that holds nothing that a run would write."""
        for run in cls._numbered(wanted):
            if not any(os.path.lexists(run.folder / name) for name in OUTPUTS):
                run.folder.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    (run.folder / MARKER).touch(exist_ok=False)
                    return run
        raise AssertionError

    @classmethod
    def under_name(cls, wanted: Path) -> list[Run]:
        """The runs that were started with ``wanted`` as their folder, the latest first."""
        first, second = itertools.islice(cls._numbered(wanted), 2)
        stem = second.folder.name.removesuffix("2")
        later = {
            int(number): cls(path)
            for path in second.folder.parent.glob(f"{glob.escape(stem)}*")
            if (number := path.name.removeprefix(stem)).isdecimal()
        }
        runs = [*(later[number] for number in sorted(later, reverse=True)), first]
        return [run for run in runs if run.exists]

    @classmethod
    def recent(cls) -> list[Run]:
        """The runs under ``runs/`` that have a checkpoint, the latest first."""
        paths = sorted(RUNS.glob("*/config.yaml"), key=lambda path: -path.stat().st_mtime_ns)
        return [cls(path.parent) for path in paths if cls(path.parent).last.exists()]

    @classmethod
    def _numbered(cls, wanted: Path) -> Iterator[Run]:
        yield cls(wanted)
        named = wanted.resolve() if wanted.name in ("", "..") else wanted
        yield from (cls(Path(f"{named}-{number}")) for number in itertools.count(2))

    def release(self) -> None:
        """Give up a folder that was claimed and never used."""
        if not self.config_path.exists() and not self.last.exists():
            (self.folder / MARKER).unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()

    @classmethod
    def holding(cls, checkpoint: Path) -> Run | None:
        run = cls(checkpoint.parent.parent)
        return (
            run if checkpoint.parent.name == "checkpoints" and run.exists and run.config() else None
        )

    @property
    def exists(self) -> bool:
        return (self.folder / MARKER).exists() or self.last.exists()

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
    def cost_path(self) -> Path:
        return self.folder / "cost.json"

    @property
    def finished(self) -> bool:
        return (self.folder / "metrics.json").exists()

    def config(self) -> dict[str, Any]:
        if not self.config_path.exists():
            return {}
        return dict(yaml.safe_load(self.config_path.read_text(encoding="utf-8")) or {})

    def metrics(self) -> dict[str, float]:
        return dict(json.loads((self.folder / "metrics.json").read_text()))

    def data(self) -> dict[str, Any]:
        """The classes, the splits' sizes, and what was skipped."""
        return dict(json.loads((self.folder / "data.json").read_text()))

    def cost(self) -> dict[str, Any]:
        """The work around the network, if the run has tested."""
        return dict(json.loads(self.cost_path.read_text())) if self.cost_path.exists() else {}

    def hold(self) -> FileLock:
        """Keep other jobs out, for as long as the lock is held and this process lives."""
        lock = lock_if_free(self.folder / ".lock")
        if lock is None:
            raise InputError(f"another job is still writing to {self.folder}")
        return lock

    def finish(self, metrics: dict[str, float]) -> None:
        write_text(self.folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")


def new_folder(name: str) -> Path:
    return RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"
