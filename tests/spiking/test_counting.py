"""Operations and spike rates of networks that are not ours."""

import copy

import pytest
import snntorch
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from lightning_modules.spiking import (
    NeuronLayer,
    OperationCounter,
    Operations,
    OverTime,
    Pool,
    SpikeCounter,
    SpikingConv,
    SpikingLinear,
    SynapticOperations,
)
from lightning_modules.spiking.folding import quantize
from lightning_modules.spiking.inventory import named_layers, uncounted_layers


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def count(network, frames):
    """For each layer, a list of each clip's counts."""
    with OperationCounter(network) as counter:
        network(frames)
    return {name: Operations(*counts.T.tolist()) for name, counts in counter.counts.items()}


def rates(network, frames):
    with SpikeCounter(network) as counter:
        network(frames)
    return counter.rates


class Stepping(nn.Module):
    """Weights of 1 and a threshold of 1.5, called in each of the ways that snnTorch's users do."""

    def __init__(self, style):
        super().__init__()
        self.style = style
        self.conv, self.fc = nn.Conv2d(1, 2, 2, bias=False), nn.Linear(8, 3, bias=False)
        self.lif = snntorch.Leaky(1.0, 1.5, init_hidden=style == "hidden", reset_mechanism="zero")
        for parameter in self.parameters():
            parameter.data.fill_(1)

    def forward(self, frames):
        clips, steps = frames.shape[:2]
        if self.style == "clips first":
            currents = self.conv(frames.flatten(0, 1)).unflatten(0, (clips, steps)).unbind(1)
        elif self.style == "time first":
            currents = self.conv(frames.transpose(0, 1).flatten(0, 1)).unflatten(0, (steps, clips))
        else:
            currents = [self.conv(frame) for frame in frames.unbind(1)]
        membrane, spikes = self.lif.reset_mem(), []
        for current in currents:
            if self.style == "hidden":
                fired = self.lif(current)
            else:
                fired, membrane = self.lif(input_=current, mem=membrane)
            spikes.append(fired.flatten(1))
        if self.style == "time first":
            return self.fc(torch.stack(spikes)).transpose(0, 1)
        if self.style == "clips first":
            return self.fc(torch.stack(spikes, 1))
        return torch.stack([self.fc(fired) for fired in spikes], 1)


@pytest.mark.parametrize("style", ["steps", "hidden", "clips first", "time first"])
@pytest.mark.parametrize("clips", [2, 3, 4])
def test_a_snntorch_network_on_paper(style, clips):
    frames = torch.zeros(clips, 4, 1, 3, 3)
    frames[0, :, 0, 1, 1] = 1  # reaches all 8 neurons, which fire in the second and the fourth step
    frames[1, 2, 0, 0, 0] = 3  # reaches one neuron in each channel, which fires at once
    silent, network = [0] * (clips - 2), Stepping(style)
    conv, fc, lif = count(network, frames).values()
    assert conv.additions == [4 * 8, 3 * 2, *silent]
    assert lif.active_updates == [16, 2, *silent]
    assert lif.inactive_updates == [16, 30, *[32] * (clips - 2)]
    assert fc.additions == [16 * 3, 2 * 3, *silent]
    assert (conv.dense_macs, fc.dense_macs) == ([4 * 8 * 4] * clips, [4 * 24] * clips)
    assert not any(conv.multiplications + conv.active_updates + lif.additions + lif.dense_macs)
    assert rates(network, frames)["lif"][:2].tolist() == [[0.5, 0.5], [1 / 16, 1 / 16]]


def test_a_neuron_that_is_given_all_steps_at_once():
    frames = torch.zeros(2, 3, 4)
    frames[0, :, 0] = frames[1, 1] = 2
    folded = OverTime(snntorch.Leaky(0.5, init_hidden=True))
    assert count(folded, frames)["0"].active_updates == [3, 4]

    class Sequence(nn.Sequential):
        def forward(self, frames):
            return self[0](frames.transpose(0, 1))[0].transpose(0, 1)

    network = Sequence(snntorch.StateLeaky(0.1, channels=4))
    assert count(network, frames)["0"].active_updates == network(frames).sum((1, 2)).tolist()
    assert rates(network, frames)["0"].shape == (2, 4)


@given(
    st.sampled_from([nn.Conv1d, nn.Conv2d, nn.Conv3d]),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from([0, 1, 2, "same", "valid"]),
    st.integers(1, 2),
    st.sampled_from([1, 2]),
    st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_any_convolution_counts_as_its_own_output_with_weights_of_one(
    kind, kernel_size, stride, padding, dilation, groups, mode
):
    assume(padding != "same" or stride == 1)
    conv = kind(4, 6, kernel_size, stride, padding, dilation, groups, False, mode)
    conv.weight.data.fill_(1)
    sides = (7, 8, 9)[: len(conv.kernel_size)]
    network, frames = OverTime(conv), torch.poisson(torch.full((2, 3, 4, *sides), 0.5))
    reached = network(frames).flatten(1)
    counts = count(network, frames)["0"]
    assert counts.additions == reached.sum(1).tolist()
    assert counts.dense_macs == [reached.size(1) * conv.weight[0].numel()] * 2


@pytest.mark.parametrize("binary", [True, False])
def test_counts_agree_with_neurobench(binary):
    from neurobench.metrics.workload import SynapticOperations as Theirs
    from neurobench.models import TorchModel

    for layer, shape in (
        (nn.Conv1d(4, 6, 5, stride=2, padding=2), (4, 11)),
        (nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=1, dilation=2, groups=2), (4, 9, 8)),
        (nn.Conv3d(2, 3, 3, stride=2, padding=1), (2, 5, 6, 7)),
        (nn.Linear(12, 5), (12,)),
    ):
        inputs = (torch.rand(3, *shape) < 0.4) * (1.0 if binary else torch.randn(3, *shape))
        ours = count(nn.Sequential(layer), inputs)["0"]
        model, metric = TorchModel(nn.Sequential(copy.deepcopy(layer))), Theirs()
        model.register_hooks()
        metric(model, model(inputs), (inputs, inputs))
        theirs = metric.compute()
        assert sum(ours.additions) / 3 == pytest.approx(theirs["Effective_ACs"])
        assert sum(ours.multiplications) / 3 == pytest.approx(theirs["Effective_MACs"])
        assert sum(ours.additions if binary else ours.multiplications) > 0


