"""``kinespike enroll``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.atomic import locked
from datamodules.errors import listed, printable, require
from datamodules.events import files
from datamodules.events.layout import class_recordings
from kinespike import starters
from kinespike.commands.options import CommandParser, reader_options
from kinespike.starting import import_recognition

if TYPE_CHECKING:
    from kinespike.recognition import Recognizer


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "enroll",
        "Without --starter or --ckpt_path, it changes the recogniser at --out.",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--starter", choices=starters.NAMES, help="make a new recogniser from our own weights"
    )
    source.add_argument(
        "--ckpt_path", type=Path, help="best.ckpt of a finished run, to make a new recogniser from"
    )
    parser.add_argument(
        "--examples",
        type=Path,
        help="a folder of <name>/<recording>, with one to five for each name",
    )
    parser.add_argument("--out", type=Path, required=True, help="the recogniser file")
    parser.add_argument(
        "--remove",
        nargs="+",
        default=[],
        metavar="NAME",
        help="names to forget, before any are added",
    )
    parser.add_trust_option()
    parser.add_reader_options()
    given = parser.parse_args(arguments)
    require(given.examples or given.remove, "give --examples, or names to --remove")
    out = printable(given.out)
    checkpoint = starters.file_of(given.starter) if given.starter else given.ckpt_path
    require(
        checkpoint or given.out.exists(),
        f"{out} does not exist; give --starter or --ckpt_path to make it",
    )
    require(
        not (checkpoint and given.out.exists()),
        f"{out} exists; leave out --starter and --ckpt_path to add to it, or choose another --out",
    )
    examples, skipped = (
        class_recordings(files.existing_folder(given.examples)) if given.examples else ({}, [])
    )
    files.report_skipped(skipped)

    import_recognition()
    with locked(given.out):
        recognizer = _open(given.out, checkpoint, given.trust)
        recognizer.read_options = reader_options(given, asdict(recognizer.read_options))
        for name in given.remove:
            recognizer.remove(name)
        for name, paths in examples.items():
            recognizer.enroll(name, paths)
        recognizer.save(given.out)
    print(f"{out} knows {len(recognizer.names)} names: {listed(recognizer.names, 50)}")


def _open(out: Path, checkpoint: Path | None, trust: list[str]) -> "Recognizer":
    from kinespike.recognition import Recognizer

    if checkpoint is None:
        return Recognizer.load(out, trust)
    new = Recognizer.from_checkpoint(checkpoint, trust)
    if not out.exists():
        return new
    made = Recognizer.load(out, trust)  # by another enroll, while this one waited
    require(
        made.embeds_like(new),
        f"{printable(out)} was made meanwhile from another checkpoint; choose another --out",
    )
    return made
