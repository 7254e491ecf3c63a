"""Readouts turn a network's activity ``[B, T, C, ...]`` into what a task compares or counts."""

from lightning_modules.readouts.base import ClassReadout, Readout
from lightning_modules.readouts.classes import MeanLogits, SpikeCounts
from lightning_modules.readouts.embeddings import Harmonics, MeanOverTime

__all__ = ["ClassReadout", "Harmonics", "MeanLogits", "MeanOverTime", "Readout", "SpikeCounts"]
