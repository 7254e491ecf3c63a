"""Our own recipes' transforms, against brute force and against motion whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given

from datamodules.augmentation import Augmentation
from datamodules.errors import InputError
from datamodules.events.recording import Recording, in_time_order, make_events
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing
from datamodules.simulator.clips import SimulatedWalk
from datamodules.transforms import (
    BackgroundNoise,
    BodyAndScene,
    FitToBody,
    FollowWalker,
    RootCounts,
    ToDirections,
)
from tests.data.test_transforms import SENSOR, streams
from tests.trees import blob

OWN = {"equal_events": True, "root_counts": True}
GESTURE = GesturePreprocessing(
    frame_size=(32, 16),
    frame_difference=False,
    directions=True,
    fit_to_body=True,
    keep_scene=True,
    **OWN,
)
WALK = GaitPreprocessing(
    frame_size=(32, 48), lir=False, spatial_filter=True, follow_walker=True, **OWN
)


@given(streams())
def test_directions_are_those_of_a_ridge_regression(events):
    expected = []
    for x, y, t, _ in events.tolist():
        near = events[
            (abs(events["x"] // 2 - x // 2) <= 1)
            & (abs(events["y"] // 2 - y // 2) <= 1)
            & (abs(events["t"] - t) <= 60)
        ]
        scatter = np.cov([near["x"], near["y"], near["t"]], bias=True)
        across, down = np.linalg.solve(scatter[:2, :2] + np.eye(2), scatter[:2, 2])
        if np.hypot(across, down) > 1e-9:
            expected.append((x, y, t, round(np.degrees(np.arctan2(down, across)) / 45) % 8))
    assert ToDirections(SENSOR, within_us=60)(events).tolist() == expected


@pytest.mark.parametrize("direction", range(8))
@pytest.mark.parametrize("clock", [0, 1_700_000_000_000_000])
def test_a_sweeping_edge_has_its_direction(direction, clock):
    x, y = np.indices((40, 40)).reshape(2, -1)
    angle = np.pi / 4 * direction
    t = clock + (4000 * (60 + x * np.cos(angle) + y * np.sin(angle))).astype(np.int64)
    events = in_time_order(make_events(t, x, y, x % 2))
    assert ToDirections((40, 40))(events)["p"].tolist() == [direction] * 1600


def test_a_crowded_place_at_the_far_edge_keeps_its_direction():
    """Its sum of x passes 32 bits."""
    x = np.repeat([4092, 4093, 4094, 4095], 300_000)
    events = make_events(1000 * (x - 4092), x, 0, 1)
    assert set(ToDirections((4096, 2))(events)["p"].tolist()) == {0}


@given(streams())
def test_body_and_scene_are_merged_in_order_of_time(events):
    body = FitToBody(SENSOR, (3, 5))(events).tolist()
    scene = [
        (3 + (2 * x + 1) * 4 // (2 * SENSOR[0]), (2 * y + 1) * 5 // (2 * SENSOR[1]), t, p)
        for x, y, t, p in events.tolist()
    ]
    expected = sorted(body + scene, key=lambda event: event[2])
    assert BodyAndScene(SENSOR, (7, 5))(events).tolist() == expected


def test_fitting_undoes_a_shift_and_a_stretch():
    # Columns 10 and 30 have mean 20 and deviation 10, however often each fires: 10 * 28 / 56 = 5.
    events = make_events(range(5), [10, 10, 10, 10, 30], [3, 3, 3, 3, 9], 1)
    fitted = FitToBody((64, 64), (29, 29))(events)
    assert (fitted["x"].tolist(), fitted["y"].tolist()) == ([9, 9, 9, 9, 19],) * 2
    events["x"], events["y"] = 2 * events["x"] + 1, 5 * events["y"]
    assert FitToBody((64, 64), (29, 29))(events).tolist() == fitted.tolist()


def test_only_the_scene_tells_where_the_body_is():
    here, there = blob(0, 0), blob(0, 0)
    there["x"] -= 64
    near, far = (BodyAndScene((128, 128), (32, 16))(events) for events in (here, there))
    assert near[near["x"] < 16].tolist() == far[far["x"] < 16].tolist() != []
    assert near["x"][near["x"] >= 16].tolist() == (16 + here["x"] // 8).tolist()
    assert far["x"][far["x"] >= 16].tolist() == (8 + here["x"] // 8).tolist()


@pytest.mark.parametrize("heading", [1, -1])
def test_a_followed_walker_stands_still_and_faces_right(heading):
    # An upright line of 41 pixels with a nose 6 ahead of its top, at 40 pixels a second.
    step, part = np.indices((128, 42)).reshape(2, -1)
    ahead, down = np.where(part == 41, 6, 0), np.where(part == 41, 0, part)
    events = make_events(25_000 * step, 80 + heading * (step + ahead - 64), 30 + down, 1)
    followed = FollowWalker((160, 120), (31, 60))(events)
    steady = (step >= 2) & (step < 126)
    assert set(followed["x"][steady & (part < 41)]) == {15}
    assert set(followed["x"][steady & (part == 41)]) == {18}
    assert np.abs(followed["y"] - (20 + down / 2)).max() <= 1


def test_root_counts_do_not_depend_on_the_event_rate():
    counts = np.array([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 4, 9], np.float32).reshape(2, 1, 1, 7)
    for rate in (1, 50):
        assert RootCounts()(rate * counts).ravel().tolist() == [0] * 11 + [1, 2, 3]


def test_equal_events_ignore_pace_and_pauses():
    events = blob(0, 0)
    prepare = GesturePreprocessing(
        spatial_filter=False, temporal_filter=False, frame_difference=False, equal_events=True
    )
    frames = prepare(Recording.of(events, (128, 128)), 5)
    assert frames.sum((1, 2, 3)).tolist() == [300] * 5
    events["t"] = 3 * events["t"] + 10**7 * (np.arange(1500) > 700)
    assert np.array_equal(prepare(Recording.of(events, (128, 128)), 5), frames)


def test_noise_before_and_after_a_walk_hardly_changes_its_frames():
    walk = SimulatedWalk(person=0).read()
    later = walk.events.copy()
    later["t"] += 10**6
    span_us = walk.span_us + 2 * 10**6
    events = BackgroundNoise((128, 128), span_us, 0.02, np.random.default_rng(0))(later)
    noisy = replace(walk, events=events, span_us=span_us)

    def likeness(prepare):
        return np.corrcoef(prepare(walk, 24).ravel(), prepare(noisy, 24).ravel())[0, 1]

    assert likeness(WALK) > 0.97 > 0.5 > likeness(GaitPreprocessing())


@pytest.mark.parametrize("prepare", [GESTURE, WALK, replace(WALK, spatial_filter=False)])
@pytest.mark.parametrize("count", [0, 1, 7])
def test_next_to_no_events_give_next_to_empty_frames(prepare, count):
    frames = prepare(Recording.of(blob(0, 0, 7)[:count], (128, 128)), 4)
    assert frames.shape == (4, prepare.channels, *prepare.frame_size[::-1])
    assert np.count_nonzero(frames) <= count


def test_lir_excludes_what_it_would_ignore():
    with pytest.raises(InputError, match="lir false"):
        GaitPreprocessing(follow_walker=True)


def test_augmentation_takes_a_run_of_steps_and_mirrors_whole_clips():
    frames = torch.arange(6 * 5 * 4.0).view(1, 6, 1, 5, 4).expand(200, -1, -1, -1, -1)
    varied = Augmentation(steps=3, mirror=True)(frames, np.random.default_rng(0))
    runs = [frames[0, first : first + 3] for first in range(4)]
    assert {str(clip.tolist()) for clip in varied} == {
        str(clip.tolist()) for run in runs for clip in (run, run.flip(-1))
    }
    assert Augmentation(steps=9)(frames, np.random.default_rng(0)) is frames


def test_jitter_moves_a_body_by_a_few_percent():
    frames = torch.zeros(300, 1, 1, 200, 200)
    frames[..., 90:110, 90:110] = 1
    varied = Augmentation(jitter=True)(frames, np.random.default_rng(0))[:, 0, 0]
    columns = varied.sum(1) @ torch.arange(200.0) / varied.sum((1, 2))
    assert (columns.mean().item(), columns.std().item()) == pytest.approx((99.5, 3.5), abs=0.6)


def test_a_negative_reach_in_time_is_refused():
    with pytest.raises(InputError, match="within_us"):
        ToDirections(SENSOR, within_us=-1)
