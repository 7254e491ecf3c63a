"""Adam is fused where it can be, and keeps every other setting."""

from types import SimpleNamespace

import pytest
import torch
from torch.optim import SGD, Adam, AdamW

from lightning_modules import optimizers
from lightning_modules.optimizers import fused_where_possible


def trainer(clip=None, precision="32-true"):
    return SimpleNamespace(gradient_clip_val=clip, precision=precision)


def made(kind, **options):
    first, second = (torch.nn.Parameter(torch.ones(3)) for _ in range(2))
    return kind([{"params": [first]}, {"params": [second], "lr": 0.5}], lr=0.1, **options)


def stepped(optimizer):
    parameters = [group["params"][0] for group in optimizer.param_groups]
    for parameter in parameters:
        parameter.grad = torch.tensor([1.0, -2.0, 0.0])
    optimizer.step()
    return parameters


@pytest.fixture
def _as_if_on_a_gpu(monkeypatch):
    monkeypatch.setattr(optimizers, "_is_on_gpu", lambda group: True)


@pytest.mark.usefixtures("_as_if_on_a_gpu")
@pytest.mark.parametrize(
    ("kind", "options", "run", "fused"),
    [
        (Adam, {"weight_decay": 0.1}, trainer(), True),
        (AdamW, {"weight_decay": 0.1}, trainer(precision="16-mixed"), True),
        (Adam, {}, trainer(clip=1), True),
        (Adam, {}, trainer(clip=1, precision="bf16-mixed"), None),
        (Adam, {"foreach": True}, trainer(), None),
        (Adam, {"fused": False}, trainer(), False),
        (SGD, {}, trainer(), None),
    ],
)
def test_the_step_is_the_same(kind, options, run, fused):
    optimizer = fused_where_possible(made(kind, **options), run)
    assert [group["fused"] for group in optimizer.param_groups] == [fused] * 2
    torch.testing.assert_close(stepped(optimizer), stepped(made(kind, **options)))


def test_a_gpus_checkpoint_goes_on_unfused_on_a_cpu():
    earlier = made(Adam, fused=True)
    stepped(earlier)
    optimizer = fused_where_possible(made(Adam), trainer())
    optimizer.load_state_dict(earlier.state_dict())
    assert not any(group["fused"] for group in optimizer.param_groups)
    stepped(optimizer)
    assert [state["step"] for state in optimizer.state.values()] == [2, 2]
