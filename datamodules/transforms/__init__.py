"""Compiled transforms on tonic's event arrays, for use alone, in `Compose` or in a config.

``sensor_size`` is ``(width, height)``, or tonic's ``(width, height, polarities)``.
"""

from datamodules.transforms.compose import Compose
from datamodules.transforms.denoise import NoiseFilter
from datamodules.transforms.density import SpatialDensityFilter, TemporalDensityFilter
from datamodules.transforms.directions import ToDirections
from datamodules.transforms.fields import EqualEvents, Mirror
from datamodules.transforms.frames import FrameDifference, RootCounts, ToBinaryFrames, ToCountFrames
from datamodules.transforms.framing import BodyAndScene, FitToBody, FollowWalker
from datamodules.transforms.lir import ToLIR
from datamodules.transforms.noise import BackgroundNoise
from datamodules.transforms.resample import Resample
from datamodules.transforms.walker import FitToWalker
from datamodules.transforms.window import Window

__all__ = [
    "BackgroundNoise",
    "BodyAndScene",
    "Compose",
    "EqualEvents",
    "FitToBody",
    "FitToWalker",
    "FollowWalker",
    "FrameDifference",
    "Mirror",
    "NoiseFilter",
    "Resample",
    "RootCounts",
    "SpatialDensityFilter",
    "TemporalDensityFilter",
    "ToBinaryFrames",
    "ToCountFrames",
    "ToDirections",
    "ToLIR",
    "Window",
]
