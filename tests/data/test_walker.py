import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules.events.recording import make_events
from datamodules.transforms import FitToWalker, Mirror

SENSOR, FRAME = (160, 120), (32, 48)


def box_walk(heights, columns, top=10, count=60_000):
    """A box a quarter as wide as it is high, with a nose: half as many events again ahead."""
    rng, share = np.random.default_rng(0), np.linspace(0, 1, count)
    height, column = (np.interp(share, [0, 1], ends) for ends in (heights, columns))
    across, down = rng.uniform(-1, 1, count) / 8, rng.random(count)
    across[(down > 0.6) & (down < 0.7)] = 0.25
    events = make_events(3e6 * share, np.floor(column + across * height), top + down * height, 1)
    return events[(events["x"] >= 0) & (events["x"] < SENSOR[0])]


@pytest.mark.parametrize(
    ("heights", "columns"),
    [((90, 90), (30, 130)), ((30, 30), (20, 70)), ((40, 100), (30, 120)), ((90, 90), (-20, 180))],
    ids=["near", "far", "approaching", "entering and leaving"],
)
@pytest.mark.parametrize("leftward", [False, True])
def test_every_walker_fills_the_frame_and_goes_right(heights, columns, leftward):
    events = box_walk(heights, columns)
    fitted = FitToWalker(SENSOR, FRAME)(Mirror(SENSOR)(events) if leftward else events)
    height = 48 / 1.15 / 0.98  # one event in a hundred is above the head, and one below the feet
    for part in np.array_split(fitted, 6):
        x, y = part["x"] + 0.5, part["y"] + 0.5
        assert (y.mean(), y.std()) == pytest.approx((24, height / 12**0.5), abs=0.8)
        upper = x[y < 24]
        assert (upper.mean(), upper.std()) == pytest.approx((16, height / 4 / 12**0.5), abs=0.5)
        assert np.median(x[np.abs(y - 24 - 0.15 * height) < 1]) == pytest.approx(
            16 + height / 4, abs=1.2
        )
    rows = np.bincount(fitted["y"])[6:42]
    assert rows.min() > 0.8 * rows.max()  # no stripes


@given(st.integers(0, 10**6), st.integers(0, 200), st.sampled_from([1, 50, 10**6, 10**11]))
def test_any_events_stay_in_the_frame_and_in_order(seed, count, span):
    rng = np.random.default_rng(seed)
    t, x, y = (
        rng.integers(top, size=count) for top in (span, rng.integers(1, 160), rng.integers(1, 120))
    )
    with np.errstate(divide="raise", invalid="raise"):
        fitted = FitToWalker(SENSOR, FRAME)(make_events(t, x, y, 1))
    assert np.all((fitted["x"] >= 0) & (fitted["x"] < 32) & (fitted["y"] >= 0) & (fitted["y"] < 48))
    assert np.all(np.diff(fitted["t"]) >= 0)
