"""A checksum inside each exported file, so that export replaces only its own, unchanged work.

A name or a producer's mark would not do: a graph that someone edits and saves keeps both.
"""

import hashlib
import re
from pathlib import Path

from datamodules.atomic import locked, replacing
from datamodules.errors import printable, require

_PREFIX = "kinespike-sha256:"
_SEAL = re.compile(f"{_PREFIX}[0-9a-f]{{64}}".encode())
# It stands in a graph's metadata until the file's bytes are known.
BLANK = _PREFIX + "0" * 64


def require_replaceable(path: Path) -> None:
    require(
        not path.exists() or (path.is_file() and _is_sealed(path.read_bytes())),
        f"{printable(path)} exists and is not as this version of export wrote it, "
        "so it is not overwritten; remove it, or give another --out",
    )


def write(path: Path, content: bytes) -> None:
    """Write ``content`` with its checksum in place of `BLANK`."""
    with locked(path):
        require_replaceable(path)
        with replacing(path) as file:
            file.write(_sealed(content))


def _sealed(content: bytes) -> bytes:
    checksum = hashlib.sha256(content).hexdigest()
    return content.replace(BLANK.encode(), (_PREFIX + checksum).encode())


def _is_sealed(content: bytes) -> bool:
    seal = _SEAL.search(content)
    return seal is not None and _sealed(content.replace(seal[0], BLANK.encode())) == content
