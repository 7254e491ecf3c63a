import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules.batches import NONE, EpisodeProtocol
from lightning_modules import metrics
from lightning_modules.gallery import gallery_scores
from lightning_modules.metrics import ClipCollector, clip_accuracy, draw_episodes, episode_accuracy
from lightning_modules.readouts import SpikeCounts

LABELS = torch.tensor([4, 7, 9, 12]).repeat(7)
PROTOCOL = EpisodeProtocol(n_way=3, shots=(1, 5), n_query=4, episodes=20)


@given(st.integers(0, 10**6), st.sampled_from([1, 5]))
def test_episodes_against_a_loop(seed, shots):
    embeddings = (
        torch.rand(28, 6, generator=torch.Generator().manual_seed(seed)) + LABELS[:, None] / 20
    )
    accuracies = []
    for episode in draw_episodes(LABELS, PROTOCOL, shots):
        assert len(episode.unique()) == episode.numel() == 3 * min(7, shots + 4)
        assert len(LABELS[episode].unique()) == 3
        assert (LABELS[episode] == LABELS[episode[:, :1]]).all()
        prototypes = embeddings[episode[:, :shots]].mean(1)
        accuracies.append(
            np.mean(
                [
                    (embeddings[clip] - prototypes).norm(dim=1).argmin() == way
                    for way in range(3)
                    for clip in episode[way, shots:]
                ]
            )
        )
    accuracy = episode_accuracy(embeddings, LABELS, PROTOCOL, shots)
    assert accuracy.mean == pytest.approx(np.mean(accuracies))
    assert accuracy.ci95 == pytest.approx(1.96 * np.std(accuracies, ddof=1) / 20**0.5)


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_silent_or_identical_embeddings_never_hit(level):
    assert episode_accuracy(torch.full((28, 6), level), LABELS, PROTOCOL, 5).mean == 0


def test_most_spikes_win_then_the_earliest_and_silence_never():
    trains = [
        [[1, 0, 0], [0, 1, 1]],
        [[0, 1, 0], [1, 0, 0]],
        [[1, 0, 1], [1, 0, 1]],
        [[0, 0, 0], [0, 0, 0]],
    ]
    predictions = SpikeCounts().decide(torch.tensor(trains).float().transpose(1, 2))
    assert predictions.tolist() == [1, 1, NONE, NONE]
    accuracy = clip_accuracy(predictions, torch.tensor([1, 0, 0, 0]), 2)
    assert (accuracy.mean, accuracy.confusion.tolist()) == (0.25, [[0, 1, 2], [0, 1, 0]])
    assert accuracy.ci95 == pytest.approx((0.6994 - 0.0456) / 2, abs=1e-3)  # Wilson's, for 1 of 4


def test_a_clip_seen_twice_counts_once():
    collector = ClipCollector()
    for indices in ([2, 3], [0, 1], [2, 3]):
        collector.add(torch.tensor(indices), {"value": 10 * torch.tensor(indices)})
    assert collector.take()["value"].tolist() == [0, 10, 20, 30]


def test_gallery_scores_on_paper():
    # Person 5 lies at 0 degrees and person 6 at 90. The last probe, of 6, is nearer to 5.
    angles = torch.tensor([0.0, 90, 10, 80, 20, 30]).deg2rad()
    rows = {
        "embeddings": torch.stack([angles.cos(), angles.sin()], 1),
        "labels": torch.tensor([5, 6, 5, 6, 5, 6]),
        "gallery": torch.tensor([1, 1, 0, 0, 0, 0]).bool(),
        "view": torch.tensor([0, 0, 0, 18, 36, 36]),
        "condition": torch.zeros(6).long(),
    }
    assert gallery_scores(rows, {"condition": ["nm"]}) == pytest.approx(
        {"rank1": 3 / 4, "eer": 1 / 4, "rank1_cross_view_nm": (1 + 1 / 2) / 2}
    )


def test_many_classes_score_the_same_with_no_matrix_of_all_pairs(monkeypatch):
    torch.manual_seed(0)
    labels = torch.arange(300).repeat_interleave(3)
    embeddings = torch.randn(300, 8)[labels] + torch.randn(900, 8)
    protocol = EpisodeProtocol(5, (1,), 2, 40)
    together = episode_accuracy(embeddings, labels, protocol, 1)
    monkeypatch.setattr(metrics, "MAX_GRAM_CLIPS", 100)
    with torch.profiler.profile(profile_memory=True) as profile:
        apart = episode_accuracy(embeddings, labels, protocol, 1)
    assert 0.3 < apart.mean == together.mean < 1
    assert max(event.cpu_memory_usage for event in profile.events()) < 300 * 300
