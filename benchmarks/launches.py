"""What a training step of ``fit`` asks of a GPU, counted on the tests' pretend device.

python -m benchmarks.launches [--list] [any other options of fit]

The networks have their full depth. Frames and widths are small, which changes no count.
"""

import argparse
import os
import statistics
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported

from lightning import Trainer

from benchmarks.timing import show
from kinespike.training import train
from tests import trees
from tests.devices import ledger, pretend

STEPS = 6  # in each of two epochs. The first fills the caches, and sees every clip
SMALL = [
    "--data.time_bins=6",
    "--data.preprocessing.frame_size=[16,16]",
    "--trainer.max_epochs=2",
    f"--trainer.limit_train_batches={STEPS}",
    f"--health.check_every={STEPS}",
    "--trainer.enable_progress_bar=false",
    "--report=false",
]
EPISODES = [
    *("--data.n_way=2", "--data.n_shot=2", "--data.n_query=2", "--data.test_way=2"),
    *("--data.test_shots=[1]", "--data.novel_classes=[c0,c2]", "--data.val_fraction=0"),
]
BATCHES = ["--config=folder_identity", "--data.val_fraction=0", "--data.test_fraction=0.25"]
FEW_SHOT = ["--config=folder_few_shot", *EPISODES, "--model.channels=[8,8,8,8]"]
THREE_BLOCKS = ["--model.channels=[8,8,8]", "--data.batch_size=2"]
METHODS = {
    "gait": (60, [*BATCHES, *THREE_BLOCKS]),
    "the paper's few-shot": (200, FEW_SHOT),
    "the same, on random windows": (200, [*FEW_SHOT, "--data.preprocessing.window_ms=300"]),
    "tuned_identity": (150, [*BATCHES, "--config=tuned_identity", *THREE_BLOCKS]),
    "tuned_few_shot": (100, ["--config=folder_few_shot", "--config=tuned_few_shot", *EPISODES]),
}


def second_epoch(options: list[str]) -> list[ledger.Step]:
    ending = patch.object(Trainer, "test", side_effect=Trained)
    with ledger.recording() as steps, ending, suppress(Trained):
        train("fit", options, quiet=True)
    assert len(steps) == 2 * STEPS
    return steps[STEPS:]


class Trained(Exception):
    """Testing would only take time."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--list", action="store_true", help="name each step's operations")
    given, others = parser.parse_known_args()
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch, pretend.pretend_gpu(), pretend.only_counting():
        os.environ["KINESPIKE_CACHE"] = scratch
        root = trees.class_folders(Path(scratch, "clips"), classes=4, clips=4)
        for name, (target, options) in METHODS.items():
            places = [f"--data.root={root}", f"--trainer.default_root_dir={scratch}/{len(rows)}"]
            steps = second_epoch([*options, *SMALL, *places, *others])
            counts = [len(step.operations) for step in steps]
            waits = Counter(wait for step in steps for wait in step.waits)
            usual = steps[0].operations
            # The first operation fetches the batch, whose packed size may vary.
            is_fixed = all(step.operations[1 : len(usual)] == usual[1:] for step in steps)
            rows.append(
                [
                    name,
                    statistics.median_low(counts),
                    target,
                    max(counts),
                    waits.total(),
                    "yes" if is_fixed else "no",
                ]
            )
            if given.list:
                print(name, *(operation for operation, _ in usual))
            if waits:
                print(f"{name} waits: {dict(waits)}")
    header = ["", "operations", "target", "with a health check", "host waits", "shapes fixed"]
    show("A training step", header, rows)


if __name__ == "__main__":
    main()
