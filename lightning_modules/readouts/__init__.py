"""Readouts turn a network's activity ``[B, T, C, ...]`` into what a task compares or counts."""

from lightning_modules.readouts.base import ClassReadout, Readout
from lightning_modules.readouts.classes import MeanLogits, SpikeCounts
from lightning_modules.readouts.correcting import Correcting
from lightning_modules.readouts.embeddings import Harmonics, MeanOverTime
from lightning_modules.readouts.exemplars import Exemplars
from lightning_modules.readouts.steps import Steps
from lightning_modules.readouts.strips import Strips

__all__ = [
    "ClassReadout",
    "Correcting",
    "Exemplars",
    "Harmonics",
    "MeanLogits",
    "MeanOverTime",
    "Readout",
    "SpikeCounts",
    "Steps",
    "Strips",
]
