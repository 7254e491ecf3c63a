"""A training step (forward, backward, Adam) beside the peers, in one process.

python -m benchmarks.step            the papers' sizes, on the GPU if there is one
python -m benchmarks.step --wide     every neuron, odd sizes, batch 1, T from 5 to 256
"""

import argparse
import copy
import gc
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import snntorch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.papers import gait_encoder, gesture_encoder
from benchmarks.peers import JellyNetwork, SnnTorchNetwork
from benchmarks.timing import median_seconds, peak_bytes, show
from lightning_modules.encoder import Encoding
from lightning_modules.spiking.neurons import NeuronName

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Case(NamedTuple):
    neuron: NeuronName  # gaitspike means the gait network
    clips: int
    steps: int
    size: tuple[int, int]
    active: float = 0.05
    channels: tuple[int, ...] = ()

    def __str__(self) -> str:
        name = "gait" if self.neuron == "gaitspike" else f"gesture {self.neuron}"
        size = "x".join(map(str, self.size))
        return f"{name}, batch {self.clips}, T={self.steps}, {size}, {self.active:.0%} active"

    def build(self) -> tuple[nn.Module, Tensor]:
        torch.manual_seed(0)
        is_gait = self.neuron == "gaitspike"
        active = (
            torch.rand(self.clips, self.steps, 2 - is_gait, *self.size[::-1], device=DEVICE)
            < self.active
        )
        if is_gait:
            return gait_encoder(self.size, self.channels or (16, 32, 64), 20), active.float()
        return gesture_encoder(neuron=self.neuron), active * torch.randint_like(
            active, 1, 4, dtype=torch.float32
        )


PAPERS = {
    "cuda": [
        Case("gaitspike", 64, 128, (64, 64)),
        Case("lif", 50, 16, (128, 128)),
        Case("gaitspike", 64, 128, (120, 160), channels=(8, 16, 24)),
    ],
    "cpu": [Case("gaitspike", 8, 128, (64, 64)), Case("lif", 6, 16, (128, 128))],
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


def contenders(
    ours: nn.Module, frames: Tensor, with_jelly: bool
) -> Iterator[tuple[str, Callable[[], Any], Tensor, bool]]:
    """Each one's name, how to make it, its input, and whether it runs in bf16."""
    fresh = partial(copy.deepcopy, ours)
    by_step = frames.transpose(0, 1).contiguous()
    layouts = {
        "": (torch.contiguous_format, by_step),
        ", channels last": (
            torch.channels_last,
            by_step.movedim(2, -1).contiguous().movedim(-1, 2),
        ),
    }
    yield "kinespike fp32", fresh, frames, False
    if DEVICE == "cuda":
        yield "kinespike bf16", fresh, frames, True
    for suffix, (layout, inputs) in layouts.items():
        yield (
            f"snnTorch{suffix}",
            lambda layout=layout: SnnTorchNetwork(fresh()).to(memory_format=layout),
            inputs,
            False,
        )
        for bf16 in (False, True)[: with_jelly * (1 + (DEVICE == "cuda"))]:
            name = f"SpikingJelly {'bf16' if bf16 else 'fp32'}{suffix}"

            def make(layout: Any = layout, bf16: bool = bf16) -> Any:
                return JellyNetwork(fresh(), bf16).to(memory_format=layout)

            yield name, make, inputs, bf16
            if bf16 and suffix:
                yield f"{name}, compiled", lambda make=make: torch.compile(make()), inputs, bf16


def measure(network: Any, frames: Tensor, clips: int, bf16: bool) -> tuple[float, float]:
    optimizer = torch.optim.Adam(network.to(DEVICE).parameters(), 1e-4, fused=True)
    labels = torch.arange(clips, device=DEVICE) % 20

    def step() -> None:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=bf16):
            output = network(frames)
        if isinstance(output, Encoding):
            output = output.output.sum(1) if output.output.dim() == 3 else output.output
        logits = output.flatten(1)
        optimizer.zero_grad()
        F.cross_entropy(logits.float(), labels).backward()
        optimizer.step()
        if hasattr(network, "rest"):
            network.rest()

    repeats, warmups = (20, 4) if DEVICE == "cuda" else (5, 3)
    return 1e3 * median_seconds(step, repeats, warmups), peak_bytes(step, DEVICE) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--wide", action="store_true")
    wide = parser.parse_args().wide
    torch.backends.cudnn.benchmark = True
    summary: list[list[object]] = []
    for case in WIDE if wide else PAPERS[DEVICE]:
        results = {}
        with_jelly = (
            bool(find_spec("spikingjelly"))
            and case.neuron in ("lif", "gaitspike")
            and (DEVICE == "cuda" or not wide)
        )
        for name, make, frames, bf16 in contenders(*case.build(), with_jelly):
            try:
                results[name] = measure(make(), frames, case.clips, bf16)
            except torch.OutOfMemoryError:
                print(f"{case}: {name} ran out of memory")
            snntorch.SpikingNeuron.instances.clear()
            gc.collect()
        ours = min(result[0] for name, result in results.items() if name.startswith("kinespike"))
        peer = min(
            result[0] for name, result in results.items() if not name.startswith("kinespike")
        )
        summary.append([case, f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.1f}x"])
        if not wide:
            show(
                str(case),
                ["", "ms", "MiB", "time over ours"],
                [
                    [name, f"{ms:.1f}", f"{mib:.0f}", f"{ms / ours:.1f}x"]
                    for name, (ms, mib) in results.items()
                ],
            )
    show(
        f"A training step on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'the CPU'}",
        ["", "ours, ms", "best peer, ms", "ratio"],
        summary,
    )


if __name__ == "__main__":
    main()
