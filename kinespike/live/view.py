"""A live picture of the events in the terminal, with the latest answer."""

import sys
import time
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Self

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from datamodules.events.reader import Packet
from datamodules.events.recording import Size
from kinespike.live.lines import shown_label
from kinespike.live.pictures import BLANK, COLOURS, NAMED, OFF, ON, UNNAMED, fitted, paint

if TYPE_CHECKING:
    from kinespike.recognition import Detection

REDRAW_S = 0.1
BOX_SHOWN_S = 1.5
MOST_CELLS = (64, 24)

# A Braille character is 2x4 dots, each a bit of its code.
_NO_DOTS, _DOTS = 0x2800, np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


class TerminalView:
    """It is drawn on standard error, so the answers' lines can still be redirected."""

    def __init__(self, sensor_size: Size, console: Console | None = None) -> None:
        console = console or Console(stderr=True)
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        columns, rows = np.clip([console.width - 4, console.height - 4], 1, MOST_CELLS).tolist()
        width, height = fitted(sensor_size, (2 * columns, 4 * rows))
        self._sensor_size = sensor_size
        self._cells = np.zeros((-(-height // 4), 4, -(-width // 2), 2), np.uint8)
        self._picture = self._cells.reshape(4 * len(self._cells), -1)[:height, :width]
        self._latest: Detection | None = None
        self._events, self._drawn_at, self._detected_at = 0, time.monotonic(), 0.0

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, packet: Packet, detections: Sequence[Detection]) -> None:
        now = time.monotonic()
        paint(self._picture, packet.events, self._sensor_size)
        self._events += len(packet.events)
        if detections:
            self._latest, self._detected_at = detections[-1], now
        if detections or now - self._drawn_at >= REDRAW_S:
            self._live.update(self._panel(now), refresh=True)
            self._picture[:], self._events, self._drawn_at = BLANK, 0, now

    def _panel(self, now: float) -> Panel:
        title = Text("watching")
        if latest := self._latest:
            title = Text(f"{shown_label(latest.label)}  {latest.score:.2f}", "bold")
            if now - self._detected_at < BOX_SHOWN_S:
                self._outline(latest)
        rate = Text(f"{self._events / max(now - self._drawn_at, REDRAW_S):,.0f} events/s")
        return Panel(self._dots(), title=title, subtitle=rate, expand=False)

    def _outline(self, detection: Detection) -> None:
        zoom = np.divide(self._picture.shape[::-1], self._sensor_size)
        corners = np.reshape(detection.box, (2, 2)) * zoom
        (left, top), (right, bottom) = corners[0].astype(int), np.ceil(corners[1]).astype(int)
        inside = self._picture[top:bottom, left:right]
        colour = UNNAMED if detection.label is None else NAMED
        inside[:1] = inside[-1:] = inside[:, :1] = inside[:, -1:] = colour

    def _dots(self) -> Text:
        codes = _NO_DOTS + np.einsum("ydxa,da->yx", self._cells != BLANK, _DOTS)
        on, off = ((self._cells == polarity).sum((1, 3)) for polarity in (ON, OFF))
        highest = self._cells.max((1, 3))
        colours = np.where(highest > ON, highest, np.where(on > off, ON, OFF))
        lines = []
        for row in zip(codes.tolist(), colours.tolist(), strict=True):
            runs = groupby(zip(*row, strict=True), key=lambda cell: cell[1])
            lines.append(
                Text.assemble(
                    *(("".join(chr(code) for code, _ in run), COLOURS[hue]) for hue, run in runs)
                )
            )
        return Text("\n", no_wrap=True).join(lines)