def test_a_strided_block_on_paper():
    frames = torch.zeros(3, 1, 1, 5, 5)
    for clip, (y, x) in enumerate([(0, 0), (1, 2), (1, 1)]):
        frames[clip, 0, 0, y, x] = 1
    block = SpikingConv(1, 4, pool=Pool.AFTER_NEURON, stride=2)
    (counts,) = count(block, frames).values()
    assert counts.additions == [1 * 4, 2 * 4, 4 * 4]
    assert counts.dense_macs == [9 * 9 * 4] * 3
    assert counts.active_updates[0] + counts.inactive_updates[0] == 2 * 2 * 4


def test_fractional_or_negative_inputs_are_multiplications_clip_by_clip():
    frames = torch.tensor([[[2.0, 0], [1, 3]], [[2, 0], [0.25, 3]], [[-1, 0], [0, 1]]])

    class Steps(nn.Sequential):
        def forward(self, frames):
            return torch.stack([self[0](frame) for frame in frames.unbind(1)], 1)

    for network in (nn.Sequential(nn.Linear(2, 5)), Steps(nn.Linear(2, 5)), SpikingLinear(2, 5)):
        (counts,) = count(network, frames).values()
        assert (counts.additions, counts.multiplications) == ([30, 0, 0], [0, 15, 10])


def test_clips_that_cannot_be_told_apart_share_the_exact_total():
    class OneByOne(nn.Sequential):
        def forward(self, frames):
            return torch.stack([self[1](self[0](clip)) for clip in frames])

    network = OneByOne(nn.Linear(1, 1), snntorch.Leaky(0.0, init_hidden=True))
    network[0].weight.data.fill_(9)
    frames = torch.tensor([[[1.0], [0]], [[1], [1]], [[0], [1]]])
    counts = count(network, frames)
    assert (sum(counts["0"].additions), sum(counts["1"].active_updates)) == (4, 4)
    assert rates(network, frames)["1"].mean().item() == pytest.approx(4 / 6)


def test_one_neuron_module_may_serve_several_layers():
    neurons, linear = NeuronLayer("if"), nn.Linear(2, 6, bias=False)
    linear.weight.data.fill_(0)
    network, frames = nn.Sequential(neurons, linear, neurons), torch.full((1, 3, 2), 2.0)
    assert count(network, frames)["0"][2:4] == ([6], [18])
    assert rates(network, frames)["0"].tolist() == [[0.25]]


def test_each_layer_has_a_name_of_its_own():
    def names(*layers):
        return list(named_layers(nn.Sequential(*layers)))

    convs = nn.Sequential(SpikingConv(1, 2), SpikingConv(2, 2))
    assert names(convs, SpikingLinear(2, 2)) == ["conv1", "conv2", "dense"]
    assert names(convs, SpikingLinear(2, 2), SpikingLinear(2, 2)) == ["0.0", "0.1", "1", "2"]
    assert names(convs, nn.ReLU(), nn.Linear(2, 2)) == ["0.0", "0.1", "2"]
    assert names(snntorch.RLeaky(0.5, linear_features=2)) == ["0", "0.recurrent"]


def test_weights_that_cannot_be_counted_are_named():
    network = nn.Sequential(
        SpikingConv(1, 2, "plif"),
        nn.BatchNorm2d(2),
        nn.LayerNorm(2),
        snntorch.Leaky(0.5, learn_beta=True, learn_threshold=True),
        nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
        nn.GRU(2, 2),
        nn.Sequential(nn.ConvTranspose2d(2, 2, 3)),
    )
    assert uncounted_layers(network) == ["5 (GRU)", "6.0 (ConvTranspose2d)"]


def test_the_loss_pulls_every_input_towards_zero_even_after_a_test():
    network = OverTime(nn.Conv1d(1, 2, 3, padding=1))
    with torch.inference_mode():
        count(network, torch.ones(1, 1, 1, 3))
    inputs = torch.tensor([[[[0.0, -0.5, 2]]]], requires_grad=True)
    with SynapticOperations(network) as operations:
        network(inputs)
    operations.total.backward()
    assert (operations.total.tolist(), inputs.grad.flatten().tolist()) == ([11], [4, -6, 4])


def test_quantizing_reaches_torchs_layers():
    network = nn.Sequential(NeuronLayer(), nn.Linear(4, 1))
    network[1].weight.data = torch.tensor([[3, -0.9, 0.2, 1.6]])
    quantize(network, 3)
    assert network[1].weight.tolist() == [[3, -1, 0, 2]]
