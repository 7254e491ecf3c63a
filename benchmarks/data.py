"""Preparing, reopening and converting full-size data, and starting up, each as its own process.

python -m benchmarks.data SCRATCH [--times 10]

SCRATCH needs 6 GB for each --times.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import show
from datamodules.simulator.body import Person
from datamodules.simulator.camera import Camera, film
from datamodules.simulator.clothes import Outfit, dress
from datamodules.simulator.walking import walk
from tests.trees import blob, parent_made, write_gait_text, write_video

PROGRAM = [sys.executable, "-m", "kinespike"]
OPEN = """
import sys, time
from datamodules.gait import DvsGait
start = time.perf_counter()
DvsGait(root=sys.argv[1]).setup("fit")
print(time.perf_counter() - start)
"""
VIDEOS, FRAMES = 66, 100


def run(command: list[object]) -> tuple[float, float, str]:
    """Seconds, the peak of all its processes' resident GB together, and its output."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        peak = max(peak, _resident_kb(process.pid))
        time.sleep(0.02)
    output, _ = process.communicate()
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6, output


def _resident_kb(pid: int) -> int:
    try:
        children = [
            int(child)
            for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()
        ]
        return 4 * int(Path(f"/proc/{pid}/statm").read_text().split()[1]) + sum(
            map(_resident_kb, children)
        )
    except OSError:
        return 0


def gait_tree(root: Path, files: int) -> Path:
    for number in range(files):
        split, person, name = "train" if number % 2 else "test", number // 2 % 20, number // 40
        original = root / "originals" / f"{person}.txt"
        if not original.exists():
            write_gait_text(original, blob(person, 0, 50_000, 4_000_000))
        path = parent_made(
            root / "DVS128-Gait-Day" / "origin" / split / str(person) / f"{name}.txt"
        )
        if not path.exists():
            # The store parses each content once, so every file gets a last event of its own.
            path.write_bytes(original.read_bytes() + f"{97_000_000 + number} 0 0 1\n".encode())
    return root / "DVS128-Gait-Day"


def videos(root: Path) -> Path:
    """Simulated walks at 320x240, with a camera's grain."""
    from PIL import Image

    for number in range(VIDEOS):
        rng, person = np.random.default_rng(number), Person.numbered(number, 0)
        body = dress(person, walk(person, np.arange(FRAMES) / 25, rng), Outfit.drawn(rng))
        images = film(body, Camera(4, 1, 0, 90), rng)
        frames = [
            np.asarray(Image.fromarray((255 * image).astype(np.uint8)).resize((320, 240)))
            + rng.integers(0, 5, (240, 320), np.uint8)
            for image in images
        ]
        write_video(root / f"001-nm-{number // 11 + 1:02}-{number % 11 * 18:03}.avi", frames)
    return root


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--times", type=int, default=1, help="the size, in DVS128-Gaits")
    given = parser.parse_args()
    os.environ["KINESPIKE_CACHE"] = str(given.scratch / f"cache-{time.time_ns()}")
    files = 4000 * given.times
    tree = gait_tree(given.scratch / f"gait-{given.times}", files)

    rows: list[list[object]] = []
    for name in (f"prepare {files:,} text files of 50,000 events", "reopen them"):
        _, memory, seconds = run([sys.executable, "-c", OPEN, tree])
        rows.append([name, f"{float(seconds):.2f}", f"{memory:.2f}"])
    if given.times == 1:
        seconds, memory, _ = run(
            [
                *PROGRAM,
                "convert",
                videos(given.scratch / "videos"),
                os.environ["KINESPIKE_CACHE"] + "/events",
            ]
        )
        rows.append(
            [
                f"convert {VIDEOS} videos of 320x240: "
                f"{VIDEOS * FRAMES / seconds:.0f} frames a second",
                f"{seconds:.2f}",
                f"{memory:.2f}",
            ]
        )
        for name, options in {
            "--help": ["--help"],
            "inspect one file": ["inspect", tree / "origin/test/0/0.txt"],
        }.items():
            seconds, memory, _ = run([*PROGRAM, *options])
            rows.append([name, f"{seconds:.2f}", f"{memory:.2f}"])
    show("Data", ["", "seconds", "peak GB"], rows)


if __name__ == "__main__":
    main()
