"""Pictures of events and frames, on figures that need no screen."""

import logging
import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from datamodules.errors import require
from datamodules.events.recording import Array, Recording

WIDTH_INCHES = 7.6
COLUMNS = 8

# A class named $x$ is not mathematics, and one in a script that the font lacks is no error.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
warnings.filterwarnings("ignore", "Glyph .* missing from")
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((WIDTH_INCHES, height), layout="compressed")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


@mpl.rc_context(STYLE)
def filmstrips(strips: dict[str, Array]) -> Figure:
    """Some frames of each ``[T, C, H, W]``."""
    heights = [0.3 + 0.9 * min(1.5, each.shape[2] / each.shape[3]) for each in strips.values()]
    figure, axes = panels(len(strips), 1, sum(heights), height_ratios=np.subtract(heights, 0.3))
    for axis, (title, frames) in zip(axes[:, 0], strips.items(), strict=True):
        steps = np.unique(np.linspace(0, len(frames) - 1, COLUMNS).round().astype(int))
        strength = np.minimum(
            frames[steps] / (np.percentile(frames[frames > 0], 60) if frames.any() else 1), 1
        )
        if frames.shape[1] > 2:  # many hues together would be black
            strength = strength * (frames[steps] == frames[steps].max(1, keepdims=True))
        colours = 1 - (strength[..., None] * _inks(frames.shape[1])[:, None, None]).max(1)
        axis.imshow(
            np.hstack(list(np.pad(colours, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=0.8)))
        )
        axis.set_title(title, loc="left", size=8)
        axis.set_axis_off()
    return figure


def _inks(channels: int) -> Array:
    """What each channel takes from white: for black, for blue and red, or for a wheel of hues."""
    if channels <= 2:
        return np.array([[1, 1, 1]] if channels == 1 else [[1, 1, 0], [0, 1, 1]])
    return np.asarray(1 - mpl.colormaps["hsv"](np.arange(channels) / channels)[:, :3])


def draw_recordings(recordings: dict[str, Recording], path: Path) -> None:
    from datamodules.transforms import ToCountFrames

    require(
        path.suffix.lower() in (".png", ".jpg", ".pdf", ".svg"),
        f"--draw needs a .png, .jpg, .pdf or .svg file, not {path}",
    )
    strips = {
        name: ToCountFrames(clip.sensor_size, COLUMNS, clip.span_us)(clip.events)
        for name, clip in recordings.items()
    }
    filmstrips(strips).savefig(path, dpi=200)
