import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules.batches import NONE, EpisodeProtocol
from lightning_modules.matching import NearestMean
from lightning_modules.scoring import episodes as episodes_module
from lightning_modules.scoring.episodes import (
    Compared,
    Outcome,
    draw_episodes,
    draw_new_person_episodes,
)
from lightning_modules.scoring.few_shot import score_few_shot

MEANS = NearestMean()
LABELS = torch.tensor([4, 7, 9, 12]).repeat(7)
PROTOCOL = EpisodeProtocol(n_way=3, shots=(1, 5), n_query=4, episodes=20)


def rows_of(embeddings, labels, people=None, gallery=None):
    return {
        "indices": torch.arange(len(labels)),
        "embeddings": embeddings,
        "labels": labels,
        "person": torch.full_like(labels, NONE) if people is None else people,
        "gallery": torch.zeros_like(labels).bool() if gallery is None else gallery,
    }


def by_a_loop(episodes, embeddings):
    return [
        np.mean(
            [
                (embeddings[clip] - embeddings[examples].mean(1)).norm(dim=1).argmin() == way
                for way, clips in enumerate(queries)
                for clip in clips[clips != NONE]
            ]
        )
        for examples, queries in zip(*episodes, strict=True)
    ]


@given(st.integers(0, 10**6), st.sampled_from([1, 5]))
def test_episodes_against_a_loop(seed, shots):
    embeddings = (
        torch.rand(28, 6, generator=torch.Generator().manual_seed(seed)) + LABELS[:, None] / 20
    )
    episodes = draw_episodes(LABELS, PROTOCOL, shots)
    for episode in torch.cat(list(episodes), 2):
        assert len(episode.unique()) == episode.numel() == 3 * min(7, shots + 4)
        assert len(LABELS[episode].unique()) == 3
        assert (LABELS[episode] == LABELS[episode[:, :1]]).all()
    accuracies = by_a_loop(episodes, embeddings)
    assert Outcome(episodes, Compared(embeddings, MEANS), LABELS).accuracy() == pytest.approx(
        (np.mean(accuracies), 1.96 * np.std(accuracies, ddof=1) / 20**0.5)
    )


@given(st.integers(0, 10**6), st.sampled_from([1, 3]))
def test_no_example_is_by_the_person_who_asks(seed, shots):
    """Some people are unknown, some lack a class, and some clips may only be examples."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(4).repeat(12)
    people = torch.randint(NONE, 6, (48,), generator=generator)
    may_ask = torch.rand(48, generator=generator) < 0.7
    episodes = draw_new_person_episodes(labels, people, may_ask, PROTOCOL, shots)
    for examples, queries in zip(*episodes, strict=True):
        (asker,) = people[queries[queries != NONE]].unique().tolist()
        assert NONE not in [asker, *people[examples].flatten().tolist()]
        assert asker not in people[examples]
        assert may_ask[queries[queries != NONE]].all()
        assert len(examples.unique()) == 3 * shots
        assert len(labels[examples].unique()) == 3
        clips = torch.cat([examples, queries], 1)
        assert ((labels[clips] == labels[clips[:, :1]]) | (clips == NONE)).all()

    embeddings = torch.rand(48, 6, generator=generator) + labels[:, None] / 5
    outcome, mean = (
        Outcome(episodes, Compared(embeddings, MEANS), labels),
        np.mean(by_a_loop(episodes, embeddings)),
    )
    rates, weights, as_example = outcome.clip_hits()
    assert outcome.accuracy()[0] == pytest.approx(mean)
    assert np.average(rates, weights=weights) == pytest.approx(mean)
    assert as_example.sum() == pytest.approx(0, abs=1e-9)


def test_people_with_gestures_of_their_own_flatter_only_the_papers_protocol():
    """The second person makes each gesture as the first makes the other."""
    labels, people = torch.tensor([0, 1, 0, 1]).repeat(4), torch.tensor([0, 0, 1, 1]).repeat(4)
    rows = rows_of(torch.eye(2)[labels ^ people] + people[:, None] / 10, labels, people)
    scores = score_few_shot(rows, EpisodeProtocol(2, (1,), 4, 100), MEANS)
    assert scores.metrics["acc_1shot_new_person"] == 0
    assert scores.metrics["acc_1shot"] > 0.3
    assert scores.chance["acc_1shot_new_person"] == 0.5
    assert scores.answers.labels.tolist() == (1 - labels).tolist()
    assert scores.answers.scores.tolist() == [1] * 16
    assert labels[scores.answers.nearest].tolist() == (1 - labels).tolist()
    assert people[scores.answers.nearest].tolist() == (1 - people).tolist()


def test_one_person_is_tested_against_examples_that_are_never_asked():
    labels, people = torch.arange(3).repeat(3), torch.arange(3).repeat_interleave(3)
    rows = rows_of(torch.eye(3)[labels], labels, people, gallery=people > 0)
    scores = score_few_shot(rows, PROTOCOL, MEANS)
    assert scores.metrics == {
        "acc_1shot_new_person": 1,
        "acc_1shot_new_person_ci95": 0,
        "silent": 0,
    }
    assert scores.hits["acc_1shot_new_person"].weights.tolist() == pytest.approx([1] * 3 + [0] * 6)


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_silent_or_identical_embeddings_never_hit(level):
    scores = score_few_shot(rows_of(torch.full((28, 6), level), LABELS), PROTOCOL, MEANS)
    assert scores.metrics["acc_5shot"] == 0
    assert not scores.confusion.counts[:, :-1].any()
    assert "acc_5shot_new_person" not in scores.metrics


def test_many_classes_score_the_same_with_no_matrix_of_all_pairs(monkeypatch):
    torch.manual_seed(0)
    labels = torch.arange(300).repeat_interleave(3)
    rows = rows_of(torch.randn(300, 8)[labels] + torch.randn(900, 8), labels)
    protocol = EpisodeProtocol(5, (1,), 2, 40)
    together = score_few_shot(rows, protocol, MEANS).metrics
    monkeypatch.setattr(episodes_module, "MAX_GRAM_CLIPS", 100)
    with torch.profiler.profile(profile_memory=True) as profile:
        apart = score_few_shot(rows, protocol, MEANS).metrics
    assert 0.3 < apart["acc_1shot"] == together["acc_1shot"] < 1
    assert max(event.cpu_memory_usage for event in profile.events()) < 300 * 300
