"""Blurring a picture onto a small grid."""

import torch
from torch import Tensor

from lightning_modules.constants import constant


def blurred(images: Tensor, grid: tuple[int, int], deviation: float) -> Tensor:
    """``[..., H, W]`` to ``[..., *grid]``, by a Gaussian of ``deviation`` cells around each."""
    rows, columns = (
        _windows(side, cells, deviation, images.device)
        for side, cells in zip(images.shape[-2:], grid, strict=True)
    )
    return rows @ images @ columns.T


@constant
def blur_matrix(
    shape: tuple[int, int], grid: tuple[int, int], deviation: float, device: torch.device
) -> Tensor:
    """``[cells, pixels]``: the same as one product, for small pictures."""
    rows, columns = (_windows(*axis, deviation, device) for axis in zip(shape, grid, strict=True))
    return torch.kron(rows, columns)


@constant
def _windows(side: int, cells: int, deviation: float, device: torch.device) -> Tensor:
    pixels = (torch.arange(side, device=device) + 0.5) * cells / side
    gaps = pixels - (torch.arange(cells, device=device)[:, None] + 0.5)
    windows = torch.exp(-0.5 * (gaps / deviation) ** 2)
    return windows * (windows > 1e-4)  # subnormal numbers are slow
