"""Where the time of whole training epochs goes, through the command line's own ``fit``.

python -m benchmarks.fit --config demo_identity [any other options of fit]
"""

import sys
import tempfile
import time
from collections import Counter
from typing import Any

from benchmarks.timing import median_seconds, show
from kinespike.runs.recorder import Recorder
from kinespike.training import train
from lightning_modules.callbacks.spike_rates import SpikeRates

EPOCHS = 3  # the first warms up


def timed(owner: type, method: str, seconds: Counter[str]) -> None:
    original = getattr(owner, method)

    def wrapper(*arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = original(*arguments, **options)
        seconds[owner.__name__] += time.perf_counter() - start
        return result

    setattr(owner, method, wrapper)


def main() -> None:
    seconds: Counter[str] = Counter()
    marks, batches = [], []
    for method in ("on_train_batch_start", "on_train_batch_end", "on_train_epoch_end"):
        timed(SpikeRates, method, seconds)

    def on_epoch_start(self: Any, trainer: Any, module: Any) -> None:
        marks.append((time.perf_counter(), seconds["SpikeRates"]))

    def on_batch_start(self: Any, trainer: Any, module: Any, batch: Any, number: int) -> None:
        batches[:] = [batch]

    def on_end(self: Any, trainer: Any, module: Any) -> None:
        on_epoch_start(self, trainer, module)

        def bare_step() -> None:
            trainer.optimizers[0].zero_grad()
            with trainer.precision_plugin.train_step_context():
                loss = module.training_step(batches[0])
            loss.backward()
            trainer.optimizers[0].step()

        bare = median_seconds(bare_step, 9) * trainer.num_training_batches
        epoch, rates = (
            (last - first) / (EPOCHS - 1) for first, last in zip(marks[1], marks[-1], strict=True)
        )
        header = [
            "steps",
            "epoch with loading, validation and saving, s",
            "bare steps, s",
            "share of the bare rate",
            "spike-rate callback",
        ]
        show(
            "An epoch",
            header,
            [
                [
                    trainer.num_training_batches,
                    f"{epoch:.2f}",
                    f"{bare:.2f}",
                    f"{bare / epoch:.0%}",
                    f"{rates / bare:.2%}",
                ]
            ],
        )
        sys.exit()

    for name, hook in (
        ("epoch_start", on_epoch_start),
        ("batch_start", on_batch_start),
        ("end", on_end),
    ):
        setattr(Recorder, f"on_train_{name}", hook)
    with tempfile.TemporaryDirectory() as folder:
        train(
            "fit",
            [
                *sys.argv[1:],
                f"--trainer.max_epochs={EPOCHS}",
                f"--trainer.default_root_dir={folder}",
                "--trainer.enable_progress_bar=false",
            ],
        )


if __name__ == "__main__":
    main()
