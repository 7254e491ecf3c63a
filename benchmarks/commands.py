"""Each command from start to end, as a process of its own, on simulated people of two sizes.

python -m benchmarks.commands [--times 4]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import median_seconds, show
from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk

QUIET = ["--trainer.enable_progress_bar=false"]
CLASSES, CLIPS = 10, 8
REPEATS = 3  # of the short commands, which follow a first run


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def seconds(*arguments: object) -> str:
    return f"{median_seconds(lambda: python('-m', 'kinespike', *arguments), 1, 0):.1f}"


def recognize_over_torch(recognizer: Path, clip: Path) -> list[str]:
    ours = median_seconds(lambda: python("-m", "kinespike", "recognize", recognizer, clip), REPEATS)
    bare = median_seconds(lambda: python("-c", "import torch"), REPEATS, 0)
    return [f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.2f}x"]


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


def time_commands(folder: Path, root: Path, kind: str, sweeps: bool) -> list[str]:
    setting = [f"--config=folder_{kind}", f"--config=tuned_{kind}", f"--data.root={root}"]
    brief = [*setting, *QUIET, "--trainer.max_epochs=1", "--data.val_fraction=0.2"]
    checkpoint, out = f"--ckpt_path={folder}/fit/checkpoints/best.ckpt", folder / "names.ksr"
    return [
        seconds("fit", *brief, f"--trainer.default_root_dir={folder}/fit"),
        seconds("test", checkpoint, *QUIET, f"--trainer.default_root_dir={folder}/test"),
        seconds("enroll", checkpoint, "--examples", root, "--out", out),
        seconds("sweep", "time_bins", "--count=2", *brief, f"--out={folder}/sweep")
        if sweeps
        else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--times", type=int, default=4, help="the larger set over the smaller")
    sizes = CLIPS, CLIPS * parser.parse_args().times
    rows: list[list[object]] = []
    starts: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KINESPIKE_CACHE"] = scratch
        for kind in ("few_shot", "identity"):
            for clips in sizes:
                root = Path(scratch, f"{kind}{clips}")
                write_clips(root, kind, clips)
                folder = root.with_suffix(".runs")
                times = time_commands(folder, root, kind, sweeps=clips == CLIPS)
                rows.append([f"tuned_{kind}", CLASSES * clips, *times])
                print(*rows[-1], file=sys.stderr)
            times = recognize_over_torch(folder / "names.ksr", root / "0/0.npz")
            starts.append([f"tuned_{kind}", *times])
    header = ["overlay", "clips", "fit, one epoch", "test", "enroll all", "sweep of 2"]
    show("Seconds", header, rows)
    show("Seconds for one clip", ["overlay", "recognize", "import torch", "ratio"], starts)


if __name__ == "__main__":
    main()
