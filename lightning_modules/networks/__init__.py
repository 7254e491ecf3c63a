"""Networks: any ``nn.Module`` from frames ``[B, T, C, H, W]`` to activity ``[B, T, ...]``."""

from lightning_modules.networks.layers import Layers
from lightning_modules.networks.resnet import SpikingResNet
from lightning_modules.networks.stacks import GaitStack, NormedStack

__all__ = ["GaitStack", "Layers", "NormedStack", "SpikingResNet"]
