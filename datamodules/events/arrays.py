"""NumPy and HDF5 files. Arrays are read as raw numbers, a chunk at a time: never as pickles."""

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
)
from datamodules.events.recording import Array, Recording, Size

FORMAT_VERSION = 1


def write_npz(path: Path, recording: Recording, **extra: Any) -> None:
    """Save converted events, stating their unit and sensor."""
    events, (width, height) = recording.events, recording.sensor_size
    arrays: dict[str, Any] = {name: events[name] for name in "txyp"}
    arrays |= {"width": width, "height": height, "format_version": FORMAT_VERSION, **extra}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values, order="C"), allow_pickle=False)


def open_npy(path: Path, options: ReadOptions) -> RawEvents:
    return _from_table(_NpyArray(path.open("rb")), options)


def open_npz(path: Path, options: ReadOptions) -> RawEvents:
    archive = zipfile.ZipFile(path)
    arrays = {
        Path(name).stem: _NpyArray(archive.open(name))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    raw = _from_arrays(arrays, options, _stated_sensor(arrays))
    if "format_version" not in arrays:
        return raw
    version = arrays["format_version"][()].item()
    require(version <= FORMAT_VERSION, f"its format version {version} needs a newer kinespike")
    return raw._replace(time_unit="us")


def open_vid2e(folder: Path, options: ReadOptions) -> RawEvents:
    """vid2e's output: one ``%010d.npz`` for each frame, with time in nanoseconds."""
    parts = vid2e_parts(folder)
    return RawEvents(
        (chunk for part in parts for chunk in open_npz(part, options).chunks), None, "ns"
    )


def open_hdf5(path: Path, options: ReadOptions) -> RawEvents:
    import h5py

    file = h5py.File(path, "r")
    groups: dict[str, dict[str, Any]] = {}

    def collect(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            groups.setdefault(node.parent.name, {})[Path(name).name] = node

    file.visititems(collect)
    holders = [
        name for name, arrays in groups.items() if find_layout(list(arrays)) or _tables(arrays)
    ]
    require(holders, "it holds no arrays named t, x and y, and no table of events")
    require(
        len(holders) == 1,
        f"it holds events in several groups ({listed(holders)}); save one recording in each file",
    )
    attributes = {
        name: np.asarray(value)
        for node in (file, file[holders[0]])
        for name, value in node.attrs.items()
    }
    sensor = _stated_sensor({**attributes, **groups.get("/", {}), **groups[holders[0]]})
    return _from_arrays(groups[holders[0]], options, sensor)


class _NpyArray:
    """Slices of one .npy stream, which must be taken in order."""

    def __init__(self, file: IO[bytes]) -> None:
        major, _ = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0
            if major == 1
            else np.lib.format.read_array_header_2_0
        )
        self.shape, self._by_column, self.dtype = read_header(file)
        self._file = file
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
        if hasattr(self, "_file"):
            self._file.close()


def _stated_sensor(arrays: Mapping[str, Any]) -> Size | None:
    named = {name.casefold(): array for name, array in arrays.items()}
    if "width" in named and "height" in named:
        return int(named["width"][()].item()), int(named["height"][()].item())
    if "sensor_size" in named:
        width, height, *_ = named["sensor_size"][()]
        return int(width), int(height)
    return None


def _tables(arrays: Mapping[str, Any]) -> list[Any]:
    named = [array for array in arrays.values() if find_layout(array.dtype.names or ())]
    return named or [
        array for array in arrays.values() if len(array.shape) == 2 and array.shape[1] in (3, 4)
    ]


def _from_arrays(
    arrays: Mapping[str, Any], options: ReadOptions, sensor_size: Size | None
) -> RawEvents:
    names = list(arrays)
    layout = find_layout(names)
    if layout is None:
        tables = _tables(arrays) or [array for array in arrays.values() if array.dtype.hasobject]
        require(
            len(tables) == 1,
            f"expected arrays named t, x, y and p, or one table; found {listed(names) or 'none'}",
        )
        return _from_table(tables[0], options)._replace(sensor_size=sensor_size)

    columns = {role: arrays[names[position]] for role, position in layout.positions.items()}
    shapes = {tuple(column.shape) for column in columns.values()}
    require(
        len(shapes) == 1 and columns["t"].shape[1:] in ((), (1,)) and columns["t"].shape,
        f"its t, x, y and p are not columns of one length: {listed(sorted(shapes))}",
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
        layout = find_layout(fields) or layout_from_option(options, len(fields))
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

    return RawEvents(chunks(), None, layout.time_unit)


def _slices(array: Any) -> Iterator[slice]:
    return (slice(start, start + CHUNK_EVENTS) for start in range(0, array.shape[0], CHUNK_EVENTS))
