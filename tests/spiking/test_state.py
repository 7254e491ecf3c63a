import gc
import weakref

import pytest
import snntorch
import torch

from kinespike.speed.papers import gait_encoder, gesture_encoder
from lightning_modules.spiking.block import SpikingConv
from lightning_modules.spiking.neurons import NEURONS, Pool

pytestmark = pytest.mark.parametrize("backend", ["auto", "snntorch"])


def frames(clips, steps, channels=2):
    return (torch.rand(clips, steps, channels, 18, 21) < 0.2).float()


def test_a_b_a_gives_a_twice(backend):
    torch.manual_seed(0)
    network, a, b = (
        gait_encoder((21, 18), [8, 8], 3, backend=backend),
        frames(2, 5, 1),
        frames(3, 7, 1),
    )
    first = network(a).activity
    network(b)
    assert first.any()
    assert torch.equal(network(a).activity, first)


def test_a_tested_clip_does_not_depend_on_its_batch(backend):
    torch.manual_seed(0)
    network, batch = gesture_encoder([8, 8], neuron="lif", backend=backend), frames(4, 5)
    network(batch)
    together = network.eval()(batch).output
    assert together.any()
    assert torch.equal(network(batch[2:3]).output, together[2:3])


def test_dropped_models_free_their_memory_at_once(backend):
    listed, references = len(snntorch.SpikingNeuron.instances), []
    gc.disable()
    try:
        for _ in range(50):
            network = gesture_encoder([8], neuron="plif", backend=backend)
            output = network(frames(1, 2)).output
            references += [
                weakref.ref(network),
                weakref.ref(output),
                *map(weakref.ref, network.parameters()),
            ]
        del network, output
        assert not any(reference() is not None for reference in references)
    finally:
        gc.enable()
    assert len(snntorch.SpikingNeuron.instances) == listed


@pytest.mark.parametrize("shape", [(1, 2, 3, 4, 4), (1, 2, 2, 1, 4), (2, 4, 2, 4), (1, 0, 2, 4, 4)])
def test_a_wrong_shape_never_reaches_a_kernel(shape, backend):
    with pytest.raises(ValueError, match=r"expected \[B, T, 2, H, W\]"):
        SpikingConv(2, 8, NEURONS["lif"], Pool.AFTER_NEURON, True, backend)(torch.zeros(shape))
