"""Recordings to batches. Nothing here knows of networks."""

from datamodules.compiler_cache import ensure_numba_cache

ensure_numba_cache()  # before any module defines a kernel
