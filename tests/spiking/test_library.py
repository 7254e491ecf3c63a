"""The public layers, against plain PyTorch."""

import copy
import pickle
from dataclasses import replace

import jsonargparse
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from datamodules.errors import InputError
from lightning_modules.networks.resnet import SpikingResNet
from lightning_modules.spiking import (
    NEURONS,
    Neuron,
    NeuronLayer,
    OperationCounter,
    OverTime,
    Pool,
    SpikingConv,
    SpikingLinear,
    backends,
)

BACKENDS = pytest.mark.parametrize("backend", ["auto", "snntorch"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def eighths(*shape, least=-8):
    return torch.randint(least, 9, shape) / 8


def step_by_step(currents, neuron):
    """The recurrence with a reset to zero, and the arctan surrogate."""
    membrane, spikes = torch.zeros_like(currents[:, 0]), []
    for current in currents.unbind(1):
        membrane = neuron.decay * membrane + neuron.gain * current
        fired = membrane > neuron.threshold
        smooth = torch.atan(torch.pi * (membrane - neuron.threshold)) / torch.pi
        spikes.append(fired + (smooth - smooth.detach()))
        membrane = membrane * ~fired
    return torch.stack(spikes, 1)


def assert_same(found, expected, leaves):
    torch.testing.assert_close(found.cpu(), expected.cpu(), atol=1e-5, rtol=1e-5)
    assert 0.02 < (expected > 0).float().mean() < 0.98
    weights = torch.randn(found.shape)
    gradients = [
        torch.autograd.grad((output.cpu() * weights).sum(), leaves) for output in (found, expected)
    ]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=2e-4)


@BACKENDS
@pytest.mark.parametrize(
    ("kernel_size", "stride", "padding"), [(1, 2, None), (3, 2, None), (5, 1, None), (4, 3, 0)]
)
@pytest.mark.parametrize("pool", [Pool.NONE, Pool.AFTER_NEURON])
def test_other_kernel_sizes_and_strides(kernel_size, stride, padding, pool, backend, device):
    neuron = Neuron(decay=0.75, gain=1.0, threshold=0.5)
    geometry = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    block = SpikingConv(3, 5, neuron, pool, batch_norm=False, backend=backend, **geometry)
    for parameter in block.parameters():
        parameter.data = eighths(*parameter.shape)
    block, inputs = block.to(device), eighths(2, 3, 3, 9, 11, least=0).to(device).requires_grad_()
    edge = kernel_size // 2 if padding is None else padding
    currents = F.conv2d(inputs.flatten(0, 1), block.conv.weight, block.conv.bias, stride, edge)
    spikes = step_by_step(currents.unflatten(0, (2, 3)), neuron)
    expected = F.max_pool2d(spikes.flatten(0, 1), pool.side).unflatten(0, (2, 3))
    assert_same(block(inputs), expected, [inputs, *block.parameters()])


@BACKENDS
@pytest.mark.parametrize("positions", [(), (5,), (3, 4), (2, 3, 2)])
def test_neurons_alone_keep_any_shape(positions, backend, device):
    neuron = Neuron(decay=0.25, gain=2.0, threshold=0.75)
    currents = eighths(2, 4, 3, *positions).to(device).requires_grad_()
    layer = NeuronLayer(neuron, backend).to(device)
    assert_same(layer(currents), step_by_step(currents, neuron), [currents])


@BACKENDS
@pytest.mark.parametrize(("in_channels", "stride"), [(2, 1), (8, 1), (8, 2)])
def test_relu_gives_the_cnn_twin(in_channels, stride, backend, device):
    block = SpikingConv(in_channels, 6, "relu", Pool.AFTER_NEURON, backend=backend, stride=stride)
    twin = OverTime(block.conv, nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)).to(device)
    frames = torch.randn(2, 3, in_channels, 8, 7, device=device)
    assert_same(block.to(device)(frames), twin(frames), [block.conv.weight])


