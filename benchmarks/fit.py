"""Where the time of whole training epochs goes, through the command line's own ``fit``.

python -m benchmarks.fit                       both demos
python -m benchmarks.fit --config gait [any other options of fit]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from benchmarks.timing import median_seconds, show
from kinespike.runs.recorder import Recorder
from kinespike.training import train
from lightning_modules.callbacks.spike_rates import SpikeRates

EPOCHS = 4  # the first warms up
BARE_STEPS = 10
DEMOS = [["--config=demo_identity"], ["--config=demo_few_shot"]]
HEADER = [
    "",
    "steps",
    "epoch with loading, validation and saving, s",
    "bare steps, s",
    "share of the bare rate",
    "spike-rate callback",
]


class Measured(Exception):
    """Ends a fit before its test, with its row of the table."""


class Stopwatch:
    """Hooks for the run's recorder, which has no use for them itself."""

    def __init__(self) -> None:
        self.rates_seconds = 0.0
        self.marks: list[tuple[float, float]] = []

    def timed(self, hook: Callable[..., None]) -> Callable[..., None]:
        def timed_hook(*arguments: Any) -> None:
            start = time.perf_counter()
            hook(*arguments)
            self.rates_seconds += time.perf_counter() - start

        return timed_hook

    def mark(self, trainer: Any, module: Any) -> None:
        self.marks.append((time.perf_counter(), self.rates_seconds))
        if trainer.current_epoch == EPOCHS:
            self.conclude(trainer, module)

    def keep_batch(self, trainer: Any, module: Any, batch: Any, number: int) -> None:
        if number == 0:  # the last may be short
            self.batch = batch

    def conclude(self, trainer: Any, module: Any) -> None:
        def bare_steps() -> None:
            """In a row, so that a GPU need not wait for the host."""
            for _ in range(BARE_STEPS):
                trainer.optimizers[0].zero_grad()
                with trainer.precision_plugin.train_step_context():
                    loss = module.training_step(self.batch)
                loss.backward()
                trainer.optimizers[0].step()

        steps = trainer.num_training_batches
        bare = median_seconds(bare_steps, 3) / BARE_STEPS * steps
        epoch, rates = (
            (last - first) / (len(self.marks) - 2)
            for first, last in zip(self.marks[1], self.marks[-1], strict=True)
        )
        raise Measured(
            steps, f"{epoch:.2f}", f"{bare:.2f}", f"{bare / epoch:.0%}", f"{rates / bare:.2%}"
        )


def measure(options: list[str]) -> list[object]:
    watch = Stopwatch()
    timed_hooks = {
        name: watch.timed(getattr(SpikeRates, name))
        for name in ("on_train_batch_start", "on_train_batch_end", "on_train_epoch_end")
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(SpikeRates, **timed_hooks),
        patch.multiple(
            Recorder, on_train_epoch_start=watch.mark, on_train_batch_start=watch.keep_batch
        ),
    ):
        brief = [f"--trainer.max_epochs={EPOCHS + 1}", "--trainer.enable_progress_bar=false"]
        try:
            train("fit", [*options, *brief, f"--trainer.default_root_dir={folder}"])
        except Measured as measured:
            return [" ".join(options), *measured.args]
    raise RuntimeError("the run never trained")


if __name__ == "__main__":
    show(
        "An epoch", HEADER, [measure(each) for each in ([sys.argv[1:]] if sys.argv[1:] else DEMOS)]
    )
