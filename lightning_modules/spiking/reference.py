"""The portable back end: PyTorch layers and snnTorch's neuron, one time step at a time."""

from collections.abc import Callable

import snntorch
import torch
import torch.nn.functional as F
from snntorch import surrogate
from torch import Tensor

from lightning_modules.spiking.layer import Firing, Layer
from lightning_modules.spiking.neurons import SIGMOID_SLOPE, Pool, Surrogate


def run(inputs: Tensor, layer: Layer) -> Firing:
    """Run ``layer`` on ``[B, T, H, W, C]``."""
    clips_and_steps = inputs.shape[:2]
    images = inputs.flatten(0, 1).permute(0, 3, 1, 2).to(layer.decay.dtype)
    if layer.weight is not None:
        images = F.conv2d(images, layer.weight, layer.bias, padding=1)
    elif layer.bias is not None:
        images = images + layer.bias[:, None, None]
    if layer.norm is not None:
        images = layer.norm(images)
    if layer.pool is Pool.BEFORE_NEURON:
        images = F.max_pool2d(images, 2)
    elif layer.pool is Pool.AFTER_NEURON:
        images = images[..., : images.size(2) // 2 * 2, : images.size(3) // 2 * 2]

    outputs = _fire(images.unflatten(0, clips_and_steps).to(layer.decay.dtype), layer)
    spike_counts = (outputs > 0).sum((1, 3, 4))

    images = outputs.flatten(0, 1)
    if layer.pool is Pool.AFTER_NEURON:
        images = F.max_pool2d(images, 2)
    return Firing(images.permute(0, 2, 3, 1).unflatten(0, clips_and_steps), spike_counts)


def _fire(currents: Tensor, layer: Layer) -> Tensor:
    neuron = layer.neuron
    cell = snntorch.Leaky(
        neuron.decay,
        neuron.threshold,
        spike_grad=_SPIKES[neuron.surrogate],
        reset_mechanism="subtract" if neuron.subtracts else "zero",
    ).to(currents.device)
    # snnTorch lists every neuron globally, which would keep this one alive for good.
    snntorch.SpikingNeuron.instances.remove(cell)
    cell.beta = layer.decay

    membrane = torch.zeros_like(currents[:, 0])
    outputs = []
    for current in (currents * layer.gain).unbind(1):
        spikes, membrane = cell(current, membrane)
        outputs.append(F.relu(membrane - neuron.threshold) if neuron.analog else spikes)
    del cell.state_function  # a reference cycle, which would hold the membrane until a collection
    return torch.stack(outputs, 1)


def _sigmoid_spike(excess: Tensor) -> Tensor:
    """snnTorch's own sigmoid surrogate overflows to NaN far below the threshold."""
    smooth = torch.sigmoid(SIGMOID_SLOPE * excess)
    return (excess > 0) + (smooth - smooth.detach())


_SPIKES: dict[Surrogate, Callable[[Tensor], Tensor]] = {
    "arctan": surrogate.atan(alpha=2.0),
    "sigmoid": _sigmoid_spike,
}
