"""A walk, from the swing of each joint over the gait cycle."""

from dataclasses import astuple, replace

import numpy as np

from datamodules.events.recording import Array
from datamodules.simulator.body import AHEAD, SIDES, SIDEWAYS, UP, Person, Pose, Stride

MOOD = 0.15  # the share of another person's stride that a walk takes on


def in_a_mood(person: Person, rng: np.random.Generator) -> Person:
    """Nobody holds their head or swings their arms quite the same way twice."""
    own, other = np.array(astuple(person.stride)), np.array(astuple(Stride.drawn(rng)))
    right, left = person.arm_swing * rng.lognormal(0, 0.12, 2) * rng.lognormal(0, 0.15)
    return replace(
        person,
        stride=Stride(*(own + MOOD * (other - own))),
        figure=replace(person.figure, head_ahead=person.figure.head_ahead + rng.normal(0, 0.008)),
        arm_swing=(right, left),
        lean=person.lean + rng.normal(0, 0.01),
        elbow_bend=person.elbow_bend * rng.lognormal(0, 0.15),
    )


def walk(person: Person, times: Array, rng: np.random.Generator) -> Pose:
    """The person walking ahead through the origin, a little faster or slower each time."""
    haste, stride = rng.uniform(0.92, 1.08), person.stride
    cadence, hip_swing = person.cadence_hz * haste, person.hip_swing * haste
    phase = 2 * np.pi * (cadence * times + rng.random())

    legs = {side: _leg(person, phase + np.pi * (side > 0), hip_swing, side) for side in SIDES}
    # The lower foot stays on the ground, which makes the body rise and fall.
    height = 0.04 - np.min([joint[:, 1] for _, *foot in legs.values() for joint in foot], axis=0)
    speed = 4 * person.leg * np.sin(hip_swing) * cadence
    pelvis = np.stack([person.sway * np.cos(phase), height, speed * (times - times.mean())], 1)
    neck = pelvis + person.trunk * (np.cos(person.lean) * UP + np.sin(person.lean) * AHEAD)
    twist = stride.twist * np.sin(phase)[:, None]
    across = np.cos(twist) * SIDEWAYS + np.sin(twist) * AHEAD

    arms = {}
    for side, swing in zip(SIDES, person.arm_swing, strict=True):
        angle = -swing * haste * np.sin(phase + np.pi * (side > 0) - stride.arm_lag)
        upper = person.arm / 2 * _hanging(angle + stride.arm_ahead)
        elbow = person.shoulder(neck, side, across) + upper + side * stride.arm_spread * SIDEWAYS
        forearm = _hanging(stride.forearm_swing * angle + person.elbow_bend)
        arms[side] = (elbow, elbow + person.arm / 2 * forearm)
    hips = {side: person.hip(pelvis, side) for side in SIDES}
    placed = {
        side: (hips[side] + knee, hips[side] + ankle, hips[side] + toe)
        for side, (knee, ankle, toe) in legs.items()
    }
    return Pose(pelvis, neck, arms, placed, across)


def _leg(person: Person, phase: Array, hip_swing: float, side: int) -> tuple[Array, Array, Array]:
    """The knee, ankle and toe, from the hip. The knee bends most early in the forward swing."""
    stride = person.stride
    thigh = hip_swing * (1 + side * stride.limp) * np.sin(phase) + stride.thigh_ahead
    shin = thigh - 0.1 - person.knee_bend * ((1 + np.cos(phase + stride.knee_lead)) / 2) ** 3
    shin -= stride.knee_give * ((1 + np.cos(phase - 2.4)) / 2) ** 6
    outward = side * stride.step_width * SIDEWAYS
    knee = 0.49 * person.leg * (_hanging(thigh) + outward)
    ankle = knee + 0.47 * person.leg * (_hanging(shin) + outward)
    foot = 0.15 * person.figure.foot * _hanging(np.pi / 2 + stride.foot_roll * shin)
    return knee, ankle, ankle + foot


def _hanging(angle: Array) -> Array:
    """The direction of a limb swung ahead by ``angle`` from straight down."""
    return np.asarray(np.sin(angle)[:, None] * AHEAD - np.cos(angle)[:, None] * UP)
