"""Invented actions of the whole body, which rise from rest through key poses and return.

A key pose is a row of offsets from rest: each hand in arm lengths (outward, up, ahead), each foot
in leg lengths (likewise), the trunk in radians (bow, tilt, twist) and the pelvis in metres.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import Akima1DInterpolator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from datamodules.events.recording import Array
from datamodules.simulator.body import (
    AHEAD,
    LEFT,
    RIGHT,
    SIDES,
    UP,
    Person,
    Pose,
    bent_limb,
    elbow_falls,
)

HAND, FOOT = {RIGHT: 0, LEFT: 1}, {RIGHT: 2, LEFT: 3}
TRUNK, PELVIS = 4, 5
HAND_AT_REST = np.array([0.12, -0.95, 0.1])
# Where hands go: the belly, chest, face, overhead, ahead, aside, across, and behind the ear.
PLACES = np.array(
    [
        (-0.1, -0.55, 0.45), (-0.2, -0.2, 0.45), (-0.15, 0.2, 0.35), (0.2, 0.85, 0.2),
        (0.05, 0.05, 0.85), (0.85, 0.0, 0.25), (0.45, 0.3, 0.4), (-0.55, -0.1, 0.5),
        (0.3, 0.45, -0.1), (0.6, -0.6, 0.2),
    ]
)  # fmt: skip
NEAR_PLACES = 0, 1, 2, 4, 6, 7
# The shares of actions with one hand, with both alike, with both apart, with a leg, with the trunk.
KINDS = 0.48, 0.14, 0.14, 0.1, 0.14
WHOLE_BODY_KINDS = 3, 4
STYLE, TAKE = 1.0, 0.35  # how much people differ, and one person's takes


class Action(NamedTuple):
    """The poses from ``loop_from`` on are made ``repeats`` times.

    Attributes:
        poses: ``[keys, 6, 3]``.
        seconds: The time that it takes to reach each.
        from_afar: Whether it is filmed from head to foot, or from the waist up.
    """

    poses: Array
    seconds: Array
    loop_from: int
    repeats: int
    from_afar: bool


def invent_action(rng: np.random.Generator) -> Action:
    kind = rng.choice(len(KINDS), p=KINDS)
    keys = int(rng.choice([1, 2, 3, 4, 5], p=[0.1, 0.35, 0.25, 0.2, 0.1]))
    from_afar = bool(kind in WHOLE_BODY_KINDS or rng.random() < 0.6)
    poses = np.zeros((keys, 6, 3))
    poses[:, HAND[RIGHT]] = _hand_path(keys, from_afar, rng)
    if kind == 1:
        poses[:, HAND[LEFT]] = np.roll(poses[:, HAND[RIGHT]], rng.random() < 0.25, axis=0)
    elif kind == 2:
        poses[:, HAND[LEFT]] = _hand_path(int(rng.choice([1, keys])), from_afar, rng)
    elif kind == 3:
        poses[:, HAND[RIGHT]] *= rng.uniform(0, 0.4)
        poses[:, HAND[LEFT]] = poses[::-1, HAND[RIGHT]]
        feet = rng.uniform((-0.1, 0.1, -0.4), (0.7, 0.6, 0.8), (keys, 3)) * (rng.random(3) < 0.7)
        sides = np.arange(keys) % rng.choice([1, 2])
        poses[np.arange(keys), FOOT[RIGHT] + sides] = feet + 0.1 * UP
    elif kind == 4:
        poses[:, HAND[LEFT]] = _hand_path(keys, from_afar, rng) * (rng.random() < 0.6)
        poses[:, TRUNK] = rng.normal((0.35, 0, 0), (0.45, 0.2, 0.6), (keys, 3))
        poses[:, TRUNK] *= rng.random(3) < 0.6
        poses[:, PELVIS] = rng.normal((0, -0.08, 0), 0.1, (keys, 3)) * (rng.random(3) < 0.5)
    repeats = rng.choice([1, 2, 3], p=[0.55, 0.25, 0.2]) if keys > 1 else 1
    loop_from = rng.integers(max(0, keys - 4), max(1, keys - 1))
    seconds = rng.uniform(0.18, 0.5, keys) / repeats**0.3
    return Action(poses, seconds, int(loop_from), int(repeats), from_afar)


def _hand_path(keys: int, from_afar: bool, rng: np.random.Generator) -> Array:
    """Between places, or a stroke or a circle around one."""
    places = PLACES if from_afar else PLACES[list(NEAR_PLACES)]
    path = rng.choice(places, keys) + rng.normal(0, 0.1, (keys, 3))
    if keys > 1 and rng.random() < 0.6:
        axes = Rotation.random(random_state=rng).as_matrix()[:2] * (1, 1, 0.7)
        turns = 2 * np.pi * (np.arange(keys) / keys + rng.random())
        turns = rng.permutation(turns) if rng.random() < 0.4 else turns
        reach = rng.uniform(0.12, 0.55 if from_afar else 0.35)
        path = path[0] + reach * np.stack([np.cos(turns), np.sin(turns)], 1) @ axes
    return np.asarray(path - HAND_AT_REST)


def in_own_way(action: Action, amount: float, rng: np.random.Generator) -> Action:
    """Larger or smaller, elsewhere, at another pace, and with the rest of the body joining in."""
    poses = action.poses
    is_used = np.abs(poses).sum((0, 2))[:, None] > 0
    middle = poses.mean(0)
    size = rng.lognormal(0, 0.22 * amount) * rng.lognormal(0, 0.12 * amount, (6, 3))
    spread = np.array([0.11, 0.11, 0.05, 0.05, 0.08, 0.02])[:, None] * amount
    shift = rng.normal(0, 1, (6, 3)) + rng.normal(0, 0.55, poses.shape)
    poses = middle + size * (poses - middle) + spread * shift * is_used
    lead = poses[:, HAND[RIGHT]]
    for part, most in ((HAND[LEFT], 0.1), (TRUNK, 0.09), (PELVIS, 0.015)):
        poses[:, part] += lead @ rng.normal(0, amount * most * rng.random(), (3, 3))
    pace = rng.lognormal(0, 0.2 * amount) * rng.lognormal(0, 0.2 * amount, len(poses))
    more = rng.choice([-1, 0, 1], p=[0.2 * amount, 1 - 0.4 * amount, 0.2 * amount])
    repeats = action.repeats + more * (action.repeats > 1)
    return action._replace(poses=poses, seconds=action.seconds * pace, repeats=int(repeats))


def act(action: Action, person: Person, fps: float, rng: np.random.Generator) -> tuple[Array, Pose]:
    """The times of the frames, and the poses, with a moment of rest before and after."""
    keys = range(len(action.poses))
    order = [*keys, *keys[action.loop_from :]] if action.repeats > 1 else [*keys]
    order += list(keys[action.loop_from :]) * max(0, action.repeats - 2)
    rest = np.zeros((2, 6, 3))
    seconds = [
        rng.uniform(0.05, 0.5),
        *action.seconds[order],
        *rng.uniform((0.4, 0.05), (0.8, 0.4)),
    ]
    seconds[1] += 0.3
    key_times = np.cumsum([0, *seconds]) / person.gesture_pace
    times = np.arange(int(key_times[-1] * fps) + 1) / fps
    curve = Akima1DInterpolator(key_times, np.concatenate([rest, action.poses[order], rest]))
    drift = gaussian_filter1d(rng.normal(size=(len(times), 6, 3)), 0.25 * fps, axis=0)
    unsteady = rng.uniform(0.3, 1.5) * np.array([0.012, 0.012, 0, 0, 0.005, 0.004])[:, None]
    return times, _posed(curve(times) + unsteady * drift * fps**0.5, person, rng)


def _posed(offsets: Array, person: Person, rng: np.random.Generator) -> Pose:
    turn = Rotation.from_euler("xzy", offsets[:, TRUNK]).as_matrix()
    across, upright = turn[..., 0], turn[..., 1]
    standing = (person.leg - 0.01) * UP
    pelvis = standing + offsets[:, PELVIS] - 0.25 * person.trunk * upright * (1, 0, 1)
    neck = pelvis + person.trunk * upright
    stance, ready = (
        rng.uniform(0, 0.12),
        rng.normal(0, 0.04, 3) + (rng.random() < 0.15) * (0.25 * (UP + AHEAD)),
    )

    arms, legs = {}, {}
    for side in SIDES:
        hand = offsets[:, HAND[side]]
        at_rest = np.exp(-4 * (hand**2).sum(1, keepdims=True))
        target = np.einsum(
            "tij,tj->ti", turn, (HAND_AT_REST + hand + at_rest * ready) * (side, 1, 1)
        )
        shoulder = person.shoulder(neck, side, across)
        falls = elbow_falls(side) + rng.normal(0, 0.25, 3)
        arms[side] = bent_limb(shoulder, target, person.arm, falls)
        hip, leg = person.hip(pelvis, side), person.leg - 0.05
        foot = person.hip(0.06 * UP, side) + (leg * offsets[:, FOOT[side]] + (stance, 0, 0)) * (
            side,
            1,
            1,
        )
        knee, ankle = bent_limb(hip, (foot - hip) / leg, leg, AHEAD + 0.2 * UP)
        legs[side] = knee, ankle, ankle + 0.15 * AHEAD
    return Pose(pelvis, neck, arms, legs, across, upright)
