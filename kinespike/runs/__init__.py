"""A run: its folder, what it records and writes there, and how it resumes."""

from kinespike.runs.folder import MARKER, RUNS, Run, new_folder

__all__ = ["MARKER", "RUNS", "Run", "new_folder"]
