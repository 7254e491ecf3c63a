"""Callbacks that do to a run what clusters do."""

import os
import signal

from lightning import Callback


class RankDies(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_rank == 1 and trainer.global_step == 3:
            os.kill(os.getpid(), signal.SIGKILL)
