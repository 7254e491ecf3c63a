import itertools

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine

from lightning_modules.matching import NearestMean
from lightning_modules.matching.strangers import FixedThresholds
from lightning_modules.scoring.gallery import score_gallery
from lightning_modules.scoring.open_set import Trial, open_set_scores

BY_ANGLE = NearestMean(by_angle=True)
NAMES = {"condition": ["bg", "nm"], "view": ["000", "018", "036"]}


def at_angles(*degrees):
    angles = torch.tensor(degrees).float().deg2rad()
    return torch.stack([angles.cos(), angles.sin()], 1)


def scored(embeddings, labels, gallery, conditions, views):
    columns = {"labels": labels, "gallery": gallery, "condition": conditions, "view": views}
    rows = {name: torch.tensor(values) for name, values in columns.items()}
    rows |= {"embeddings": embeddings, "indices": torch.arange(len(labels))}
    return score_gallery(rows, torch.ones(len(labels)).bool(), NAMES, BY_ANGLE)


def test_gallery_scores_on_paper():
    # Person 5 lies at 0 degrees and person 6 at 90. The last probe, of 6, is nearer to 5.
    gallery, views = [True] * 2 + [False] * 4, [0, 0, 0, 1, 2, 2]
    scores = scored(at_angles(0, 90, 10, 80, 20, 30), [5, 6] * 3, gallery, [1] * 6, views)
    expected = {
        "rank1": 3 / 4,
        "eer": 1 / 4,
        "rank1_cross_view_nm": (1 + 1 / 2) / 2,
        "rank1_nm_036": 1 / 2,
        "rank1_nm": (1 + 1 + 1 / 2) / 3,
        "eer_nm_018": 0,
        "eer_nm_036": 1 / 2,
    }
    assert {name: scores.metrics[name] for name in expected} == pytest.approx(expected)
    assert scores.answers.labels.tolist() == [-1, -1, 5, 6, 5, 5]
    assert scores.answers.nearest.tolist() == [-1, -1, 0, 1, 0, 0]
    assert scores.chance["rank1"] == 1 / 2


@pytest.mark.parametrize("seed", range(3))
def test_opengaits_protocol_against_loops(seed):
    """A tenth of the walks are missing, so that means of means differ from plain means."""
    rng = np.random.default_rng(seed)
    kinds = [(True, 1)] * 3 + [(False, 1), (False, 0)] * 2
    walks = [
        (person, *kind, view)
        for person, kind, view in itertools.product(range(6), kinds, range(3))
        if rng.random() > 0.1
    ]
    vectors = rng.normal(size=(6, 5))[[walk[0] for walk in walks]] + rng.normal(
        size=(len(walks), 5)
    )
    metrics = scored(torch.tensor(vectors), *zip(*walks, strict=True)).metrics

    def having(*facts):
        return [number for number, walk in enumerate(walks) if walk[1:] == facts]

    def is_right(probe, view):
        nearest = min(having(True, 1, view), key=lambda n: cosine(vectors[n], vectors[probe]))
        return walks[nearest][0] == walks[probe][0]

    for condition, name in enumerate(NAMES["condition"]):
        rates = np.full((3, 3), np.nan)
        for own, other in itertools.permutations(range(3), 2):
            rates[own, other] = np.mean([is_right(n, other) for n in having(False, condition, own)])
        by_view = [metrics[f"rank1_opengait_{name}_{view}"] for view in NAMES["view"]]
        assert by_view == pytest.approx(np.nanmean(rates, 1))
        assert metrics[f"rank1_opengait_{name}"] == pytest.approx(np.nanmean(rates))
        assert 1 / 6 < np.nanmean(rates) < 1


def test_the_open_set_on_paper():
    """Two names, at 0 and 90 degrees, of which one is enrolled. Both ways give the same counts."""
    judge = FixedThresholds(torch.zeros(2), [np.cos(np.deg2rad(35))], -1)
    queries = torch.cat([at_angles(10, 50, 60, 80, 40, 30), torch.zeros(2, 2)])
    trial = Trial(at_angles(0, 90).split(1), queries, torch.tensor([0, 0, 0, 1, 1, 1, 0, 1]))
    # The known are 10, 50 and 60 degrees off, strangers 80, 40 and 30. One of each is silent.
    assert open_set_scores([trial], BY_ANGLE, judge, draws=1).metrics == pytest.approx(
        {
            "known_named": 1 / 4,
            "strangers_accepted": 1 / 4,
            "open_set_auroc": (4 + 2 + 2 + 1 / 2) / 16,
        }
    )
