"""Starting quickly: most of a short command's time goes to importing libraries."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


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


def start_numba() -> None:
    """What the first kernel would do, less importing SciPy to see whether there is a BLAS.

    Numba asks only so as to speed up ``np.correlate``. It asks again for anything that needs one.
    """
    from numba.core.registry import cpu_target

    is_hidden = "scipy.linalg" not in sys.modules
    if is_hidden:
        sys.modules["scipy.linalg.cython_blas"] = None  # type: ignore[assignment]
    try:
        cpu_target.target_context.refresh()
    finally:
        if is_hidden:
            del sys.modules["scipy.linalg.cython_blas"]


def import_recognition() -> None:
    with importing():
        import kinespike.recognition  # noqa: F401

        start_numba()
