"""A dressed body, as capsules."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from datamodules.events.recording import Array
from datamodules.simulator.body import AHEAD, SIDES, UP, Person, Pose

COAT_PADDING, COAT_HEM = 0.025, 0.6
# Where a figure's bulges are, from the neck to the pelvis, and which way they stand out.
BULGES = (0.15, -1), (0.3, 1), (0.7, 1), (1.0, -1)


class Capsule(NamedTuple):
    start: Array
    end: Array
    radius: float
    albedo: float
    pattern: float = 0.0  # the contrast of the cloth's folds


class Bag(NamedTuple):
    hand: int | None  # the side, or None on the back
    radius: float
    albedo: float


@dataclass(frozen=True)
class Outfit:
    """Shades, which say nothing of who wears them, and a cut.

    Attributes:
        padding: The thickness of the top, in metres. With any, it has long sleeves.
        hem: The share of the thighs that a coat covers.
        flare: The width that trousers add to the shins, in metres.
    """

    shirt: float
    trousers: float
    folds: float
    padding: float = 0.0
    hem: float = 0.0
    flare: float = 0.0
    shoes: float = 0.06
    bag: Bag | None = None

    @classmethod
    def drawn(cls, rng: np.random.Generator, bag: bool = False, coat: bool = False) -> Outfit:
        shades = rng.uniform(0.08, 0.95), rng.uniform(0.05, 0.5), rng.uniform(0.08, 0.25)
        outfit = cls(*shades, padding=COAT_PADDING * coat, hem=COAT_HEM * coat)
        if not bag:
            return outfit
        hand = None if rng.random() < 0.5 else int(rng.choice(SIDES))
        return replace(outfit, bag=Bag(hand, rng.uniform(0.1, 0.14), rng.uniform(0.05, 0.7)))

    @classmethod
    def of_any_cut(cls, rng: np.random.Generator, bag: bool = False) -> Outfit:
        """From a T-shirt to a long coat, and from plain cloth to patterned."""
        plain = cls.drawn(rng, bag)
        has_sleeves, has_hem = rng.random() < np.array([0.75, 0.3])
        return replace(
            plain,
            shirt=plain.shirt ** rng.uniform(1, 2),
            folds=plain.folds * rng.uniform(0, 1.3),
            padding=has_sleeves * rng.uniform(0.002, 0.015 + 0.02 * has_hem),
            hem=has_hem * rng.uniform(0.05, 0.8),
            flare=rng.uniform(0, 0.022),
            shoes=rng.uniform(0.2, 0.9) ** 2,
        )


def dress(person: Person, pose: Pose, outfit: Outfit) -> list[Capsule]:
    parts = _head(person, pose)
    for side in SIDES:
        parts += _side(person, pose, outfit, side)
    girth, forward = person.girth, np.cross(pose.across, pose.upright)
    for (height, way), bulge in zip(BULGES, person.figure.bulges[1:], strict=False):
        middle = pose.neck + height * (pose.pelvis - pose.neck) + way * (bulge + 0.015) * forward
        ends = middle - 0.04 * pose.across, middle + 0.04 * pose.across
        shade = outfit.shirt if height < 1 else outfit.trousers
        parts.append(Capsule(*ends, 0.1 * girth + outfit.padding, shade, outfit.folds))
    if bag := outfit.bag:
        on_back = pose.neck - 0.2 * UP - (0.115 * girth + 0.08) * AHEAD
        top = on_back if bag.hand is None else pose.arms[bag.hand][1] - 0.14 * UP
        parts.append(Capsule(top, top - 0.18 * UP, bag.radius, bag.albedo, outfit.folds))
    return parts


def _head(person: Person, pose: Pose) -> list[Capsule]:
    figure, radius = person.figure, person.head_radius
    forward = np.cross(pose.across, pose.upright)
    chin = pose.neck + figure.neck_length * radius * pose.upright + figure.head_ahead * forward
    crown = chin + figure.head_length * radius * pose.upright
    parts = [
        Capsule(pose.neck, chin, 0.05 * figure.neck_girth, person.skin),
        Capsule(chin, crown, radius, person.skin, 0.15),
    ]
    for hair in figure.bulges[:1]:
        back = crown - (0.03 + hair / 2) * forward
        parts.append(Capsule(back, back - 3 * max(0, hair - 0.01) * UP, 0.85 * radius, 0.12))
    return parts


def _side(person: Person, pose: Pose, outfit: Outfit, side: int) -> list[Capsule]:
    girth, padding, shirt, folds = person.girth, outfit.padding, outfit.shirt, outfit.folds
    arm, leg = girth * person.figure.arm_girth, girth * person.figure.leg_girth
    shoulder, hip = person.shoulder(pose.neck, side, pose.across), person.hip(pose.pelvis, side)
    (elbow, hand), (knee, ankle, toe) = pose.arms[side], pose.legs[side]
    wrist, chest = hand + 0.25 * (elbow - hand), (shoulder + pose.neck) / 2 - 0.07 * pose.upright
    parts = [
        Capsule(chest, (hip + pose.pelvis) / 2 + 0.08 * UP, 0.115 * girth + padding, shirt, folds),
        Capsule(shoulder, elbow, 0.046 * arm + padding, shirt, folds),
        Capsule(elbow, wrist, 0.036 * arm + padding, shirt if padding else person.skin, folds / 2),
        Capsule(wrist, hand, 0.045, person.skin, 0.2),
        Capsule(hip, knee, 0.075 * leg + outfit.flare / 2, outfit.trousers, folds),
        Capsule(knee, ankle, 0.052 * leg + outfit.flare, outfit.trousers, folds),
        Capsule(ankle, toe, 0.04, outfit.shoes),
    ]
    if outfit.hem:
        hem = (1 - outfit.hem) * hip + outfit.hem * knee
        parts.append(Capsule(hip + 0.1 * UP, hem, 0.125 * girth, shirt, folds))
    return parts
