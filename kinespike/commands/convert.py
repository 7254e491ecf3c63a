"""``kinespike convert``."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from datamodules.atomic import write_text
from datamodules.errors import InputError, listed, printable, require
from datamodules.events import casia, files
from datamodules.events.conversion import Conversion, Outcome
from datamodules.events.parallel import parallel_map
from datamodules.events.sources import digest
from kinespike.commands.options import CommandParser, reader_options


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "convert",
        "Run it again to resume. It replaces only what it made from the same recording.",
    )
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
    source, destination, options = given.source, given.destination, reader_options(given)
    require(source.exists(), printable(f"{source}: {files.why_missing(source)}"))

    if source.is_file() or files.is_recording(source):
        is_named = destination.suffix.lower() == ".npz"
        target = destination if is_named else destination / _npz_name(source.absolute())
        conversion = Conversion(source, target, options)
        conversion.check()
        outcome = conversion.run()
        require(
            outcome != Outcome.BLANK,
            f"{printable(source)}: nothing in it moves, so it gives no events",
        )
        _print_counts([outcome], destination)
    else:
        targets, skipped = _plan(source, destination)
        conversions = [Conversion(path, target, options) for path, target in targets.items()]
        _convert_tree(conversions, skipped, destination)


def _npz_name(path: Path) -> str:
    return f"{path.name if path.is_dir() else Path(path.name.removesuffix('.gz')).stem}.npz"


def _plan(source: Path, destination: Path) -> tuple[dict[Path, Path], list[str]]:
    """Each recording's place in the mirrored tree, and what is passed over or CASIA-B lacks."""
    require(
        not destination.resolve().is_relative_to(source.resolve()),
        printable(f"{destination} is inside {source}; choose a folder beside it"),
    )
    found, skipped = files.survey(source)
    paths = [path for path in found if "-bkgrd-" not in path.name]
    skipped += files.skipped_lines(sorted({*found} - {*paths}), "a background of CASIA-B")
    require(paths, f"{printable(source)} holds no recordings")
    targets = {
        path: destination / path.parent.relative_to(source) / _npz_name(path) for path in paths
    }
    clashes = [printable(path) for path, uses in Counter(targets.values()).items() if uses > 1]
    require(not clashes, f"several recordings would become {listed(clashes, 3)}; rename them")
    sequences = {sequence for path in paths if (sequence := casia.sequence_at(path))}
    return targets, skipped + [f"{name}: missing" for name in casia.missing_sequences(sequences)]


def _convert_tree(conversions: list[Conversion], skipped: list[str], destination: Path) -> None:
    checks = parallel_map(partial(_attempt, Conversion.check), conversions, "Checking")
    if refusals := [error for error in checks if error]:
        others = f", as {len(refusals)} files are in the way" * (len(refusals) > 1)
        raise InputError(f"nothing is converted{others}: {refusals[0]}")

    outcomes = list(parallel_map(partial(_attempt, Conversion.run), conversions, "Converting"))
    failures = [str(outcome) for outcome in outcomes if isinstance(outcome, InputError)]
    blank = [
        f"{printable(conversion.source)}: blank"
        for conversion, outcome in zip(conversions, outcomes, strict=True)
        if outcome == Outcome.BLANK
    ]
    _print_counts(outcomes, destination)
    _list_skipped(failures + blank + skipped, destination)
    require(not failures, f"{len(failures)} could not be converted, first {''.join(failures[:1])}")


def _attempt[Result](
    step: Callable[[Conversion], Result], conversion: Conversion
) -> Result | InputError:
    try:
        return step(conversion)
    except InputError as error:
        return error


def _print_counts(outcomes: Sequence[object], destination: Path) -> None:
    counts = (f"{outcomes.count(kind)} {kind}" for kind in (Outcome.CONVERTED, Outcome.UP_TO_DATE))
    print(f"{', '.join(counts)}, in {printable(destination)}")


def _list_skipped(lines: list[str], destination: Path) -> None:
    """In skipped.txt, or in skipped-2.txt and so on if that is not convert's own."""
    names = ("skipped.txt" if number == 1 else f"skipped-{number}.txt" for number in count(1))
    path = next(destination / name for name in names if _is_free(destination / name))
    if lines or path.exists():
        write_text(path, _signed("".join(f"{line}\n" for line in lines)))
    if lines:
        print(f"{len(lines)} skipped, all listed in {printable(path)}: {listed(lines, 5)}")


def _signed(body: str) -> str:
    """With a checksum, by which a list that someone has added notes to is told from our own."""
    return f"# Skipped by kinespike convert ({digest([body])})\n{body}"


def _is_free(path: Path) -> bool:
    if not path.is_file():
        return not path.exists() and not path.is_symlink()
    text = path.read_bytes().decode(errors="replace")
    return text == _signed(text.partition("\n")[2])
