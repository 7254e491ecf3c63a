"""Text and CSV files, gzipped or not, as people and spreadsheets save them."""

import csv
import gzip
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from datamodules.errors import InputError, require
from datamodules.events.raw import (
    UNKNOWN,
    Columns,
    Layout,
    RawEvents,
    ReadOptions,
    find_layout,
    layout_from_option,
    table_layout,
)
from datamodules.events.recording import Array, Size

BLOCK_CHARACTERS = 1 << 22
MAX_LINES_ABOVE_EVENTS = 1000
MAX_LINE_CHARACTERS = 10_000

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|true|false|on|off", re.IGNORECASE)
_POLARITY = re.compile(r"[-+]?[01]([.,]0*)?(e\+0+)?|true|false|on|off", re.IGNORECASE)
# Not a spreadsheet's #N/A or #DIV/0!, which is a broken row.
_COMMENT = re.compile(r"^\s*%.*|(^|\s)#(?!N/A|[A-Z/0]+[!?]).*")
_REMARK = re.compile(r"\s*([\[(][^\])]*[\])])")  # as in "polarity (0=off, 1=on)"
_SPELT_NUMBERS = {"true": "1", "false": "0", "on": "1", "off": "0", "\N{MINUS SIGN}": "-"}
_SENSOR_LINES = (
    r"^\s*(\d+)\s+(\d+)\s*$",
    r"^%\s*geometry\W+(\d+)[x,](\d+)",  # Metavision's
    r"\bx@(\d+)\W+y@(\d+)",  # faery's
)


def open_text(path: Path, options: ReadOptions) -> RawEvents:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return read_text(opener(path, "rt", encoding="utf-8-sig", errors="replace"), options)


def read_text(file: IO[str], options: ReadOptions) -> RawEvents:
    """It closes the file. A chunk is what one ``read`` gives, up to the end of its line."""
    try:
        above, first_row = _find_first_row(file)
        if first_row is None:
            require(
                not any(map(str.strip, above)) or _header(above, None, MAX_LINE_CHARACTERS),
                "it has no rows of three or more numbers; is it UTF-8 text?",
            )
            file.close()
            return RawEvents(iter(()))
        separator = _separator(first_row)
        cells = _cells(first_row, separator)
        names = _header(above, separator, len(cells))
        layout = (
            _layout_with_header(names, cells, options)
            if names
            else _layout_without_header(cells, options)
        )
    except BaseException:
        file.close()
        raise
    chunks = _Parser(separator, layout).chunks(file, first_row, len(above) + 1)
    return RawEvents(chunks, _stated_sensor(above), layout.time_unit, layout.y_up)


def _stated_sensor(above: list[str]) -> Size | None:
    sizes = (re.search(pattern, line) for line in above for pattern in _SENSOR_LINES)
    return next(((int(size[1]), int(size[2])) for size in sizes if size), None)


def _find_first_row(file: IO[str]) -> tuple[list[str], str | None]:
    above: list[str] = []
    for line in islice(
        iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), MAX_LINES_ABOVE_EVENTS
    ):
        separator = _separator(line)
        cells = [cell for cell in _cells(line, separator) if cell]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        # Under a header even a broken row is a row: it must be reported, not skipped as a title.
        under_header = (
            numbers and 2 * numbers >= len(cells) and _header(above, separator, len(cells))
        )
        if not _COMMENT.match(line.lstrip()) and (
            under_header
            or (numbers >= 3 and numbers >= len(cells) - 1 and _NUMBER.fullmatch(cells[0]))
        ):
            return above, line
        above.append(line)
    return above, None


def _separator(line: str) -> str | None:
    return next((mark for mark in ";\t|," if line.strip(" \n").count(mark) >= 2), None)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.replace('"', "").split()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _header(above: list[str], separator: str | None, width: int) -> list[str] | None:
    """The names in the nearest line above the events that names t, x and y."""
    for line in reversed(above):
        line = _REMARK.sub(lambda remark: re.sub(r"[\s,;|]", "_", remark[1]), line.lstrip("#% "))
        mark = _separator(line) or separator
        if mark and find_layout(names := _cells(line, mark)):
            return names
        if words := _names_among_words(_cells(line, None), width):
            return words
    return None


