"""CUDA graphs for machines that have none: a tape of operators and of interpreted kernels.

As on a GPU, capturing runs no kernel, and a replay runs no other Python and writes to the tensors
of the capture.
"""

from contextlib import contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_modules.spiking import backends, self_check
from tests.devices.pretend import tensors_in


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        call = partial(operator, *args, **kwargs or {})
        result = call()
        if not operator.is_view and torch.Tag.inplace_view not in operator.tags:
            self.steps.append(partial(_again, call, result))
        return result

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for step in self.steps:
                step()

    def pool(self):
        return None


def _again(call, result):
    for kept, new in zip(tensors_in(result), tensors_in(call()), strict=True):
        kept.data.copy_(new)


@contextmanager
def _capturing(tape, pool, stream, capture_error_mode):
    from lightning_modules.spiking.gpu import backend

    def defer(*arguments, launch=backend._launch, **constants):
        tape.steps.append(partial(launch, *arguments, **constants))

    with patch.object(backend, "_launch", defer), tape:
        yield


@contextmanager
def taped_graphs():
    """Within it, the CPU runs the Triton kernels, and captures them."""
    with (
        patch.dict(backends.FUSED, cpu=backends.FUSED["cuda"]),
        patch.object(self_check, "require_correct", lambda *_: None),
        patch.multiple(
            torch.cuda,
            CUDAGraph=Tape,
            graph=_capturing,
            Stream=lambda: None,
            device=nullcontext,
            is_current_stream_capturing=lambda: False,
            memory_allocated=lambda _: 0,
            memory_reserved=lambda _: 0,
            mem_get_info=lambda _: (2**30, 2**30),
        ),
    ):
        yield
