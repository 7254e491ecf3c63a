"""Our own recipes' networks and losses."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import torch

from datamodules.batches import Clips
from lightning_modules.classification import Classification
from lightning_modules.losses import RateCrossEntropy, SynapticEnergy
from lightning_modules.networks import NormedStack
from lightning_modules.readouts import Harmonics
from lightning_modules.spiking.block import SpikingConv
from lightning_modules.spiking.neurons import NEURONS, Pool
from lightning_modules.spiking.operations import synaptic_operations
from tests.models.test_losses import pair_loss


def test_pair_loss_on_two_pairs():
    # Each clip's partner has cosine 0.6 or 0.8; its cosines with the others are listed beside it.
    embeddings = torch.tensor([[[1, 0], [0.6, 0.8]], [[0, 1], [0.6, 0.8]]])
    rows = [(0.6, 0, 0.6), (0.6, 0.8, 1), (0.8, 0, 0.8), (0.8, 0.6, 1)]
    losses = [math.log(sum(math.exp(20 * (cosine - row[0])) for cosine in row)) for row in rows]
    assert pair_loss(embeddings).item() == pytest.approx(sum(losses) / 4, rel=1e-5)


def test_the_embedding_is_a_weighted_blurred_cosine_transform():
    torch.manual_seed(0)
    network = torch.nn.Sequential(NormedStack(8, [8]), Harmonics(harmonics=3, blur=0.5))
    network[1].logits.data.normal_(0, 0.02)
    frames = torch.poisson(torch.full((2, 7, 8, 10, 12), 1.0))
    waves = scipy.fft.dct(network[0](frames).movedim(2, -1).detach().numpy(), axis=1, norm="ortho")[
        :, :3
    ]
    weights = np.exp(50 * network[1].logits.detach().numpy()).repeat(3, 1)
    maps = waves * weights[:, None, :, None]
    for axis in (2, 3):
        maps = scipy.ndimage.convolve1d(maps, [0.5, 1, 0.5], axis, mode="constant")
    maps /= np.sqrt((maps**2).sum((1, 2, 3, 4), keepdims=True))
    assert network(frames).detach().numpy() == pytest.approx(maps, abs=1e-5)


@pytest.mark.parametrize("steps", [1, 2, 9])
def test_silence_embeds_as_zero_with_a_tame_gradient(steps):
    network = torch.nn.Sequential(NormedStack(8, [8]), Harmonics(harmonics=3, blur=0.5))
    embeddings = network(torch.zeros(4, steps, 8, 64, 64))
    assert embeddings.shape == (4, 3, 8, 16, 8)
    assert not embeddings.any()
    pair_loss(embeddings.view(2, 2, -1)).backward()
    assert all(parameter.grad.abs().max() < 1e3 for parameter in network.parameters())


def test_a_spikes_gradient_is_the_synapses_that_it_reaches():
    block = SpikingConv(1, 5, NEURONS["lif"], Pool.AFTER_NEURON, batch_norm=True)
    spikes = torch.ones(1, 1, 1, 3, 3, requires_grad=True)
    synaptic_operations(block, spikes, torch.float32).backward()
    assert spikes.grad.view(3, 3).tolist() == [[20, 30, 20], [30, 45, 30], [20, 30, 20]]


def test_the_energy_loss_quietens_the_network():
    def spikes_after_training(energy_weight):
        torch.manual_seed(0)
        terms = {"rates": RateCrossEntropy(), "energy": SynapticEnergy(energy_weight)}
        model = Classification(NormedStack(1, (8, 8)), losses=terms)
        model.build((4, 1, 16, 16), 2)
        frames, labels = torch.poisson(torch.full((4, 4, 1, 16, 16), 0.5)), torch.arange(4) % 2
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        for _ in range(30):
            optimizer.zero_grad()
            model.training_step(Clips(frames, labels, None, None, {})).backward()
            optimizer.step()
        return model.encoder.network.blocks[0](frames).sum()

    assert spikes_after_training(1000) < spikes_after_training(0) / 2
