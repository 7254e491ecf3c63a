"""Which back end runs the blocks on a device."""

from importlib import import_module
from importlib.util import find_spec
from typing import Literal, cast

import torch
from torch import Tensor

from lightning_modules.spiking import fused, reference, self_check
from lightning_modules.spiking.layer import Firing, Layer

Backend = Literal["auto", "snntorch"]

# For each type of device: the compiler, and the module that has its `fused.Kernels`.
FUSED = {
    "cpu": ("Numba", "lightning_modules.spiking.cpu.backend"),
    "cuda": ("Triton", "lightning_modules.spiking.gpu.backend"),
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
        return reference.run(inputs, layer)
    compiler, module = FUSED[device.type]
    kernels = cast(fused.Kernels, import_module(module))
    if compiler == "Triton":  # its code differs with each GPU, and no test has seen them all
        self_check.require_correct(kernels, inputs, layer)
    return fused.run(kernels, inputs, layer)


def _why_not_fused(device: torch.device, backend: Backend) -> str | None:
    if backend == "snntorch":
        return "as asked"
    if device.type not in FUSED:
        return f"{device.type} devices have no fused kernels"
    compiler = FUSED[device.type][0]
    return None if find_spec(compiler.lower()) else f"{compiler} is not installed"
