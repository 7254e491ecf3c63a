"""The terms of a loss. A task adds up those that it is given, each times its weight."""

from lightning_modules.losses.base import ClipOutputs, EpisodeOutputs, Loss, Outputs, SynapticEnergy
from lightning_modules.losses.clips import CountCrossEntropy, RateCrossEntropy, StepCrossEntropy
from lightning_modules.losses.episodes import (
    ChannelSparsity,
    PrototypeCrossEntropy,
    StreamAgreement,
)
from lightning_modules.losses.pairs import PairContrast

__all__ = [
    "ChannelSparsity",
    "ClipOutputs",
    "CountCrossEntropy",
    "EpisodeOutputs",
    "Loss",
    "Outputs",
    "PairContrast",
    "PrototypeCrossEntropy",
    "RateCrossEntropy",
    "StepCrossEntropy",
    "StreamAgreement",
    "SynapticEnergy",
]
