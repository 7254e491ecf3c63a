import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from datamodules.atomic import replacing, write_text
from datamodules.errors import InputError


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("bits", [0o600, 0o640, 0o400, 0o666])
def test_a_link_is_followed_and_the_mode_stays(bits):
    real, link = Path("private/real"), Path("link")
    write_text(real, "old")
    real.chmod(bits)
    link.symlink_to(real)
    Path("private/.real.part").write_text("what a killed writer left, for all to read")
    with replacing(link) as file:
        assert not stat.S_IMODE(os.fstat(file.fileno()).st_mode) & ~bits
        file.write(b"new")
    assert (link.is_symlink(), real.read_text(), mode(real)) == (True, "new", bits)
    assert os.listdir("private") == ["real"]


def test_writers_at_once_each_leave_a_whole_file():
    path = Path("shared")

    def write(letter):
        for _ in range(10):
            with replacing(path) as file:
                for _ in range(20):
                    file.write(letter * 10_000)
            content = path.read_bytes()
            assert content == content[:1] * 200_000

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, [b"a", b"b", b"c"]))
    assert os.listdir() == ["shared"]


def test_only_a_file_is_replaced():
    os.mkfifo("pipe")
    Path("link").symlink_to("pipe")
    with pytest.raises(InputError, match="not a file"):
        write_text(Path("link"), "text")
    assert Path("pipe").is_fifo()
