"""A trained network as an ONNX model of one time step, with its membranes as inputs and outputs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch

from datamodules.errors import InputError, require
from kinespike.export.stepwise import Stepwise
from lightning_modules.encoder import Encoder

FORMAT_VERSION = 1
OPSET = 18  # the oldest that PyTorch writes without converting, so that most runtimes read it


def serialize(encoder: Encoder, input_shape: tuple[int, ...], metadata: dict[str, str]) -> bytes:
    """The model takes ``frame`` and each ``membrane.<layer>``, for any number of clips.

    Raises:
        InputError: If ONNX cannot say exactly what the network computes.
    """
    stepwise = Stepwise(encoder)
    stepwise.require_same_as_whole_clips(input_shape)
    model = _trace(stepwise, input_shape)
    _drop_source_notes(model.graph)
    model.producer_name, model.producer_version = "kinespike", ""
    onnx.helper.set_model_props(model, {"format_version": str(FORMAT_VERSION), **metadata})
    return bytes(model.SerializeToString())


def _trace(stepwise: Stepwise, input_shape: tuple[int, ...]) -> onnx.ModelProto:
    name = type(stepwise.network).__name__
    frame = torch.zeros(2, *input_shape)  # a batch of 1 would be taken for a constant
    outputs, membranes = stepwise(frame, {})
    free_batch = {0: "batch"}
    try:
        with _quietly():
            program = torch.onnx.export(
                stepwise,
                kwargs={"frame": frame, "membranes": membranes},
                input_names=["frame", *(f"membrane.{layer}" for layer in membranes)],
                output_names=[*outputs, *(f"next_membrane.{layer}" for layer in membranes)],
                dynamic_shapes={
                    "frame": free_batch,
                    "membranes": dict.fromkeys(membranes, free_batch),
                },
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"PyTorch cannot write {name} as ONNX: {cause[:200]}") from error
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    require(
        all(each.type.tensor_type.shape.dim[0].dim_param for each in model.graph.input),
        f"{name} depends on the number of clips in a batch, which ONNX must leave free",
    )
    return model


def _drop_source_notes(graph: onnx.GraphProto) -> None:
    """PyTorch notes where each node came from, with the paths of this machine's files."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own affairs, such as that torchvision is not installed."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
