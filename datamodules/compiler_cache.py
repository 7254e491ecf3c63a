"""Somewhere for Numba and Triton to keep their machine code, even in a read-only container."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

import platformdirs


def ensure_numba_cache() -> None:
    """Numba raises when a cached function is defined and none of its folders is writable."""
    beside_source = Path(__file__).with_name("__pycache__")
    ensure_cache("NUMBA_CACHE_DIR", beside_source, platformdirs.user_cache_path("numba", False))
    if numba := sys.modules.get("numba"):  # it has read its variables already
        numba.config.reload_config()


def ensure_cache(variable: str, *usual_folders: Path) -> None:
    """Point ``variable`` to a new folder, unless its own or a usual one can be written.

    The new one is private, since it holds code that will run, and goes when the program ends.
    """
    chosen = [Path(os.environ[variable])] if os.environ.get(variable) else []
    if not any(map(_is_writable, [*chosen, *usual_folders])):
        os.environ[variable] = folder = tempfile.mkdtemp(prefix="kinespike-compiled-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
