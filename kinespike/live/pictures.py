"""Events as pictures of a few colours."""

import numpy as np

from datamodules.events.recording import Array, Size

BLANK, OFF, ON, NAMED, UNNAMED = range(5)
COLOURS = ("#ffffff", "#2166ac", "#e08214", "#1b7837", "#777777")


def fitted(sensor_size: Size, room: Size) -> Size:
    """The size at which the sensor fits the ``room``, in proportion. It is never enlarged."""
    zoom = min(1, room[0] / sensor_size[0], room[1] / sensor_size[1])
    return max(1, round(zoom * sensor_size[0])), max(1, round(zoom * sensor_size[1]))


def paint(picture: Array, events: Array, sensor_size: Size) -> None:
    """Give each pixel of the picture the colour of its latest event."""
    height, width = picture.shape
    rows = events["y"].astype(np.int32) * height // sensor_size[1]
    columns = events["x"].astype(np.int32) * width // sensor_size[0]
    picture[rows, columns] = OFF + events["p"]
