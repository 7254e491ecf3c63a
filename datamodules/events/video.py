"""Video, from files, cameras and pipes, and image sequences, seen through the converter."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from PIL import Image, ImageOps

from datamodules.errors import InputError, require
from datamodules.events.converter import video_to_events
from datamodules.events.files import images_in, trailing_number
from datamodules.events.grain import without_grain
from datamodules.events.raw import UNTIL, RawEvents, ReadOptions, option
from datamodules.events.recording import Array, Size

# Containers state their length loosely, so a few missing frames are no sign of truncation.
MISSING_FRAMES_ALLOWED = 3
_MATROSKA_SEGMENT = bytes.fromhex("18538067")

LOCAL = {"protocol_whitelist": "file"}  # a playlist posing as a video must not fetch anything
_LIVE = {"analyzeduration": "500000"}  # in us; by default FFmpeg may watch for 5 s before it begins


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


def open_live_video(
    source: str | BinaryIO, kind: str | None, settings: dict[str, str], options: ReadOptions
) -> RawEvents:
    """A camera, an address or a pipe. ``kind`` and ``settings`` are FFmpeg's format and options."""

    def frames() -> Frames:
        try:
            with av.open(source, "r", kind, _LIVE | settings) as opened:
                stream = _video_stream(opened)
                yield from _shown_frames(stream, _decodable_frames(stream), options.video_side)
        except av.FFmpegError as error:  # its own message has the address, with any password
            raise InputError(f"it cannot be read as video ({error.strerror})") from None

    return _convert(frames(), options)


def _decodable_frames(stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """A stream that is joined midway, or loses a packet, goes on from its next key frame."""
    assert isinstance(stream.container, av.container.InputContainer)
    for packet in stream.container.demux(stream):
        with suppress(av.InvalidDataError):
            yield from stream.decode(packet)


def _convert(frames: Frames, options: ReadOptions) -> RawEvents:
    first = next(frames, None)
    if first is None:
        raise InputError("it has no frames")
    height, width = first.image.shape
    now_us = first.time_us

    def timed() -> Iterator[tuple[int, Array]]:
        nonlocal now_us
        for now_us, image, _ in chain([first], frames):
            yield now_us, image

    parts = video_to_events(without_grain(timed(), options.contrast), options.contrast)
    notes = (f"it is scaled down to {width}x{height}; see --video_side",) * first.is_scaled
    chunks = ({name: part[name] for name in "txyp"} | {UNTIL: np.array(now_us)} for part in parts)
    return RawEvents(chunks, (width, height), "us", assumptions=notes)


def _within(width: float, height: float, side: int) -> Size:
    zoom = min(1, side / max(width, height))
    return max(1, round(zoom * width)), max(1, round(zoom * height))


def _video_frames(path: Path, side: int) -> Frames:
    with av.open(str(path.absolute()), options=LOCAL) as container:
        stream, count, start_us = _video_stream(container), 0, 0
        for frame in _shown_frames(stream, container.decode(stream), side):
            count, start_us = count + 1, start_us if count else frame.time_us
            yield frame
        if count:
            _refuse_truncated(path, stream, count, frame.time_us - start_us, _period_us(stream))


def _video_stream(container: av.container.InputContainer) -> av.VideoStream:
    require(container.streams.video, "it has no video stream")
    return container.streams.video[0]


def _period_us(stream: av.VideoStream) -> float:
    rate = stream.guessed_rate or stream.average_rate
    if not rate:
        raise InputError("it states no frame rate")
    return 1e6 / float(rate)


def _shown_frames(stream: av.VideoStream, frames: Iterator[av.VideoFrame], side: int) -> Frames:
    period, pixel_aspect = _period_us(stream), float(stream.sample_aspect_ratio or 1)
    reformatter = av.video.reformatter.VideoReformatter()
    time = None
    for frame in frames:
        stated = None if frame.time is None else frame.time * 1e6
        # AVI stamps reordered frames in the order of decoding.
        if time is None:
            time = stated or 0.0
        elif stated is not None and stated > time and stream.container.format.name != "avi":
            time = stated
        else:
            time += period
        shown = pixel_aspect * frame.width, frame.height
        grey = reformatter.reformat(frame, *_within(*shown, side), "gray", interpolation="AREA")
        yield Frame(round(time), _upright(grey.to_ndarray(), frame), max(shown) > side)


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
