"""NumPy files, and named arrays. They are read as raw numbers, in chunks: never as pickles."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from datamodules.atomic import replacing
from datamodules.errors import InputError, listed, require
from datamodules.events.files import vid2e_parts
from datamodules.events.raw import (
    CHUNK_EVENTS,
    Columns,
    RawEvents,
    ReadOptions,
    find_layout,
    layout_from_option,
    parse_size,
    table_layout,
)
from datamodules.events.recording import Array, Recording, Size

FORMAT_VERSION = 1


def write_npz(path: Path, recording: Recording, **extra: Any) -> None:
    """Save converted events, stating their unit and sensor."""
    events, (width, height) = recording.events, recording.sensor_size
    arrays: dict[str, Any] = {name: events[name] for name in "txyp"}
    arrays |= {"width": width, "height": height, "format_version": FORMAT_VERSION, **extra}
    if not recording.sensor_is_stated:
        arrays["sensor_is_inferred"] = True  # so that a dataset's other files still have a say
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values, order="C"), allow_pickle=False)


def open_npy(path: Path, options: ReadOptions) -> RawEvents:
    return _from_table(_NpyArray(path.open("rb")), options)


def open_npy_series(file: io.BufferedReader, options: ReadOptions) -> RawEvents:
    """Tables one after another, as repeated calls of ``np.save`` write them to a pipe."""
    first = _from_table(_NpyArray(file, closes=False), options)

    def chunks() -> Iterator[Columns]:
        yield from first.chunks
        while file.peek(1):
            yield from _from_table(_NpyArray(file, closes=False), options).chunks

    return first._replace(chunks=chunks())


def open_npz(path: Path | IO[bytes], options: ReadOptions) -> RawEvents:
    archive = zipfile.ZipFile(path)
    arrays = {
        Path(name).stem: _NpyArray(archive.open(name))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    raw = from_arrays(arrays, options, stated_sensor(arrays))
    if "format_version" not in arrays:
        return raw
    version = arrays["format_version"][()].item()
    require(version <= FORMAT_VERSION, f"its format version {version} needs a newer kinespike")
    sensor_size = None if "sensor_is_inferred" in arrays else raw.sensor_size
    return raw._replace(sensor_size=sensor_size, time_unit="us")


def open_vid2e(folder: Path, options: ReadOptions) -> RawEvents:
    """vid2e's output: one ``%010d.npz`` for each frame, with time in nanoseconds."""

    def chunks() -> Iterator[Columns]:
        start = end = None
        for part in vid2e_parts(folder):
            for chunk in open_npz(part, options).chunks:
                first, last = chunk["t"].min(), chunk["t"].max()
                require(
                    start is None or first >= (start + end) / 2,
                    f"its files are numbered as vid2e's frames are, but {part.name} does not "
                    "follow the one before it in time; give separate clips other names",
                )
                start, end = first, last
                yield chunk

    return RawEvents(chunks(), None, "ns")


class _NpyArray:
    """Slices of one .npy stream, which must be taken in order."""

    def __init__(self, file: IO[bytes], closes: bool = True) -> None:
        major, _ = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0
            if major == 1
            else np.lib.format.read_array_header_2_0
        )
        self.shape, self._by_column, self.dtype = read_header(file)
        self._file, self._closes = file, closes
        self._whole: Array | None = None

    def __getitem__(self, rows: slice | tuple[()]) -> Array:
        require(
            not self.dtype.hasobject,
            "it holds pickled objects, which are never loaded; save plain arrays",
        )
        if isinstance(rows, slice) and not self._by_column:
            return self._read((len(range(*rows.indices(self.shape[0]))), *self.shape[1:]))
        if self._whole is None:
            self._whole = (
                self._read(self.shape[::-1]).T if self._by_column else self._read(self.shape)
            )
        return np.asarray(self._whole[rows])

    def _read(self, shape: tuple[int, ...]) -> Array:
        size = int(np.prod(shape)) * self.dtype.itemsize
        content = self._file.read(size)
        require(len(content) == size, "it is truncated")
        return np.frombuffer(content, self.dtype).reshape(shape)

    def __del__(self) -> None:
        if getattr(self, "_closes", False):
            self._file.close()


def stated_sensor(arrays: Mapping[str, Any]) -> Size | None:
    named = {name.casefold(): array for name, array in arrays.items()}
    if "width" in named and "height" in named:
        return int(named["width"][()].item()), int(named["height"][()].item())
    if "sensor_size" in named:
        width, height, *_ = named["sensor_size"][()]
        return int(width), int(height)
    if "sensor_resolution" in named:  # as event_utils writes it
        height, width, *_ = named["sensor_resolution"][()]
        return int(width), int(height)
    if "geometry" in named:  # as Metavision does
        return parse_size(np.asarray(named["geometry"][()]).astype(str).item())
    return None


def named_tables(arrays: Mapping[str, Any]) -> list[Any]:
    return [array for array in arrays.values() if find_layout(array.dtype.names or ())]


def bare_tables(arrays: Mapping[str, Any]) -> list[Any]:
    """Tables whose columns have no names. One called "events" wins over the others."""
    tables = {
        name.casefold(): array
        for name, array in arrays.items()
        if len(array.shape) == 2 and array.shape[1] in (3, 4)
    }
    return [tables["events"]] if "events" in tables else list(tables.values())


def from_arrays(
    arrays: Mapping[str, Any], options: ReadOptions, sensor_size: Size | None
) -> RawEvents:
    layout = find_layout(list(arrays))
    if layout is None:
        pickled = [array for array in arrays.values() if array.dtype.hasobject]
        tables = named_tables(arrays) or bare_tables(arrays) or pickled
        require(
            len(tables) == 1,
            f"expected arrays named t, x, y and p, or one table; found {listed(arrays) or 'none'}",
        )
        return _from_table(tables[0], options)._replace(sensor_size=sensor_size)

    shapes = [array.shape for array in arrays.values()]
    names = [
        name
        for position, (name, array) in enumerate(arrays.items())
        if position in layout.positions.values()
        or (array.shape == shapes[layout.positions["t"]] and array.dtype.kind in "biuf")
    ]
    layout = table_layout(names, options)
    columns = {role: arrays[names[position]] for role, position in layout.positions.items()}
    lengths = {tuple(column.shape) for column in columns.values()}
    require(
        len(lengths) == 1 and columns["t"].shape[1:] in ((), (1,)) and columns["t"].shape,
        f"its t, x, y and p are not columns of one length: {listed(sorted(lengths))}",
    )
    chunks = (
        {role: column[rows].ravel() for role, column in columns.items()}
        for rows in _slices(columns["t"])
    )
    return RawEvents(chunks, sensor_size, layout.time_unit)


def _from_table(table: Any, options: ReadOptions) -> RawEvents:
    require(
        not table.dtype.hasobject,
        "it holds pickled objects, which are never loaded; save plain arrays",
    )
    fields = table.dtype.names
    if fields and len(table.shape) == 1:
        layout = table_layout(fields, options)
    elif len(table.shape) == 2:
        layout = layout_from_option(options, table.shape[1])
    else:
        raise InputError(f"expected one row for each event, not an array of shape {table.shape}")

    def chunks() -> Iterator[Columns]:
        for rows in _slices(table):
            block = table[rows]
            yield {
                role: block[fields[at]] if fields else block[:, at]
                for role, at in layout.positions.items()
            }

    return RawEvents(chunks(), None, layout.time_unit, layout.y_up)


def _slices(array: Any) -> Iterator[slice]:
    return (slice(start, start + CHUNK_EVENTS) for start in range(0, array.shape[0], CHUNK_EVENTS))
