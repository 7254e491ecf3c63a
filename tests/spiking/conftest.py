import pytest
import torch

from lightning_modules.spiking import block


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    """Where ``backend="auto"`` runs this fused back end. Without a GPU, Triton is interpreted."""
    if request.param == "numba":
        return "cpu"
    pytest.importorskip("triton")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if torch.cuda.is_available():
        return "cuda"
    from lightning_modules.spiking.gpu import backend

    monkeypatch.setattr(block, "_kernels_for", lambda device: backend)
    return "cpu"
