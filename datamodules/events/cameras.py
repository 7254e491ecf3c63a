"""Cameras' own files: AEDAT 2.0, 3.1 and 4, and Prophesee's RAW and DAT."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from datamodules.errors import InputError, require
from datamodules.events.raw import CHUNK_EVENTS, Columns, RawEvents, ReadOptions
from datamodules.events.recording import MAX_SENSOR_SIDE, Size

DVS128 = (128, 128)
_CHIPS = {
    "dvs128": DVS128,
    "tmpdiff128": DVS128,
    "davis240": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_PACKET_HEADER = struct.Struct("<HHIIIIII")
_POLARITY_PACKET = 1


def open_aedat(path: Path, options: ReadOptions) -> RawEvents:
    with path.open("rb") as file:
        version = re.fullmatch(rb"#!AER-DAT(\d\.\d)\s*", file.readline(32))
        if version is None:
            raise InputError("it does not begin with an AEDAT header")
        if version[1] == b"4.0":
            return _open_with_faery(path, "aedat")
        require(
            version[1] in (b"2.0", b"3.1"),
            f"AEDAT {version[1].decode()} is not supported; 2.0, 3.1 and 4 are",
        )
        header = _read_header(file, b"#")
        start = file.tell()

    chip = re.search(rf"(?:aechip|source \d+):.*?({'|'.join(_CHIPS)})", header.lower())
    sensor_size = _CHIPS[chip[1]] if chip else None
    if version[1] == b"3.1":
        require("#!END-HEADER" in header, "it is truncated inside its header")
        return RawEvents(_aedat3_chunks(path, start), sensor_size, "us")
    if chip is None and "aechip" not in header.lower():
        sensor_size = options.sensor_size or DVS128
    if sensor_size is None:
        raise InputError(
            "its header names a chip other than DVS128 or DAVIS, whose addresses are not known"
        )
    return RawEvents(_aedat2_chunks(path, start, sensor_size), sensor_size, "us")


def open_prophesee(path: Path, options: ReadOptions) -> RawEvents:
    with path.open("rb") as file:
        header = _read_header(file, b"%").lower()
        size = path.stat().st_size - file.tell()
    require(header, "it does not begin with a Prophesee header")
    if path.suffix.lower() == ".dat":
        require(size % 8 == 2, "it is truncated")  # type and size bytes, then 8 for each event
        return _open_with_faery(path, "dat")
    encoding = re.search(r"evt ?(\d)", header)
    if encoding is None:
        raise InputError("its header does not say whether it is EVT 2 or EVT 3")
    require(size % (2 if encoding[1] == "3" else 4) == 0, "it is truncated")
    return _open_with_faery(path, "evt")


def _read_header(file: BinaryIO, mark: bytes) -> str:
    """Events can begin with the mark's byte too, so a header line must also look like text."""
    lines: list[bytes] = []
    while not lines or lines[-1].strip() not in (b"#!END-HEADER", b"% end"):
        line = file.readline(1 << 16)
        if not line.startswith(mark) or re.search(rb"[\x00-\x08\x0e-\x1f]", line):
            file.seek(-len(line), 1)
            break
        lines.append(line)
    return b"".join(lines).decode("latin-1")


def _aedat2_chunks(path: Path, start: int, sensor_size: Size) -> Iterator[Columns]:
    """jAER counts x from the right and y from the bottom."""
    width, height = sensor_size
    with path.open("rb") as file:
        file.seek(start)
        while content := file.read(8 * CHUNK_EVENTS):
            require(len(content) % 8 == 0, "it is truncated")
            address, time = np.frombuffer(content, ">u4").astype(np.int64).reshape(-1, 2).T
            if sensor_size == DVS128:
                is_pixel = address & 0x8000 == 0  # the rest mark synchronisation
                x, y, p = address >> 1 & 0x7F, address >> 8 & 0x7F, ~address & 1
            else:
                is_pixel = address & 0x8000_0400 == 0  # the rest are frames, IMU and triggers
                x, y, p = address >> 12 & 0x3FF, address >> 22 & 0x1FF, address >> 11 & 1
            yield {
                "t": time[is_pixel],
                "x": width - 1 - x[is_pixel],
                "y": height - 1 - y[is_pixel],
                "p": p[is_pixel],
            }


def _aedat3_chunks(path: Path, start: int) -> Iterator[Columns]:
    with path.open("rb") as file:
        file.seek(start)
        while packets := _read_packets(file, path.stat().st_size):
            data, time = (
                np.frombuffer(b"".join(body for body, _ in packets), "<u4")
                .astype(np.int64)
                .reshape(-1, 2)
                .T
            )
            time = time + np.repeat(
                [overflow << 31 for _, overflow in packets], [len(body) // 8 for body, _ in packets]
            )
            valid = data & 1 == 1
            data = data[valid]
            yield {
                "t": time[valid],
                "x": data >> 17 & 0x7FFF,
                "y": data >> 2 & 0x7FFF,
                "p": data >> 1 & 1,
            }


def _read_packets(file: BinaryIO, file_size: int) -> list[tuple[bytes, int]]:
    """About a chunk of polarity packets, each with its count of the clock's overflows."""
    packets, events = [], 0
    while events < CHUNK_EVENTS and (header := file.read(_PACKET_HEADER.size)):
        require(len(header) == _PACKET_HEADER.size, "it is truncated")
        kind, _, event_size, _, overflow, capacity, count, _ = _PACKET_HEADER.unpack(header)
        require(file.tell() + event_size * capacity <= file_size, "it is truncated")
        body = file.read(event_size * capacity)
        if kind == _POLARITY_PACKET:
            packets.append((body[: 8 * count], overflow))
            events += count
    return packets


def _open_with_faery(path: Path, kind: Literal["aedat", "dat", "evt"]) -> RawEvents:
    try:
        from faery.file_decoder import Decoder
    except ImportError:
        raise InputError(
            'this format needs faery: pip install ".[cameras]" in kinespike\'s folder'
        ) from None

    unstated = (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE)
    decoder = Decoder(path, dimensions_fallback=unstated, file_type=kind)
    chunks = ({"t": part["t"], "x": part["x"], "y": part["y"], "p": part["on"]} for part in decoder)
    return RawEvents(
        chunks, None if decoder.dimensions() == unstated else decoder.dimensions(), "us"
    )
