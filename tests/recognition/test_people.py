import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datamodules.events.recording import make_events
from kinespike.recognition.crowd import Crowd
from kinespike.recognition.detection import Verdict
from kinespike.recognition.flow import CELL, FlowGrid
from kinespike.recognition.people import Scene
from tests.figures import GESTURES, SENSOR, gesture, merged, walk, whose

GRID = FlowGrid(SENSOR)


def scene_of(*parts):
    return Scene(GRID.ticks(merged(*parts)), GRID)


def shares_right(*parts):
    """For each part, in the order of the scene's people, the share of its events given to it."""
    given_to, truth = scene_of(*parts).shares(merged(*parts)) > 0.5, whose(*parts)
    assert len(given_to) == len(parts)
    return [own[truth == number].mean() for number, own in enumerate(given_to)]


@pytest.mark.parametrize("name", GESTURES)
def test_one_person_is_one_person(name):
    (person,) = scene_of(gesture(name, x=50)).people
    assert person.column(0) * CELL == pytest.approx(50, abs=6)


@pytest.mark.parametrize(("speed", "height"), [(45, 80), (-60, 80), (25, 50), (-90, 100)])
def test_a_passers_path_and_height(speed, height):
    (passer,) = scene_of(walk(speed, height)).people
    assert passer.speed * CELL * 10 == pytest.approx(speed, rel=0.08)
    assert passer.column(740 / abs(speed)) * CELL == pytest.approx(64, abs=4)
    assert (passer.bottom - passer.top) * CELL == pytest.approx(height, abs=10)


def test_events_go_to_their_own_people():
    assert min(shares_right(walk(50), gesture("both", seconds=3))) > 0.7
    assert min(shares_right(walk(50), walk(-40, 60, seed=1))) > 0.85
    assert min(shares_right(gesture("right", 40), gesture("right", 88, seed=1))) > 0.9


def test_a_hand_stays_with_its_arm():
    own, other = gesture("right", 40), gesture("right", 90, seed=1)
    events, is_own = merged(own, other), whose(own, other) == 0
    past_the_middle = is_own & (events["x"] > 66)
    assert (scene_of(own, other).shares(events)[0, past_the_middle] > 0.5).mean() > 0.8


def test_the_whole_picture_wins_only_if_it_is_known_and_better():
    parts = gesture("left", 40), gesture("right", 88)

    def found(whole, left):
        def judge(recording, **_):
            x = recording.events["x"]
            other = Verdict(None, 0.95, 0.99)
            return whole if np.ptp(x) > 80 else left if x.mean() < 64 else other

        crowd = Crowd(merged(*parts), scene_of(*parts), judge)
        return [(each.detection.label, each.detection.box[2] // 10) for each in crowd.findings()]

    one, apart = Verdict("one", 0.8, 0.5), [("one", 4), (None, 12)]
    assert found(Verdict("two", 0.9, 0.5), one) == [("two", 12)]
    assert found(Verdict(None, 0.9, 0.5), one) == [(None, 12)]  # a negative example
    assert found(Verdict("two", 0.7, 0.5), one) == apart
    assert found(Verdict("two", 0.9, 0.95), one) == apart


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 700), st.integers(1, 500), st.integers(1, 20_000), st.integers(1, 3_000_000))
def test_shares_are_chances_on_any_sensor(width, height, count, span_us):
    rng, grid = np.random.default_rng(count), FlowGrid((width, height))
    t = np.sort(rng.integers(span_us, size=count))
    x = (width * (t / span_us + rng.normal(0, 0.02, count))).clip(0, width - 1)
    events = make_events(t, x, rng.integers(height, size=count), rng.integers(2, size=count))
    shares = Scene(grid.ticks(events), grid).shares(events)
    assert (shares >= 0).all()
    assert (shares.sum(0) < 1.001).all()
