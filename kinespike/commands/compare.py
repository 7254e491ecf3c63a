"""``kinespike compare``."""

import logging
from collections.abc import Sequence
from pathlib import Path

from datamodules.errors import listed, printable, require
from kinespike.commands.options import CommandParser
from kinespike.runs import MARKER, Run, new_folder

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("compare", "Each is paired with its own baseline, and with the first.")
    parser.add_argument(
        "runs",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="a run's folder, or a folder that holds the seeds and folds of one experiment",
    )
    parser.add_argument(
        "--out", type=Path, help="the tables' folder; by default a new one in runs/"
    )
    given = parser.parse_args(arguments)

    from kinespike.comparing import compare  # PyTorch is slow to import

    folders = [folder.expanduser() for folder in given.runs]
    require(
        len({folder.resolve() for folder in folders}) == len(folders), "a folder is given twice"
    )
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in folders]
    groups = {name: _runs_in(folder) for name, folder in zip(names, folders, strict=True)}
    compare(groups, (given.out or new_folder("compare")).expanduser())


def _runs_in(folder: Path) -> list[Run]:
    require(folder.is_dir(), f"{printable(folder)} is not a folder")
    runs = [Run(folder)]
    if not Run(folder).exists:
        # A copy that left the hidden marker behind still has its clips.csv.
        files = [*folder.rglob(MARKER), *folder.rglob("clips.csv")]
        runs = [Run(each) for each in sorted({file.parent for file in files})]
    if unfinished := [printable(run.folder) for run in runs if not run.finished]:
        log.warning("Left out, as unfinished: %s", listed(unfinished, 3))
    return [run for run in runs if run.finished]
