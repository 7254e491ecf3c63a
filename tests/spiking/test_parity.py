"""The fused back ends against snnTorch, on numbers that binary floats hold exactly."""

import copy
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_modules.spiking import backend_name
from lightning_modules.spiking.block import SpikingConv, SpikingLinear
from lightning_modules.spiking.neurons import NEURONS, Pool

# in channels, out channels, height, width, T
FIRST_LAYER = (2, 16, 9, 7, 5)
ONE_STEP = (8, 5, 6, 11, 1)
DEEP_LAYER = (16, 24, 5, 8, 4)


def exact(block):
    for name, parameter in block.named_parameters():
        if "leak" not in name:
            parameter.data = torch.randint(-16, 17, parameter.shape) / 16
    return block


def counts(*shape, density=0.2):
    """``[B, T, H, W, C]`` in memory, and ``[B, T, C, H, W]`` in shape."""
    return ((torch.rand(shape) < density) * torch.randint(1, 4, shape).float()).movedim(-1, 2)


def assert_same_as_reference(block, inputs, device):
    reference = copy.deepcopy(block)
    reference.backend = "snntorch"
    answers = []
    for candidate, place in ((block, device), (reference, "cpu")):
        own_inputs = inputs.detach().to(place).requires_grad_(inputs.requires_grad)
        output, spike_counts = candidate.to(place)(own_inputs), candidate.spike_counts
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
        wanted = [*candidate.parameters(), *[own_inputs] * inputs.requires_grad]
        gradients = torch.autograd.grad((output.cpu() * weights).sum(), wanted)
        answers.append(
            (output.cpu(), spike_counts.cpu(), [gradient.cpu() for gradient in gradients])
        )

    (output, spike_counts, gradients), (expected, expected_counts, expected_gradients) = answers
    assert torch.equal(output > 0, expected > 0)
    assert torch.equal(spike_counts, expected_counts)
    torch.testing.assert_close(
        output, expected, atol=1e-5 * block.neuron.analog, rtol=1e-5 * block.neuron.analog
    )
    for gradient, truth in zip(gradients, expected_gradients, strict=True):
        torch.testing.assert_close(
            gradient, truth, atol=1e-4 * max(truth.abs().max().item(), 0.1), rtol=0
        )
    for buffer, truth in zip(block.buffers(), reference.buffers(), strict=True):
        torch.testing.assert_close(buffer.cpu(), truth, rtol=1e-5, atol=1e-5)
    return expected


@pytest.mark.parametrize("neuron", NEURONS)
@pytest.mark.parametrize("pool", Pool)
@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("shape", [FIRST_LAYER, ONE_STEP, DEEP_LAYER])
def test_block(neuron, pool, batch_norm, shape, device):
    torch.manual_seed(0)
    before, after, height, width, steps = shape
    block = exact(SpikingConv(before, after, NEURONS[neuron], pool, batch_norm))
    inputs = counts(2, steps, height, width, before).requires_grad_(before > 2)
    assert assert_same_as_reference(block, inputs, device).any()


@pytest.mark.parametrize("neuron", NEURONS)
@pytest.mark.parametrize("surrogate", ["arctan", "sigmoid"])
def test_dense_layer(neuron, surrogate, device):
    torch.manual_seed(0)
    block = exact(SpikingLinear(24, 11, replace(NEURONS[neuron], surrogate=surrogate)))
    assert assert_same_as_reference(block, counts(3, 9, 2, 3, 4).requires_grad_(), device).any()


@pytest.mark.parametrize(
    ("before", "after", "density"), [(1, 70, 0.2), (3, 8, 1.0), (16, 16, 0.9), (16, 16, 0.0)]
)
@pytest.mark.parametrize("training", [False, True])
def test_wide_dense_and_empty_input_with_running_statistics(
    before, after, density, training, device
):
    torch.manual_seed(0)
    block = exact(SpikingConv(before, after, NEURONS["plif"], Pool.AFTER_NEURON, True))
    block.leak_logit.data.fill_(0.7)
    block.norm.running_mean.normal_()
    block.norm.running_var.uniform_(0.5, 2)
    assert_same_as_reference(
        block.train(training), counts(2, 3, 4, 6, before, density=density), device
    )


@given(
    st.integers(1, 20),
    st.integers(1, 20),
    st.integers(2, 19),
    st.integers(2, 19),
    st.integers(1, 9),
    st.sampled_from(list(NEURONS)),
    st.sampled_from(Pool),
)
def test_any_shape_on_the_cpu(before, after, height, width, steps, neuron, pool):
    torch.manual_seed(0)
    block = exact(SpikingConv(before, after, NEURONS[neuron], pool, batch_norm=False))
    assert_same_as_reference(block, counts(2, steps, height, width, before).requires_grad_(), "cpu")


@pytest.mark.parametrize(("before", "after"), [(64, 64), (32, 40), (70, 32), (3, 64)])
@pytest.mark.parametrize(("height", "width"), [(45, 23), (6, 301)])
@pytest.mark.parametrize("pool", [Pool.BEFORE_NEURON, Pool.AFTER_NEURON])
@pytest.mark.parametrize("is_binary", [False, True])
def test_several_vectors_bands_and_batches_of_tiles(before, after, height, width, pool, is_binary):
    torch.manual_seed(0)
    block = exact(SpikingConv(before, after, "gaitspike", pool, batch_norm=False))
    inputs = counts(1, 2, height, width, before).clamp(max=1 if is_binary else 3)
    assert assert_same_as_reference(block, inputs.requires_grad_(is_binary), "cpu").any()


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_share_the_work_and_keep_their_number(threads):
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    try:
        block = exact(SpikingConv(16, 32, NEURONS["lif"], Pool.AFTER_NEURON, batch_norm=True))
        assert_same_as_reference(block, counts(3, 5, 13, 18, 16).requires_grad_(), "cpu")
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)


def test_half_precision_keeps_the_references_spikes(device):
    """Under autocast Triton stores halves, and Numba goes on in float32."""
    torch.manual_seed(0)
    block = exact(SpikingConv(2, 16, NEURONS["lif"], Pool.AFTER_NEURON, batch_norm=False))
    reference, inputs = copy.deepcopy(block), counts(2, 6, 8, 8, 2)
    reference.backend = "snntorch"
    expected = reference(inputs)
    with torch.autocast(device, torch.float16):
        output = block.to(device)(inputs.to(device, torch.float16))
    assert output.dtype == {"Numba": torch.float32, "Triton": torch.float16}[backend_name(device)]
    assert 0.1 < expected.mean() < 0.9
    assert torch.equal(output.float().cpu(), expected)
    output.sum().backward()
    expected.sum().backward()
    torch.testing.assert_close(
        block.conv.weight.grad.cpu(), reference.conv.weight.grad, rtol=5e-3, atol=5e-3
    )


@pytest.mark.parametrize(("neuron", "keeps_currents"), [("gaitspike", False), ("plif", True)])
def test_currents_are_saved_only_for_a_learnt_scale(neuron, keeps_currents, device):
    block = SpikingConv(8, 16, NEURONS[neuron], Pool.BEFORE_NEURON, batch_norm=False).to(device)
    inputs, sizes = torch.ones(1, 2, 8, 6, 6, device=device), []
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: sizes.append(saved.shape), id):
        block(inputs)
    assert ((1, 2, 6, 6, 16) in sizes) == keeps_currents
