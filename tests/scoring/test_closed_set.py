import pytest
import torch

from datamodules.batches import NONE
from lightning_modules.matching import NearestMean
from lightning_modules.readouts import SpikeCounts
from lightning_modules.scoring.baseline import PooledFrames
from lightning_modules.scoring.closed_set import score_by_examples, score_classifier
from lightning_modules.scoring.collecting import ClipCollector


def test_most_spikes_win_then_the_earliest_and_silence_never():
    trains = [
        [[1, 0, 0], [0, 1, 1]],
        [[0, 1, 0], [1, 0, 0]],
        [[1, 0, 1], [1, 0, 1]],
        [[0, 0, 0], [0, 0, 0]],
    ]
    predictions = SpikeCounts().decide(torch.tensor(trains).float().transpose(1, 2))
    assert predictions.tolist() == [1, 1, NONE, NONE]
    rows = {"predictions": predictions, "labels": torch.tensor([1, 0, 0, 0])}
    scores = score_classifier(rows | {"counts": torch.tensor(trains).sum(2)}, {})
    assert (scores.metrics["acc"], scores.metrics["silent"]) == (0.25, 0.25)
    assert scores.confusion.counts.tolist() == [[0, 1, 2], [0, 1, 0]]
    # Wilson's interval, for 1 of 4.
    assert scores.metrics["acc_ci95"] == pytest.approx((0.6994 - 0.0456) / 2, abs=1e-3)


def test_a_clip_seen_twice_counts_once():
    collector = ClipCollector()
    for indices in ([2, 3], [0, 1], [2, 3]):
        collector.add(torch.tensor(indices), {"value": 10 * torch.tensor(indices)})
    assert collector.take()["value"].tolist() == [0, 10, 20, 30]


@pytest.mark.parametrize(("harmonics", "accuracy"), [(1, 1 / 3), (3, 1)])
def test_the_baseline_tells_a_motion_from_its_reverse_only_with_cosines(harmonics, accuracy):
    """A dot that goes right, one that goes left and one that rests, tested a row lower."""
    rightward = torch.zeros(2, 1, 6, 6)
    rightward[0, 0, 2, 0] = rightward[1, 0, 2, 5] = 1
    frames = torch.stack([rightward, rightward.flip(0), rightward[:1].repeat(2, 1, 1, 1)])
    pool, labels = PooledFrames(harmonics), torch.arange(3)
    training = {"pooled": pool(frames), "labels": labels}
    rows = {"pooled": pool(7 * frames.roll(1, 3)), "labels": labels}
    scores = score_by_examples(rows, training, 3, {}, NearestMean(by_angle=True))
    assert (scores.metrics["acc"], scores.chance["acc"]) == (accuracy, 1 / 3)
