"""HDF5 files, as DSEC, Metavision, v2e and event_utils lay them out."""

from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 - registers Blosc, Zstandard and other filters
import numpy as np

from datamodules.errors import InputError, listed, require
from datamodules.events.arrays import bare_tables, from_arrays, named_tables, stated_sensor
from datamodules.events.prophesee import CONVERSION_ADVICE
from datamodules.events.raw import RawEvents, ReadOptions, find_layout

ECF_FILTER = 0x8ECF

Groups = dict[str, dict[str, Any]]


def open_hdf5(path: Path, options: ReadOptions) -> RawEvents:
    file = h5py.File(path, "r")
    groups: Groups = {}

    def collect(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            groups.setdefault(node.parent.name, {})[Path(name).name] = node

    file.visititems(collect)
    holder = _group_of_events(groups)
    for dataset in groups[holder].values():
        _require_filters(dataset)
    attributes = {
        name: np.asarray(value)
        for node in (file, file[holder])
        for name, value in node.attrs.items()
    }
    sensor = stated_sensor({**attributes, **groups.get("/", {}), **groups[holder]})
    return from_arrays(groups[holder], options, sensor)


def _group_of_events(groups: Groups) -> str:
    """The surest sign wins, since an IMU's or a pose's table has the shape of events too."""
    signs = (
        lambda arrays: (
            _names_polarity(list(arrays))
            or any(_names_polarity(table.dtype.names) for table in named_tables(arrays))
        ),
        lambda arrays: find_layout(list(arrays)) or named_tables(arrays),
        lambda arrays: "events" in arrays and bare_tables(arrays),
        bare_tables,
    )
    for shows in signs:
        if holders := [name for name, arrays in groups.items() if shows(arrays)]:
            require(
                len(holders) == 1,
                f"it holds events in several groups ({listed(holders)}); "
                "save one recording in each file",
            )
            return holders[0]
    raise InputError("it holds no arrays named t, x and y, and no table of events")


def _names_polarity(names: list[str]) -> bool:
    layout = find_layout(names)
    return layout is not None and "p" in layout.positions


def _require_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for number, *_, name in map(settings.get_filter, range(settings.get_nfilters())):
        remedy = f"Prophesee's ECF; {CONVERSION_ADVICE}" if number == ECF_FILTER else name.decode()
        require(
            h5py.h5z.filter_avail(number),
            f"it is compressed with HDF5 filter {number}, which is not installed: "
            f"{remedy or 'add its plugin to HDF5_PLUGIN_PATH'}",
        )
