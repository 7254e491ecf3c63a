"""``kinespike recognize``."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from datamodules.errors import InputError, printable, require
from datamodules.events import files
from datamodules.events.layout import class_key
from datamodules.events.reader import EventStream, naming_file
from datamodules.events.recording import Size, extent
from kinespike.commands.options import CommandParser, reader_options
from kinespike.starting import import_recognition

if TYPE_CHECKING:
    from kinespike.recognition import Detection, Recognizer

UNKNOWN = "unknown"

log = logging.getLogger(__name__)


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
    parser.add_trust_option()
    parser.add_reader_options()
    given = parser.parse_intermixed_args(arguments)
    import_recognition()
    from kinespike.recognition import Recognizer

    recognizer = Recognizer.load(given.recognizer, given.trust)
    recognizer.read_options = reader_options(given, asdict(recognizer.read_options))
    if given.threshold is not None:
        recognizer.threshold = given.threshold

    failures = []
    for path in _recordings(given.recordings):
        try:
            answer = None
            for answer in (
                _detections(recognizer, path, given.pause_ms)
                if given.stream
                else [recognizer.recognize(path)]
            ):
                row = {"file": printable(path), **answer._asdict(), "score": round(answer.score, 4)}
                print(json.dumps(row) if given.json else _line(row), flush=True)
            if answer is None:
                log.warning("%s: no motion in it lasts long enough to be named", printable(path))
        except InputError as error:
            failures.append(printable(error))
    require(not failures, "; ".join(failures))


def _recordings(places: list[Path]) -> Iterator[Path]:
    """What is named and is no recording stays, so that the reader says what is wrong with it."""
    for place in places:
        paths, skipped = files.survey(place) if place.is_dir() else ([], [])
        files.report_skipped(skipped)
        yield from paths or [place]


def _line(row: dict[str, Any]) -> str:
    when = f"  {row['start_us'] / 1e6:.1f}-{row['end_us'] / 1e6:.1f} s" if "start_us" in row else ""
    return f"{row['file']}{when}  {_shown(row['label'])}  {row['score']:.2f}"


def _shown(label: str | None) -> str:
    """A name is in quotes if it could be taken for a rejection, or for another line."""
    if label is None:
        return UNKNOWN
    is_plain = class_key(label) != UNKNOWN and label.isprintable() and '"' not in label
    return label if is_plain else json.dumps(label, ensure_ascii=False)


def _detections(recognizer: "Recognizer", path: Path, pause_ms: float) -> Iterator["Detection"]:
    """Times are on the file's clock, which for video starts with its first frame."""
    from kinespike.recognition import Stream

    options = recognizer.read_options
    events = EventStream(path, options)
    sensor_size = events.sensor_size
    if sensor_size is None or not events.states_its_unit:
        sensor_size = _survey(recognizer, EventStream(path, options))
    stream = Stream(recognizer, sensor_size, pause_ms)
    for chunk in events:
        with naming_file(path):
            detections = stream.push(chunk)
        yield from detections
    yield from stream.flush()


def _survey(recognizer: "Recognizer", events: EventStream) -> Size:
    """A first pass over a file that does not state its sensor or its unit of time."""
    used = (1, 1)
    for chunk in events:
        used = tuple(np.maximum(used, extent(chunk)).tolist())
    return events.sensor_size or recognizer.assumed_sensor(used)
