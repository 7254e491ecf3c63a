from itertools import product

import numpy as np
import pytest

from kinespike.recognition.flow import FlowGrid
from kinespike.recognition.spotting import (
    SKIP_COST,
    STAY_COST,
    Spotter,
    describe,
    template_of,
    warp,
)
from kinespike.recognition.takes import gesture_takes, walk_takes
from tests.figures import SENSOR, gesture, merged, walk


def flow_of(*parts):
    return FlowGrid(SENSOR).ticks(merged(*parts))


def every_alignment(gains, last):
    """The gain and start of each way through one template that ends at this tick."""
    for start in range(last + 1):
        for moves in product((1, 2), *[(0, 1, 2)] * (last - start)):
            steps = np.cumsum(moves) - 1
            if steps[-1] == gains.shape[1] - 1:
                total = gains[np.arange(start, last + 1), steps].sum() - STAY_COST * moves.count(0)
                for tick, (move, step) in enumerate(zip(moves, steps, strict=True), start):
                    total += (move == 2) * (min(0, gains[tick, step - 1]) - SKIP_COST)
                yield total, start


@pytest.mark.parametrize("seed", range(5))
def test_warping_finds_the_best_of_all_alignments(seed):
    gains = np.random.default_rng(seed).normal(0.1, 0.5, (7, 9)).astype(np.float32)
    whole, starts, _, _ = warp(gains, np.array([4, 9]))
    for last in range(2, 7):
        total, start = max(
            [*every_alignment(gains[:, :4], last), *every_alignment(gains[:, 4:], last)]
        )
        assert (whole[last], starts[last]) == (pytest.approx(total, abs=1e-5), start)


def test_gestures_are_spotted_back_to_back_at_any_place_and_pace():
    spotter = Spotter([template_of(flow_of(gesture(name))) for name in ("right", "both")])
    flow = flow_of(
        gesture("both", 40, 0, 1, seed=1),
        gesture("right", 40, 1, 2.2, seed=2),
        gesture("right", 40, 3.2, 1.2, seed=3),
    )
    spans = sorted(span for span, _ in spotter.matches(describe(flow), is_over=True))
    assert np.abs(np.subtract(spans, [(0, 10), (10, 32), (32, 44)])).max() <= 2
    assert len(spotter.matches(describe(flow[:25]), is_over=False)) == 1


@pytest.mark.parametrize(
    ("names", "rest"),
    [
        (["hold"], 0),
        (["turns"], 0),
        (["hold"] * 3, 0.6),  # shorter than the hold
        (["both"] * 4, 1),
        (["right", "both", "right"], 1.2),
        (["right", "left"], 3.5),
    ],
)
def test_takes_of_a_gesture(names, rest):
    starts = (2.5 + rest) * np.arange(len(names))
    parts = [gesture(name, 64, starts[at], 2.5, seed=at) for at, name in enumerate(names)]
    takes = gesture_takes(flow_of(*parts))
    assert len(takes) == len(names)
    for (first, end), start in zip(takes, 10 * starts, strict=True):
        assert start - 6 <= first <= start + 1
        assert start + 24 <= end <= start + 31


def test_takes_of_a_walk():
    flow = flow_of(walk(50), walk(-50, start=2.7), walk(50, start=8))
    assert np.abs(np.subtract(walk_takes(flow), [(0, 28), (28, 59), (78, 110)])).max() <= 3
    assert len(walk_takes(flow_of(walk(30)))) == 1
