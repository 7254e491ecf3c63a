"""A recording's events as a video, with a box and a name around each detection."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import av
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from datamodules.atomic import replacing
from datamodules.errors import printable, require
from datamodules.events.reader import Packet
from datamodules.events.recording import Array, Size, in_time_order
from kinespike.live.lines import shown_label
from kinespike.live.pictures import BLANK, COLOURS, NAMED, UNNAMED, fitted, paint

if TYPE_CHECKING:
    from kinespike.recognition import Detection

FRAME_US = 50_000
HELD_US = 15_000_000  # a detection comes after its frames, so they wait this long to be written
LINGER_US = 400_000  # a box stays after its end, for time to read the name
LONGEST_BLANK_US = 10_000_000  # longer stretches with no event are cut to this
SMALLEST_SIDE, LARGEST_SIDE = 384, 640
FONT_SIZE = 15

SIGNATURE = b"drawn from a file by kinespike recognize"
_PALETTE = np.array([ImageColor.getrgb(colour) for colour in COLOURS], np.uint8)


class _Mp4:
    def __init__(self, file: BinaryIO, size: Size, rate: Fraction, comment: bytes) -> None:
        self._container = av.open(file, "w", "mp4")
        self._container.metadata["comment"] = comment.decode()
        self._stream = self._container.add_stream("libx264", rate, {"preset": "veryfast"})
        self._stream.codec_context.width, self._stream.codec_context.height = size
        self._stream.codec_context.pix_fmt = "yuv420p"

    def write(self, picture: Array) -> None:
        frame = av.VideoFrame.from_ndarray(_PALETTE.take(picture, axis=0), "rgb24")
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


class _Gif:
    def __init__(self, file: BinaryIO, size: Size, rate: Fraction, comment: bytes) -> None:
        self._file, self._comment = file, comment
        self._container = av.open(file, "w", "gif")
        self._stream: Any = self._container.add_stream("gif", rate)
        self._stream.codec_context.width, self._stream.codec_context.height = size
        self._stream.codec_context.pix_fmt = "pal8"
        self._palette = np.zeros((256, 4), np.uint8)  # alpha first
        self._palette[:-1, 0], self._palette[: len(COLOURS), 1:] = 255, _PALETTE

    def write(self, picture: Array) -> None:
        frame = av.VideoFrame.from_ndarray((picture, self._palette), "pal8")
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
        # FFmpeg writes no comments. This one goes before the file's closing semicolon.
        self._file.seek(-1, os.SEEK_END)
        self._file.write(b"!\xfe%c%b\0;" % (len(self._comment), self._comment))


_WRITERS: dict[str, type[_Mp4] | type[_Gif]] = {".mp4": _Mp4, ".gif": _Gif}


def check_drawing(path: Path, inputs: Sequence[Path], is_live: bool) -> None:
    """Only a drawing of a file is replaced, and only by another: it can be drawn again."""
    name = printable(path)
    require(path.suffix.lower() in _WRITERS, f"--draw needs an .mp4 or .gif file, not {name}")
    if not path.exists():
        return
    require(
        not any(each.exists() and each.samefile(path) for each in inputs),
        f"{name} is an input, so it is not overwritten; choose another name for --draw",
    )
    require(
        not is_live and path.is_file() and SIGNATURE in _tail(path),
        f"{name} is not overwritten, since it may be the only copy of a recording; "
        "choose another name, or delete it",
    )


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 256))
        return file.read()


@contextmanager
def drawing(
    path: Path, sensor_size: Size, is_live: bool = False, frame_us: int = FRAME_US
) -> Iterator[Drawing]:
    """Live events cannot be read again, so what was drawn of them is kept whatever ends them."""
    interruption = None
    with replacing(path) as file:
        check_drawing(path, [], is_live)
        comment = b"drawn live by kinespike recognize" if is_live else SIGNATURE
        size = _video_size(sensor_size)
        writer = _WRITERS[path.suffix.lower()](file, size, Fraction(10**6, frame_us), comment)
        drawn = Drawing(sensor_size, writer, frame_us)
        try:
            yield drawn
        except BaseException as error:
            if not is_live:
                raise
            interruption = error
        finally:
            drawn.close()
    if interruption is not None:
        raise interruption


def _video_size(sensor_size: Size) -> Size:
    """A whole multiple of a small sensor, and even, as H.264 needs."""
    width, height = fitted(sensor_size, (LARGEST_SIDE, LARGEST_SIDE))
    zoom = -(-SMALLEST_SIDE // max(width, height))
    return zoom * width + zoom * width % 2, zoom * height + zoom * height % 2


class Drawing:
    """A display that writes a frame for each ``frame_us``, from the first event on."""

    def __init__(self, sensor_size: Size, writer: _Mp4 | _Gif, frame_us: int) -> None:
        self._sensor_size, self._writer, self._frame_us = sensor_size, writer, frame_us
        self._size = _video_size(sensor_size)
        self._shape = fitted(sensor_size, (LARGEST_SIDE, LARGEST_SIDE))[::-1]
        self._held: deque[tuple[int, Array]] = deque()  # each frame's start, and its picture
        self._detections: list[Detection] = []
        self._first_us = 0

    def show(self, packet: Packet, detections: Sequence[Detection]) -> None:
        self._detections += detections
        events = in_time_order(packet.events)
        times = np.ascontiguousarray(events["t"])
        while len(times):
            start, picture = self._frame_at(int(times[0]))
            end = np.searchsorted(times, start + self._frame_us)
            paint(picture, events[:end], self._sensor_size)
            events, times = events[end:], times[end:]

    def close(self) -> None:
        self._frame_at((self._held[-1][0] if self._held else 0) + LINGER_US)
        while self._held:
            self._write(*self._held.popleft())
        self._writer.close()

    def _frame_at(self, time_us: int) -> tuple[int, Array]:
        """The newest frame, once there is one for this time."""
        if not self._held:
            self._first_us = time_us
            self._held.append((time_us, np.full(self._shape, BLANK, np.uint8)))
        newest, step = self._held[-1][0], self._frame_us
        starts = range(newest + step, time_us + 1, step)
        for start in [*starts[:-1][: LONGEST_BLANK_US // step], *starts[-1:]]:
            self._held.append((start, np.full(self._shape, BLANK, np.uint8)))
            if len(self._held) * step > HELD_US:
                self._write(*self._held.popleft())
        return self._held[-1]

    def _write(self, start_us: int, picture: Array) -> None:
        self._detections = [each for each in self._detections if each.end_us + LINGER_US > start_us]
        image = Image.fromarray(picture).resize(self._size, Image.Resampling.NEAREST)
        pen = ImageDraw.Draw(image)
        pen.fontmode = "1"  # the pixels are places in the palette, which cannot be blended
        clock = f"{(start_us - self._first_us) / 1e6:.1f} s"
        pen.text((6, self._size[1] - 6), clock, UNNAMED, _font(), "ld")
        for detection in self._detections:
            if detection.start_us < start_us + self._frame_us:
                self._mark(pen, detection)
        self._writer.write(np.asarray(image))

    def _mark(self, pen: ImageDraw.ImageDraw, detection: Detection) -> None:
        zoom = np.tile(np.divide(self._size, self._sensor_size), 2)
        left, top, right, bottom = (zoom * detection.box).round().astype(int).tolist()
        colour = UNNAMED if detection.label is None else NAMED
        pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), None, colour, 2)
        caption = f"{_legible(shown_label(detection.label))}  {detection.score:.2f}"
        width, height = round(_font().getlength(caption)) + 8, FONT_SIZE + 6
        left, top = max(0, min(left, self._size[0] - width)), max(0, top - height)
        pen.rectangle((left, top, left + width, top + height), colour)
        pen.text((left + 4, top + height // 2), caption, BLANK, _font(), "lm")


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Pillow's own has Latin letters alone. Finding matplotlib's does not import it."""
    package = find_spec("matplotlib")
    assert package is not None
    assert package.origin is not None
    fonts = Path(package.origin).with_name("mpl-data") / "fonts/ttf"
    return ImageFont.truetype(fonts / "DejaVuSans.ttf", FONT_SIZE)


@cache
def _legible(name: str) -> str:
    """Letters that the font lacks are spelt by their code, or such names would look the same."""
    missing = bytes(_font().getmask("\uffff"))
    return "".join(
        ascii(letter)[1:-1] if bytes(_font().getmask(letter)) == missing else letter
        for letter in name
    )
