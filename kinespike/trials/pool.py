"""Running trials side by side.

A trial is run by whoever claims it. So the same command, started again or on many machines at
once, shares the work and resumes what was cut short.
"""

import logging
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock

from kinespike.trials.slot import Slot
from kinespike.trials.trial import Trial

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
GRACE_SECONDS = 2


@dataclass(eq=False)
class _Attempt:
    trial: Trial
    lock: FileLock
    slot: Slot
    process: subprocess.Popen[bytes]


def run_trials(
    known: Callable[[], Sequence[Trial]],
    propose: Callable[[], bool],
    environments: Sequence[dict[str, str]],
) -> None:
    """Run each unfinished trial that is free, then ``propose`` another, until it has no more.

    One trial at a time runs in each environment. A failed trial is tried once in each call, and
    ends nothing. If this call is interrupted its trials end too, and do not count as failed.
    """
    slots = [Slot(environment) for environment in environments]
    idle = list(slots)
    running: list[_Attempt] = []
    attempted: set[Path] = set()
    try:
        while True:
            while idle and (claimed := _claim_next(known, propose, attempted)):
                trial, lock = claimed
                attempted.add(trial.folder)
                slot = idle.pop(0)
                running.append(_Attempt(trial, lock, slot, trial.start(slot)))
                log.info("%s: started, in %s", trial.name, trial.folder)
            if not running:
                return
            ended = _first_to_end(running)
            _conclude(ended)
            running.remove(ended)
            idle.append(ended.slot)
    finally:
        for slot in slots:
            slot.close()
        _stop(running)


def _claim_next(
    known: Callable[[], Sequence[Trial]], propose: Callable[[], bool], attempted: set[Path]
) -> tuple[Trial, FileLock] | None:
    while True:
        for trial in known():
            if trial.folder not in attempted and not trial.run.finished and (lock := trial.claim()):
                return trial, lock
        if not propose():
            return None


def _first_to_end(running: list[_Attempt]) -> _Attempt:
    while True:
        for attempt in running:
            if attempt.process.poll() is not None:
                return attempt
        time.sleep(POLL_SECONDS)


def _conclude(attempt: _Attempt) -> None:
    trial = attempt.trial
    trial.conclude(attempt.process.returncode)
    log.info("%s: %s", trial.name, "finished" if trial.run.finished else f"failed: {trial.failure}")
    attempt.lock.release()


def _stop(running: list[_Attempt]) -> None:
    """Ask the trials to end, then kill what is left of them, their ranks and their workers."""
    processes = [process for attempt in running for process in _family(attempt.process)]
    try:
        for attempt in running:
            attempt.process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for attempt in running:
            with suppress(subprocess.TimeoutExpired):
                attempt.process.wait(deadline - time.monotonic())
    finally:  # also on a second Ctrl-C
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for attempt in running:
            attempt.process.wait()
            attempt.lock.release()


def _family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    if process.poll() is not None:
        return []
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]
