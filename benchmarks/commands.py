"""Each command from start to end, as a process of its own, on simulated people of two sizes.

python -m benchmarks.commands [--times 10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import show
from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk

QUIET = ["--trainer.enable_progress_bar=false"]
CLASSES, CLIPS = 10, 8


def seconds(*arguments: object) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "kinespike", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return f"{time.perf_counter() - start:.1f}"


def write_clips(root: Path, kind: str, clips: int) -> None:
    for label in range(CLASSES):
        (root / str(label)).mkdir(parents=True)
        for take in range(clips):
            source = (
                SimulatedGesture(gesture=label, person=take)
                if kind == "few_shot"
                else SimulatedWalk(person=label, take=take)
            )
            events = source.read().events
            np.savez(root / f"{label}/{take}", **{name: events[name] for name in "txyp"})


def time_commands(folder: Path, root: Path, kind: str) -> list[str]:
    setting = [f"--config=folder_{kind}", f"--config=tuned_{kind}", f"--data.root={root}"]
    brief = [*setting, *QUIET, "--trainer.max_epochs=1", "--data.val_fraction=0.2"]
    checkpoint, out = f"--ckpt_path={folder}/fit/checkpoints/best.ckpt", folder / "names.ksr"
    return [
        seconds("fit", *brief, f"--trainer.default_root_dir={folder}/fit"),
        seconds("test", checkpoint, *QUIET, f"--trainer.default_root_dir={folder}/test"),
        seconds("enroll", checkpoint, "--examples", root, "--out", out),
        seconds("recognize", out, root / "0/0.npz"),
        seconds("sweep", "time_bins", "--count=2", *brief, f"--out={folder}/sweep"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--times", type=int, default=10, help="the larger set over the smaller")
    sizes = CLIPS, CLIPS * parser.parse_args().times
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KINESPIKE_CACHE"] = scratch
        for kind in ("few_shot", "identity"):
            for clips in sizes:
                root = Path(scratch, f"{kind}{clips}")
                write_clips(root, kind, clips)
                times = time_commands(root.with_suffix(".runs"), root, kind)
                rows.append([f"tuned_{kind}", CLASSES * clips, *times])
                print(*rows[-1], file=sys.stderr)
    header = ["overlay", "clips", "fit, one epoch", "test", "enroll all", "recognize", "sweep of 2"]
    show("Seconds", header, rows)


if __name__ == "__main__":
    main()
