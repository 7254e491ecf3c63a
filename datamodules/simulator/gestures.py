"""DVS128 Gesture's eleven gestures, and any number of invented ones, as paths of the hands.

A path gives (outward, up, ahead) from the shoulder, in arm lengths, for a phase in radians.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from datamodules.events.recording import Array
from datamodules.simulator.body import (
    AHEAD,
    LEFT,
    RIGHT,
    SIDES,
    SIDEWAYS,
    UP,
    Person,
    Pose,
    bent_limb,
    elbow_falls,
)

Path = Callable[[Array], tuple[Any, Any, Any]]


class Gesture(NamedTuple):
    """A path of None is improvised anew each time.

    Attributes:
        rate: Cycles a second.
        cycles: For a gesture that is made once, between pauses, how far along the paths it goes.
    """

    rate: float
    right: Path | None
    left: Path | None
    cycles: float | None = None


def _rest(phase: Array) -> tuple[Any, Any, Any]:
    return 0.12, -0.92, 0.15


def _wave(phase: Array) -> tuple[Any, Any, Any]:
    tilt = 0.65 * np.sin(phase)
    return 0.35 + 0.5 * np.sin(tilt), 0.5 * np.cos(tilt) - 0.25, 0.25


def _circle(side: int, turn: int) -> Path:
    """``turn`` is 1 for clockwise, as the performer sees it."""
    return lambda phase: (
        0.1 - side * turn * 0.62 * np.sin(phase),
        0.62 * np.cos(phase) - 0.05,
        0.6,
    )


def _clap(phase: Array) -> tuple[Any, Any, Any]:
    return 0.4 * np.abs(np.sin(phase / 2)) - 0.25, -0.2, 0.6


def _roll(lag: float) -> Path:
    return lambda phase: (-0.4, 0.16 * np.sin(phase + lag) - 0.3, 0.16 * np.cos(phase + lag) + 0.5)


def _drum(lag: float) -> Path:
    return lambda phase: (0.05 + 0.12 * np.sin(phase / 4), 0.25 * np.sin(phase + lag) - 0.28, 0.65)


def _strum(phase: Array) -> tuple[Any, Any, Any]:
    return -0.25, 0.17 * np.sin(phase) - 0.55, 0.45


def _fret(phase: Array) -> tuple[Any, Any, Any]:
    return 0.5 + 0.15 * np.sin(phase / 3), 0.06 * np.sin(phase / 3) - 0.2, 0.45


def _improvise(rng: np.random.Generator) -> Path:
    centre, reach = rng.uniform((-0.2, -0.5, 0.3), (0.5, 0.4, 0.7)), rng.uniform(0, 0.35, 3)
    rates, lags = rng.integers(1, 3, 3), rng.uniform(0, 2 * np.pi, 3)
    return lambda phase: tuple((centre + reach * np.sin(rates * phase[:, None] + lags)).T)


GESTURES = {
    "hand_clapping": Gesture(2.6, _clap, _clap),
    "right_hand_wave": Gesture(1.8, _wave, _rest),
    "left_hand_wave": Gesture(1.8, _rest, _wave),
    "right_arm_clockwise": Gesture(1.0, _circle(RIGHT, 1), _rest),
    "right_arm_counter_clockwise": Gesture(1.0, _circle(RIGHT, -1), _rest),
    "left_arm_clockwise": Gesture(1.0, _rest, _circle(LEFT, 1)),
    "left_arm_counter_clockwise": Gesture(1.0, _rest, _circle(LEFT, -1)),
    "arm_roll": Gesture(2.0, _roll(0), _roll(np.pi)),
    "air_drums": Gesture(2.2, _drum(0), _drum(np.pi)),
    "air_guitar": Gesture(2.8, _strum, _fret),
    "other_gestures": Gesture(1.0, None, None),
}


def invent(number: int, seed: int) -> Gesture:
    """A stroke that is made once or a loop that repeats, with one hand or both."""
    rng = np.random.default_rng([seed, number, 1])
    first, second = _loop(rng), _loop(rng)
    hands = [(first, _rest), (_rest, first), (first, first), (first, second)]
    right, left = hands[rng.choice(len(hands), p=[0.45, 0.25, 0.15, 0.15])]
    if rng.random() < 0.5:
        return Gesture(rng.uniform(1.0, 2.6), right, left)
    cycles = rng.uniform(0.35, 1.3)
    return Gesture(1.5 * cycles, right, left, cycles)


def _loop(rng: np.random.Generator) -> Path:
    """A closed curve of three harmonics, which may be as flat as a line."""
    centre = rng.uniform((-0.35, -0.6, 0.25), (0.6, 0.5, 0.6))
    harmonics = np.arange(1, 4)
    weights = rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3))
    weights *= rng.uniform(0.1, 0.35) * np.array([1, 1, 0.5]) / harmonics[:, None] ** 2
    return lambda phase: tuple(
        (centre + (np.exp(1j * np.outer(phase, harmonics)) @ weights).real).T
    )


def perform(gesture: Gesture, person: Person, times: Array, rng: np.random.Generator) -> Pose:
    """The person standing and making the gesture, at a pace and from a phase drawn anew."""
    rate = gesture.rate * person.gesture_pace * rng.uniform(0.85, 1.15)
    if gesture.cycles is None:
        phase = 2 * np.pi * (rate * times + rng.uniform(0, 12))
    else:
        seconds = gesture.cycles / rate
        progress = ((times - rng.random() * max(0, times[-1] - seconds)) / seconds).clip(0, 1)
        phase = np.pi * gesture.cycles * (1 - np.cos(np.pi * progress))
    pelvis = np.tile(person.leg * UP, (len(times), 1))
    neck = pelvis + person.trunk * UP + 0.25 * person.sway * np.sin(phase / 2)[:, None] * SIDEWAYS

    arms, legs = {}, {}
    for side, given in zip(SIDES, (gesture.right, gesture.left), strict=True):
        path = given or _improvise(rng)
        cycle = np.linspace(0, 24 * np.pi, 240)
        middle = _trace(path, cycle).mean(0)
        target = (
            middle + person.gesture_size * (_trace(path, phase) - middle) + rng.normal(0, 0.04, 3)
        )
        shoulder = person.shoulder(neck, side)
        arms[side] = bent_limb(shoulder, target * (side, 1, 1), person.arm, elbow_falls(side))
        hip = person.hip(pelvis, side)
        ankle = hip - (person.leg - 0.06) * UP
        legs[side] = ((hip + ankle) / 2, ankle, ankle + 0.15 * AHEAD)
    return Pose(pelvis, neck, arms, legs)


def _trace(path: Path, phase: Array) -> Array:
    return np.stack([np.broadcast_to(axis, phase.shape) for axis in path(phase)], 1)
