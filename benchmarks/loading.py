"""How long one core takes to load the papers' training batches, beside another checkout.

python -m benchmarks.loading [OTHER_CHECKOUT]

The clips are simulated, at the real ones' length and rate, but fewer. They take 2 GB in the
temporary folder. The exit status is 1 if the two checkouts' frames differ.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import show
from datamodules.events.casia import SENSOR_SIZE, VIEWS
from kinespike.speed.loaders import circling_patch
from tests import trees

ROOT = Path(__file__).parents[1]
# Each config's folder, and the clips that it trains on in the real dataset, before validation's.
CONFIGS = {
    "gesture": ("gestures", 588),
    "gesture_11": ("gestures", 1077),
    "casia_b": ("walks", 5456),
}
USERS = [*range(1, 11), 24]
GESTURE_US, GESTURE_HZ = 6_000_000, (30_000, 80_000)
WALK_US, WALK_HZ = 4_000_000, 125_000


def write_gestures(root: Path, rng: np.random.Generator) -> None:
    """As tonic's copy of DVS128 Gesture."""
    for user, label in product(USERS, range(11)):
        events = circling_patch(GESTURE_US, int(rng.uniform(*GESTURE_HZ)), (128, 128), rng)
        table = np.stack([events["x"], events["y"], events["p"], events["t"] / 1000], 1, dtype="f4")
        folder = root / f"ibmGesture{'Train' if user < 24 else 'Test'}" / f"user{user:02}_lab"
        np.save(trees.parent_made(folder / f"{label}.npy"), table)


def write_walks(root: Path, rng: np.random.Generator) -> None:
    """As CASIA-B, converted. A fifth walk is there to test on."""
    training = product((1, 2), range(1, 5), VIEWS[:9])
    for subject, take, view in [*training, (1, 5, 0)]:
        events = circling_patch(WALK_US, WALK_HZ, SENSOR_SIZE, rng)
        trees.write_npz(root / f"{subject:03}-nm-{take:02}-{view:03}.npz", events)


def measure(checkout: Path, scratch: Path) -> dict[str, Any]:
    """In a process of its own, which imports that checkout's data modules."""
    jobs = {name: [str(scratch / folder), clips] for name, (folder, clips) in CONFIGS.items()}
    with tempfile.TemporaryDirectory(dir=scratch) as cache:
        settings = {"PYTHONPATH": str(checkout), "KINESPIKE_CACHE": cache, "PL_GLOBAL_SEED": "0"}
        one_core = dict.fromkeys(("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1")
        output = subprocess.check_output(
            [sys.executable, "-P", ROOT / "benchmarks/loading_process.py", json.dumps(jobs)],
            cwd=checkout,
            env=os.environ | settings | one_core,
        )
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("other", type=Path, nargs="?", metavar="OTHER_CHECKOUT")
    other = parser.parse_args().other
    if other and not (other / "datamodules").is_dir():
        parser.error(f"{other} is not a checkout of kinespike")
    with tempfile.TemporaryDirectory() as folder:
        scratch, rng = Path(folder), np.random.default_rng(0)
        write_gestures(scratch / "gestures", rng)
        write_walks(scratch / "walks", rng)
        ours = measure(ROOT, scratch)
        theirs = measure(other.resolve(), scratch) if other else {}

    header = ["", "first epoch, ms", "later epochs, ms"]
    rows = [[name, f"{own['first']:.1f}", f"{own['later']:.1f}"] for name, own in ours.items()]
    if theirs:
        header += ["the other's later epochs, ms", "same frames"]
        for row, own, found in zip(rows, ours.values(), theirs.values(), strict=True):
            row.append(f"{found['later']:.0f} ({found['later'] / own['later']:.1f}x)")
            row.append("yes" if own["frames"] == found["frames"] else "no")
    show("Loading a training batch", header, rows)
    sys.exit(any(row[-1] == "no" for row in rows))


if __name__ == "__main__":
    main()