def test_nothing_is_copied_between_blocks(monkeypatch):
    network = nn.Sequential(SpikingConv(2, 8), SpikingConv(8, 8), NeuronLayer("relu"))
    run, given, made = backends.run, [], []

    def watched(inputs, layer, backend):
        assert not made or inputs.is_contiguous()
        given.append(inputs.data_ptr())
        made.append(run(inputs, layer, backend))
        return made[-1]

    monkeypatch.setattr(backends, "run", watched)
    network(torch.rand(2, 3, 2, 4, 5))
    assert given[1:] == [firing.output.data_ptr() for firing in made[:2]]


def test_a_sequential_of_our_layers_and_torchs_learns_and_can_be_copied():
    network = nn.Sequential(
        OverTime(nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8)),
        NeuronLayer("plif"),
        SpikingConv(8, 8, stride=2),
        SpikingLinear(8 * 3 * 3, 16, "if"),
        nn.Linear(16, 2),
    )
    frames, labels = (torch.rand(8, 6, 2, 8, 8) < 0.3).to(torch.uint8), torch.arange(8) % 2
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(network(frames).mean(1), labels).backward()
        optimizer.step()
    for same in (network, copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert torch.equal(same(frames).mean(1).argmax(1), labels)


def test_a_learnt_decay_starts_at_the_constants_that_were_set():
    layer = NeuronLayer(replace(NEURONS["plif"], decay=0.8, gain=0.7))
    assert [value.item() for value in layer.decay_and_gain()] == pytest.approx([0.8, 0.7])


@pytest.mark.parametrize(
    ("constants", "culprit"),
    [
        ({"decay": 1.1}, "decay"),
        ({"decay": float("nan")}, "decay"),
        ({"decay": 1, "learns_decay": True}, "decay"),
        ({"gain": 0}, "gain"),
        ({"threshold": 0}, "threshold"),
        ({"threshold": float("inf")}, "threshold"),
        ({"surrogate": "triangle"}, "surrogate"),
    ],
)
def test_senseless_constants_are_refused(constants, culprit):
    with pytest.raises(InputError, match=culprit):
        Neuron(**constants)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (NeuronLayer(), (2, 3)),
        (SpikingLinear(6, 2), (2, 3, 7)),
        (SpikingConv(2, 4, pool=Pool.AFTER_NEURON, stride=2), (1, 1, 2, 2, 8)),
        (SpikingConv(2, 4, kernel_size=5, padding=0), (1, 1, 2, 8, 4)),
    ],
)
def test_a_wrong_shape_is_refused(layer, shape):
    with pytest.raises(InputError, match=r"expected \[B, T"):
        layer(torch.zeros(shape))


@pytest.mark.parametrize(
    ("option", "neuron"),
    [
        ("--network.neuron=relu", NEURONS["relu"]),
        ("--network.threshold=0.25", replace(NEURONS["lif"], threshold=0.25)),
        ("--network.decay=0.9 --network.surrogate=sigmoid", Neuron(0.9, surrogate="sigmoid")),
    ],
)
def test_a_command_line_can_set_the_neuron(option, neuron):
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(SpikingResNet, "network")
    network = parser.instantiate(parser.parse_args(option.split())).network
    assert network.stem.neuron == network.blocks[2].shortcut.neuron == neuron


def test_the_resnet_adds_spikes_and_so_never_multiplies():
    network = SpikingResNet(2, (8, 16), depth=2, neuron="if")
    frames = torch.poisson(torch.full((2, 4, 2, 13, 16), 0.5))
    with OperationCounter(network) as counter:
        activity = network(frames)
    assert activity.shape == (2, 4, 16, 3, 4)
    assert activity.unique().tolist() == [0, 1, 2, 3]  # a shortcut, and two residual blocks
    assert list(counter.counts)[:3] == ["stem", "blocks.0.first", "blocks.0.second"]
    assert len(counter.counts) == 10
    assert all(counts[:, 0].all() and not counts[:, 1].any() for counts in counter.counts.values())
    activity.sum().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())