def _names_among_words(words: list[str], width: int) -> list[str] | None:
    """A sentence, as v2e's "Format is time, x, y, polarity as ...", counts if it lists them all."""
    layout = find_layout(words)
    if layout is None:
        return None
    first, last = min(layout.positions.values()), max(layout.positions.values())
    is_list = last - first + 1 == len(layout.positions)
    if len(words) <= width or (is_list and first == 0):
        return words
    return words[first : last + 1] if is_list and len(layout.positions) == width else None


def _layout_with_header(names: list[str], cells: list[str], options: ReadOptions) -> Layout:
    """Of the unknown columns, only those that start as a polarity could are worth parsing."""
    layout = table_layout(names, options)
    positions = {
        role: at
        for role, at in layout.positions.items()
        if not role.startswith(UNKNOWN) or _POLARITY.fullmatch("".join(cells[at : at + 1]))
    }
    return layout._replace(positions=positions)


def _layout_without_header(cells: list[str], options: ReadOptions) -> Layout:
    filled = [position for position, cell in enumerate(cells) if cell]
    layout = layout_from_option(options, len(filled))
    return layout._replace(positions={role: filled[at] for role, at in layout.positions.items()})


@dataclass(frozen=True)
class _Parser:
    separator: str | None
    layout: Layout

    def chunks(self, file: IO[str], first_row: str, line_number: int) -> Iterator[Columns]:
        with file:
            block = first_row + _read_block(file)
            while block:
                lines = block.splitlines()
                columns = self._columns(block, lines, line_number)
                line_number += len(lines)
                if not block.endswith("\n"):
                    _check_last_time(columns["t"], line_number - 1)
                yield columns
                block = _read_block(file)

    def _columns(self, block: str, lines: list[str], line_number: int) -> Columns:
        positions = self.layout.positions
        try:
            return dict(zip(positions, self._parse(block, lines, line_number).T, strict=True))
        except InputError:
            known = {role: at for role, at in positions.items() if not role.startswith(UNKNOWN)}
            if known == positions:
                raise
        # A column of remarks that only began with a number is no polarity.
        parser = _Parser(self.separator, self.layout._replace(positions=known))
        return parser._columns(block, lines, line_number)

    def _parse(self, block: str, lines: list[str], line_number: int) -> Array:
        try:
            return self._load(lines, whole=not any(mark in block for mark in ".eEnN"))
        except ValueError:
            lines = [self._tidy(line) for line in lines]
        try:
            return self._load(lines, whole=False)
        except ValueError:
            bad = self._first_bad_line(lines)
        shown = block.splitlines()[bad][:60]
        raise InputError(f"line {line_number + bad} is truncated or is not an event: {shown!r}")

    def _load(self, lines: list[str], whole: bool) -> Array:
        with warnings.catch_warnings(
            action="ignore", category=UserWarning
        ):  # a block of blank rows
            return np.loadtxt(
                lines,
                dtype=np.int64 if whole else np.float64,
                delimiter=self.separator,
                usecols=list(self.layout.positions.values()),
                quotechar='"',
                comments=None,
                ndmin=2,
            )

    def _tidy(self, line: str) -> str:
        line = _COMMENT.sub("", line)
        if not line.strip(' \t,;|"\x1a'):
            return ""
        line = line.lower()
        for word, number in _SPELT_NUMBERS.items():
            line = line.replace(word, number)
        return line if self.separator == "," else line.replace(",", ".")

    def _first_bad_line(self, lines: list[str]) -> int:
        good, bad = 0, len(lines)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                self._load(lines[good:middle], whole=False)
                good = middle
            except ValueError:
                bad = middle
        return good


def _read_block(file: IO[str]) -> str:
    block = file.read(BLOCK_CHARACTERS)
    return block if block.endswith("\n") else block + file.readline()


def _check_last_time(times: Array, line_number: int) -> None:
    """A file cut inside a final timestamp still has whole rows; only that time gives it away."""
    cut = len(times) > 2 and times[-1] < times[-2] and np.all(times[1:-1] >= times[:-2])
    require(not cut or times[-1] > times[-2] / 9, f"it is truncated in line {line_number}")
