"""Traces worked out on paper, on every back end."""

import math
from dataclasses import replace

import pytest
import torch

from lightning_modules.spiking.block import SpikingLinear
from lightning_modules.spiking.neurons import NEURONS

BACKENDS = pytest.mark.parametrize("backend", ["auto", "snntorch"])


def respond(neuron, backend, device, currents):
    cell = SpikingLinear(1, 1, neuron, backend).to(device)
    cell.linear.weight.data.fill_(1)
    cell.linear.bias.data.fill_(0)
    return cell(currents.to(device)[None, :, None]).flatten()


@BACKENDS
@pytest.mark.parametrize(
    ("name", "currents", "outputs"),
    [
        # membrane 0.5, 1 (not above the threshold), 1.5, 0.5, 1.25
        ("if", [0.5, 0.5, 0.5, 0.5, 0.75], [0, 0, 1, 0, 1]),
        # 0.75, 1.125, 0.75, 0.375, 1.1875
        ("lif", [1.5, 1.5, 1.5, 0, 2], [0, 1, 0, 0, 1]),
        ("plif", [1.5, 1.5, 1.5, 0, 2], [0, 1, 0, 0, 1]),
        ("liaf", [1.5, 1.5, 1.5, 0, 2], [0, 0.125, 0, 0, 0.1875]),
        # 5, 2.5 - 1 = 1.5, 0.75 - 1 + 1 = 0.75, 1.125; a decayed reset would fire at the third
        ("gaitspike", [5, 0, 1, 0.75], [1, 1, 0, 1]),
        ("relu", [5, -1, 0.25, 0, 0.5], [5, 0, 0.25, 0, 0.5]),
    ],
)
def test_trace(name, currents, outputs, backend, device):
    assert respond(NEURONS[name], backend, device, torch.tensor(currents)).tolist() == outputs


@BACKENDS
@pytest.mark.parametrize(
    ("surrogate", "slope"),
    [
        ("arctan", lambda u: 1 / (1 + (math.pi * u) ** 2)),
        ("sigmoid", lambda u: 1 / math.cosh(2 * u) ** 2),
    ],
)
def test_gradient_through_time_stops_at_a_reset(surrogate, slope, backend, device):
    currents = torch.tensor([3.0, 1.0, 1.0], requires_grad=True)  # membrane 1.5, 0.5, 0.75
    respond(replace(NEURONS["lif"], surrogate=surrogate), backend, device, currents)[2].backward()
    assert currents.grad.tolist() == pytest.approx(
        [0, slope(-0.25) / 4, slope(-0.25) / 2], rel=1e-5
    )


@BACKENDS
@pytest.mark.parametrize("surrogate", ["arctan", "sigmoid"])
@pytest.mark.parametrize("current", [-1e30, -1e4, -100, -25, -3, 25, 1e4, 1e30])
@pytest.mark.filterwarnings("ignore:overflow")
def test_gradients_are_finite_at_any_membrane(current, surrogate, backend, device):
    currents = torch.tensor([float(current)], requires_grad=True)
    respond(replace(NEURONS["if"], surrogate=surrogate), backend, device, currents).sum().backward()
    assert 0 <= currents.grad.item() < 0.01
