import numpy as np
import pytest

from datamodules.simulator.actions import act, in_own_way, invent_action
from datamodules.simulator.body import LEFT, RIGHT, Person
from datamodules.simulator.camera import Camera, Shadow
from datamodules.simulator.clips import (
    SimulatedAction,
    SimulatedGesture,
    SimulatedStroll,
    SimulatedWalk,
)
from datamodules.simulator.gestures import GESTURES, invent, perform
from datamodules.simulator.walking import walk
from datamodules.transforms import SpatialDensityFilter

PERSON, TIMES = Person.numbered(3, seed=0), np.linspace(0, 4, 400)


def test_clips_follow_their_seed():
    first, again, other = (
        SimulatedGesture(gesture="air_drums", person=1, seed=seed).read().events.tolist()
        for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize("gesture", [*GESTURES.values(), *(invent(n, 0) for n in range(20))])
def test_bones_keep_their_length(gesture):
    pose = perform(gesture, PERSON, TIMES, np.random.default_rng(0))
    for side, (elbow, hand) in pose.arms.items():
        for bone in (elbow - PERSON.shoulder(pose.neck, side), hand - elbow):
            assert np.linalg.norm(bone, axis=1) == pytest.approx(PERSON.arm / 2)


@pytest.mark.parametrize(("side", "name"), [(RIGHT, "right"), (LEFT, "left")])
def test_clockwise_is_as_the_performer_sees_it(side, name):
    for turn, sign in (("clockwise", -1), ("counter_clockwise", 1)):
        _, hand = perform(
            GESTURES[f"{name}_arm_{turn}"], PERSON, TIMES, np.random.default_rng(0)
        ).arms[side]
        angle = np.unwrap(
            np.arctan2(hand[:, 1] - hand[:, 1].mean(), hand[:, 0].mean() - hand[:, 0])
        )
        assert sign * (angle[-1] - angle[0]) > 4 * np.pi


def test_invented_gestures_differ_and_either_repeat_or_end_at_rest():
    starts, resting = set(), 0
    for gesture in (invent(number, seed) for number in range(10) for seed in (0, 1)):
        arms = perform(gesture, PERSON, TIMES, np.random.default_rng(0)).arms
        hands = np.hstack([hand for _, hand in arms.values()])
        still = (np.abs(np.diff(hands, axis=0)).max(1) < 1e-9).mean()
        assert still == 0 if gesture.cycles is None else 0.7 < still < 0.9
        starts.add(tuple(hands[0]))
        resting += gesture.cycles is not None
    assert len(starts) == 20
    assert 4 < resting < 16


def test_the_right_hand_is_on_the_pictures_left():
    right, left = (
        np.median(SimulatedGesture(gesture=f"{side}_hand_wave", person=0).read().events["x"])
        for side in ("right", "left")
    )
    assert right < 56 < 72 < left


def test_a_walker_keeps_a_foot_on_the_ground_at_a_human_speed():
    pose = walk(PERSON, TIMES, np.random.default_rng(0))
    assert np.min(
        [joint[:, 1] for leg in pose.legs.values() for joint in leg], axis=0
    ) == pytest.approx(0.04)
    assert 0.7 < np.ptp(pose.pelvis[:, 2]) / 4 < 2.2


@pytest.mark.parametrize("condition", ["nm", "bg", "cl"])
def test_the_view_sets_the_direction(condition):
    for view, low, high in ((90, 40, 128), (270, -128, -40), (0, -15, 15)):
        x = SimulatedWalk(person=2, view=view, condition=condition).read().events["x"]
        assert low < np.median(x[-len(x) // 10 :]) - np.median(x[: len(x) // 10]) < high


def test_background_noise_is_as_in_dvs128_gesture():
    clips = [
        SimulatedGesture(gesture="right_hand_wave", person=person).read().events
        for person in range(8)
    ]
    isolated = [
        len(events) - len(SpatialDensityFilter((128, 128), 3, 1, 20_000)(events))
        for events in clips
    ]
    assert 0.01 < np.mean(isolated) / 128**2 < 0.035


@pytest.mark.parametrize("seed", range(25))
def test_an_action_leaves_rest_and_returns_with_its_bones_whole(seed):
    rng = np.random.default_rng(seed)
    _, pose = act(in_own_way(invent_action(rng), 1, rng), PERSON, 30, rng)
    ends = np.stack([limb[1] for limbs in (pose.arms, pose.legs) for limb in limbs.values()])
    away = np.linalg.norm(ends - ends[:, :1], axis=2).max(0)
    assert away[-1] < 0.1 < away.max()
    for side, (elbow, hand) in pose.arms.items():
        knee, ankle, _ = pose.legs[side]
        for bone in (elbow - PERSON.shoulder(pose.neck, side, pose.across), hand - elbow):
            assert np.linalg.norm(bone, axis=1) == pytest.approx(PERSON.arm / 2)
        assert np.linalg.norm(ankle - knee, axis=1) == pytest.approx((PERSON.leg - 0.05) / 2)


@pytest.mark.parametrize("view", [0, 70, 200])
def test_a_shadow_falls_on_the_ground_and_then_climbs_the_wall(view):
    points, camera = np.array([[0, 0.4, 0], [0, 1.5, 0]]), Camera(9, 0, 0, view, focal=10)
    cast = camera.project(Shadow((1, 2), wall=1, darkness=1).cast(points, view))
    # 0.4 m to the right and 0.8 away, on the ground; 0.5 m right and 1 away, and 1 m up the wall.
    assert cast == pytest.approx(np.array([[64 + 4 / 9.8, 64, 9.8], [64.5, 63, 10]]))


def test_the_varied_clips_follow_their_fields():
    for make in (
        lambda take: SimulatedAction(action=2, person=1, take=take),
        lambda take: SimulatedStroll(person=1, take=take),
    ):
        first, again, other = (make(take).read().events.tobytes() for take in (0, 0, 1))
        assert first == again != other
