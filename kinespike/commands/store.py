"""``kinespike store``."""

import os
from collections.abc import Sequence
from pathlib import Path

from datamodules.errors import printable, require
from datamodules.store.cache import clear_store, prune_stores, stores, stores_folder
from datamodules.store.clips import STORED_EVENT
from datamodules.store.index import Index
from kinespike.commands.options import CommandParser
from kinespike.report.parts import Table
from kinespike.report.tables import print_table


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("store", "Both first delete the clips whose files are gone.")
    parser.add_argument("action", choices=["list", "clear"], nargs="?", default="list")
    parser.add_argument(
        "folder", type=Path, nargs="?", help="only the datasets in this folder; by default all"
    )
    given = parser.parse_args(arguments)

    chosen = [index.folder for index in stores() if _lies_in(index, given.folder)]
    require(chosen or not given.folder, f"no store holds data from {given.folder}")
    prune_stores()
    indexes = [index for index in stores() if index.folder in chosen]
    if given.action == "clear":
        for index in indexes:
            clear_store(index.folder)
        print(f"Cleared {len(chosen)} of the stores in {stores_folder()}")
    elif indexes:
        rows = sorted(map(_row, indexes))
        print_table(Table("Stores", ["dataset", "clips", "MB"], rows, f"In {stores_folder()}"))
    else:
        print(f"There are no stores in {stores_folder()}")


def _lies_in(index: Index, folder: Path | None) -> bool:
    if folder is None:
        return True
    place = os.path.realpath(folder.expanduser())
    return any(Path(path).is_relative_to(place) for path in [index.dataset, *index.files])


def _row(index: Index) -> tuple[str, int, str]:
    summaries = index.summaries().values()
    size = sum(summary.events for summary in summaries) * STORED_EVENT.itemsize
    return printable(index.dataset), len(summaries), f"{size / 1e6:.1f}"
