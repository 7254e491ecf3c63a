"""Which back end runs the blocks on a device."""

from importlib import import_module
from importlib.util import find_spec
from typing import Literal, cast

import torch
from torch import Tensor

from lightning_modules.spiking.layer import Firing, Fused, Layer

Backend = Literal["auto", "snntorch"]

# For each type of device: the compiler, and the `Fused` module.
FUSED = {
    "cpu": ("Numba", "lightning_modules.spiking.cpu.block"),
    "cuda": ("Triton", "lightning_modules.spiking.gpu.block"),
}


def backend_name(device: torch.device | str, backend: Backend = "auto") -> str:
    """``Numba``, ``Triton``, or ``snnTorch, step by step`` with the reason."""
    device = torch.device(device)
    reason = _why_not_fused(device, backend)
    return f"snnTorch, step by step ({reason})" if reason else FUSED[device.type][0]


def run(inputs: Tensor, layer: Layer, backend: Backend) -> Firing:
    """Run ``layer`` on ``[B, T, H, W, C]``."""
    device = inputs.device
    if _why_not_fused(device, backend):
        from lightning_modules.spiking import reference  # snnTorch is slow to import

        return reference.run(inputs, layer)
    kernels = fused_backend(device)
    if FUSED[device.type][0] == "Triton":  # its code differs with each GPU, and no test saw all
        from lightning_modules.spiking import self_check

        self_check.require_correct(kernels, inputs, layer)
    return kernels.run(inputs, layer)


def fused_backend(device: torch.device) -> Fused:
    return cast(Fused, import_module(FUSED[device.type][1]))


def _why_not_fused(device: torch.device, backend: Backend) -> str | None:
    if backend == "snntorch":
        return "as asked"
    if device.type not in FUSED:
        return f"{device.type} devices have no fused kernels"
    compiler = FUSED[device.type][0]
    return None if find_spec(compiler.lower()) else f"{compiler} is not installed"
