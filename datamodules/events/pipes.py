"""Events or video from a pipe, which has no suffix, cannot go back, and may never end."""

import io
import re
from typing import IO, BinaryIO, cast

from datamodules.errors import require
from datamodules.events import aedat, arrays, text
from datamodules.events.raw import RawEvents, ReadOptions

MOST_BYTES_HELD = 512 << 20  # of a file that can only be read once it is whole
LONGEST_LINE = 1 << 20

_NEEDS_A_FILE = re.compile(re.escape(aedat.MAGIC) + rb"|\x89HDF|\x1f\x8b")
_VIDEO_THAT_BEGINS_AS_TEXT = re.compile(rb"YUV4MPEG2|GIF8|RIFF|P[56]\s|--\w")
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def open_pipe(file: io.RawIOBase, options: ReadOptions) -> RawEvents:
    """The kind is told by the first bytes. Each chunk is what has arrived, however little."""
    pipe = _Peekable(file)
    head = pipe.head(12)
    require(head, "it is empty")
    require(
        not _NEEDS_A_FILE.match(head),
        "AEDAT, HDF5 and gzip are not read from a pipe; name the file, or send text or NumPy",
    )
    if head.startswith(b"\x93NUMPY"):
        return arrays.open_npy_series(io.BufferedReader(pipe), options)
    if head.startswith(b"PK\3\4"):
        return arrays.open_npz(_whole(pipe), options)
    if not (_NOT_TEXT.search(head) or _VIDEO_THAT_BEGINS_AS_TEXT.match(head)):
        return text.read_text(cast(IO[str], _Lines(pipe)), options)

    from datamodules.events import video  # loads FFmpeg and Numba

    source = _whole(pipe) if head[4:8] == b"ftyp" and _index_comes_last(pipe) else pipe
    return video.open_live_video(cast(BinaryIO, source), None, video.LOCAL, options)


class _Peekable(io.RawIOBase):
    def __init__(self, file: io.RawIOBase) -> None:
        self._file, self._ahead = file, b""

    def head(self, size: int) -> bytes:
        """The next bytes, at least so many unless it ends first. They stay to be read."""
        while len(self._ahead) < size and (more := self._file.read(4096)):
            self._ahead += more
        return self._ahead

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int | None:  # type: ignore[override]
        if not self._ahead:
            return self._file.readinto(buffer)
        size = min(len(buffer), len(self._ahead))
        buffer[:size], self._ahead = self._ahead[:size], self._ahead[size:]
        return size


class _Lines(io.TextIOBase):
    """Text whose ``read`` gives the whole lines that have arrived. Python's waits for more."""

    def __init__(self, pipe: _Peekable) -> None:
        self._pipe, self._pending = pipe, b""

    def read(self, size: int | None = -1, /) -> str:
        self._wait_for_a_line()
        return self._take(self._pending.rfind(b"\n") + 1)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        self._wait_for_a_line()
        return self._take(self._pending.find(b"\n") + 1)

    def _wait_for_a_line(self) -> None:
        while b"\n" not in self._pending and (more := self._pipe.read(1 << 16)):
            self._pending += more
            require(len(self._pending) < LONGEST_LINE, "it is neither lines of text nor video")

    def _take(self, size: int) -> str:
        size = size or len(self._pending)  # a last line with no end
        taken, self._pending = self._pending[:size], self._pending[size:]
        return taken.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _index_comes_last(pipe: _Peekable) -> bool:
    """Most MP4 files have their frames (mdat) before their index (moov)."""
    at = 0
    while at < 1 << 16 and (box := pipe.head(at + 8)[at : at + 8])[4:] not in (b"moov", b"mdat"):
        at += max(8, int.from_bytes(box[:4]))
    return box[4:] != b"moov"


def _whole(pipe: _Peekable) -> io.BytesIO:
    """In memory, since nothing of a recording goes to the disk unasked."""
    whole = io.BytesIO()
    while more := pipe.read(1 << 20):
        whole.write(more)
        require(
            whole.tell() <= MOST_BYTES_HELD,
            f"it can only be read whole, and has over {MOST_BYTES_HELD >> 20} MB; name the file",
        )
    whole.seek(0)
    return whole
