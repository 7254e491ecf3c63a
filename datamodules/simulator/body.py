"""A person's build and habits, and their body as capsules.

Points are ``[frames, 3]`` in metres: x to the person's left, y up, z ahead.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array

RIGHT, LEFT = -1, 1
SIDES = (RIGHT, LEFT)
SIDEWAYS, UP, AHEAD = np.eye(3)


@dataclass(frozen=True)
class Person:
    """Lengths are in metres, angles in radians, and pairs are (right, left)."""

    height: float
    leg: float
    arm: float
    shoulder_width: float
    girth: float
    head_radius: float
    skin: float
    cadence_hz: float
    hip_swing: float
    knee_bend: float
    arm_swing: tuple[float, float]
    elbow_bend: float
    lean: float
    sway: float
    gesture_pace: float
    gesture_size: float

    @classmethod
    def numbered(cls, number: int, seed: int) -> "Person":
        draw = np.random.default_rng([seed, number]).uniform
        height, arm_swing = draw(1.52, 1.95), draw(0.1, 0.65)
        return cls(
            height=height,
            leg=height * draw(0.46, 0.53),
            arm=height * draw(0.34, 0.39),
            shoulder_width=height * draw(0.19, 0.25),
            girth=draw(0.8, 1.4),
            head_radius=draw(0.088, 0.11),
            skin=draw(0.25, 0.85),
            cadence_hz=draw(0.75, 1.15),
            hip_swing=draw(0.27, 0.48),
            knee_bend=draw(0.7, 1.35),
            arm_swing=(arm_swing * draw(0.7, 1.3), arm_swing * draw(0.7, 1.3)),
            elbow_bend=draw(0.1, 0.9),
            lean=draw(-0.05, 0.2),
            sway=draw(0.005, 0.04),
            gesture_pace=draw(0.8, 1.25),
            gesture_size=draw(0.8, 1.15),
        )

    @property
    def trunk(self) -> float:
        return self.height - self.leg - 2.9 * self.head_radius

    def shoulder(self, neck: Array, side: int) -> Array:
        return neck + side * self.shoulder_width / 2 * SIDEWAYS - 0.03 * UP

    def hip(self, pelvis: Array, side: int) -> Array:
        return pelvis + side * 0.08 * self.girth * SIDEWAYS


class Pose(NamedTuple):
    """Joints over time. Limbs are keyed by side."""

    pelvis: Array
    neck: Array
    arms: dict[int, tuple[Array, Array]]  # elbow, hand
    legs: dict[int, tuple[Array, Array, Array]]  # knee, ankle, toe


class Capsule(NamedTuple):
    start: Array
    end: Array
    radius: float
    albedo: float
    pattern: float = 0.0  # the contrast of the cloth's folds


def dress(
    person: Person, pose: Pose, rng: np.random.Generator, bag: bool = False, coat: bool = False
) -> list[Capsule]:
    """The body in clothes of new shades, which say nothing of who wears them."""
    shirt, trousers, folds = (
        rng.uniform(0.08, 0.95),
        rng.uniform(0.05, 0.5),
        rng.uniform(0.08, 0.25),
    )
    girth, padding = person.girth, 0.025 * coat
    crown = pose.neck + 1.7 * person.head_radius * UP
    parts = [
        Capsule(pose.neck, crown, 0.05, person.skin),
        Capsule(
            crown, crown + 0.35 * person.head_radius * UP, person.head_radius, person.skin, 0.15
        ),
    ]
    for side in SIDES:
        shoulder, hip = person.shoulder(pose.neck, side), person.hip(pose.pelvis, side)
        (elbow, hand), (knee, ankle, toe) = pose.arms[side], pose.legs[side]
        wrist, chest = hand + 0.25 * (elbow - hand), (shoulder + pose.neck) / 2 - 0.07 * UP
        parts += [
            Capsule(
                chest, (hip + pose.pelvis) / 2 + 0.08 * UP, 0.115 * girth + padding, shirt, folds
            ),
            Capsule(shoulder, elbow, 0.046 * girth + padding, shirt, folds),
            Capsule(
                elbow, wrist, 0.036 * girth + padding, shirt if coat else person.skin, folds / 2
            ),
            Capsule(wrist, hand, 0.045, person.skin, 0.2),
            Capsule(hip, knee, 0.075 * girth, trousers, folds),
            Capsule(knee, ankle, 0.052 * girth, trousers, folds),
            Capsule(ankle, toe, 0.04, 0.06),
        ]
        if coat:
            parts.append(
                Capsule(hip + 0.1 * UP, 0.4 * hip + 0.6 * knee, 0.125 * girth, shirt, folds)
            )
    if bag:
        on_back = pose.neck - 0.2 * UP - (0.115 * girth + 0.08) * AHEAD
        top = on_back if rng.random() < 0.5 else pose.arms[int(rng.choice(SIDES))][1] - 0.14 * UP
        parts.append(
            Capsule(top, top - 0.18 * UP, rng.uniform(0.1, 0.14), rng.uniform(0.05, 0.7), folds)
        )
    return parts
