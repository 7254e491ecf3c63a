"""``kinespike recognize``."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from datamodules.errors import InputError, printable, require
from datamodules.events import files
from datamodules.events.live import EventCamera, LiveSource, VideoSource, live_source
from datamodules.events.reader import (
    CheckedEvents,
    EventStream,
    Packet,
    naming_file,
    read_recording,
)
from datamodules.events.recording import Size, extent
from kinespike.commands.options import CommandParser, reader_options
from kinespike.live.feed import Feed, Opened, at_real_speed
from kinespike.live.lines import Printer, as_text, as_text_with_box
from kinespike.live.watching import Display, watch
from kinespike.starting import import_recognition

if TYPE_CHECKING:
    from kinespike.recognition import Recognizer

log = logging.getLogger(__name__)

Source = Path | LiveSource


def main(arguments: Sequence[str]) -> None:
    given = _parser().parse_intermixed_args(arguments)
    sources = _sources(given)
    _check(given, sources)
    import_recognition()
    from kinespike.recognition import Recognizer

    recognizer = Recognizer.load(given.recognizer, given.trust)
    recognizer.read_options = reader_options(given, asdict(recognizer.read_options))
    if given.threshold is not None:
        recognizer.threshold = given.threshold

    failures = []
    for source in sources:
        try:
            _Job(recognizer, source, given).run()
        except InputError as error:
            failures.append(printable(error))
    require(not failures, "; ".join(failures))


def _parser() -> CommandParser:
    parser = CommandParser("recognize")
    parser.add_argument("recognizer", type=Path, help="a file that enroll made")
    parser.add_argument(
        "recordings",
        nargs="*",
        help="recordings, or folders of them; or one live source: - for standard input, "
        "a named pipe, a webcam such as /dev/video0, or an address such as rtsp://camera/stream",
    )
    parser.add_argument("--json", action="store_true", help="print JSON lines")
    parser.add_argument(
        "--each", action="store_true", help="answer for each person in a clip, and say where"
    )
    parser.add_argument(
        "--stream", action="store_true", help="find timed detections in long recordings"
    )
    parser.add_argument(
        "--pause_ms",
        type=float,
        default=600,
        help="in a stream, the stillness that ends a motion (600)",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        help="the least score of a known name, from -1 to 1, in place of the calibrated one",
    )
    parser.add_argument(
        "--draw", type=Path, metavar="FILE", help="write the events and detections as .mp4 or .gif"
    )
    parser.add_trust_option()
    live = parser.add_argument_group("live input, which is always a stream")
    live.add_argument("--event_camera", action="store_true", help="open the attached event camera")
    live.add_argument("--real_time", action="store_true", help="play a file at its own speed")
    live.add_argument("--view", action="store_true", help="show the events in the terminal")
    live.add_argument(
        "--video_format",
        metavar="NAME",
        help="FFmpeg's name for the kind of source, such as avfoundation or dshow",
    )
    live.add_argument(
        "--video_option",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of FFmpeg for the source, such as framerate=30; may be repeated",
    )
    parser.add_reader_options()
    return parser


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _sources(given: argparse.Namespace) -> list[Source]:
    sources: list[Source] = [EventCamera()] * given.event_camera
    for place in given.recordings:
        live = VideoSource(place, given.video_format) if given.video_format else live_source(place)
        if isinstance(live, VideoSource):
            live = replace(live, settings=dict(given.video_option))
        sources += files.recordings_at(Path(place)) if live is None else [live]
    return sources


def _check(given: argparse.Namespace, sources: list[Source]) -> None:
    require(sources, "name a recording or a live source; see kinespike recognize --help")
    is_live = not all(isinstance(source, Path) for source in sources)
    require(len(sources) == 1 or not is_live, "a live source must be the only one")
    require(not (is_live and given.real_time), "--real_time is for files")
    require(
        isinstance(sources[0], VideoSource) or not given.video_option,
        "--video_option is for a webcam, an address, or a source with --video_format",
    )
    require(not given.view or sys.stderr.isatty(), "--view needs a terminal")
    if given.draw:
        from kinespike.live.drawing import check_drawing  # loads FFmpeg

        require(len(sources) == 1, f"--draw takes one recording, not {len(sources)}")
        paths = [source for source in sources if isinstance(source, Path)]
        check_drawing(given.draw, [given.recognizer, *paths], is_live)


@dataclass(frozen=True)
class _Job:
    """The answers for one source."""

    recognizer: Recognizer
    source: Source
    given: argparse.Namespace

    @property
    def name(self) -> str:
        return printable(self.source) if isinstance(self.source, Path) else self.source.name

    def run(self) -> None:
        given, source = self.given, self.source
        form = json.dumps if given.json else as_text_with_box if given.each else as_text
        printer = Printer(self.name, form)
        if not isinstance(source, Path) or given.real_time or given.view:
            with Feed(self.name, self._open_live) as feed:
                if opened := feed.opened():
                    self._watch(opened, printer)
        elif given.stream:
            self._watch(self._open_file(source), printer)
        else:
            self._answer_clip(source, printer)
        if not printer.count:
            log.warning("%s: no motion in it lasts long enough to be named", self.name)

    def _answer_clip(self, path: Path, printer: Printer) -> None:
        recording = read_recording(path, self.recognizer.read_options)
        people = (
            self.recognizer.recognize_each(recording) if self.given.each or self.given.draw else []
        )
        for answer in people if self.given.each else [self.recognizer.recognize(recording)]:
            printer.print(answer)
        sensor_size = recording.sensor_size
        if not recording.sensor_is_stated:
            sensor_size = self.recognizer.assumed_sensor(extent(recording.events))
        with self._pictures(sensor_size) as displays:
            for display in displays:
                display.show(Packet(recording.events), people)

    def _watch(self, opened: Opened, printer: Printer) -> None:
        from kinespike.recognition import Stream

        stream = Stream(self.recognizer, opened.sensor_size, self.given.pause_ms)
        with self._pictures(opened.sensor_size) as displays:
            watch(self.name, stream, opened.packets, [*displays, printer])

    @contextmanager
    def _pictures(self, sensor_size: Size) -> Iterator[list[Display]]:
        displays: list[Display] = []
        with ExitStack() as stack:
            if self.given.draw:
                from kinespike.live.drawing import drawing

                is_live = not isinstance(self.source, Path)
                displays.append(stack.enter_context(drawing(self.given.draw, sensor_size, is_live)))
            if self.given.view:
                from kinespike.live.view import TerminalView

                displays.append(stack.enter_context(TerminalView(sensor_size)))
            yield displays

    def _open_file(self, path: Path) -> Opened:
        """Times are on the file's clock, which for video starts with its first frame."""
        events = EventStream(path, self.recognizer.read_options)
        sensor_size = events.sensor_size
        if sensor_size is None or not events.states_its_unit:
            used = (1, 1)  # a first pass finds the sensor, and refuses a wrong unit of time
            for chunk in EventStream(path, self.recognizer.read_options):
                used = tuple(np.maximum(used, extent(chunk)).tolist())
            sensor_size = sensor_size or self.recognizer.assumed_sensor(used)
        return Opened(sensor_size, events.packets())

    def _open_live(self) -> Opened:
        if isinstance(self.source, Path):
            opened = self._open_file(self.source)
            return opened._replace(packets=at_real_speed(opened.packets))
        options = self.recognizer.read_options
        with naming_file(self.name):
            raw = self.source.open(options)
        sensor_size = raw.sensor_size or options.sensor_size
        if sensor_size is None:  # there is no second pass to find it
            sensor_size = self.recognizer.assumed_sensor((1, 1))
            log.info("%s: the sensor is taken as %dx%d; see --sensor_size", self.name, *sensor_size)
        events = CheckedEvents(self.name, raw._replace(sensor_size=sensor_size), options)
        for assumption in events.assumptions:
            log.info("%s: %s", self.name, assumption)
        return Opened(sensor_size, events.packets())
