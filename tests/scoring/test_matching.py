import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

from datamodules.batches import EpisodeProtocol
from lightning_modules.matching import Enrolment, NearestMean, WeighedExamples
from lightning_modules.matching.strangers import Calibration, answers
from lightning_modules.matching.warping import warped_products, warps
from lightning_modules.scoring.episodes import Compared, Outcome, draw_episodes

SEEDS = st.integers(0, 10**6)
RIDGE = WeighedExamples(tolerance=0.8)


def directions(seed, *shape):
    return F.normalize(torch.randn(shape, generator=torch.Generator().manual_seed(seed)), dim=-1)


def at_angles(*degrees):
    angles = torch.tensor(degrees).float().deg2rad()
    return torch.stack([angles.cos(), angles.sin()], 1)


@given(SEEDS)
def test_the_nearest_mean_against_brute_force(seed):
    examples = [(1 + n) * directions(seed + n, 1 + n % 3, 6) + 0.3 for n in range(5)]
    queries, means = 2 * directions(seed - 1, 9, 6), torch.stack([own.mean(0) for own in examples])
    for by_angle, expected in (
        (False, -torch.cdist(queries, means)),
        (True, F.cosine_similarity(queries[:, None], means, dim=2)),
    ):
        closeness, _ = Enrolment.of(NearestMean(by_angle=by_angle), examples).compare(queries)
        chosen = expected.gather(1, closeness.argmax(1, keepdim=True))[:, 0]
        assert chosen == pytest.approx(expected.amax(1), abs=1e-4)


@given(SEEDS)
def test_the_votes_are_scikit_learns_kernel_ridge(seed):
    """Between unit vectors, exp(2 (cosine - 1)) is exp(-squared distance)."""
    rows, queries, counts = directions(seed, 9, 5), directions(seed + 1, 4, 5), [1, 5, 3]
    closeness, likeness = Enrolment.of(RIDGE, rows.split(counts)).compare(queries)
    model = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(rows, np.eye(3).repeat(counts, 0))
    assert closeness.numpy() == pytest.approx(model.predict(queries), abs=1e-4)
    assert likeness[:, 1] == pytest.approx((queries @ rows[1:6].T).amax(1), abs=1e-6)


@pytest.mark.parametrize("steps", [1, 2, 7, 12])
def test_each_warp_runs_forward_from_start_to_end(steps):
    for path in warps(steps, False, torch.device("cpu")).T.view(-1, steps, steps):
        cells = path.nonzero()
        assert (cells[0].tolist(), cells[-1].tolist()) == ([0, 0], [steps - 1] * 2)
        assert set(cells.diff(dim=0).flatten().tolist()) <= {0, 1}
        assert path.sum() == pytest.approx(1)


def test_warping_forgives_a_late_turn_but_not_another_order():
    def held(*runs):
        return torch.eye(3)[torch.repeat_interleave(torch.tensor(runs))]

    even, late = held(4, 4, 4), held(5, 4, 3)
    scores = warped_products(even[None], torch.stack([even, late, even.flip(0)]))[0]
    assert (even * late).sum() == 10
    assert scores[:2].tolist() == pytest.approx([1, 1])
    assert scores[2] < 0.4


def test_a_cycle_matches_at_any_phase_but_not_backwards():
    turn = at_angles(*range(0, 360, 30))
    others = torch.stack([turn.roll(5, 0), turn.flip(0)])
    assert warped_products(turn[None], others)[0, 0] < 0
    later, backwards = warped_products(turn[None], others, cyclic=True)[0]
    assert (later, backwards < 0.3) == (pytest.approx(1), True)


@given(SEEDS)
def test_warping_is_symmetric_and_never_worse_than_none(seed):
    clips = directions(seed, 4, 9, 3)
    scores = warped_products(clips, clips)
    assert torch.allclose(scores, scores.T, atol=1e-5)
    assert (scores >= torch.einsum("atf,btf->ab", clips, clips) / 9 - 1e-5).all()


def test_episodes_are_answered_as_an_enrolment_of_their_examples_would():
    matching, labels = WeighedExamples(step_features=4, tolerance=1), torch.arange(4).repeat(6)
    clips = F.normalize(
        directions(0, 4, 5, 4)[labels] + 2 * directions(1, 24, 5, 4), dim=2
    ).flatten(1)
    episodes = draw_episodes(labels, EpisodeProtocol(3, (2,), 3, 10), 2)
    outcome = Outcome(episodes, Compared(clips, matching), labels)
    assert 0.4 < outcome.accuracy()[0] < 1
    for examples, queries, given_labels in zip(*episodes, outcome.answers, strict=True):
        closeness, _ = Enrolment.of(matching, clips[examples]).compare(clips[queries.flatten()])
        assert torch.equal(labels[examples[closeness.argmax(1), 0]], given_labels.flatten())


@pytest.mark.parametrize(
    ("examples", "spread", "rivals"),
    [
        ([(0, 50), (90,), (180,)], 1 - np.cos(np.deg2rad(50)), 1.5),  # 0.36, under a quarter of 1.5
        ([(0, 60), (90,), (180,)], 0.5, 1.5),
        ([(0, -100), (90,), (180,)], 0.75, 1.5),  # 1.17, over half of 1.5
        ([(0,), (90,)], 0.5, 1),
        ([(0,)], 0.3, 0.6),
    ],
)
def test_the_threshold_on_paper(examples, spread, rivals):
    enrolment = Enrolment.of(RIDGE, [at_angles(*own) for own in examples])
    best, score, least = answers(Calibration(torch.zeros(2), 0.6), enrolment, at_angles(0))
    assert (best, score) == (0, 1)
    assert least == pytest.approx(1 - 0.8 * (max(spread, rivals / 4) + rivals) / 2, abs=1e-6)


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("steps", [1, 5, 12])
def test_examples_among_themselves_are_their_pairs_both_ways(cyclic, steps):
    examples = torch.randn(70, steps * 3, generator=torch.Generator().manual_seed(0))
    matching = WeighedExamples(tolerance=1, step_features=3, cyclic=cyclic)
    torch.testing.assert_close(matching.among(examples), matching.pairs(examples, examples))
