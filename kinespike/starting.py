"""Starting quickly: most of a short command's time goes to importing libraries."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any


@contextmanager
def importing() -> Iterator[None]:
    """The collector would search the libraries' objects, which never die, again and again."""
    if "torch" in sys.modules or not gc.isenabled():  # another program has called the command
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(_thaw_if_needed)


def _thaw_if_needed() -> None:
    """Leaving frozen objects to the system is quicker, but some extensions report them as leaks."""
    if any(name in sys.modules for name in ("triton", "onnx", "soxr")):
        gc.unfreeze()


@contextmanager
def _standing_in(name: str, stand_in: Any) -> Iterator[None]:
    """Meanwhile, importing this module gives the stand-in, or fails if that is None."""
    if name in sys.modules:
        yield
        return
    sys.modules[name] = stand_in
    try:
        yield
    finally:
        del sys.modules[name]


def start_numba() -> None:
    """What the first kernel would do, less importing SciPy to see whether there is a BLAS.

    Numba asks only so as to speed up ``np.correlate``. It asks again for anything that needs one.
    """
    from numba.core.registry import cpu_target

    with _standing_in("scipy.linalg.cython_blas", None):
        cpu_target.target_context.refresh()


def import_training() -> None:
    with importing():
        # It imports most of SciPy only to see that a window for a speech metric is there.
        with _standing_in("scipy.signal", SimpleNamespace(hamming=None)):
            import torchmetrics  # noqa: F401
        import kinespike.training  # noqa: F401

        start_numba()


def import_recognition() -> None:
    with importing():
        import kinespike.recognition  # noqa: F401

        start_numba()
