"""Answers as lines of text or JSON."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from datamodules.events.layout import class_key
from datamodules.events.reader import Packet

if TYPE_CHECKING:
    from kinespike.recognition import Detection, Match

UNKNOWN = "unknown"

Row = dict[str, Any]


@dataclass
class Printer:
    """Prints each answer at once, as ``form`` words it."""

    file: str
    form: Callable[[Row], str]
    count: int = 0

    def show(self, packet: Packet, detections: Sequence[Detection]) -> None:
        for detection in detections:
            self.print(detection)

    def print(self, answer: Detection | Match) -> None:
        self.count += 1
        row = {"file": self.file, **answer._asdict(), "score": round(answer.score, 4)}
        try:
            print(self.form(row), flush=True)
        except BrokenPipeError:
            # Python would try to write the line again as it ends, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


def as_text(row: Row) -> str:
    when = f"  {row['start_us'] / 1e6:.1f}-{row['end_us'] / 1e6:.1f} s" if "start_us" in row else ""
    return f"{row['file']}{when}  {shown_label(row['label'])}  {row['score']:.2f}"


def as_text_with_box(row: Row) -> str:
    return "{}  at {},{}-{},{}".format(as_text(row), *row["box"])


def shown_label(label: str | None) -> str:
    """A name is in quotes if it could be taken for a rejection, or for another line."""
    if label is None:
        return UNKNOWN
    if class_key(label) != UNKNOWN and label.isprintable() and '"' not in label:
        return label
    quoted = json.dumps(label, ensure_ascii=False)
    return "".join(sign if sign.isprintable() else json.dumps(sign)[1:-1] for sign in quoted)
