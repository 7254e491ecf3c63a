"""Why Triton could not build a kernel. At first use it compiles a Python extension in C."""

import os
import shutil
import sysconfig
from pathlib import Path

WAY_OUT = "pass --model.backend snntorch, which is slower"
LONGEST_CAUSE = 200


def explain(error: Exception) -> str:
    """One line with the cause and the remedy."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return f"Triton needs a C compiler and finds none: install gcc or set CC, or {WAY_OUT}"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return f"Triton needs Python.h and finds none: install python3-dev, or {WAY_OUT}"
    # Triton's errors quote the kernel's source first, and end in the cause.
    cause = " ".join(str(error).split())[-LONGEST_CAUSE:]
    return (
        f"Triton could not build or start its kernels ({type(error).__name__}: {cause}): "
        f"update the GPU's driver and PyTorch, or {WAY_OUT}"
    )
