"""The readouts that join the frames and the network."""

import pytest
import torch
import torch.nn.functional as F

from datamodules.errors import InputError
from lightning_modules.encoder import Encoder
from lightning_modules.matching import Enrolment
from lightning_modules.networks import NormedStack
from lightning_modules.readouts import Exemplars, SpikeCounts, Steps, Strips

SHAPE = 6, 2, 8, 8


def built(readout, shape=SHAPE):
    torch.manual_seed(0)
    return Encoder(NormedStack(shape[1], (8,), threshold=0.1), readout).build(shape, 3).eval()


def clips(count, seed=0, shape=SHAPE):
    return torch.poisson(torch.ones(count, *shape), torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("kind", [Steps, Strips])
def test_with_no_share_for_the_network_it_is_the_baseline(kind):
    encoder, frames = built(kind(share=0)), clips(3)
    assert torch.allclose(encoder.embed(frames), encoder.readout.without_network(frames))


@pytest.mark.parametrize("kind", [Steps, Strips])
@pytest.mark.parametrize("shape", [SHAPE, (1, 1, 5, 3), (3, 2, 70, 21)])
def test_a_clip_is_fully_like_itself_and_silence_is_like_nothing(kind, shape):
    encoder, frames = built(kind(), shape), 5 * clips(3, shape=shape)
    frames[2] = 0
    embeddings = encoder.embed(frames)
    pairs = encoder.readout.matching.pairs(embeddings, embeddings)
    assert pairs.diagonal().tolist() == pytest.approx([1, 1, 0], abs=1e-5)
    assert pairs[0, 1] < 0.999


def test_steps_hold_each_picture_with_the_last_and_twice_its_change():
    readout = built(Steps(right_half=0.5)).readout
    frames = torch.tensor([1.0, 3, 2, 2, 0, 5]).view(1, 6, 1, 1, 1).expand(1, *SHAPE)
    steps = readout.of_frames(frames).view(6, 2, 2, 2, 8, 4)  # step, part, half, channel, y, x
    pictures, changes = (steps[:, :, 0, 0, 4, 3] / steps[0, 0, 0, 0, 4, 3] * 2).T.tolist()
    assert pictures == pytest.approx([2, 4, 5, 4, 2, 5])
    assert changes == pytest.approx([0, 4, -2, 0, -4, 10], abs=1e-5)
    assert torch.allclose(steps[:, :, 1].flip(-1), 0.5 * steps[:, :, 0], atol=1e-5)


def test_whitening_finds_people_under_what_changes_from_walk_to_walk():
    generator = torch.Generator().manual_seed(0)
    builds, coat = torch.rand(2, 30, 1, 1, 2, 8, 8, generator=generator)
    coats = 6 * torch.rand(30, 4, 1, 1, 1, 1, generator=generator) * (coat[:1] > 0.7)
    walks, readout = (builds + coats).expand(-1, -1, 6, -1, -1, -1), built(Strips()).readout

    def rank1():
        gallery, probes = (readout.without_network(walks[15:, walk]) for walk in (0, 1))
        return ((probes @ gallery.T).argmax(1) == torch.arange(15)).float().mean()

    before = rank1()
    readout.before_training(lambda *_: enumerate(walks[:15]))
    assert before < 0.8 < 0.9 < rank1()
    damping = readout.damping.clone()
    readout.before_training(lambda *_: enumerate(clips(4)[None]))
    assert torch.equal(readout.damping, damping)


def test_exemplars_answer_as_an_enrolment_of_the_training_clips():
    encoder, queries = built(Exemplars(Steps(), per_class=3)), clips(7, seed=9)
    examples = [clips(count, seed=count) for count in (1, 3, 2)]
    with torch.no_grad():
        encoder.readout.after_epoch(lambda *_: reversed(list(enumerate(examples))), encoder.embed)
        enrolment = Enrolment.of(encoder.readout.matching, list(map(encoder.embed, examples)))
        expected = enrolment.compare(encoder.embed(queries)).closeness
        ours = encoder(queries).output[:, 0]
    assert torch.allclose(F.normalize(ours), F.normalize(expected), atol=2e-3)


def test_a_classifier_embeds_by_its_embedder():
    frames, plain, classifier = clips(2), built(Strips()), built(SpikeCounts(Strips()))
    classifier.readout.embedder.load_state_dict(plain.readout.state_dict())
    assert torch.equal(classifier.embed(frames), plain.embed(frames))
    assert classifier(frames).output.shape == (2, 6, 3)


def test_flat_activity_is_refused_with_advice():
    with pytest.raises(InputError, match="MeanOverTime"):
        Encoder(torch.nn.Flatten(2), Steps()).build(SHAPE, 3)


@pytest.mark.parametrize(("flickers", "factor"), [(True, 0.25), (False, 1)])
def test_order_counts_for_less_where_it_is_noise(flickers, factor):
    """In one set only the mean tells the classes apart, and in the other only the order."""
    motions, generator = clips(4), torch.Generator().manual_seed(0)
    if flickers:
        flicker = 3 * torch.randn(4, 6, *SHAPE, generator=generator)
        classes = motions.mean(1)[:, None, None] + flicker - flicker.mean(2, keepdim=True)
    else:
        orders = (torch.randperm(6, generator=generator) for _ in range(4))
        classes = [
            motions[0, order] + 2 * clips(6, seed=n)[:, :1] for n, order in enumerate(orders)
        ]
    readout = built(Steps(order_factors=(0.25,))).readout
    with torch.no_grad():
        readout.before_training(lambda *_: enumerate(classes))
    assert (20 * readout.logits[0, :, 0]).exp().tolist() == pytest.approx([1, factor, factor])


def test_the_gradient_of_a_unit_vector_is_torchs():
    from lightning_modules.readouts.correcting import _unit

    assert torch.autograd.gradcheck(_unit, (clips(1)[0, 0].double() + 1).requires_grad_())
