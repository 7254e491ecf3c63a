"""Intervals against SciPy's tests, and their coverage by simulation."""

import numpy as np
import pytest
import torch
from scipy import special, stats

from datamodules.batches import EpisodeProtocol
from lightning_modules.matching import NearestMean
from lightning_modules.scoring.episodes import (
    Compared,
    Outcome,
    draw_episodes,
    draw_new_person_episodes,
)
from lightning_modules.scoring.significance import Tally, accuracy, difference


def test_one_seed_is_the_paired_t_test():
    one, other = np.array([[18.0, 12, 15, 20, 9], [14, 13, 10, 15, 8]])
    found = difference(*(Tally(hits[None], np.full(5, 20.0)) for hits in (one, other)))
    expected = stats.ttest_rel(one / 20, other / 20)
    assert found.p == pytest.approx(expected.pvalue)
    assert (found.mean - found.ci95, found.mean + found.ci95) == pytest.approx(
        expected.confidence_interval()
    )


def test_people_who_agree_leave_welchs_test_of_the_seeds():
    one, other = np.array([0.9, 0.8, 0.85]), np.array([0.5, 0.75, 0.7, 0.6])
    tallies = (Tally(np.outer(each, np.full(6, 100)), np.full(6, 100.0)) for each in (one, other))
    expected = stats.ttest_ind(one, other, equal_var=False).pvalue
    assert difference(*tallies).p == pytest.approx(expected)


def test_no_error_at_all_is_no_certainty():
    perfect = Tally(np.ones((3, 100)), np.ones(100))
    assert accuracy(perfect).ci95 == pytest.approx(3 / 100, abs=1e-3)
    assert difference(perfect, perfect).p == 1


@pytest.mark.parametrize(("people", "seeds"), [(5, 3), (10, 3), (40, 3)])
@pytest.mark.parametrize(
    ("by_person", "by_seed"), [(0.6, 0), (0, 0.5), (0.4, 0.3)], ids=["people", "seeds", "both"]
)
def test_coverage_of_a_difference(people, seeds, by_person, by_seed):
    """Logits of 0.5 and -0.5 with normal noise, whose mean accuracies are known by integration."""
    rng = np.random.default_rng(0)
    spread = np.linalg.norm([0.5, by_person, by_seed])
    truth = 2 * stats.norm(0.5, spread).expect(special.expit) - 1

    def covers():
        clips, ease = rng.integers(10, 40, people), rng.normal(0, 0.5, people)

        def tally(logit):
            noise = rng.normal(0, by_person, people) + rng.normal(0, by_seed, (seeds, 1))
            return Tally(rng.binomial(clips, special.expit(logit + ease + noise)), clips)

        found = difference(tally(0.5), tally(-0.5))
        return abs(found.mean - truth) <= found.ci95

    assert 0.925 <= np.mean([covers() for _ in range(500)]) <= 0.99


@pytest.mark.parametrize("by_person", [False, True], ids=["clips", "people"])
def test_coverage_of_episodes_that_share_their_clips(by_person):
    """A run's own interval, over episodes, covers far less."""
    generator = torch.Generator().manual_seed(0)
    labels, people = torch.arange(3).repeat_interleave(16), torch.arange(8).repeat(6)
    protocol, units = EpisodeProtocol(3, (1,), 4, 400), people if by_person else torch.arange(48)
    episodes = draw_episodes(labels, protocol, 1)
    if by_person:
        episodes = draw_new_person_episodes(labels, people, people >= 0, protocol, 1)
    found = []
    for _ in range(300):
        styles = by_person * torch.randn(3, 8, 4, generator=generator)[labels, people]
        embeddings = 2.5 * torch.eye(4)[labels] + torch.randn(48, 4, generator=generator) + styles
        outcome = Outcome(episodes, Compared(embeddings, NearestMean()), labels)
        rates, weights, as_example = outcome.clip_hits()
        hits = np.bincount(units, rates * weights + as_example)
        estimate = accuracy(Tally(hits[None], np.bincount(units, weights)))
        found.append([estimate.mean, estimate.ci95, outcome.accuracy()[1]])
    means, over_units, over_episodes = np.array(found).T
    errors = np.abs(means - means.mean())
    assert 0.91 <= np.mean(errors <= over_units) <= 0.99
    assert np.mean(errors <= over_episodes) < 0.5
