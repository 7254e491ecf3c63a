"""Compiles, for real GPUs, every kernel that the two networks would launch. Prints each one."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from kinespike.speed.papers import gait_encoder, gesture_encoder
from lightning_modules.spiking import backends, self_check
from lightning_modules.spiking.gpu import backend, block


def compile_instead(kernel, grid, *arguments, **constants):
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    constants |= {name: None for name, value in given.items() if value is None}
    signature = {
        name: "constexpr" if name in constants else mangle_type(given[name])
        for name in kernel.arg_names
    }
    # A launch says that tensors are aligned. Only then are loads pipelined through shared memory.
    aligned = {
        (position,): [["tt.divisibility", 16]]
        for position, kind in enumerate(signature.values())
        if kind.startswith("*")
    }
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", int(sys.argv[1]), 32)
    )
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 99 * 1024, (
        "too much shared memory for the smallest of these GPUs"
    )
    print(kernel.__name__)


if __name__ == "__main__":
    backend._launch = compile_instead
    backends.FUSED["cpu"] = backends.FUSED["cuda"]
    self_check.require_correct = lambda *_: None
    for dtype, neuron in (
        (torch.float32, "plif"),
        (torch.bfloat16, "lif"),
        (torch.float16, "liaf"),
    ):
        block.compute_dtype = lambda device, dtype=dtype: dtype
        gesture_encoder([64, 64], neuron=neuron)(
            torch.zeros(2, 2, 2, 16, 16)
        ).output.sum().backward()
        if dtype == torch.float16:
            gesture_encoder([64], neuron=neuron).eval()(torch.zeros(2, 2, 2, 16, 16))
        else:
            gait_encoder((14, 18), [16, 32], 20)(
                torch.zeros(2, 2, 1, 18, 14)
            ).output.sum().backward()
