import math

import pytest
import snntorch.functional
import torch

from datamodules.batches import Clips, Episode
from lightning_modules import losses
from lightning_modules.classification import Classification
from lightning_modules.few_shot import FewShot
from lightning_modules.networks import GaitStack, NormedStack


def of_episode(term, embeddings, slow=None, n_shot=2):
    return term(losses.EpisodeOutputs(None, None, embeddings, slow, n_shot))


def classification_loss(embeddings, n_shot):
    return of_episode(losses.PrototypeCrossEntropy(), embeddings, n_shot=n_shot)


def contrastive_loss(fast, slow):
    return of_episode(losses.StreamAgreement(), fast[:, None], slow[:, None])


def sparsity_loss(embeddings):
    return of_episode(losses.ChannelSparsity(), embeddings)


def pair_loss(embeddings):
    return of_episode(losses.PairContrast(), embeddings)


def test_ld_uses_plain_distances_to_mean_prototypes():
    # Prototypes (0, 0) and (3, 4). The queries lie 0 and 5, and 4 and 3, from them.
    embeddings = torch.tensor(
        [[[-1.0, 0], [1, 0], [0, 0]], [[3, 3], [3, 5], [0, 4]]], requires_grad=True
    )
    loss = classification_loss(embeddings, n_shot=2)
    assert loss.item() == pytest.approx(
        (math.log(1 + math.exp(-5)) + math.log(1 + math.exp(-1))) / 2
    )
    assert torch.autograd.grad(loss, embeddings)[0].isfinite().all()


def test_lc_is_minus_the_mean_cosine_and_ignores_silence():
    fast = torch.tensor([[1.0, 0], [3, 4], [0, 0]], requires_grad=True)
    loss = contrastive_loss(fast, torch.tensor([[2.0, 0], [4, 3], [1, 1]]))
    assert loss.item() == pytest.approx(-(1 + 24 / 25) / 3)
    assert not torch.autograd.grad(loss, fast)[0][2].any()


def test_ls_is_minus_the_squared_gap_over_channels():
    pixels = torch.tensor([[1.0, 0, 0, 0], [0.5, 0.5, 0.5, 0.5]])
    assert sparsity_loss(pixels).item() == pytest.approx(-(0.75**2) / 2)


@pytest.mark.parametrize(("alpha", "beta", "gamma"), [(1, 1, 1), (2, 0.5, 3), (1, 0, 1), (0, 1, 0)])
def test_the_weights_combine_the_terms(alpha, beta, gamma):
    torch.manual_seed(0)
    terms = {
        "ld": losses.PrototypeCrossEntropy(alpha),
        "lc": losses.StreamAgreement(beta),
        "ls": losses.ChannelSparsity(gamma),
    }
    model = FewShot(NormedStack(channels=(8, 8)), losses=terms)
    model.build((4, 2, 16, 16), 2)
    episode = Episode(
        *((torch.rand(6, steps, 2, 16, 16) < 0.2).float() for steps in (4, 2)), n_way=2, n_shot=2
    )
    fast = model.encoder(episode.fast).output.view(2, 3, 4, 4, 8)
    expected = alpha * classification_loss(fast, 2) + gamma * sparsity_loss(fast)
    assert (model.auxiliary is None) == (beta == 0)
    if beta:
        slow = model.auxiliary(episode.slow).output.view(2, 3, 4, 4, 8)
        supports = (stream[:, :2].reshape(4, -1) for stream in (fast, slow))
        expected = (
            expected
            + alpha * classification_loss(slow, 2)
            - beta * torch.cosine_similarity(*supports).mean()
        )
    assert model.training_step(episode).item() == pytest.approx(expected.item(), abs=1e-6)


def test_gaitspikes_loss_is_snntorchs_count_loss():
    torch.manual_seed(0)
    model, labels = Classification(GaitStack(channels=(8,))), torch.tensor([0, 3, 1])
    model.build((12, 1, 16, 16), 4)
    model.readout.head.linear.weight.data *= 8
    frames = torch.rand(3, 12, 1, 16, 16) < 0.3
    spikes = model.encoder(frames).output
    assert spikes.any()
    expected = snntorch.functional.ce_count_loss()(spikes.transpose(0, 1), labels)
    assert model.training_step(Clips(frames, labels, labels, labels, {})).item() == pytest.approx(
        expected.item()
    )


def test_the_pair_loss_is_the_same_under_autocast():
    embeddings = torch.nn.functional.normalize(torch.rand(3, 4, 32), dim=-1)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = pair_loss(embeddings)
    assert mixed == pair_loss(embeddings)
