"""An install and a home that cannot be written, as in a container."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.running import ROOT, finish, start

PROGRAM = """
import os, numpy
from datamodules.transforms import frames
events = numpy.zeros(3, [("t", "i8"), ("x", "i2"), ("y", "i2"), ("p", "i1")])
print(frames.__file__, frames.ToCountFrames((1, 1), 1)(events).sum())
folder = os.environ["NUMBA_CACHE_DIR"]
print(oct(os.stat(folder).st_mode & 0o777), bool(os.listdir(folder)))
"""


@pytest.mark.parametrize("first", ["", "import numba"])
def test_kernels_compile_into_a_private_folder_that_goes_with_the_program(first, tmp_path):
    """A file in each folder's place stops even root from writing there."""
    install = tmp_path / "install"
    shutil.copytree(
        ROOT / "datamodules", install / "datamodules", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    home, temporary = tmp_path / "home", tmp_path / "temporary"
    home.touch()
    temporary.mkdir()
    process = start(
        [sys.executable, "-c", first + PROGRAM],
        PYTHONPATH=str(install),
        HOME=str(home),
        XDG_CACHE_HOME=str(home / "cache"),
        NUMBA_CACHE_DIR="",
        TMPDIR=str(temporary),
    )
    source, *facts = finish(process).split()[-4:]
    assert Path(source).is_relative_to(install)
    assert facts == ["3.0", "0o700", "True"]
    assert not list(temporary.iterdir())
