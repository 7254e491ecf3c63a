import pytest
import torch

from lightning_modules.spiking import backends, self_check
from tests.devices.precision import float32_convolutions


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    """Where ``backend="auto"`` runs this fused back end. Without a GPU, Triton is interpreted."""
    if request.param == "triton":
        pytest.importorskip("triton")
        if not torch.cuda.is_available():
            monkeypatch.setitem(backends.FUSED, "cpu", backends.FUSED["cuda"])
            # It would double these tests' time, and has its own in tests/devices.
            monkeypatch.setattr(self_check, "require_correct", lambda *_: None)
    with float32_convolutions("ieee"):
        yield "cuda" if request.param == "triton" and torch.cuda.is_available() else "cpu"
