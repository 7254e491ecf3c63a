"""Before a GPU's kernels first serve, they must agree with the reference on a tiny block.

The block's numbers are small multiples of 1/8, which every precision holds exactly, so its spikes
must be equal. It has no `BatchNorm`, which would round, and would wait for the other ranks: the
norm's kernels are checked on their own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from datamodules.errors import require
from lightning_modules.spiking import dense, fused, reference
from lightning_modules.spiking.layer import Firing, Layer
from lightning_modules.spiking.neurons import Neuron, Pool

WAY_OUT = "pass --model.backend snntorch, which is slower"

CLIP_SHAPE = (2, 4, 5, 7)  # B, T, H, W: odd sides leave an edge for the pool to drop
MOST_CHANNELS = 64  # more only repeat the same tile
# How far a value that is rounded on its way may be off, as a share of the largest of its kind.
TOLERANCE = {torch.float32: 0.005, torch.float16: 0.01, torch.bfloat16: 0.04}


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


def require_correct(kernels: fused.Kernels, inputs: Tensor, layer: Layer) -> None:
    """Check the kernels that ``layer`` needs on this device, unless they have passed before."""
    convolves = layer.weight is not None and kernels.pack(inputs) is not None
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
        _check(kernels, variant)
        _passed.add(variant)


def _check(kernels: fused.Kernels, variant: Variant) -> None:
    # The caller may be testing, or within activation checkpointing, which counts saved tensors.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        saved_tensors_hooks(Tensor.detach, lambda saved: saved),
    ):
        comparisons = _compare_firing(kernels, variant)
        if variant.has_norm:
            comparisons += _compare_norm(kernels, variant)
    for name, found, expected, tolerance in comparisons:
        error = (found.detach().cpu().float() - expected.detach().float()).abs().max()
        require(
            error <= tolerance * expected.detach().abs().max(),
            f"the Triton kernels give wrong {name} on {variant.device} in {variant.dtype}: "
            f"update the GPU's driver and PyTorch, or {WAY_OUT}",
        )


class Comparison(NamedTuple):
    name: str
    found: Tensor
    expected: Tensor
    tolerance: float = 0.0


def _compare_firing(kernels: fused.Kernels, variant: Variant) -> list[Comparison]:
    inputs, layer = _tiny_block(variant, variant.device)
    found = fused.run(kernels, inputs, layer)
    with torch.no_grad():
        untraced = fused.run(kernels, inputs, layer)
    gradients = _gradients(found, inputs, layer)

    inputs, layer = _tiny_block(variant, torch.device("cpu"))
    with torch.autocast("cpu", enabled=False):
        expected = reference.run(inputs, layer)

    tolerance = TOLERANCE[variant.dtype]
    comparisons = []
    for output, spike_counts in (found, untraced):
        comparisons += [
            Comparison("spikes", output > 0, (expected.output > 0).float()),
            Comparison("outputs", output, expected.output, tolerance),
            Comparison("spike counts", spike_counts, expected.spike_counts),
        ]
    for pair in zip(gradients, _gradients(expected, inputs, layer), strict=True):
        comparisons.append(Comparison("gradients", *pair, tolerance))
    return comparisons


def _tiny_block(variant: Variant, device: torch.device) -> tuple[Tensor, Layer]:
    neuron, channels = variant.neuron, variant.channels
    inputs = _source(variant).to(device).requires_grad_(not variant.in_channels)
    weight = None
    if variant.in_channels:
        weight = _eighths(-4, 8, channels, variant.in_channels, 3, 3).to(device).requires_grad_()
    bias = _eighths(0, 4, channels).to(device).requires_grad_()
    decay, gain = (torch.full((), 0.5, dtype=torch.float32, device=device) for _ in range(2))
    return inputs, Layer(
        weight,
        bias,
        None,
        replace(neuron, threshold=1.0 if neuron.threshold else 0.0),
        decay.requires_grad_(neuron.learns_decay),
        gain.requires_grad_(neuron.learns_decay or variant.has_norm),
        variant.pool,
    )


def _source(variant: Variant) -> Tensor:
    """Binary frames, or currents."""
    if variant.in_channels:
        return (_eighths(0, 8, *CLIP_SHAPE, variant.in_channels) > 0.5).float()
    return _eighths(-8, 24, *CLIP_SHAPE, variant.channels)


def _gradients(firing: Firing, inputs: Tensor, layer: Layer) -> tuple[Tensor, ...]:
    leaves = inputs, layer.weight, layer.bias, layer.decay, layer.gain
    wanted = [leaf for leaf in leaves if leaf is not None and leaf.requires_grad]
    by_output = _eighths(1, 8, *firing.output.shape).to(firing.output)
    return torch.autograd.grad(firing.output, wanted, by_output)


def _compare_norm(kernels: fused.Kernels, variant: Variant) -> list[Comparison]:
    source, tolerance = _source(variant), TOLERANCE[variant.dtype]
    on_device = source.to(variant.device, variant.dtype)
    if variant.in_channels:
        patches = F.unfold(source.flatten(0, 1).movedim(-1, 1), 3, padding=1)
        rows = F.pad(patches.mT.flatten(0, 1), (0, 1), value=1).double()
        return [
            Comparison("statistics", kernels.patch_gram(kernels.pack(on_device)), rows.T @ rows)
        ]

    rows = source.flatten(0, -2)
    sums, squares = kernels.channel_moments(on_device)
    scale, shift = _eighths(1, 8, 2, variant.channels)
    target = on_device.clone()
    kernels.add_affine(target, on_device, scale.to(variant.device), shift.to(variant.device))
    return [
        Comparison("statistics", sums, rows.sum(0)),
        Comparison("statistics", squares, rows.square().sum(0)),
        Comparison("gradients", target, source + source * scale + shift, tolerance),
    ]


def _eighths(least: int, most: int, *shape: int) -> Tensor:
    """The same numbers each time, drawn without touching any global generator."""
    numerators = np.random.default_rng(shape).integers(least, most, shape, endpoint=True)
    return torch.from_numpy(numerators).float() / 8
