"""What a back end is given, and what it gives back."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from lightning_modules.spiking.neurons import Neuron, Pool
from lightning_modules.spiking.norm import BatchNorm

# Up to here, the 9 * C_in inputs under a pixel and a constant fit one 32-wide Gram matrix.
MAX_GRAM_CHANNELS = 3


class Layer(NamedTuple):
    """A block's current parameters. Without ``weight``, the input is already the current."""

    weight: Tensor | None  # [C, C_in, 3, 3]
    bias: Tensor | None
    norm: BatchNorm | None
    neuron: Neuron
    decay: Tensor
    gain: Tensor
    pool: Pool


class Firing(NamedTuple):
    """A layer's answer."""

    output: Tensor  # [B, T, H, W, C], after pooling
    spike_counts: Tensor  # [B, C], over all steps and all neurons that reach the output


class Trace(NamedTuple):
    """All that a fused backward pass needs: one entry for each output, not for each neuron."""

    # The pool's winner's membrane minus the threshold, which keeps its sign in half precision.
    excess: Tensor
    # Bit q: the pool's neuron q fired. Bit 4 + q: position q won the pool.
    flags: Tensor
    # The derivative of ``excess`` by the decay, carried forward in time. Empty unless it is learnt.
    sensitivity: Tensor


class Fused(Protocol):
    """The module of a fused back end."""

    def compute_dtype(self, device: torch.device) -> torch.dtype:
        """The type of the images that the kernels take and give."""

    def run(self, inputs: Tensor, layer: Layer) -> Firing:
        """Run ``layer`` on ``[B, T, H, W, C]``."""


def has_small_patches(inputs: Tensor) -> bool:
    """Whether these are frames of so few channels that their convolution need never be stored."""
    return inputs.size(-1) <= MAX_GRAM_CHANNELS and not inputs.requires_grad
