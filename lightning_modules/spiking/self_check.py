"""Before a GPU's kernels first serve, they must agree with the reference on a tiny block.

The block's numbers are small multiples of 1/8, which every precision holds exactly, so its spikes
must be equal. A batch's statistics would round, so the norm's training is checked on a second
block, whose neurons pass their currents on.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from datamodules.errors import require
from lightning_modules.spiking import dense, reference
from lightning_modules.spiking.gpu.toolchain import WAY_OUT
from lightning_modules.spiking.layer import Firing, Fused, Layer, has_small_patches
from lightning_modules.spiking.neurons import NEURONS, Neuron, Pool
from lightning_modules.spiking.norm import BatchNorm

CLIP_SHAPE = (2, 4, 5, 7)  # B, T, H, W: odd sides leave an edge for the pool to drop
MOST_CHANNELS = 64  # more only repeat the same tile
# How far a value that is rounded on its way may be off, as a share of the largest of its kind.
TOLERANCE = {torch.float32: 0.005, torch.float16: 0.01, torch.bfloat16: 0.04}
DEVIATION = 1024.0  # a power of two, beside whose square the norm's epsilon rounds away
HEADROOM = 16.0  # a bias that keeps every normalised current above zero


class Variant(NamedTuple):
    """What decides which code the kernels run, apart from the size of the images."""

    device: torch.device
    dtype: torch.dtype
    tf32: bool
    neuron: Neuron
    pool: Pool
    has_norm: bool
    in_channels: int  # of a convolution within the kernel; 0 if it is given currents
    channels: int


_passed: set[Variant] = set()


def require_correct(kernels: Fused, inputs: Tensor, layer: Layer) -> None:
    """Check the kernels that ``layer`` needs on this device, unless they have passed before."""
    convolves = layer.weight is not None and has_small_patches(inputs)
    channels = inputs.size(-1) if layer.weight is None else len(layer.weight)
    variant = Variant(
        inputs.device,
        kernels.compute_dtype(inputs.device),
        dense.allows_tf32(),
        layer.neuron,
        layer.pool,
        has_norm=layer.norm is not None,
        in_channels=inputs.size(-1) if convolves else 0,
        channels=min(channels, MOST_CHANNELS),
    )
    if variant not in _passed:
        wrong = first_mismatch(kernels, variant)
        require(
            wrong is None,
            f"the Triton kernels give wrong {wrong} on {variant.device} in {variant.dtype}: "
            f"update the GPU's driver and PyTorch, or {WAY_OUT}",
        )
        _passed.add(variant)


def first_mismatch(kernels: Fused, variant: Variant) -> str | None:
    """What the kernels get wrong, if anything. Autocast must be on as the variant's type needs."""
    # The caller may be testing, or within activation checkpointing, which counts saved tensors.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        saved_tensors_hooks(Tensor.detach, lambda saved: saved),
    ):
        comparisons = _compare(kernels, variant, trains_norm=False)
        if variant.has_norm:
            passing_on = variant._replace(neuron=NEURONS["relu"], pool=Pool.NONE)
            comparisons += _compare(kernels, passing_on, trains_norm=True)
    for name, found, expected, tolerance in comparisons:
        error = (found.detach().cpu().float() - expected.detach().float()).abs().max()
        if not error <= tolerance * expected.detach().abs().max():
            return name
    return None


class Comparison(NamedTuple):
    name: str
    found: Tensor
    expected: Tensor
    tolerance: float = 0.0


class _OwnNorm(BatchNorm):
    spans_ranks = False  # the other ranks may not be checking


def _compare(kernels: Fused, variant: Variant, trains_norm: bool) -> list[Comparison]:
    inputs, layer = _tiny_block(variant, variant.device, trains_norm)
    firings = [kernels.run(inputs, layer)]
    if not trains_norm:
        with torch.no_grad():
            firings.append(kernels.run(inputs, layer))
    gradients = _gradients(firings[0], inputs, layer)

    inputs, truth = _tiny_block(variant, torch.device("cpu"), trains_norm)
    with torch.autocast("cpu", enabled=False):
        expected = reference.run(inputs, truth)
        expected_gradients = _gradients(expected, inputs, truth)

    tolerance = TOLERANCE[variant.dtype]
    comparisons = []
    if layer.norm is not None and truth.norm is not None:
        for pair in zip(layer.norm.buffers(), truth.norm.buffers(), strict=True):
            comparisons.append(Comparison("statistics", *pair, TOLERANCE[torch.float32]))
    for output, spike_counts in firings:
        comparisons += [
            Comparison("spikes", output > 0, (expected.output > 0).float()),
            Comparison("outputs", output, expected.output, tolerance),
            Comparison("spike counts", spike_counts, expected.spike_counts),
        ]
    for pair in zip(gradients, expected_gradients, strict=True):
        comparisons.append(Comparison("gradients", *pair, tolerance))
    return comparisons


def _tiny_block(variant: Variant, device: torch.device, trains_norm: bool) -> tuple[Tensor, Layer]:
    neuron, channels = variant.neuron, variant.channels
    inputs = _source(variant).to(device).requires_grad_(not variant.in_channels)
    weight = bias = norm = None
    if variant.in_channels:
        weight = _eighths(-4, 8, channels, variant.in_channels, 3, 3).to(device).requires_grad_()
    if variant.has_norm:
        norm = _tiny_norm(channels, trains_norm).to(device)
    else:
        bias = _eighths(0, 4, channels).to(device).requires_grad_()
    decay, gain = (torch.full((), 0.5, dtype=torch.float32, device=device) for _ in range(2))
    return inputs, Layer(
        weight,
        bias,
        norm,
        replace(neuron, threshold=1.0 if neuron.threshold else 0.0),
        decay.requires_grad_(neuron.learns_decay),
        gain.requires_grad_(neuron.learns_decay),
        variant.pool,
    )


def _tiny_norm(channels: int, training: bool) -> BatchNorm:
    norm = _OwnNorm(channels).float().train(training)
    weight, bias, mean = _eighths(1, 2, 3, channels)
    if training:
        norm.weight.data, norm.bias.data = 4 * weight, bias + HEADROOM
    else:
        norm.weight.data, norm.bias.data = 4 * weight * DEVIATION, bias
        norm.running_mean, norm.running_var = mean, torch.full_like(mean, DEVIATION**2)
    return norm


def _source(variant: Variant) -> Tensor:
    """Binary frames, or currents."""
    if variant.in_channels:
        return (_eighths(0, 8, *CLIP_SHAPE, variant.in_channels) > 0.5).float()
    return _eighths(-8, 24, *CLIP_SHAPE, variant.channels)


def _gradients(firing: Firing, inputs: Tensor, layer: Layer) -> tuple[Tensor, ...]:
    leaves = inputs, layer.weight, layer.bias, layer.decay, layer.gain
    wanted = [leaf for leaf in leaves if leaf is not None and leaf.requires_grad]
    wanted += layer.norm.parameters() if layer.norm else []
    by_output = _eighths(1, 8, *firing.output.shape).to(firing.output)
    return torch.autograd.grad(firing.output, wanted, by_output)


def _eighths(least: int, most: int, *shape: int) -> Tensor:
    """The same numbers each time, drawn without touching any global generator."""
    numerators = np.random.default_rng(shape).integers(least, most, shape, endpoint=True)
    return torch.from_numpy(numerators).float() / 8
