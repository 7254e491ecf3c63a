"""Capsules to video: a pinhole camera in a room with its own walls and light."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from datamodules.simulator.clothes import Capsule

SENSOR_SIDE = 128
FOCAL_PIXELS = 150.0
FOLD_METRES = 0.09


@dataclass(frozen=True)
class Camera:
    """Looks at the point ``height`` above the origin, and ``offset`` beside it, from ``distance``.

    ``view`` is in degrees: at 0 the person faces the camera, at 90 its right. ``pitch`` is
    the degrees by which it looks down, and ``roll`` those by which it leans.
    """

    distance: float
    height: float
    offset: float
    view: float
    focal: float = FOCAL_PIXELS
    pitch: float = 0.0
    roll: float = 0.0

    def project(self, points: Array) -> Array:
        """Column, row and depth."""
        cos, sin = np.cos(np.radians(self.view)), np.sin(np.radians(self.view))
        x, y, z = np.moveaxis(points, -1, 0)
        away = self.distance - (z * cos - x * sin)
        across, below = x * cos + z * sin - self.offset, self.height - y
        cos, sin = np.cos(np.radians(self.pitch)), np.sin(np.radians(self.pitch))
        depth, down = np.maximum(away * cos + below * sin, 0.5), below * cos - away * sin
        cos, sin = np.cos(np.radians(self.roll)), np.sin(np.radians(self.roll))
        across, down = across * cos - down * sin, down * cos + across * sin
        return np.stack(
            [
                SENSOR_SIDE / 2 + self.focal * across / depth,
                SENSOR_SIDE / 2 + self.focal * down / depth,
                depth,
            ],
            -1,
        )


@dataclass(frozen=True)
class Shadow:
    """Cast on the ground and, where it reaches that far, on a wall ``wall`` metres behind.

    ``slant`` is how far it falls to the camera's right, and away, for each metre of height.
    """

    slant: tuple[float, float]
    wall: float
    darkness: float

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Shadow:
        wall = rng.uniform(0.5, 1.5) if rng.random() < 0.4 else np.inf
        length = rng.uniform(2, 8) if np.isfinite(wall) else rng.uniform(0.2, 1.5)
        angle = rng.uniform(-0.7, 0.7) if np.isfinite(wall) else rng.uniform(-np.pi, np.pi)
        return cls((length * np.sin(angle), length * np.cos(angle)), wall, rng.uniform(0.15, 0.5))

    def cast(self, points: Array, view: float) -> Array:
        cos, sin = np.cos(np.radians(view)), np.sin(np.radians(view))
        right, away = self.slant
        ray = np.array([right * cos + away * sin, -1, right * sin - away * cos])
        drop = np.minimum(points[..., 1:2], self.wall / max(away, 1e-6))
        return np.asarray(points + drop * ray)


@dataclass(frozen=True)
class Scene:
    """What is behind the person, and how they are lit.

    Attributes:
        relief: How much darker a limb is at its edge.
        cut_out: The one shade of a silhouette, in place of skin and cloth.
        tremor: The pixels by which a silhouette's outline is off in each frame.
    """

    backdrop: Array
    brightness: float
    light_side: float
    relief: float = 0.3
    cut_out: float | None = None
    tremor: float = 0.0
    shadow: Shadow | None = None

    @classmethod
    def room(cls, rng: np.random.Generator) -> Scene:
        return cls(_room(rng), rng.uniform(0.35, 1.0), rng.uniform(-0.5, 0.5))

    @classmethod
    def with_shadow(cls, rng: np.random.Generator) -> Scene:
        return replace(cls.room(rng), shadow=Shadow.drawn(rng))

    @classmethod
    def silhouette(cls, rng: np.random.Generator, flat_share: float) -> Scene:
        """A person cut out of their background: flat, or in relief and brighter where nearer."""
        relief = rng.uniform(0.1, 0.35) * (rng.random() >= flat_share)
        black = np.zeros((SENSOR_SIDE, SENSOR_SIDE))
        return cls(black, 1.0, 0.0, relief, rng.uniform(0.4, 0.9), rng.uniform(0.03, 0.25))


def film(
    capsules: list[Capsule],
    camera: Camera,
    rng: np.random.Generator,
    draw_scene: Callable[[np.random.Generator], Scene] = Scene.room,
) -> Iterator[Array]:
    """One grey image, from 0 to 1, for each frame of the capsules."""
    scene, points = draw_scene(rng), np.array([capsule[:2] for capsule in capsules])
    ends = camera.project(points)
    looks = np.array([(capsule.radius, capsule.albedo, capsule.pattern) for capsule in capsules])
    if scene.cut_out is not None:
        looks[:, 2] = 0
        ends[..., :2] += rng.normal(0, scene.tremor, ends[..., :2].shape)
    backdrops = _backdrops(points, looks, camera, scene)
    for frame, image in zip(_by_frame(ends), backdrops, strict=False):
        depths = frame[..., 2].mean(1)
        if scene.cut_out is not None:
            looks[:, 1] = scene.cut_out * np.exp(4 * scene.relief * (np.median(depths) - depths))
        far_to_near = np.argsort(-depths)
        _paint(image, frame, looks, far_to_near, camera.focal, scene.light_side, scene.relief)
        yield image * scene.brightness


def _backdrops(points: Array, looks: Array, camera: Camera, scene: Scene) -> Iterator[Array]:
    if scene.shadow is None:
        yield from map(np.copy, repeat(scene.backdrop))
        return
    black = looks * (1, 0, 0)
    for frame in _by_frame(camera.project(scene.shadow.cast(points, camera.view))):
        lit = np.ones_like(scene.backdrop)
        _paint(lit, frame, black, np.arange(len(black)), camera.focal, 0.0, 0.0)
        yield scene.backdrop * (1 - scene.shadow.darkness * (1 - lit))


def _by_frame(ends: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(ends, 2, 0))


def _room(rng: np.random.Generator) -> Array:
    """A wall with a few doors, shelves and pictures."""
    room = np.full((SENSOR_SIDE, SENSOR_SIDE), rng.uniform(0.45, 0.9))
    for top, left, height, width in rng.integers(
        (0, 0, 6, 6), (SENSOR_SIDE, SENSOR_SIDE, 70, 50), (8, 4)
    ):
        room[top : top + height, left : left + width] *= rng.uniform(0.7, 1.1)
    return room.clip(0, 1)


@njit(cache=True, error_model="numpy")
def _paint(
    image: Array,
    ends: Array,
    looks: Array,
    far_to_near: Array,
    focal: float,
    light_side: float,
    relief: float,
) -> None:
    for index in far_to_near:
        x0, y0, x1, y1 = ends[index, 0, 0], ends[index, 0, 1], ends[index, 1, 0], ends[index, 1, 1]
        zoom = 2 * focal / (ends[index, 0, 2] + ends[index, 1, 2])
        radius, albedo, pattern = looks[index, 0] * zoom, looks[index, 1], looks[index, 2]
        dx, dy = x1 - x0, y1 - y0
        length = max(np.sqrt(dx * dx + dy * dy), 1e-6)
        for y in range(
            max(0, int(min(y0, y1) - radius)), min(len(image), int(max(y0, y1) + radius) + 2)
        ):
            for x in range(
                max(0, int(min(x0, x1) - radius)), min(len(image), int(max(x0, x1) + radius) + 2)
            ):
                along = min(max(((x - x0) * dx + (y - y0) * dy) / length, 0.0), length)
                side_x, side_y = x - x0 - along * dx / length, y - y0 - along * dy / length
                distance = np.sqrt(side_x * side_x + side_y * side_y)
                cover = min(radius + 0.5 - distance, 1.0)
                if cover > 0:
                    shade = (
                        0.75
                        - relief * min(distance / radius, 1.0) ** 2
                        + 0.4 * light_side * side_x / (radius + 0.5)
                    )
                    folds = 1 + pattern * np.sin(
                        2 * np.pi * (along + 0.6 * side_x) / (FOLD_METRES * zoom)
                    )
                    image[y, x] += cover * (min(albedo * shade * folds, 1.0) - image[y, x])
