"""``kinespike convert``."""

import zipfile
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from datamodules.atomic import write_text
from datamodules.errors import InputError, listed, require
from datamodules.events import casia, files
from datamodules.events.arrays import write_npz
from datamodules.events.parallel import parallel_map
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource, digest
from kinespike.commands.options import CommandParser, reader_options

CONVERTED, UP_TO_DATE = "converted", "up to date"


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("convert", "Run it again to resume: what is up to date is left alone.")
    parser.add_argument(
        "source",
        type=Path,
        help="a video, a folder of images, any other recording, or a tree of them",
    )
    parser.add_argument(
        "destination", type=Path, help="an .npz file, or the folder that is to mirror the tree"
    )
    parser.add_reader_options()
    given = parser.parse_args(arguments)
    source, destination = given.source, given.destination
    require(source.exists(), f"{source}: there is no such file")

    skipped: list[str]
    single = source.is_file() or files.is_recording(source)
    if single:
        jobs, skipped = (
            {
                source: destination
                if destination.suffix == ".npz"
                else destination / _npz_name(source.absolute())
            },
            [],
        )
    else:
        require(
            not destination.resolve().is_relative_to(source.resolve()),
            f"{destination} is inside {source}; choose a folder beside it",
        )
        jobs, skipped = _plan(source, destination)

    outcomes = list(
        parallel_map(partial(_convert, reader_options(given)), list(jobs.items()), "Converting")
    )
    failures = [str(outcome) for outcome in outcomes if isinstance(outcome, InputError)]
    skipped += [
        f"{path}: blank" for path, outcome in zip(jobs, outcomes, strict=True) if outcome is None
    ]
    if single:
        require(
            not failures + skipped,
            "".join(failures) or f"{source}: nothing in it moves, so it gives no events",
        )
    print(
        f"{outcomes.count(CONVERTED)} {CONVERTED}, {outcomes.count(UP_TO_DATE)} {UP_TO_DATE}, "
        f"in {destination}"
    )
    if not single and (failures + skipped or (destination / "skipped.txt").exists()):
        write_text(destination / "skipped.txt", "".join(f"{line}\n" for line in failures + skipped))
        print(
            f"{len(failures + skipped)} skipped, all listed in {destination / 'skipped.txt'}: "
            f"{listed(failures + skipped[::-1], 5)}"
        )
    require(not failures, f"{len(failures)} could not be converted, first {''.join(failures[:1])}")


def _npz_name(path: Path) -> str:
    return f"{path.name if path.is_dir() else Path(path.name.removesuffix('.gz')).stem}.npz"


def _plan(source: Path, destination: Path) -> tuple[dict[Path, Path], list[str]]:
    """Each recording's place in the mirrored tree, and for CASIA-B what is missing."""
    paths = [path for path in files.survey(source).recordings if "-bkgrd-" not in path.name]
    require(paths, f"{source} holds no recordings")
    jobs = {path: destination / path.parent.relative_to(source) / _npz_name(path) for path in paths}
    clashes = [target for target, count in Counter(jobs.values()).items() if count > 1]
    require(not clashes, f"several recordings would become {listed(clashes, 3)}; rename them")
    sequences = {sequence for path in paths if (sequence := casia.sequence_at(path))}
    return jobs, [f"{sequence}: missing" for sequence in casia.missing_sequences(sequences)]


def _convert(options: ReadOptions, job: tuple[Path, Path]) -> str | InputError | None:
    path, target = job
    source = FileSource(path, options)
    fingerprint = digest([source.fingerprint()])
    try:
        if target.exists():
            if (made_from := _made_from(target)) == fingerprint:
                return UP_TO_DATE
            require(
                made_from and not target.samefile(path),
                f"{target}: it exists and convert did not make it from another file, "
                "so it is not overwritten",
            )
        recording = source.read()
    except InputError as error:
        return error
    if not len(recording.events):
        return None
    write_npz(target, recording, source=fingerprint)
    return CONVERTED


def _made_from(target: Path) -> str | None:
    try:
        with np.load(target) as saved:
            return str(saved["source"]) if "format_version" in saved else None
    except (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile):
        return None
