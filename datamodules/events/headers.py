"""The lines of text with which cameras begin their binary files."""

import re
from typing import BinaryIO


def read_header(file: BinaryIO, mark: bytes) -> str:
    """Events can begin with the mark's byte too, so a header line must also look like text."""
    lines: list[bytes] = []
    while not lines or lines[-1].strip() not in (b"#!END-HEADER", b"% end"):
        line = file.readline(1 << 16)
        if not line.startswith(mark) or re.search(rb"[\x00-\x08\x0e-\x1f]", line):
            file.seek(-len(line), 1)
            break
        lines.append(line)
    return b"".join(lines).decode("latin-1")
