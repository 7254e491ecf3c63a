"""Batch normalisation as a scale and a shift, which a kernel can apply on the fly."""

from typing import NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

MOMENTUM = 0.1
EPSILON = 1e-5


class Moments(NamedTuple):
    """Each channel's sum and sum of squares, in float64, over ``size`` values."""

    sums: Tensor
    squares: Tensor
    size: int


class BatchNorm(nn.Module):
    """Normalises over clips, time and pixels, and over all ranks of a distributed run."""

    running_mean: Tensor
    running_var: Tensor
    batches_seen: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))
        self.register_buffer("batches_seen", torch.tensor(0))

    @property
    def spans_ranks(self) -> bool:
        return dist.is_initialized()

    def forward(self, currents: Tensor) -> Tensor:
        """Normalise ``[N, C, H, W]`` in plain PyTorch."""
        if not (self.training and self.spans_ranks):
            statistics = self.running_mean, self.running_var
            momentum = self._next_momentum().item() if self.training else 0.0
            return F.batch_norm(
                currents, *statistics, self.weight, self.bias, self.training, momentum, EPSILON
            )
        values = currents.transpose(0, 1).flatten(1).double()
        scale, shift = self.affine(Moments(values.sum(1), values.square().sum(1), values.size(1)))
        return currents * scale[:, None, None] + shift[:, None, None]

    def affine(self, moments: Moments | None) -> tuple[Tensor, Tensor]:
        """The scale and shift that normalise a batch with these moments, or else a test batch."""
        mean, variance = (
            self._observe(moments) if moments else (self.running_mean, self.running_var)
        )
        scale = self.weight * torch.rsqrt(variance + EPSILON)
        return scale.float(), (self.bias - mean * scale).float()

    def _observe(self, moments: Moments) -> tuple[Tensor, Tensor]:
        sums, squares = moments.sums, moments.squares
        size: Tensor | int = moments.size
        if self.spans_ranks:
            totals = torch.stack([sums, squares, torch.full_like(sums, moments.size)])
            sums, squares, size = _SumOverRanks.apply(totals)
        mean = sums / size
        variance = torch.addcmul(squares / size, mean, mean, value=-1).relu()
        with torch.no_grad():
            unbiased = variance * (size / (size - 1 + (size == 1)))
            momentum = self._next_momentum().to(self.running_mean)
            self.running_mean.lerp_(mean.to(self.running_mean), momentum)
            self.running_var.lerp_(unbiased.to(self.running_var), momentum)
        return mean, variance

    def _next_momentum(self) -> Tensor:
        """A plain mean at first: any trace of the initial variance would silence a short run."""
        return self.batches_seen.add_(1).reciprocal().clamp(min=MOMENTUM)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return _SumOverRanks.forward(ctx, gradient)
