"""Capsules to video: a pinhole camera in a room with its own walls and light."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from datamodules.events.recording import Array
from datamodules.simulator.body import Capsule

SENSOR_SIDE = 128
FOCAL_PIXELS = 150.0
FOLD_METRES = 0.09


@dataclass(frozen=True)
class Camera:
    """Looks at the point ``height`` above the origin, and ``offset`` beside it, from ``distance``.

    ``view`` is in degrees: at 0 the person faces the camera, at 90 its right.
    """

    distance: float
    height: float
    offset: float
    view: float

    def project(self, points: Array) -> Array:
        """Column, row and depth."""
        cos, sin = np.cos(np.radians(self.view)), np.sin(np.radians(self.view))
        x, y, z = np.moveaxis(points, -1, 0)
        depth = np.maximum(self.distance - (z * cos - x * sin), 0.5)
        across, down = x * cos + z * sin - self.offset, self.height - y
        return np.stack(
            [
                SENSOR_SIDE / 2 + FOCAL_PIXELS * across / depth,
                SENSOR_SIDE / 2 + FOCAL_PIXELS * down / depth,
                depth,
            ],
            -1,
        )


def film(capsules: list[Capsule], camera: Camera, rng: np.random.Generator) -> Iterator[Array]:
    """One grey image, from 0 to 1, for each frame of the capsules."""
    ends = camera.project(np.array([(capsule.start, capsule.end) for capsule in capsules]))
    looks = np.array([(capsule.radius, capsule.albedo, capsule.pattern) for capsule in capsules])
    room, brightness, light_side = _room(rng), rng.uniform(0.35, 1.0), rng.uniform(-0.5, 0.5)
    for frame in np.ascontiguousarray(np.moveaxis(ends, 2, 0)):
        image = room.copy()
        _paint(image, frame, looks, np.argsort(-frame[..., 2].sum(1)), light_side)
        yield image * brightness


def _room(rng: np.random.Generator) -> Array:
    """A wall with a few doors, shelves and pictures."""
    room = np.full((SENSOR_SIDE, SENSOR_SIDE), rng.uniform(0.45, 0.9))
    for top, left, height, width in rng.integers(
        (0, 0, 6, 6), (SENSOR_SIDE, SENSOR_SIDE, 70, 50), (8, 4)
    ):
        room[top : top + height, left : left + width] *= rng.uniform(0.7, 1.1)
    return room.clip(0, 1)


@njit(cache=True, error_model="numpy")
def _paint(image: Array, ends: Array, looks: Array, far_to_near: Array, light_side: float) -> None:
    for index in far_to_near:
        x0, y0, x1, y1 = ends[index, 0, 0], ends[index, 0, 1], ends[index, 1, 0], ends[index, 1, 1]
        zoom = 2 * FOCAL_PIXELS / (ends[index, 0, 2] + ends[index, 1, 2])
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
                        - 0.3 * min(distance / radius, 1.0) ** 2
                        + 0.4 * light_side * side_x / (radius + 0.5)
                    )
                    folds = 1 + pattern * np.sin(
                        2 * np.pi * (along + 0.6 * side_x) / (FOLD_METRES * zoom)
                    )
                    image[y, x] += cover * (min(albedo * shade * folds, 1.0) - image[y, x])
