"""What the training steps on the pretend device launch, and where CUDA would make the host wait.

An operation is a Triton kernel, or a PyTorch operator other than a view or a bare allocation.
"""

import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import torch
from lightning.pytorch.loops import _TrainingEpochLoop
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
TRANSFERS = {aten._to_copy, aten.copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
EMPTY = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}
NO_WORK = {*EMPTY, aten._unsafe_view}
# The host needs a value, or the size of a result.
READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
PACKAGES = {"lightning_modules", "datamodules", "kinespike"}


@dataclass(eq=False)
class Step:
    operations: list = field(default_factory=list)  # each one's name and shapes
    waits: list = field(default_factory=list)  # each one's name and place in the source


_open_steps = []


@contextmanager
def recording():
    """Gives a list, to which each step of a fit is added: its batch, callbacks and optimiser."""
    steps, advance = [], _TrainingEpochLoop.advance

    def recorded(loop, *arguments):
        with one_step() as step:
            advance(loop, *arguments)
        steps.append(step)

    with patch.object(_TrainingEpochLoop, "advance", recorded):
        yield steps


@contextmanager
def one_step():
    _open_steps.append(Step())
    try:
        yield _open_steps[-1]
    finally:
        _open_steps.pop()


class Event:
    """Waiting for one is free if an earlier step recorded it: the device has later work queued."""

    def __init__(self, device):
        self._recorded_in = []

    def record(self, stream=None):
        self._recorded_in = list(_open_steps)

    def synchronize(self):
        for step in _open_steps:
            if step in self._recorded_in:
                step.waits.append(f"an event at {_place()}")


def note_kernel(name, tensors):
    for step in _open_steps:
        step.operations.append((f"triton {name}", _shapes(tensors)))


def note_operator(operator, args, kwargs, result, is_on_device):
    kind = operator.overloadpacket
    if operator.is_view or kind in NO_WORK:
        return
    for step in _open_steps:
        step.operations.append((kind.__name__, _shapes(result)))
        if _waits(operator, args, kwargs, is_on_device):
            step.waits.append(f"{kind.__name__} at {_place()}")


def _waits(operator, args, kwargs, is_on_device):
    kind = operator.overloadpacket
    if kind in TRANSFERS:
        other = args[1] if kind is aten.copy_ else kwargs.get("device", args[0])
        is_queued = kwargs.get("non_blocking") or args[2:] == (True,)
        return is_on_device(args[0]) != is_on_device(other) and not is_queued
    if kind in INDEXING:
        indices = [index for index in args[1] if index is not None]
        return any(index.dtype == torch.bool or not is_on_device(index) for index in indices)
    knows_its_size = kwargs.get("output_size") is not None
    return bool(READING.intersection(operator.tags)) and not knows_its_size


def _shapes(values):
    return tuple(leaf.shape for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))


def _place():
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").partition(".")[0] in PACKAGES:
            return f"{Path(frame.f_code.co_filename).name}:{line}"
    return "a library"
