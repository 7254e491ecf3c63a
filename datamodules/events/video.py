"""Video files and image sequences, seen through the converter."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np
from PIL import Image

from datamodules.errors import InputError, require
from datamodules.events.converter import video_to_events
from datamodules.events.files import images_in, trailing_number
from datamodules.events.raw import RawEvents, ReadOptions, check_sensor, option
from datamodules.events.recording import Array

Frames = Iterator[tuple[int, Array]]

# Containers state their length loosely, so a few missing frames are no sign of truncation.
MISSING_FRAMES_ALLOWED = 3


def open_video(path: Path, options: ReadOptions) -> RawEvents:
    return _convert(_video_frames(path), options)


def open_images(folder: Path, options: ReadOptions) -> RawEvents:
    if options.fps is None:
        raise InputError(f"images have no frame rate; give it with {option('fps', '25')}")
    return _convert(_image_frames(folder, options.fps), options)


def _convert(frames: Frames, options: ReadOptions) -> RawEvents:
    first = next(frames, None)
    if first is None:
        raise InputError("it has no frames")
    height, width = first[1].shape
    check_sensor((width, height))
    parts = video_to_events(chain([first], frames), options.contrast)
    return RawEvents(
        ({name: part[name] for name in "txyp"} for part in parts), (width, height), "us"
    )


def _video_frames(path: Path) -> Frames:
    # A playlist under a video's name must not make FFmpeg fetch anything.
    with av.open(
        str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
    ) as container:
        require(container.streams.video, "it has no video stream")
        stream = container.streams.video[0]
        rate = stream.guessed_rate or stream.average_rate
        if not rate:
            raise InputError("it states no frame rate")
        period = 1e6 / float(rate)
        reformatter = av.video.reformatter.VideoReformatter()
        start = time = None
        count = 0
        for count, frame in enumerate(container.decode(stream), 1):  # noqa: B007 - used below
            stated = None if frame.pts is None else frame.time * 1e6
            # AVI stamps reordered frames in the order of decoding.
            if time is None:
                start = time = stated or 0.0
            else:
                time = (
                    stated
                    if stated is not None and stated > time and container.format.name != "avi"
                    else time + period
                )
            image = reformatter.reformat(frame, format="gray").to_ndarray()
            yield round(time), np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
        if (
            start is not None
            and time is not None
            and stream.frames > count + MISSING_FRAMES_ALLOWED
        ):
            stated_us = (
                float(stream.duration * stream.time_base) * 1e6
                if stream.duration and stream.time_base
                else 0
            )
            trimmed = (
                container.format.name != "avi"
                and time - start >= stated_us - (MISSING_FRAMES_ALLOWED + 1) * period
            )
            require(
                trimmed or _ends_whole(path),
                f"it is truncated: {count} of its {stream.frames} frames are there",
            )


def _ends_whole(path: Path) -> bool:
    """An AVI may count frames that only repeat the last one; its first chunk states its size."""
    with path.open("rb") as file:
        header = file.read(8)
    return header[:4] == b"RIFF" and path.stat().st_size >= int.from_bytes(header[4:], "little")


def _image_frames(folder: Path, fps: float) -> Frames:
    """Numbered images keep their gaps: after 007, 009 comes two frames later."""
    paths = images_in(folder)
    numbers = [trailing_number(path.stem) for path in paths]
    steps = np.diff(numbers)
    if len(steps) and (steps.min() != 1 or steps.max() > fps):
        numbers = list(range(len(paths)))
    for number, path in zip(numbers, paths, strict=True):
        with Image.open(path) as image:
            grey = (
                np.asarray(image) / 65535
                if image.mode.startswith("I;16")
                else np.asarray(image.convert("L"))
            )
        yield round((number - numbers[0]) * 1e6 / fps), grey
