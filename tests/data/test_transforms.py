"""Each compiled transform against a brute-force version."""

import math
import sys
from fractions import Fraction

import numpy as np
import pytest
import tonic
from hypothesis import given
from hypothesis import strategies as st

from datamodules.errors import InputError
from datamodules.events.recording import Recording, make_events
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing, Preprocessing
from datamodules.transforms import (
    BackgroundNoise,
    FrameDifference,
    Resample,
    SpatialDensityFilter,
    TemporalDensityFilter,
    ToBinaryFrames,
    ToCountFrames,
    ToLIR,
    Window,
)
from datamodules.transforms.density import filtered
from tests.running import finish, start
from tests.trees import blob

SENSOR = (13, 9)


@st.composite
def streams(draw):
    rng, count = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(0, 300))
    times = np.sort(rng.integers(0, draw(st.sampled_from([3, 100, 1000])), count))
    return make_events(
        times, rng.integers(0, 13, count), rng.integers(0, 9, count), rng.integers(0, 2, count)
    )


def events_at(*rows):
    return make_events(*np.array(rows).T, 1)


def binned(events, bins, span):
    """(bin, x, y, p) of each event within the span."""
    first = 0 if span or not len(events) else events["t"][0]
    span = span or (events["t"][-1] - first + 1 if len(events) else 1)
    return [
        ((t - first) * bins // span, x, y, p) for x, y, t, p in events.tolist() if t - first < span
    ]


@given(streams(), st.integers(0, 3), st.integers(1, 4), st.integers(0, 200))
def test_spatial_filter(events, radius, needed, within):
    rows = events.tolist()
    kept = [
        a
        for a in rows
        if sum(
            0 < max(abs(a[0] - b[0]), abs(a[1] - b[1])) <= radius and abs(a[2] - b[2]) <= within
            for b in rows
        )
        >= needed
    ]
    assert SpatialDensityFilter(SENSOR, radius, needed, within)(events).tolist() == kept


@given(streams(), st.integers(0, 200), st.integers(1, 4))
def test_temporal_filter(events, radius, needed):
    rows = events.tolist()
    kept = [
        a
        for a in rows
        if sum(
            max(abs(a[0] - b[0]), abs(a[1] - b[1])) <= 1 and abs(a[2] - b[2]) <= radius
            for b in rows
        )
        - 1
        >= needed
    ]
    assert TemporalDensityFilter(SENSOR, radius, needed)(events).tolist() == kept


@given(streams(), st.integers(0, 3), st.integers(1, 4), st.integers(0, 200), st.integers(0, 200))
def test_both_filters_at_once_are_one_after_the_other(events, radius, needed, within, radius_us):
    spatial = SpatialDensityFilter(SENSOR, radius, needed, within)
    temporal = TemporalDensityFilter(SENSOR, radius_us)
    at_once = filtered(events, SENSOR, [spatial.rule, temporal.rule])
    assert at_once.tolist() == temporal(spatial(events)).tolist()


@pytest.mark.parametrize(
    "density_filter", [SpatialDensityFilter(SENSOR, 1, 1, 10), TemporalDensityFilter(SENSOR, 10)]
)
def test_isolated_events_go_wherever_they_are(density_filter):
    events = events_at((0, 0, 0), (1, 5, 5), (2, 6, 5), (500, 9, 1), (999, 12, 8))
    assert density_filter(events)["t"].tolist() == [1, 2]
    assert len(density_filter(events[:0])) == 0


def test_a_hot_pixel_is_no_neighbourhood():
    assert len(SpatialDensityFilter(SENSOR)(events_at(*((t, 4, 4) for t in range(100))))) == 0


@given(
    streams(),
    st.integers(1, 9),
    st.sampled_from([None, 50, 2000]),
    st.sampled_from([SENSOR, (5, 4), (20, 20)]),
)
def test_frames(events, bins, span, size):
    expected = np.zeros((bins, 2, size[1], size[0]))
    for step, x, y, p in binned(events, bins, span):
        expected[step, p, y * size[1] // 9, x * size[0] // 13] += 1
    assert np.array_equal(ToCountFrames(SENSOR, bins, span, size)(events), expected)
    assert np.array_equal(
        ToBinaryFrames(SENSOR, bins, span, size)(events), expected.any(1, keepdims=True)
    )
    assert span == 50 or expected.sum() == len(events)


def test_a_windows_bins_are_fixed_in_time():
    frames = ToCountFrames(SENSOR, 4, span_us=400)(events_at((110, 1, 1), (120, 1, 1), (299, 1, 1)))
    assert frames.sum((1, 2, 3)).tolist() == [0, 2, 1, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16])
def test_frame_difference(dtype):
    assert FrameDifference()(np.array([[3], [1], [1], [6]], dtype)).tolist() == [[3], [2], [0], [5]]


@given(
    streams(),
    st.integers(1, 5),
    st.integers(1, 9),
    st.sampled_from([1, 7, 8, 64, 120]),
    st.sampled_from([1.0, 1.5]),
)
def test_lir(events, bins, radii, angles, step):
    expected = np.zeros((bins, 1, radii, angles))
    rows = binned(events, bins, None)
    for time, x, y, _ in rows:
        others = [row for row in rows if row[0] == time]
        dx, dy = (
            float(own - Fraction(sum(row[axis] for row in others), len(others)))
            for axis, own in ((1, x), (2, y))
        )
        radius = math.floor(math.hypot(dx, dy) / step + 0.5)
        if radius < radii:
            expected[
                time,
                0,
                radius,
                math.floor(math.atan2(dy, dx) / math.tau % 1 * angles + 1e-9) % angles,
            ] = 1
    assert np.array_equal(ToLIR(SENSOR, bins, None, radii, angles, step)(events), expected)


def test_lir_on_paper_and_wherever_the_person_is():
    cross = events_at((0, 8, 4), (0, 5, 6), (0, 2, 4), (0, 5, 2))
    image = ToLIR(SENSOR, 1, radii=4, angles=4)(cross)
    assert np.argwhere(image[0, 0]).tolist() == [[2, 1], [2, 3], [3, 0], [3, 2]]
    cross["x"] += 4
    assert np.array_equal(ToLIR(SENSOR, 1, radii=4, angles=4)(cross), image)


@given(streams(), st.integers(1, 1200), st.floats(0, 1))
def test_window(events, span, position):
    times = events["t"].tolist()
    start = times[0] + round(position * max(0, times[-1] + 1 - times[0] - span)) if times else 0
    assert Window(span, position)(events).tolist() == [
        (x, y, t - start, p) for x, y, t, p in events.tolist() if start <= t < start + span
    ]
    assert events["t"].tolist() == times


def test_random_windows_follow_their_generator():
    events = blob(0, 0)
    first, again = (Window(1000, None, np.random.default_rng(3)) for _ in range(2))
    draws = [first(events).tolist() for _ in range(5)]
    assert draws == [again(events).tolist() for _ in range(5)]
    assert len(set(map(str, draws))) > 1


@given(streams(), st.integers(1, 30), st.integers(1, 30))
def test_resample(events, width, height):
    zoom = min(width / 13, height / 9)
    sources = {
        (column, row): (
            math.floor((column + 0.5 - width / 2) / zoom + 6.5),
            math.floor((row + 0.5 - height / 2) / zoom + 4.5),
        )
        for row in range(height)
        for column in range(width)
    }
    expected = [
        (*pixel, t, p)
        for x, y, t, p in events.tolist()
        for pixel, source in sources.items()
        if source == (x, y)
    ]
    assert Resample(SENSOR, (width, height))(events).tolist() == expected


def test_noise_has_its_rate():
    noisy = BackgroundNoise((100, 100), 2_000_000, 0.5, np.random.default_rng(0))(
        blob(0, 0, size=100)
    )
    assert len(noisy) - 1500 == pytest.approx(10_000, abs=400)
    assert np.all(np.diff(noisy["t"]) >= 0)


def test_they_compose_with_tonic():
    events, size = blob(1, 0).astype(tonic.io.events_struct), tonic.datasets.DVSGesture.sensor_size
    pipeline = [
        tonic.transforms.RandomFlipLR(size, p=1),
        TemporalDensityFilter(size),
        ToCountFrames(size, 4),
        FrameDifference(),
    ]
    flipped, plain = (
        tonic.transforms.Compose(pipeline)(events),
        tonic.transforms.Compose(pipeline[1:])(events),
    )
    assert np.array_equal(flipped, plain[..., ::-1])
    assert np.array_equal(ToCountFrames(size, 1)(events)[0], tonic.transforms.ToImage(size)(events))


@pytest.mark.parametrize(
    "transform",
    [
        SpatialDensityFilter(SENSOR),
        ToCountFrames(SENSOR, 2),
        ToLIR(SENSOR),
        Resample(SENSOR, (4, 4)),
    ],
)
def test_unsorted_events_are_sorted_and_stray_ones_refused(transform):
    events = blob(0, 0, 300, 50_000, size=9)
    assert np.array_equal(
        transform(events[np.argsort(-events["t"], kind="stable")]), transform(events)
    )
    for x, y in ((13, 0), (0, 9), (-1, 0)):
        with pytest.raises(InputError, match="off the 13x9 sensor"):
            transform(events_at((0, x, y)))


@pytest.mark.parametrize(
    "preprocessing",
    [GesturePreprocessing(window_ms=300), GaitPreprocessing(sensor_size=(128, 128))],
)
def test_a_finer_sensor_gives_the_same_frames(preprocessing):
    clip = Recording.of(blob(2, 0), (128, 128))
    finer = np.repeat(clip.events, 4)
    finer["x"], finer["y"] = (
        2 * finer["x"] + np.tile([0, 1, 0, 1], 1500),
        2 * finer["y"] + np.tile([0, 0, 1, 1], 1500),
    )
    frames = preprocessing(clip, 5)
    assert frames.any()
    assert np.array_equal(preprocessing(Recording.of(finer, (256, 256)), 5), frames)
    assert Preprocessing.from_dict(preprocessing.as_dict()) == preprocessing


def test_kernels_cached_by_different_processes_stay_apart(tmp_path):
    """Each process compiles for one event type; the last loads both from the cache."""
    script = """
import sys
from datamodules.store.clips import STORED_EVENT
from datamodules.transforms import TemporalDensityFilter, ToCountFrames
from tests.trees import blob
for kind in sys.argv[1:]:
    events = blob(0, 0).astype(STORED_EVENT) if kind == "stored" else blob(0, 0)
    kept = TemporalDensityFilter((128, 128))(events)
    print(ToCountFrames((128, 128), 3)(kept).sum((2, 3)).tolist())
"""
    answers = [
        finish(start([sys.executable, "-c", script, *kinds], NUMBA_CACHE_DIR=str(tmp_path)))
        for kinds in (["stored"], ["read"], ["stored", "read"])
    ]
    assert answers[2] == 2 * answers[0] == 2 * answers[1]
