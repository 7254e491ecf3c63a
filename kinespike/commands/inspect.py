"""``kinespike inspect``. It never imports torch."""

import json
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from datamodules.errors import InputError, listed, printable, require
from datamodules.events import files
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording
from kinespike.commands.options import CommandParser, reader_options


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("inspect")
    parser.add_argument("path", type=Path, help="a recording, or a folder of them")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--draw", type=Path, metavar="PNG", help="also draw the events, over time")
    parser.add_reader_options()
    given = parser.parse_args(arguments)
    options = reader_options(given)

    if given.draw:
        _check_picture(given.draw, given.path)

    if given.path.is_dir() and not files.is_recording(given.path):
        found, skipped = files.survey(given.path)
        paths = [path for path in found if not _is_index(path)]
        skipped += files.skipped_lines(list(filter(_is_index, found)), "a list, not a recording")
        require(
            paths,
            f"{printable(given.path)} holds no recordings; these kinds are read: "
            f"{' '.join(sorted(files.RECORDINGS))}",
        )
        facts = _dataset_facts(given.path, paths, options) | {"skipped": skipped}
    else:
        paths, facts = [given.path], _facts(read_recording(given.path, options))
        require(facts["events"], f"{printable(given.path)}: it holds no events")

    print(
        json.dumps(facts)
        if given.json
        else "\n".join(f"{name:14}{_words(value)}" for name, value in facts.items() if value != [])
    )
    problems = facts.get("problems", [])
    require(
        not problems,
        f"{len(problems)} of {len(paths)} recordings cannot be used, first {''.join(problems[:1])}",
    )
    if given.draw:
        from kinespike.report.drawing import draw_recordings

        shown = paths[:: max(1, len(paths) // 8)][:8]
        recordings = ((printable(path), read_recording(path, options)) for path in shown)
        draw_recordings(recordings, given.draw)


def _is_index(path: Path) -> bool:
    """DVS128 Gesture's lists of labels and trials."""
    return path.name.endswith(("_labels.csv", "_mapping.csv")) or path.name.startswith("trials_to_")


def _check_picture(picture: Path, inspected: Path) -> None:
    from kinespike.report.drawing import check_picture

    check_picture(picture)
    folder = picture.resolve().parent
    is_inside = folder.is_relative_to(inspected.resolve())
    require(
        not (is_inside and files.is_recording(folder)),
        f"{printable(picture)} would become a frame of that recording; draw it elsewhere",
    )


def _facts(recording: Recording) -> dict[str, Any]:
    return {
        "events": len(recording.events),
        "on_events": int(recording.events["p"].sum()),
        "duration_us": recording.span_us - 1,
        "width": recording.sensor_size[0],
        "height": recording.sensor_size[1],
        "assumptions": list(recording.assumptions),
    }


def _facts_or_problem(options: ReadOptions, path: Path) -> dict[str, Any] | str:
    try:
        facts = _facts(read_recording(path, options))
    except InputError as error:
        return str(error)
    return facts if facts["events"] else f"{printable(path)}: it holds no events"


def _dataset_facts(root: Path, paths: list[Path], options: ReadOptions) -> dict[str, Any]:
    from datamodules.events.parallel import parallel_map

    outcomes = list(parallel_map(partial(_facts_or_problem, options), paths, "Reading"))
    read = [outcome for outcome in outcomes if isinstance(outcome, dict)]
    summary: dict[str, Any] = {
        "recordings": len(paths),
        "folders": Counter(printable(path.parent.relative_to(root).as_posix()) for path in paths),
    }
    for name in ("events", "duration_us") if read else ():
        values = [facts[name] for facts in read]
        summary[name] = {
            "least": min(values),
            "median": statistics.median_low(values),
            "most": max(values),
            "total": sum(values),
        }
    return summary | {
        "sensors": Counter(f"{facts['width']}x{facts['height']}" for facts in read),
        "assumptions": sorted({note for facts in read for note in facts["assumptions"]}),
        "problems": [outcome for outcome in outcomes if isinstance(outcome, str)],
    }


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return listed((f"{name}: {count:,}" for name, count in value.items()), 30)
    return f"\n{'':14}".join(value) if isinstance(value, list) else f"{value:,}"
