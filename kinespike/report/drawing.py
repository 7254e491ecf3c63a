"""Pictures of events and frames, on figures that need no screen."""

import logging
import mmap
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from datamodules.atomic import replacing
from datamodules.errors import printable, require
from datamodules.events.recording import Array, Recording

WIDTH_INCHES = 7.6
COLUMNS = 8
LONGEST_SIDE = 384  # of a drawn frame, which is printed under an inch wide

# Each format's way to say what drew a picture, so that only our own are ever drawn over.
CREATOR = "drawn by kinespike inspect"
_SIGNATURES: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": CREATOR}},
    "jpg": {"pil_kwargs": {"comment": CREATOR}},
    "pdf": {"metadata": {"Creator": CREATOR}},
    "svg": {"metadata": {"Creator": CREATOR}},
}

# A class named $x$ is not mathematics, and one in a script that the font lacks is no error.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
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
        frames = _shrunk(frames)
        steps = np.unique(np.linspace(0, len(frames) - 1, COLUMNS).round().astype(int))
        colours = coloured(frames[steps])
        axis.imshow(
            np.hstack(list(np.pad(colours, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=0.8)))
        )
        axis.set_title(printable(title), loc="left", size=8)
        axis.set_axis_off()
    return figure


def coloured(frames: Array) -> Array:
    """``[T, C, H, W]`` as ``[T, H, W, 3]``, from 0 to 1 on white."""
    typical = np.percentile(frames[frames > 0], 60) if (frames > 0).any() else 1
    strength = np.clip(frames / typical, 0, 1)
    if frames.shape[1] > 2:  # many hues together would be black
        strength = strength * (frames == frames.max(1, keepdims=True))
    return np.asarray(1 - (strength[..., None] * _inks(frames.shape[1])[:, None, None]).max(1))


def _shrunk(frames: Array) -> Array:
    """Each block of pixels shows its strongest, so that no thin line is lost."""
    block = -(-max(frames.shape[2:]) // LONGEST_SIDE)
    rows, columns = (np.arange(0, side, block) for side in frames.shape[2:])
    return np.stack(
        [np.maximum.reduceat(np.maximum.reduceat(frame, columns, 2), rows, 1) for frame in frames]
    )


def _inks(channels: int) -> Array:
    """What each channel takes from white: for black, for blue and red, or for a wheel of hues."""
    if channels <= 2:
        return np.array([[1, 1, 1]] if channels == 1 else [[1, 1, 0], [0, 1, 1]])
    return np.asarray(1 - mpl.colormaps["hsv"](np.arange(channels) / channels)[:, :3])


def count_frames(recording: Recording, time_bins: int, longest_side: int = LONGEST_SIDE) -> Array:
    """A recording's events as frames, no larger than they are drawn."""
    from datamodules.transforms import ToCountFrames

    block = -(-max(recording.sensor_size) // longest_side)
    width, height = (max(1, side // block) for side in recording.sensor_size)
    to_frames = ToCountFrames(recording.sensor_size, time_bins, recording.span_us, (width, height))
    return to_frames(recording.events)


def check_picture(path: Path) -> None:
    """Refuse an unknown format, or a file that `draw_recordings` did not make."""
    require(
        path.suffix[1:].lower() in _SIGNATURES,
        f"--draw needs a .png, .jpg, .pdf or .svg file, not {printable(path)}",
    )
    require(
        not path.exists() or _is_signed(path),
        f"{printable(path)} is not overwritten, since inspect did not draw it; "
        "choose another name, or delete it",
    )


def _is_signed(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(CREATOR.encode()) >= 0


def draw_recordings(recordings: Iterable[tuple[str, Recording]], path: Path) -> None:
    """A strip for each name and recording. They are taken one at a time."""
    figure = filmstrips({name: count_frames(clip, COLUMNS) for name, clip in recordings})
    kind = path.suffix[1:].lower()
    with replacing(path) as file:
        check_picture(path)
        figure.savefig(file, format=kind, dpi=200, **_SIGNATURES[kind])
