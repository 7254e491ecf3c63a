"""``kinespike recognize``."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from datamodules.errors import InputError, require
from datamodules.events import files
from datamodules.events.presets import options_for
from datamodules.events.reader import EventStream, blaming, refuse_implausible_unit
from datamodules.events.recording import Size, extent, infer_sensor
from kinespike.commands.options import CommandParser, reader_options

if TYPE_CHECKING:
    from kinespike.recognition import Detection, Recognizer


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("recognize")
    parser.add_argument("recognizer", type=Path, help="a file that enroll made")
    parser.add_argument("recordings", type=Path, nargs="+", help="recordings, or folders of them")
    parser.add_argument("--json", action="store_true", help="print JSON lines")
    parser.add_argument(
        "--stream", action="store_true", help="find timed detections in long recordings"
    )
    parser.add_argument(
        "--pause_ms",
        type=float,
        default=600,
        help="with --stream, the stillness that ends a motion (600)",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        help="the least score of a known name, from -1 to 1, in place of the calibrated one",
    )
    parser.add_reader_options()
    given = parser.parse_intermixed_args(arguments)
    from kinespike.recognition import Recognizer

    recognizer = Recognizer.load(given.recognizer)
    recognizer.read_options = reader_options(given, asdict(recognizer.read_options))
    if given.threshold is not None:
        recognizer.threshold = given.threshold

    failures = []
    for path in [
        path for place in given.recordings for path in files.find_recordings(place) or [place]
    ]:
        try:
            for answer in (
                _detections(recognizer, path, given.pause_ms)
                if given.stream
                else [recognizer.recognize(path)]
            ):
                row = {"file": str(path), **answer._asdict(), "score": round(answer.score, 4)}
                print(json.dumps(row) if given.json else _line(row), flush=True)
        except InputError as error:
            failures.append(str(error))
    require(not failures, "; ".join(failures))


def _line(row: dict[str, Any]) -> str:
    when = f"  {row['start_us'] / 1e6:.1f}-{row['end_us'] / 1e6:.1f} s" if "start_us" in row else ""
    return f"{row['file']}{when}  {row['label'] or 'unknown'}  {row['score']:.2f}"


def _detections(recognizer: "Recognizer", path: Path, pause_ms: float) -> Iterator["Detection"]:
    """Times are on the file's clock, which for video starts with its first frame."""
    from kinespike.recognition import Stream

    options = options_for(path, recognizer.read_options)
    events = EventStream(path, options)
    sensor_size = (
        _survey(recognizer, EventStream(path, options))
        if events.assumptions
        else events.sensor_size
    )
    stream = Stream(recognizer, sensor_size, pause_ms)
    for chunk in events:
        with blaming(path):
            detections = stream.push(chunk)
        yield from detections
    yield from stream.flush()


def _survey(recognizer: "Recognizer", events: EventStream) -> Size:
    """A first pass over a file that does not state its sensor or its unit of time."""
    used, count = (1, 1), 0
    ends: list[int] = []
    for chunk in events:
        used = tuple(np.maximum(used, extent(chunk)).tolist())
        count, ends = count + len(chunk), [*(ends[:1] or [chunk["t"][0]]), chunk["t"][-1]]
    if ends and not events.unit_is_stated:
        with blaming(events.path):
            refuse_implausible_unit(count, int(ends[1] - ends[0]))
    return events.sensor_size or recognizer.assumed_sensor(used, infer_sensor(*used))
