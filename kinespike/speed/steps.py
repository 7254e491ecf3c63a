"""A training step (forward, backward, Adam) of our networks and the peers', with equal weights."""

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

from kinespike.speed.papers import gait_encoder, gesture_encoder
from kinespike.speed.peers import JellyNetwork, SnnTorchNetwork
from lightning_modules.encoder import Encoding
from lightning_modules.spiking.gpu.replay import Replay
from lightning_modules.spiking.neurons import NeuronName

OURS = "kinespike"
PEOPLE = 20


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

    def build(self, device: str) -> tuple[nn.Module, Tensor]:
        torch.manual_seed(0)
        is_gait = self.neuron == "gaitspike"
        shape = self.clips, self.steps, 1 if is_gait else 2, *self.size[::-1]
        active = (torch.rand(shape, device=device) < self.active).float()
        if is_gait:
            return gait_encoder(self.size, self.channels or (16, 32, 64), PEOPLE), active
        return gesture_encoder(neuron=self.neuron), active * torch.randint_like(active, 1, 4)


GAIT = Case("gaitspike", 64, 128, (64, 64))
GESTURE = Case("lif", 50, 16, (128, 128))


class Contender(NamedTuple):
    name: str
    make: Callable[[], Any]
    frames: Tensor
    clips: int
    bf16: bool = False

    def step(self) -> Callable[[], None]:
        """A new network, and the function that trains it for one step."""
        _free_earlier_networks()
        device = self.frames.device
        network = self.make().to(device)
        optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
        labels = torch.arange(self.clips, device=device) % PEOPLE

        def step() -> None:
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16):
                output = network(self.frames)
            if isinstance(output, Encoding):
                output = output.output.sum(1) if output.output.dim() == 3 else output.output
            optimizer.zero_grad()
            F.cross_entropy(output.flatten(1).float(), labels).backward()
            optimizer.step()
            if hasattr(network, "rest"):
                network.rest()

        return step


def contenders(case: Case, device: str, compiled: bool = False) -> Iterator[Contender]:
    """Ours, and then each peer in each memory layout. On a GPU also in bf16, where it is fast."""
    ours, frames = case.build(device)
    fresh = partial(copy.deepcopy, ours)
    precisions = {"fp32": False}
    if device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        precisions["bf16"] = True
    for precision, bf16 in precisions.items():
        yield Contender(f"{OURS} {precision}", fresh, frames, case.clips, bf16)
        if device == "cuda":
            make = partial(_replayed, fresh)
            yield Contender(f"{OURS} {precision}, CUDA graphs", make, frames, case.clips, bf16)

    def peer(kind: Any, layout: torch.memory_format, *options: Any) -> Any:
        return kind(fresh(), *options).to(memory_format=layout)

    by_step = frames.transpose(0, 1).contiguous()
    channels_last = by_step.movedim(2, -1).contiguous().movedim(-1, 2)
    has_jelly = find_spec("spikingjelly") and case.neuron in ("lif", "gaitspike")
    for suffix, layout, inputs in (
        ("", torch.contiguous_format, by_step),
        (", channels last", torch.channels_last, channels_last),
    ):
        make = partial(peer, SnnTorchNetwork, layout)
        yield Contender(f"snnTorch{suffix}", make, inputs, case.clips)
        for precision, bf16 in precisions.items() if has_jelly else ():
            name = f"SpikingJelly {precision}{suffix}"
            make = partial(peer, JellyNetwork, layout, bf16)
            yield Contender(name, make, inputs, case.clips, bf16)
            if compiled and bf16 and suffix:
                yield Contender(
                    f"{name}, compiled", partial(_compiled, make), inputs, case.clips, bf16
                )


def _replayed(make: Callable[[], Any]) -> Any:
    encoder = make()
    encoder.network.replay = Replay(encoder.network.blocks)
    return encoder


def _compiled(make: Callable[[], Any]) -> Any:
    return torch.compile(make())


def _free_earlier_networks() -> None:
    snntorch.SpikingNeuron.instances.clear()
    gc.collect()
