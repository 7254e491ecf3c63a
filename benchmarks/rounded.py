"""``fit`` on a CPU, rounding to bf16 what the Triton back end stores in it. It is an emulation.

python -m benchmarks.rounded --config demo_identity [any other options of fit]

That is the convolutions' weights and currents, the saved membranes, and the gradients between
blocks. On a GPU, compare ``--trainer.precision bf16-mixed`` with ``32-true`` instead.
"""

import sys
from typing import Any

from torch import Tensor

from kinespike.training import train
from lightning_modules.spiking.cpu import backend, convolution
from lightning_modules.spiking.layer import MAX_GRAM_CHANNELS


def rounded(values: Tensor) -> Tensor:
    """Autograd rounds the gradient as it passes back through."""
    return values.bfloat16().float()


def main() -> None:
    pack, convolve = convolution.pack, convolution.convolve
    forward, backward = backend.forward, backend.backward

    def pack_first(inputs: Tensor) -> Any:
        """As on a GPU, only the first convolution is fused; the others' currents are stored."""
        return pack(inputs) if inputs.size(-1) <= MAX_GRAM_CHANNELS else None

    def rounded_convolve(inputs: Tensor, _: Any, weight: Tensor) -> Tensor:
        return rounded(convolve(inputs, pack(inputs), rounded(weight)))

    def rounded_forward(source: Any, weight: Tensor | None, *arguments: Any) -> Any:
        firing, trace = forward(source, None if weight is None else rounded(weight), *arguments)
        return firing, trace._replace(excess=rounded(trace.excess))

    def rounded_backward(gradient: Tensor, *arguments: Any, **options: Any) -> Any:
        return backward(rounded(gradient), *arguments, **options)

    convolution.pack, convolution.convolve = pack_first, rounded_convolve
    backend.forward, backend.backward = rounded_forward, rounded_backward
    train("fit", [*sys.argv[1:], "--trainer.accelerator=cpu", "--trainer.precision=bf16-mixed"])


if __name__ == "__main__":
    main()
