"""Runs side by side, with paired differences."""

from kinespike.comparing.table import compare

__all__ = ["compare"]
