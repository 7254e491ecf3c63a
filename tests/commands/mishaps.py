"""Callbacks that do to a run what clusters do."""

import os
import signal

from lightning import Callback

from kinespike.stopping import Stopped


class RankDies(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_rank == 1 and trainer.global_step == 3:
            os.kill(os.getpid(), signal.SIGKILL)


class StopsAt(Callback):
    """Ctrl-C, as the given epoch begins."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch

    def on_train_epoch_start(self, trainer, _):
        if trainer.current_epoch == self.epoch:
            raise Stopped(signal.SIGINT)
