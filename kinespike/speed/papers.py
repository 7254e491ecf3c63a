"""The papers' networks with their readouts, built without any data."""

from typing import Any

from lightning_modules.encoder import Encoder
from lightning_modules.networks import GaitStack, NormedStack
from lightning_modules.readouts import MeanOverTime, SpikeCounts


def gesture_encoder(channels: Any = (64, 64, 64, 64), **options: Any) -> Encoder:
    return Encoder(NormedStack(2, channels, **options), MeanOverTime())


def gait_encoder(size: tuple[int, int], channels: Any, people: int, **options: Any) -> Encoder:
    encoder = Encoder(GaitStack(1, channels, **options), SpikeCounts())
    return encoder.build((1, 1, size[1], size[0]), people)
