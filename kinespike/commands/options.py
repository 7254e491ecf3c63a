"""What the commands' parsers share."""

import argparse
from dataclasses import fields
from typing import NoReturn, get_args

from datamodules.errors import InputError
from datamodules.events.raw import ReadOptions, TimeUnit, parse_size
from kinespike.commands import OTHER_COMMANDS


class CommandParser(argparse.ArgumentParser):
    def __init__(self, command: str, epilog: str | None = None) -> None:
        purpose = OTHER_COMMANDS[command]
        super().__init__(
            f"kinespike {command}",
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=epilog,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")

    def add_jobs_option(self, what: str) -> None:
        purpose = f"{what} at a time; by default as many as the GPUs can take"
        self.add_argument("--jobs", type=positive, help=purpose)

    def add_trust_option(self) -> None:
        self.add_argument(
            "--trust",
            action="append",
            default=[],
            metavar="PACKAGE",
            help="let the file build classes from this package; may be repeated",
        )

    def add_reader_options(self) -> None:
        group = self.add_argument_group(
            "what to take as given, in this call, where a file does not say"
        )
        group.add_argument(
            "--columns", help="the order of unnamed columns, such as t,x,y,p; _ skips one"
        )
        group.add_argument(
            "--time_unit",
            choices=get_args(TimeUnit),
            help="by default, whole numbers are microseconds",
        )
        group.add_argument(
            "--sensor_size",
            type=_size,
            metavar="WxH",
            help="by default, inferred from the coordinates",
        )
        group.add_argument("--fps", type=float, help="the frame rate of image sequences")
        group.add_argument(
            "--contrast",
            type=float,
            help="the step in log intensity for one event from video (0.2)",
        )
        group.add_argument(
            "--video_side",
            type=positive,
            help="larger video is scaled down to this many pixels on its longer side (640)",
        )
        group.add_argument(
            "--y_up",
            action=argparse.BooleanOptionalAction,
            help="in unnamed columns, y counts from the bottom",
        )


def reader_options(
    given: argparse.Namespace, defaults: dict[str, object] | None = None
) -> ReadOptions:
    values = {field.name: getattr(given, field.name) for field in fields(ReadOptions)}
    return ReadOptions(
        **{
            **(defaults or {}),
            **{name: value for name, value in values.items() if value is not None},
        }
    )


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _size(text: str) -> tuple[int, int]:
    size = parse_size(text)
    if size is None:
        raise argparse.ArgumentTypeError(
            f"expected a width and height such as 128x128, not {text!r}"
        )
    return size
