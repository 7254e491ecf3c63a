"""PyTorch's own layers, which know nothing of time, on clips."""

from typing import Any

from torch import Tensor, nn


class OverTime(nn.Sequential):
    """Applies stateless layers to every step of ``[B, T, ...]`` at once, as one batch of B * T."""

    def __init__(self, *layers: Any, named: dict[str, nn.Module] | None = None) -> None:
        """Take the layers as ``nn.Sequential`` does.

        Args:
            named: The layers by name, which is how a config gives them.
        """
        super().__init__(*layers)
        for name, layer in (named or {}).items():
            self.add_module(name, layer)

    @property
    def named(self) -> dict[str, nn.Module]:
        return dict(self.named_children())

    def forward(self, inputs: Tensor) -> Tensor:
        steps = inputs.flatten(0, 1)
        if not steps.is_floating_point():
            steps = steps.float()
        return super().forward(steps).unflatten(0, inputs.shape[:2])
