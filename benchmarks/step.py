"""A training step (forward, backward, Adam) beside the peers, in one process.

python -m benchmarks.step            the papers' sizes, on the GPU if there is one
python -m benchmarks.step --wide     every neuron, odd sizes, batch 1, T from 5 to 256
"""

import argparse
import statistics
from collections import defaultdict

import torch

from benchmarks.timing import show
from kinespike.speed.steps import GAIT, GESTURE, OURS, Case, contenders
from kinespike.speed.timing import median_seconds, peak_bytes

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

PAPERS = {
    "cuda": [GAIT, GESTURE, GAIT._replace(size=(120, 160), channels=(8, 16, 24))],
    "cpu": [GAIT._replace(clips=8), GESTURE._replace(clips=6)],
}
WIDE = [
    *(Case(neuron, 4, 8, (75, 61)) for neuron in ("if", "lif", "plif", "liaf")),
    Case("lif", 1, 5, (33, 47)),
    Case("lif", 1, 256, (32, 32)),
    Case("lif", 4, 6, (64, 64), active=0.6),
    Case("gaitspike", 1, 5, (64, 64)),
    Case("gaitspike", 1, 256, (57, 43)),
    Case("gaitspike", 80, 12, (35, 35), active=0.4),
    Case("gaitspike", 2, 128, (120, 160), channels=(8, 16, 24)),
]


def measure(case: Case, wide: bool) -> dict[str, tuple[float, float]]:
    """Each contender's milliseconds and, for the papers' sizes, MiB."""
    rounds, repeats, warmups = (1, 20, 4) if DEVICE == "cuda" else (5, 5 if wide else 3, 2)
    times, memory = defaultdict(list), defaultdict(float)
    for turn in range(rounds):  # in rounds, so that a busy spell of the machine slows all alike
        for contender in contenders(case, DEVICE, compiled=True):
            if wide and DEVICE == "cpu" and contender.name.startswith("SpikingJelly"):
                continue  # on a CPU it is slower than snnTorch
            try:
                step = contender.step()
                times[contender.name].append(1e3 * median_seconds(step, repeats, warmups))
                if not (wide or turn):
                    memory[contender.name] = peak_bytes(step, DEVICE) / 2**20
            except torch.OutOfMemoryError:
                print(f"{case}: {contender.name} ran out of memory")
            step = None
    return {name: (statistics.median(ms), memory[name]) for name, ms in times.items() if ms}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--wide", action="store_true")
    wide = parser.parse_args().wide
    torch.backends.cudnn.benchmark = True
    summary: list[list[object]] = []
    for case in WIDE if wide else PAPERS[DEVICE]:
        results = measure(case, wide)
        ours = min(ms for name, (ms, _) in results.items() if name.startswith(OURS))
        peer = min(ms for name, (ms, _) in results.items() if not name.startswith(OURS))
        summary.append([case, f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.1f}x"])
        if not wide:
            rows: list[list[object]] = [
                [name, f"{ms:.1f}", f"{mib:.0f}", f"{ms / ours:.1f}x"]
                for name, (ms, mib) in results.items()
            ]
            show(str(case), ["", "ms", "MiB", "time over ours"], rows)
    show(
        f"A training step on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'the CPU'}",
        ["", "ours, ms", "best peer, ms", "ratio"],
        summary,
    )


if __name__ == "__main__":
    main()
