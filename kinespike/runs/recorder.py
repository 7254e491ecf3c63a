"""The callback that keeps a run's history and its two checkpoints."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint

from kinespike import internals
from kinespike.runs import Run
from lightning_modules import saving


class Recorder(Checkpoint):
    """Saves ``last`` after each epoch, and ``best`` whenever ``val/acc`` is the best so far.

    Saving only between epochs is what lets a resumed run repeat an uninterrupted one exactly.
    """

    def __init__(self, run: Run, config: dict[str, Any]) -> None:
        self.run = run
        self.config = config
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self._validation: dict[str, float] = {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        internals.resume_between_epochs(trainer)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if not trainer.sanity_checking:
            self._validation = {
                name: value for name, value in module.results.items() if name.startswith("val/")
            }

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        validation, self._validation = self._validation, {}
        training = {
            name: float(value)
            for name, value in trainer.callback_metrics.items()
            if name.startswith(("train/", "spikes/train/"))
        }
        row = {
            "epoch": trainer.current_epoch + 1,
            "step": trainer.global_step,
            **training,
            **validation,
        }
        self.history.append(row)
        if validation.get("val/acc", -1) >= self.best.get("val/acc", 0):
            self.best = row
            trainer.save_checkpoint(self.run.best, weights_only=False)
        trainer.save_checkpoint(self.run.last, weights_only=False)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        internals.mark_epoch_complete(checkpoint)
        checkpoint[saving.KEY] = saving.own_part(self.config, module.data)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.best = list(state_dict["history"]), dict(state_dict["best"])
