"""iniVation's and jAER's files: AEDAT 2.0, 3.1 and 4."""

import re
import struct
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from datamodules.errors import InputError, import_extra, require
from datamodules.events.headers import read_header
from datamodules.events.raw import CHUNK_EVENTS, Columns, RawEvents, ReadOptions, option
from datamodules.events.recording import Array, Size

MAGIC = b"#!AER-DAT"


class Addressing(NamedTuple):
    """The bits of an AEDAT 2.0 address. ``other`` marks frames, IMU samples and triggers."""

    x: int
    y: int
    on: int
    other: int
    off_is_set: bool = False

    def pixels(self, addresses: Array) -> Array:
        return np.asarray(addresses & self.other == 0)

    def fits(self, addresses: Array) -> bool:
        return not np.any(addresses[self.pixels(addresses)] & ~(self.x | self.y | self.on))


DVS128 = Addressing(x=0x7F << 1, y=0x7F << 8, on=1, other=1 << 31 | 1 << 15, off_is_set=True)
DAVIS = Addressing(x=0x3FF << 12, y=0x1FF << 22, on=1 << 11, other=1 << 31 | 1 << 10)
DVS640 = Addressing(x=0x3FF << 1, y=0x1FF << 11, on=1, other=1 << 31)

_CHIPS: dict[str, tuple[Size, Addressing]] = {
    "(dvs|tmpdiff)128": ((128, 128), DVS128),
    "davis128": ((128, 128), DAVIS),
    "(davis|dvs)240": ((240, 180), DAVIS),
    "davis?346": ((346, 260), DAVIS),
    "davis640": ((640, 480), DAVIS),
    "dvs640": ((640, 480), DVS640),
}
_PACKET_HEADER = struct.Struct("<HHIIIIII")
_POLARITY_PACKET, _COMPRESSED_PACKET = 1, 0x8000


def open_aedat(path: Path, options: ReadOptions) -> RawEvents:
    with path.open("rb") as file:
        version = re.fullmatch(MAGIC + rb"(\d\.\d)\s*", file.readline(32))
        if version is None:
            raise InputError("it does not begin with an AEDAT header")
        if version[1] == b"4.0":
            return _open_version_4(path)
        require(
            version[1] in (b"2.0", b"3.1"),
            f"AEDAT {version[1].decode()} is not supported; 2.0, 3.1 and 4 are",
        )
        header = read_header(file, b"#")
        start = file.tell()
    if version[1] == b"2.0":
        return _open_version_2(_words(path, start), header, options)
    require("#!END-HEADER" in header, "it is truncated inside its header")
    chip = _chip(header)
    return RawEvents(_version_3_chunks(path, start), chip[0] if chip else None, "us")


def _chip(header: str) -> tuple[Size, Addressing] | None:
    named = (
        chip
        for name, chip in _CHIPS.items()
        if re.search(rf"(aechip|source \d+):.*{name}", header, re.IGNORECASE)
    )
    return next(named, None)


def _open_version_2(words: Iterator[Array], header: str, options: ReadOptions) -> RawEvents:
    first = next(words, np.empty((2, 0), np.int64))
    size, addressing = _chip(header) or _chip_by_addresses(first[0], header, options)

    def chunks() -> Iterator[Columns]:
        for addresses, times in chain([first], words):
            require(addressing.fits(addresses), "its addresses do not fit its chip")
            is_pixel = addressing.pixels(addresses)
            x, y, bit = (
                (addresses[is_pixel] & mask) // (mask & -mask)
                for mask in (addressing.x, addressing.y, addressing.on)
            )
            # jAER counts x from the right and y from the bottom.
            x, y = size[0] - 1 - x, size[1] - 1 - y
            yield {"t": times[is_pixel], "x": x, "y": y, "p": bit ^ addressing.off_is_set}

    return RawEvents(chunks(), size, "us")


