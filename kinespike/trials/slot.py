"""A place for one trial at a time. Its next process imports the libraries while this one trains."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import kinespike


class Slot:
    def __init__(self, environment: dict[str, str]) -> None:
        search_path = [environment.get("PYTHONPATH"), str(Path(kinespike.__file__).parents[1])]
        self._environment = environment | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
        self._spare: subprocess.Popen[bytes] | None = None

    def launch(self, arguments: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
        """A process that runs ``kinespike.trials`` with these arguments, and appends to the log."""
        process, self._spare = self._spare, None
        if process is None or process.poll() is not None:
            process = self._waiting_process()
        assert process.stdin is not None
        log.touch()
        with suppress(BrokenPipeError), process.stdin:  # if it has died, its exit status says so
            process.stdin.write(json.dumps([str(log), *arguments]).encode())
        self._spare = self._waiting_process()
        return process

    def close(self) -> None:
        spare, self._spare = self._spare, None
        if spare is not None:
            spare.kill()
            spare.communicate()

    def _waiting_process(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", "kinespike.trials", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=self._environment,
        )
