"""A walk, from the swing of each joint over the gait cycle."""

import numpy as np

from datamodules.events.recording import Array
from datamodules.simulator.body import AHEAD, SIDES, SIDEWAYS, UP, Person, Pose


def walk(person: Person, times: Array, rng: np.random.Generator) -> Pose:
    """The person walking ahead through the origin, a little faster or slower each time."""
    haste = rng.uniform(0.92, 1.08)
    cadence, hip_swing = person.cadence_hz * haste, person.hip_swing * haste
    phase = 2 * np.pi * (cadence * times + rng.random())

    legs = {side: _leg(person, phase + np.pi * (side > 0), hip_swing) for side in SIDES}
    # The lower foot stays on the ground, which makes the body rise and fall.
    height = 0.04 - np.min([joint[:, 1] for _, *foot in legs.values() for joint in foot], axis=0)
    speed = 4 * person.leg * np.sin(hip_swing) * cadence
    pelvis = np.stack([person.sway * np.cos(phase), height, speed * (times - times.mean())], 1)
    neck = pelvis + person.trunk * (np.cos(person.lean) * UP + np.sin(person.lean) * AHEAD)

    arms = {}
    for side, swing in zip(SIDES, person.arm_swing, strict=True):
        angle = -swing * haste * np.sin(phase + np.pi * (side > 0))
        elbow = (
            person.shoulder(neck, side) + person.arm / 2 * _hanging(angle) + side * 0.04 * SIDEWAYS
        )
        arms[side] = (elbow, elbow + person.arm / 2 * _hanging(1.4 * angle + person.elbow_bend))
    hips = {side: person.hip(pelvis, side) for side in SIDES}
    return Pose(
        pelvis,
        neck,
        arms,
        {
            side: (hips[side] + knee, hips[side] + ankle, hips[side] + toe)
            for side, (knee, ankle, toe) in legs.items()
        },
    )


def _leg(person: Person, phase: Array, hip_swing: float) -> tuple[Array, Array, Array]:
    """The knee, ankle and toe, from the hip. The knee bends most early in the forward swing."""
    thigh = hip_swing * np.sin(phase) + 0.1
    shin = thigh - 0.1 - person.knee_bend * ((1 + np.cos(phase + 0.35)) / 2) ** 3
    knee = 0.49 * person.leg * _hanging(thigh)
    ankle = knee + 0.47 * person.leg * _hanging(shin)
    return knee, ankle, ankle + 0.15 * _hanging(np.pi / 2 + 0.6 * shin)


def _hanging(angle: Array) -> Array:
    """The direction of a limb swung ahead by ``angle`` from straight down."""
    return np.asarray(np.sin(angle)[:, None] * AHEAD - np.cos(angle)[:, None] * UP)
