"""PyTorch's own 3x3 convolution on channels-last clips, run once over all time steps."""

import torch
import torch.nn.functional as F
from torch import Tensor


def convolve(inputs: Tensor, weight: Tensor) -> Tensor:
    images = F.conv2d(_as_images(inputs), _like_images(weight, inputs), padding=1)
    return _as_clips(images, inputs)


def allows_tf32() -> bool:
    """Whether cuDNN may round float32 inputs. The older `allow_tf32` raises once this was set."""
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")  # type: ignore[attr-defined]


def _as_images(clips: Tensor) -> Tensor:
    return clips.flatten(0, 1).permute(0, 3, 1, 2)


def _as_clips(images: Tensor, like: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).unflatten(0, like.shape[:2]).contiguous()


def _like_images(weight: Tensor, clips: Tensor) -> Tensor:
    if weight.dtype == clips.dtype:
        return weight.contiguous(memory_format=torch.channels_last)
    return weight.to(clips.dtype, memory_format=torch.channels_last)
