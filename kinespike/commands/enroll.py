"""``kinespike enroll``."""

import logging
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
    from kinespike.recognition import Recognizer, Take

MOST_PAIRS = 10

log = logging.getLogger(__name__)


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
        help="a folder of <name>/<recording>, with one to five takes for each name; "
        "a recording may hold several, with rests between",
    )
    parser.add_argument(
        "--ignore",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="recordings, or folders of them, of other motion or of strangers, to call unknown",
    )
    parser.add_argument("--out", type=Path, required=True, help="the recogniser file")
    parser.add_argument(
        "--remove",
        nargs="+",
        default=[],
        metavar="NAME",
        help="names to forget, before any are added",
    )
    parser.add_argument(
        "--remove_ignored", action="store_true", help="forget all that --ignore added before"
    )
    parser.add_trust_option()
    parser.add_reader_options()
    given = parser.parse_args(arguments)
    require(
        given.examples or given.ignore or given.remove or given.remove_ignored,
        "give --examples, recordings to --ignore, or names to --remove",
    )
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
    negatives = [path for place in given.ignore for path in files.recordings_at(place)]

    import_recognition()
    with locked(given.out):
        recognizer = _open(given.out, checkpoint, given.trust)
        recognizer.read_options = reader_options(given, asdict(recognizer.read_options))
        for name in given.remove:
            recognizer.remove(name)
        if given.remove_ignored:
            recognizer.forget_ignored()
        found = {name: recognizer.enroll(name, paths) for name, paths in examples.items()}
        ignored = recognizer.ignore(negatives) if negatives else []
        recognizer.save(given.out)
    for name, takes in found.items():
        _tell(name, examples[name], takes)
    if ignored:
        _tell("to ignore", negatives, ignored)
    _warn_of_alike(
        [pair for pair in recognizer.alike() if {*pair} & {*found, *[None] * bool(ignored)}]
    )
    print(f"{out} knows {len(recognizer.names)} names: {listed(recognizer.names, 50)}")


def _tell(name: str, paths: list[Path], takes: list[Take]) -> None:
    count = sum(take.is_enrolled for take in takes)
    print(f"{printable(name)}: {count} take{'s' * (count != 1)}")
    for number, path in enumerate(paths):
        own = [take for take in takes if take.clip == number]
        if len(own) > 1:
            print(f"  {printable(path)} holds {len(own)}: {', '.join(map(_times, own))}")
        for take in (take for take in own if not take.agrees):
            log.warning(
                "%s%s is unlike the other takes of %r%s",
                printable(path),
                f" at {_times(take)}" * (len(own) > 1),
                name,
                "; check that it shows the same" if take.is_enrolled else ", and is left out",
            )


def _times(take: Take) -> str:
    return f"{take.start_us / 1e6:.1f}-{take.end_us / 1e6:.1f} s"


def _warn_of_alike(pairs: list[tuple[str, str | None]]) -> None:
    for name, other in pairs[:MOST_PAIRS]:
        rival = "a recording to ignore" if other is None else repr(other)
        log.warning("%r and %s are too alike to be told apart reliably", name, rival)
    if len(pairs) > MOST_PAIRS:
        log.warning("so are %d more pairs", len(pairs) - MOST_PAIRS)


def _open(out: Path, checkpoint: Path | None, trust: list[str]) -> Recognizer:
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
