import pytest
import torch

from lightning_modules.spiking import backends
from tests.devices.precision import float32_convolutions


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    """Where ``backend="auto"`` runs this fused back end. Without a GPU, Triton is interpreted."""
    if request.param == "triton":
        pytest.importorskip("triton")
        if not torch.cuda.is_available():
            monkeypatch.setitem(backends.FUSED, "cpu", backends.FUSED["cuda"])
    with float32_convolutions("ieee"):
        yield "cuda" if request.param == "triton" and torch.cuda.is_available() else "cpu"
