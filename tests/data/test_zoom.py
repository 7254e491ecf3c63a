"""A small person on a large sensor."""

import numpy as np
import pytest

from datamodules.events.recording import Recording, make_events
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing
from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk
from datamodules.transforms import Compose, FrameDifference, SpatialDensityFilter, ToCountFrames

GESTURES = GesturePreprocessing(
    frame_size=(16, 16), fit_to_body=True, directions=True, frame_difference=False
)
WALKS = GaitPreprocessing(
    sensor_size=(128, 128),
    frame_size=(16, 24),
    lir=False,
    spatial_filter=True,
    follow_walker=True,
    view_height=100,
    root_counts=True,
)


def placed(recording, left, top):
    t, x, y, p = (recording.events[name] for name in "txyp")
    return Recording(make_events(t, x + left, y + top, p), (1280, 720), recording.span_us)


@pytest.mark.parametrize("corner", [(0, 0), (500, 300), (1152, 592)])
@pytest.mark.parametrize(
    ("preprocessing", "source"),
    [(GESTURES, SimulatedGesture(gesture="arm_roll", person=0)), (WALKS, SimulatedWalk(person=0))],
)
def test_the_frames_are_those_of_the_small_sensor(preprocessing, source, corner):
    small = source.read()
    expected, got = (preprocessing(each, 4).ravel() for each in (small, placed(small, *corner)))
    assert np.corrcoef(expected, got)[0, 1] > 0.97
    assert got.sum() == pytest.approx(expected.sum(), rel=0.05)


def test_a_person_who_fills_the_picture_is_not_cropped():
    t, x, y, p = (
        SimulatedGesture(gesture="arm_roll", person=0).read().events[name] for name in "txyp"
    )
    corners = [
        make_events(t, 2 * x + right, 2 * y + down, p) for right in (0, 1) for down in (0, 1)
    ]
    large = Recording.of(np.sort(np.concatenate(corners), order="t"), (256, 256))
    assert len(GESTURES.select(large).events) == len(t)


def test_a_clip_that_a_filter_empties_gives_frames_of_zeros():
    sensor, lonely = (128, 128), make_events([0, 900], [0, 90], [0, 90], 1)
    steps = [SpatialDensityFilter(sensor), ToCountFrames(sensor, time_bins=8), FrameDifference()]
    assert np.array_equal(Compose(steps)(lonely), np.zeros((8, 2, 128, 128)))
