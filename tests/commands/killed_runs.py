"""Resumes one run again and again, each time in a fork that is killed at a random moment.

Forking saves importing Lightning six times. Every third kill comes in the middle of a save.
"""

import json
import os
import random
import signal
import sys
import threading
from pathlib import Path

from kinespike.runs.recorder import Recorder
from kinespike.training import train


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def arm(attempt):
    rng, fsync, saves = random.Random(attempt), os.fsync, []

    def die_in_a_save(descriptor):
        saves.append(descriptor)
        if len(saves) > 2:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            die()
        fsync(descriptor)

    def on_batch(self, trainer, *_):
        saves.append(None)
        if len(saves) == steps:
            threading.Timer(rng.uniform(0, 0.02), die).start()

    steps = rng.randint(2, 12)
    if attempt % 3:
        Recorder.on_train_batch_start = on_batch
    else:
        Recorder.on_fit_start = lambda *_: setattr(os, "fsync", die_in_a_save)


if __name__ == "__main__":
    exit_codes = []
    for attempt in range(6):
        if (child := os.fork()) == 0:
            if attempt < 5:
                arm(attempt)
            train("fit", [*sys.argv[1:], "--ckpt_path=last"], quiet=True)
            os._exit(0)
        exit_codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    # Not printed, since a killed run's workers may write into the middle of a line.
    Path("exit_codes.json").write_text(json.dumps(exit_codes))
