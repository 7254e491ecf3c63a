import numpy as np
import pytest

from datamodules.errors import InputError
from datamodules.events.recording import EVENT, in_time_order, join, make_events
from datamodules.transforms import NoiseFilter

SENSOR = (128, 128)
SECOND = 1_000_000
PERSON, NOISE, HOT = 0, 1, 2  # told apart by polarity, which the filter does not read


def noise(rng, hz, seconds, sensor=SENSOR):
    count = int(hz * seconds * sensor[0] * sensor[1])
    t, x, y = (rng.integers(top, size=count) for top in (seconds * SECOND, *sensor))
    return make_events(t, x, y, NOISE)


def hot(rng, pixels, hz, seconds):
    x, y = np.repeat(pixels, hz * seconds, axis=0).T
    return make_events(rng.integers(seconds * SECOND, size=len(x)), x, y, HOT)


def square(side, corner=10):
    return [(corner + x, corner + y) for x in range(side) for y in range(side)]


def waving(rng, seconds, hz=1):
    """A bar that goes to and fro over the same pixels, at a DVS128's rate of events."""
    t = rng.integers(seconds * SECOND, size=20_000 * seconds)
    x = 80 + 12 * np.sin(2 * np.pi * hz * t / SECOND) + rng.normal(0, 1, len(t))
    return make_events(t, x, rng.integers(60, 90, len(t)), PERSON)


def share_kept(kept, events, kind, from_us=0):
    kept, events = (np.sum((e["p"] == kind) & (e["t"] >= from_us)) for e in (kept, events))
    return kept / events


@pytest.mark.parametrize("hz", [0.015, 0.3, 5])
def test_noise_is_measured_and_removed(hz):
    events, denoise = noise(np.random.default_rng(0), hz, 4), NoiseFilter(SENSOR)
    assert len(denoise(events)) < 0.001 * len(events)
    assert denoise.noise_hz == pytest.approx(hz, rel=0.1, abs=0.02)


@pytest.mark.parametrize(("noise_hz", "waves_hz"), [(0.015, 1), (0.015, 8), (3, 1)])
def test_someone_who_waves_on_and_on_is_kept(noise_hz, waves_hz):
    rng = np.random.default_rng(1)
    events = join([waving(rng, 6, waves_hz), noise(rng, noise_hz, 6)])
    assert share_kept(NoiseFilter(SENSOR)(events), events, PERSON) > 0.97


@pytest.mark.parametrize("hz", [50, 2000])
@pytest.mark.parametrize(
    "pixels", [[(10, 10), (11, 10)], square(2), square(5), [(x, 3) for x in range(128)]]
)
def test_hot_pixels_are_found_however_they_lie(pixels, hz):
    rng, denoise = np.random.default_rng(2), NoiseFilter(SENSOR)
    events = join([waving(rng, 2), noise(rng, 0.015, 2), hot(rng, pixels, hz, 2)])
    kept = denoise(events)
    assert share_kept(kept, events, HOT, from_us=SECOND) == 0
    assert share_kept(kept, events, PERSON) > 0.97
    assert sorted(map(tuple, denoise.hot_pixels.tolist())) == sorted(pixels)


def test_a_pair_of_hot_pixels_never_passes():
    events = hot(np.random.default_rng(3), [(10, 10), (11, 10)], 200, 2)
    assert not len(NoiseFilter(SENSOR)(events))


def test_a_hot_pixel_is_found_amid_motion_and_forgiven_when_it_stops():
    rng, denoise = np.random.default_rng(4), NoiseFilter(SENSOR)
    events = in_time_order(join([waving(rng, 5), hot(rng, [(80, 70)], 3000, 2)]))
    assert share_kept(denoise(events[events["t"] < 2 * SECOND]), events, HOT, SECOND) == 0
    denoise(events[events["t"] >= 2 * SECOND])
    assert not len(denoise.hot_pixels)


@pytest.mark.parametrize("seed", range(6))
def test_the_answer_depends_on_no_chunks_no_later_events_and_no_epoch(seed):
    rng = np.random.default_rng(seed)
    sensor = tuple(rng.integers(100, 140, 2).tolist())
    parts = [waving(rng, 2), noise(rng, rng.uniform(0, 2), 2, sensor), hot(rng, square(3), 99, 2)]
    events = in_time_order(join(parts))
    events["t"][rng.integers(len(events)) :] += rng.integers(10 ** (2 * seed + 1))  # a silence
    whole, denoise = NoiseFilter(sensor)(events), NoiseFilter(sensor)
    for each in (whole, events):
        each["t"] += 1_700_000_000_000_001
    chunks = np.split(events, np.sort(rng.integers(len(events), size=200)))
    assert np.array_equal(join([denoise(chunk) for chunk in chunks]), whole)


@pytest.mark.parametrize("sensor", [(1, 1), (5, 40), (9, 8)])
def test_a_tiny_sensor_may_be_saturated(sensor):
    events = noise(np.random.default_rng(5), 1000, 1, sensor)
    assert len(NoiseFilter(sensor)(events)) <= len(events)


def test_no_events_and_events_off_the_sensor():
    assert not len(NoiseFilter(SENSOR)(np.empty(0, EVENT)))
    with pytest.raises(InputError, match="off the 128x128 sensor"):
        NoiseFilter(SENSOR)(make_events([0], 128, 0, 1))
