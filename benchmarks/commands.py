"""Each command from start to end, as a process of its own, on simulated people of two sizes.

python -m benchmarks.commands [--times 4]
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import median_seconds, show
from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk

QUIET = ["--trainer.enable_progress_bar=false"]
SCORING = "validate", "test", "predict"
CLASSES, CLIPS = 10, 8
REPEATS = 5  # of the short commands, which follow a first run


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def seconds(*arguments: object) -> str:
    return f"{median_seconds(lambda: python('-m', 'kinespike', *arguments), 1, 0):.1f}"


def recognize_over_torch(recognizer: Path, clip: Path) -> list[str]:
    """In turns, so that a busy spell of the machine slows both alike."""
    programs = ["-m", "kinespike", "recognize", recognizer, clip], ["-c", "import torch"]
    turns = [
        [median_seconds(partial(python, *words), 1, 0) for words in programs]
        for _ in range(REPEATS)
    ]
    ours, bare = np.median(turns, 0)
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


def time_commands(folder: Path, root: Path, kind: str, has_trials: bool) -> dict[str, str]:
    setting = [f"--config=folder_{kind}", f"--config=tuned_{kind}", f"--data.root={root}"]
    brief = [*setting, *QUIET, "--trainer.max_epochs=1", "--data.val_fraction=0.2"]
    checkpoint, names = f"--ckpt_path={folder}/fit/checkpoints/best.ckpt", folder / "names.ksr"
    into = f"--trainer.default_root_dir={folder}"
    commands: dict[str, list[object]] = {
        "inspect, all clips": ["inspect", root],
        "fit, one epoch": ["fit", *brief, f"{into}/fit"],
        **{name: [name, checkpoint, *QUIET, f"{into}/{name}"] for name in SCORING},
        "compare": ["compare", folder / "fit", folder / "test", "--out", folder / "compare"],
        "export, ONNX": ["export", checkpoint, "--out", folder / "network.onnx"],
        "enroll, all clips": ["enroll", checkpoint, "--examples", root, "--out", names],
        "recognize, all clips": ["recognize", names, *root.rglob("*.npz")],
    }
    if has_trials:
        commands["sweep of 2"] = [
            "sweep",
            "time_bins",
            "--count=2",
            *brief,
            f"--out={folder}/sweep",
        ]
    return {name: seconds(*words) for name, words in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--times", type=int, default=4, help="the larger set over the smaller")
    sizes = CLIPS, CLIPS * parser.parse_args().times
    columns: dict[str, dict[str, str]] = {}
    starts: list[list[object]] = []
    for package in ("datamodules", "kinespike", "lightning_modules"):  # as pip does on installing
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KINESPIKE_CACHE"] = scratch
        for kind in ("few_shot", "identity"):
            for clips in sizes:
                root = Path(scratch, f"{kind}{clips}")
                write_clips(root, kind, clips)
                folder = root.with_suffix(".runs")
                name = f"tuned_{kind}, {CLASSES * clips} clips"
                columns[name] = time_commands(folder, root, kind, has_trials=clips == CLIPS)
                print(name, columns[name], file=sys.stderr)
            times = recognize_over_torch(folder / "names.ksr", root / "0/0.npz")
            starts.append([f"tuned_{kind}", *times])
    rows: list[list[object]] = [
        [command, *(column.get(command, "") for column in columns.values())]
        for command in next(iter(columns.values()))
    ]
    show("Seconds", ["", *columns], rows)
    show("Seconds for one clip", ["overlay", "recognize", "import torch", "ratio"], starts)


if __name__ == "__main__":
    main()
