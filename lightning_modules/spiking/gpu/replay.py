"""Blocks in training as two CUDA graphs, forward and backward: one launch each, not dozens.

A graph repeats its kernels on the same memory, and runs no Python. So it is only for blocks whose
code is ours, it holds only while `_conditions` stay the same, and what leaves it is a copy.
"""

from collections.abc import Hashable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from lightning_modules.spiking import backends, dense
from lightning_modules.spiking.block import SpikingConv
from lightning_modules.spiking.norm import BatchNorm

OUR_MODULES = nn.Sequential, SpikingConv, nn.Conv2d, BatchNorm
PLAIN_STEPS = 2  # these compile and check the kernels, and let cuDNN search
# A graph keeps its memory, so testing needs as much again. Large steps gain nothing anyway.
MOST_SAVED = 1 / 6  # of the free memory, by a forward pass


class Replay:
    """Calls the blocks or, once like calls have come a few times in a row, replays them."""

    def __init__(self, blocks: nn.Sequential) -> None:
        self.blocks = blocks
        self.graphs: Graphs | None = None
        self._latest: Hashable = None
        self._repeats = self._saved_bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self.blocks,)

    def __call__(self, frames: Tensor) -> Tensor:
        conditions = _conditions(self.blocks, frames)
        if conditions is None:
            return self.blocks(frames)
        self._repeats = self._repeats + 1 if conditions == self._latest else 0
        self._latest = conditions
        if self.graphs and self.graphs.conditions == conditions:
            return self.graphs(frames)
        if self._repeats == PLAIN_STEPS and self._saved_bytes < MOST_SAVED * _free_bytes(frames):
            self.graphs = Graphs(self.blocks, frames, conditions)
            return self.graphs(frames)
        before = torch.cuda.memory_allocated(frames.device)
        output = self.blocks(frames)
        self._saved_bytes = torch.cuda.memory_allocated(frames.device) - before
        return output


class Graphs:
    """The two graphs, and the memory that they read and write. Capturing runs no kernel."""

    def __init__(self, blocks: nn.Sequential, frames: Tensor, conditions: Hashable) -> None:
        self.blocks = blocks
        self.layers = [each for each in blocks.modules() if isinstance(each, SpikingConv)]
        self.conditions, self.forward_passes = conditions, 0
        named = {name: each for name, each in blocks.named_parameters() if each.requires_grad}
        self.parameters = list(named.values())
        # Autograd ties the parameters themselves to the training's stream, which cannot capture.
        aliases = {name: each.detach().requires_grad_() for name, each in named.items()}
        # As the first block wants them, so that the one copy also converts them.
        dtype = backends.fused_backend(frames.device).compute_dtype(frames.device)
        self.frames = frames.new_empty(frames.movedim(2, -1).shape, dtype=dtype).movedim(-1, 2)
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()

        with torch.cuda.device(frames.device):
            stream = torch.cuda.Stream()
            with _capturing(self.forward, None, stream):
                output = torch.func.functional_call(blocks, aliases, self.frames)
                self.spike_counts = torch.cat([each.spike_counts for each in self.layers], 1)
            self.output, self.by_output = output.detach(), torch.empty_like(output)
            with (
                _capturing(self.backward, self.forward.pool(), stream),
                torch.autocast(frames.device.type, enabled=False),
            ):
                gradients = torch.autograd.grad(output, list(aliases.values()), self.by_output)
                self.by_parameters = torch.cat([each.flatten() for each in gradients])
        self.channels = [each.spike_counts.size(1) for each in self.layers]
        self.updates = [each.updates for each in self.layers]

    def __call__(self, frames: Tensor) -> Tensor:
        output = _Replayed.apply(self, frames, *self.parameters)
        counts = self.spike_counts.clone().split(self.channels, 1)
        for block, spike_counts, updates in zip(self.layers, counts, self.updates, strict=True):
            block.spike_counts, block.updates = spike_counts, updates
        return output

    def run_forward(self, frames: Tensor) -> None:
        self.frames.copy_(frames)
        self.forward.replay()
        self.forward_passes += 1

    def repeat_forward(self, frames: Tensor) -> None:
        """Without the norms' counting the batch again."""
        kept = [buffer.clone() for buffer in self.blocks.buffers()]
        self.run_forward(frames)
        for buffer, values in zip(self.blocks.buffers(), kept, strict=True):
            buffer.data.copy_(values)

    def run_backward(self, by_output: Tensor) -> list[Tensor]:
        self.by_output.copy_(by_output)
        self.backward.replay()
        parts = self.by_parameters.clone().split([each.numel() for each in self.parameters])
        return [part.view(each.shape) for part, each in zip(parts, self.parameters, strict=True)]


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphs: Graphs, frames: Tensor, *parameters: Tensor) -> Tensor:
        graphs.run_forward(frames)
        ctx.graphs, ctx.number = graphs, graphs.forward_passes
        ctx.save_for_backward(frames, *parameters)  # autograd checks that they do not change
        return graphs.output.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_output: Tensor) -> tuple[Tensor | None, ...]:
        frames, *_ = ctx.saved_tensors
        # Another forward pass, or an earlier backward one, has written over what this one needs.
        if ctx.number != ctx.graphs.forward_passes:
            ctx.graphs.repeat_forward(frames)
        ctx.number = None
        return None, None, *ctx.graphs.run_backward(by_output)


def _conditions(blocks: nn.Sequential, frames: Tensor) -> Hashable:
    """All that a graph takes for granted, or None if this call must run in Python."""
    if torch.compiler.is_compiling() or not torch.is_grad_enabled() or frames.requires_grad:
        return None
    modules, parameters = list(blocks.modules()), list(blocks.parameters())
    if (
        dist.is_initialized()  # graphs have not run among several GPUs
        or not all(_is_plain(module, frames.device) for module in modules)
        or not any(each.requires_grad for each in parameters)
        or torch.cuda.is_current_stream_capturing()
    ):
        return None
    return (
        frames.shape,
        backends.fused_backend(frames.device).compute_dtype(frames.device),
        dense.allows_tf32(),
        tuple((each.neuron, each.pool) for each in modules if isinstance(each, SpikingConv)),
        tuple(each.data_ptr() for each in blocks.buffers()),
        tuple((id(each), each.data_ptr(), each.requires_grad) for each in parameters),
    )


def _is_plain(module: nn.Module, device: torch.device) -> bool:
    hooks = (
        module._forward_hooks,
        module._forward_pre_hooks,
        module._backward_hooks,
        module._backward_pre_hooks,
    )
    if isinstance(module, SpikingConv) and not (
        module.is_plain_3x3 and backends.backend_name(device, module.backend) == "Triton"
    ):
        return False
    return type(module) in OUR_MODULES and module.training and not any(hooks)


def _capturing(graph: torch.cuda.CUDAGraph, pool: Any, stream: torch.cuda.Stream) -> Any:
    """A loader's thread goes on pinning memory meanwhile, which by default would end a capture."""
    return torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local")


def _free_bytes(frames: Tensor) -> int:
    unused = torch.cuda.memory_reserved(frames.device) - torch.cuda.memory_allocated(frames.device)
    return torch.cuda.mem_get_info(frames.device)[0] + unused
