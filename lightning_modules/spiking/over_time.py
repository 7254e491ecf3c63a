"""PyTorch's own layers, which know nothing of time, on clips."""

from torch import Tensor, nn


class OverTime(nn.Sequential):
    """Applies stateless layers to every step of ``[B, T, ...]`` at once, as one batch of B * T."""

    def forward(self, inputs: Tensor) -> Tensor:
        steps = inputs.flatten(0, 1)
        if not steps.is_floating_point():
            steps = steps.float()
        return super().forward(steps).unflatten(0, inputs.shape[:2])
