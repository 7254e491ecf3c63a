"""A person's build and habits, and their pose.

Points are ``[frames, 3]`` in metres: x to the person's left, y up, z ahead.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array

RIGHT, LEFT = -1, 1
SIDES = (RIGHT, LEFT)
SIDEWAYS, UP, AHEAD = np.eye(3)


@dataclass(frozen=True)
class Figure:
    """The finer points of a build, as factors on the usual one, or in metres."""

    head_ahead: float = 0.0
    head_length: float = 0.35  # this and the neck's are in the head's radii
    neck_length: float = 1.7
    neck_girth: float = 1.0
    arm_girth: float = 1.0
    leg_girth: float = 1.0
    foot: float = 1.0
    # How far the hair, the upper back, the chest, the belly and the seat stand out.
    bulges: tuple[float, ...] = ()

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Figure:
        neck, arm, leg, foot = rng.lognormal(0, (0.15, 0.12, 0.1, 0.1))
        head_ahead, head_length, neck_length, *bulges = rng.uniform(
            (-0.01, 0.1, 1.05, *[-0.03] * 5), (0.09, 0.6, 1.6, *[0.05] * 5)
        )
        return cls(head_ahead, head_length, neck_length, neck, arm, leg, foot, tuple(bulges))


@dataclass(frozen=True)
class Stride:
    """The finer points of a walk. Angles are in radians."""

    thigh_ahead: float = 0.1
    knee_lead: float = 0.35
    knee_give: float = 0.0  # on taking the weight
    foot_roll: float = 0.6
    limp: float = 0.0
    step_width: float = 0.0
    arm_ahead: float = 0.0
    arm_lag: float = 0.0
    arm_spread: float = 0.04
    forearm_swing: float = 1.4
    twist: float = 0.0

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Stride:
        low = 0.02, 0.05, 0.0, 0.4, -0.06, -0.09, -0.2, -0.4, 0.01, 1.0, 0.0
        high = 0.2, 0.65, 0.35, 1.0, 0.06, 0.02, 0.08, 0.4, 0.08, 2.0, 0.2
        return cls(*rng.uniform(low, high))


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
    figure: Figure = field(default_factory=Figure)
    stride: Stride = field(default_factory=Stride)

    @classmethod
    def numbered(cls, number: int, seed: int) -> Person:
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

    def in_detail(self, rng: np.random.Generator) -> Person:
        """With a figure and a stride of their own, and arms that hang as most people's do."""
        return replace(
            self,
            figure=Figure.drawn(rng),
            stride=Stride.drawn(rng),
            shoulder_width=0.9 * self.shoulder_width,
            head_radius=1.06 * self.head_radius,
            girth=0.35 + 0.65 * self.girth,
            lean=0.6 * self.lean - 0.02,
            elbow_bend=0.6 * self.elbow_bend,
            arm_swing=(0.75 * self.arm_swing[0], 0.75 * self.arm_swing[1]),
        )

    @property
    def trunk(self) -> float:
        return self.height - self.leg - 2.9 * self.head_radius

    def shoulder(self, neck: Array, side: int, across: Array = SIDEWAYS) -> Array:
        return neck + side * self.shoulder_width / 2 * across - 0.03 * UP

    def hip(self, pelvis: Array, side: int) -> Array:
        return pelvis + side * 0.08 * self.girth * SIDEWAYS


class Pose(NamedTuple):
    """Joints over time. Limbs are keyed by side."""

    pelvis: Array
    neck: Array
    arms: dict[int, tuple[Array, Array]]  # elbow, hand
    legs: dict[int, tuple[Array, Array, Array]]  # knee, ankle, toe
    across: Array = SIDEWAYS  # from the right shoulder to the left
    upright: Array = UP  # from the neck to the head


def bent_limb(root: Array, target: Array, length: float, bend: Array) -> tuple[Array, Array]:
    """The joint and the end of two equal bones that reach for ``target``, in limb lengths."""
    distance = np.linalg.norm(target, axis=1, keepdims=True)
    direction, distance = target / distance, np.minimum(distance, 0.99)
    bend = bend - (direction @ bend)[:, None] * direction
    bend /= np.linalg.norm(bend, axis=1, keepdims=True)
    end = direction * distance
    return root + length * (end + bend * np.sqrt(1 - distance**2)) / 2, root + length * end


def elbow_falls(side: int) -> Array:
    """Down and outward."""
    return np.asarray(0.6 * side * SIDEWAYS - UP - 0.4 * AHEAD)