def _chip_by_addresses(
    addresses: Array, header: str, options: ReadOptions
) -> tuple[Size, Addressing]:
    """For v2e's files, which name no chip. Each addressing leaves other bits unused."""
    named = re.search(r"aechip: *(\S+)", header, re.IGNORECASE)
    cause = f"its chip {named[1][-40:]} is not known" if named else "its header names no chip"
    if not named and not np.any(addresses[addresses >> 31 == 0] >> 16):
        return (128, 128), DVS128
    fitting = [each for each in ([DAVIS] if named else [DAVIS, DVS640]) if each.fits(addresses)]
    # An addressing also fits if it takes every word for something other than a pixel.
    addressing = max(fitting, key=lambda each: each.pixels(addresses).sum(), default=None)
    if addressing is None:
        raise InputError(f"{cause}, and its addresses are not those of a DVS128 or a DAVIS")
    if options.sensor_size is None:
        example = "346x260" if addressing is DAVIS else "640x480"
        raise InputError(f"{cause}; give its size with {option('sensor_size', example)}")
    return options.sensor_size, addressing


def _words(path: Path, start: int) -> Iterator[Array]:
    """Chunks of ``[addresses, times]``."""
    with path.open("rb") as file:
        file.seek(start)
        while content := file.read(8 * CHUNK_EVENTS):
            require(len(content) % 8 == 0, "it is truncated")
            yield np.frombuffer(content, ">u4").astype(np.int64).reshape(-1, 2).T


class _Packet(NamedTuple):
    camera: int
    overflows: int  # of the 31-bit clock
    body: bytes


def _version_3_chunks(path: Path, start: int) -> Iterator[Columns]:
    cameras: set[int] = set()
    with path.open("rb") as file:
        file.seek(start)
        while packets := _read_packets(file, path.stat().st_size):
            sources, overflows, bodies = zip(*packets, strict=True)
            cameras.update(sources)
            require(
                len(cameras) == 1,
                f"it holds the events of {len(cameras)} cameras; save one in each file",
            )
            data, time = np.frombuffer(b"".join(bodies), "<u4").astype(np.int64).reshape(-1, 2).T
            time = time + (np.repeat(overflows, [len(body) // 8 for body in bodies]) << 31)
            valid = data & 1 == 1
            data = data[valid]
            yield {
                "t": time[valid],
                "x": data >> 17 & 0x7FFF,
                "y": data >> 2 & 0x7FFF,
                "p": data >> 1 & 1,
            }


def _read_packets(file: BinaryIO, file_size: int) -> list[_Packet]:
    """About a chunk of polarity packets."""
    packets, events = [], 0
    while events < CHUNK_EVENTS and (header := file.read(_PACKET_HEADER.size)):
        require(len(header) == _PACKET_HEADER.size, "it is truncated")
        kind, camera, event_size, _, overflows, capacity, count, _ = _PACKET_HEADER.unpack(header)
        require(
            not kind & _COMPRESSED_PACKET,
            "its packets are compressed (SerializedTS or PNGFrames), which is not supported; "
            "save it with cAER's format RAW",
        )
        require(file.tell() + event_size * capacity <= file_size, "it is truncated")
        body = file.read(event_size * capacity)
        if kind == _POLARITY_PACKET:
            packets.append(_Packet(camera, overflows, body[: 8 * count]))
            events += count
    return packets


def _open_version_4(path: Path) -> RawEvents:
    faery = import_extra("faery.extension", "cameras", "this format")
    try:
        with faery.aedat.Decoder(path=path) as decoder:
            cameras = [track for track in decoder.tracks() if track.data_type == "events"]
    except RuntimeError as error:
        if kind := re.search(r'unknown type identifier "(\w+)"', str(error)):
            raise InputError(
                f"it has a stream of type {kind[1]}, and faery reads only files of events, "
                "frames, IMU samples and triggers; save it without that stream"
            ) from None
        raise
    require(cameras, "it has no stream of events")

    def chunks() -> Iterator[Columns]:
        with faery.aedat.Decoder(path=path) as decoder:
            for track, part in decoder:
                if track.id == cameras[0].id:
                    yield {"t": part["t"], "x": part["x"], "y": part["y"], "p": part["on"]}

    notes = (f"it holds {len(cameras)} cameras, and the first is taken",) * (len(cameras) > 1)
    return RawEvents(chunks(), cameras[0].dimensions, "us", assumptions=notes)
