"""Many runs of ``fit``, each in a process and a folder of its own.

Whoever holds a trial's lock runs it. So the same command, started again or on many machines at
once, shares the work and resumes what was cut short.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from joblib import cpu_count

from kinespike.configs import find_config, read_yaml
from kinespike.options import CONFIG, with_config_paths
from kinespike.runs import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    name: str
    folder: Path
    arguments: tuple[str, ...]

    @property
    def run(self) -> Run:
        return Run(self.folder)

    @property
    def _log(self) -> Path:
        return self.folder / "output.log"

    @property
    def failure(self) -> str | None:
        """The last words of the latest attempt, if it ended badly."""
        path = self.folder / "failure.txt"
        return path.read_text(encoding="utf-8") if path.exists() and not self.run.finished else None

    def claim(self) -> FileLock | None:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".trial.lock", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock

    def execute(self, environment: dict[str, str]) -> None:
        (self.folder / "failure.txt").unlink(missing_ok=True)
        fixed = [
            f"--trainer.default_root_dir={self.folder}",
            "--ckpt_path=last",
            "--trainer.enable_progress_bar=false",
        ]
        search_path = os.pathsep.join(
            filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])])
        )
        with self._log.open("ab") as output:
            code = subprocess.call(
                [sys.executable, "-m", "kinespike", "fit", *self.arguments, *fixed],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "PYTHONPATH": search_path, **environment},
            )
        if not self.run.finished:
            lines = self._log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
            reason = (
                f"killed by signal {-code}"
                if code < 0
                else "".join(lines[-1:]).removeprefix("error: ")
            )
            (self.folder / "failure.txt").write_text(reason, encoding="utf-8")


def run_trials(
    known: Callable[[], Sequence[Trial]], propose: Callable[[], bool], jobs: int | None
) -> None:
    """Run each unfinished trial that is free, then ``propose`` another, until it has no more.

    A failed trial is tried once in each call, and ends nothing.
    """
    attempted: set[Path] = set()
    choosing, stopping = threading.Lock(), threading.Event()

    def take() -> tuple[Trial, FileLock] | None:
        with choosing:
            while not stopping.is_set():
                for trial in known():
                    if (
                        trial.folder not in attempted
                        and not trial.run.finished
                        and (lock := trial.claim())
                    ):
                        attempted.add(trial.folder)
                        return trial, lock
                if not propose():
                    break
        return None

    def work(environment: dict[str, str]) -> None:
        while taken := take():
            trial, lock = taken
            log.info("%s: started, in %s", trial.name, trial.folder)
            try:
                trial.execute(environment)
            finally:
                lock.release()
            log.info(
                "%s: %s",
                trial.name,
                "finished" if trial.run.finished else f"failed: {trial.failure}",
            )

    slots = worker_environments(jobs, _visible_gpus())
    with ThreadPoolExecutor(len(slots)) as pool:
        try:
            list(pool.map(work, slots))
        finally:
            stopping.set()


def worker_environments(jobs: int | None, gpus: Sequence[str]) -> list[dict[str, str]]:
    """By default one worker for each GPU, or one in all. They share the cores equally."""
    count = jobs or len(gpus) or 1
    threads = (
        {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(max(1, cpu_count() // count)))}
        if count > 1
        else {}
    )
    return [
        threads | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})
        for slot in range(count)
    ]


def _visible_gpus() -> list[str]:
    import torch

    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return names.split(",")[:count] if names else [str(index) for index in range(count)]


def as_options(values: dict[str, Any], prefix: str = "") -> list[str]:
    """``--name=value``, with nested parameters under dotted names."""
    options = []
    for name, value in values.items():
        if isinstance(value, dict):
            options += as_options(value, f"{prefix}{name}.")
        else:
            options.append(
                f"--{prefix}{name}={value if isinstance(value, str) else json.dumps(value)}"
            )
    return options


def merged_arguments(
    own: Sequence[str], given: Sequence[str], overlay: Sequence[str] = ()
) -> list[str]:
    """A file's arguments, then the user's, whose experiment replaces the file's.

    ``overlay`` follows the last config of either.
    """
    given = with_config_paths(given)
    if any(map(_is_experiment, given)):
        own = [argument for argument in own if not argument.startswith(CONFIG)]
    merged = [*with_config_paths(own), *given]
    at = max((at + 1 for at, word in enumerate(merged) if word.startswith(CONFIG)), default=0)
    return [*merged[:at], *with_config_paths(overlay), *merged[at:]]


def identity(arguments: Sequence[str]) -> list[str]:
    """The arguments with each config's content for its path, so that an edit makes new trials."""
    return [
        json.dumps(_read(argument), sort_keys=True, default=str)
        if argument.startswith(CONFIG)
        else argument
        for argument in arguments
    ]


def _read(config_argument: str) -> Any:
    return read_yaml(find_config(config_argument.removeprefix(CONFIG)))


def _is_experiment(argument: str) -> bool:
    return argument.startswith(CONFIG) and "class_path" in (_read(argument).get("data") or {})
