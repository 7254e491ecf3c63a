"""The slow part of a command's start."""

import gc
import sys
from importlib import import_module


def load_lightning() -> None:
    """Import Lightning and PyTorch out of the garbage collector's sight.

    Their objects live until the end, yet it would search them again and again, and at exit.
    """
    if "lightning" in sys.modules:
        return
    gc.disable()
    try:
        import_module("lightning")
        gc.freeze()
    finally:
        gc.enable()
