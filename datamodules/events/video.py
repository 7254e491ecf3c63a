"""Video files and image sequences, seen through the converter."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageOps

from datamodules.errors import InputError, require
from datamodules.events.converter import video_to_events
from datamodules.events.files import images_in, trailing_number
from datamodules.events.grain import without_grain
from datamodules.events.raw import RawEvents, ReadOptions, option
from datamodules.events.recording import Array, Size

# Containers state their length loosely, so a few missing frames are no sign of truncation.
MISSING_FRAMES_ALLOWED = 3
_MATROSKA_SEGMENT = bytes.fromhex("18538067")


class Frame(NamedTuple):
    """A grey image as a player shows it."""

    time_us: int
    image: Array
    is_scaled: bool


Frames = Iterator[Frame]


def open_video(path: Path, options: ReadOptions) -> RawEvents:
    return _convert(_video_frames(path, options.video_side), options)


def open_images(folder: Path, options: ReadOptions) -> RawEvents:
    if options.fps is None:
        raise InputError(f"images have no frame rate; give it with {option('fps', '25')}")
    return _convert(_image_frames(folder, options.fps, options.video_side), options)


def _convert(frames: Frames, options: ReadOptions) -> RawEvents:
    first = next(frames, None)
    if first is None:
        raise InputError("it has no frames")
    height, width = first.image.shape
    timed = ((frame.time_us, frame.image) for frame in chain([first], frames))
    parts = video_to_events(without_grain(timed, options.contrast), options.contrast)
    notes = (f"it is scaled down to {width}x{height}; see --video_side",) * first.is_scaled
    chunks = ({name: part[name] for name in "txyp"} for part in parts)
    return RawEvents(chunks, (width, height), "us", assumptions=notes)


def _within(width: float, height: float, side: int) -> Size:
    zoom = min(1, side / max(width, height))
    return max(1, round(zoom * width)), max(1, round(zoom * height))


def _video_frames(path: Path, side: int) -> Frames:
    # A playlist under a video's name must not make FFmpeg fetch anything.
    with av.open(
        str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
    ) as container:
        require(container.streams.video, "it has no video stream")
        stream = container.streams.video[0]
        rate = stream.guessed_rate or stream.average_rate
        if not rate:
            raise InputError("it states no frame rate")
        period, pixel_aspect = 1e6 / float(rate), float(stream.sample_aspect_ratio or 1)
        reformatter = av.video.reformatter.VideoReformatter()
        start = time = None
        count = 0
        for count, frame in enumerate(container.decode(stream), 1):  # noqa: B007 - used below
            stated = None if frame.pts is None else frame.time * 1e6
            # AVI stamps reordered frames in the order of decoding.
            if time is None:
                start = time = stated or 0.0
            elif stated is not None and stated > time and container.format.name != "avi":
                time = stated
            else:
                time += period
            shown = pixel_aspect * frame.width, frame.height
            grey = reformatter.reformat(frame, *_within(*shown, side), "gray", interpolation="AREA")
            yield Frame(round(time), _upright(grey.to_ndarray(), frame), max(shown) > side)
        if start is not None and time is not None:
            _refuse_truncated(path, stream, count, time - start, period)


def _upright(image: Array, frame: av.VideoFrame) -> Array:
    """Turn and mirror by the display matrix, which shows (x, y) at (ax + cy, bx + dy)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        image, across, down = (image.T, c, b) if abs(b) > abs(a) else (image, a, d)
        image = image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(image)


def _refuse_truncated(
    path: Path, stream: av.VideoStream, count: int, span_us: float, period: float
) -> None:
    container = stream.container.format.name
    if container.startswith("matroska"):
        require(_segment_is_whole(path), f"it is truncated after {count} frames")
    elif stream.frames > count + MISSING_FRAMES_ALLOWED:
        stated_us = float((stream.duration or 0) * (stream.time_base or 0)) * 1e6
        is_trimmed = span_us >= stated_us - (MISSING_FRAMES_ALLOWED + 1) * period
        require(
            (is_trimmed and container != "avi") or _ends_whole(path),
            f"it is truncated: {count} of its {stream.frames} frames are there",
        )


def _segment_is_whole(path: Path) -> bool:
    """Matroska counts no frames, but states its segment's size, unless it was recorded live."""
    with path.open("rb") as file:
        head, _, rest = file.read(256).partition(_MATROSKA_SEGMENT)
    length = 9 - rest[0].bit_length() if rest else 0  # the leading zeros of the size, plus one
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(rest[:length]) & unknown
    return size == unknown or path.stat().st_size >= len(head) + 4 + length + size


def _ends_whole(path: Path) -> bool:
    """An AVI may count frames that only repeat the last one; its first chunk states its size."""
    with path.open("rb") as file:
        header = file.read(8)
    return header[:4] == b"RIFF" and path.stat().st_size >= int.from_bytes(header[4:], "little")


def _image_frames(folder: Path, fps: float, side: int) -> Frames:
    """Numbered images keep their gaps: after 007, 009 comes two frames later."""
    paths = images_in(folder)
    numbers = [trailing_number(path.stem) for path in paths]
    steps = np.diff(numbers)
    if len(steps) and (steps.min() != 1 or steps.max() > fps):
        numbers = list(range(len(paths)))
    for number, path in zip(numbers, paths, strict=True):
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        is_deep, is_scaled = image.mode.startswith("I;16"), max(image.size) > side
        image = image.convert("F" if is_deep else "L")
        grey = np.asarray(image.resize(_within(*image.size, side), Image.Resampling.BOX))
        time_us = round((number - numbers[0]) * 1e6 / fps)
        yield Frame(time_us, grey.astype(float) / 65535 if is_deep else grey, is_scaled)
