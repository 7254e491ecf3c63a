"""Time warping, as the best of a fixed family of smooth warps.

That is one matrix product, on any device and with a gradient, where dynamic programming would be
a loop over steps. It names real gestures as well as the full search does.
"""

from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.constants import constant

KNOTS = 3  # between the two clips' starts and their ends, which stay together
LEADS = 0.09 * np.arange(-2, 3)  # of one clip over the other at a knot, as shares of a clip
BLOCK = 32  # clips that are compared with all later ones at once
MOST_VALUES = 2**24  # of steps' similarities at once


def warped_products(queries: Tensor, examples: Tensor, cyclic: bool = False) -> Tensor:
    """``[Q, T, F]`` and ``[E, T, F]`` to ``[Q, E]``: the mean product of the steps that align."""
    count, steps, _ = examples.shape
    family, flat = warps(steps, cyclic, examples.device), examples.flatten(0, 1).T

    def best(some: Tensor) -> Tensor:
        products = (some @ flat).unflatten(2, (count, steps)).transpose(1, 2).flatten(2)
        return (products @ family).max(2).values

    most = max(1, MOST_VALUES // (count * steps**2))
    return best(queries) if len(queries) <= most else torch.cat([*map(best, queries.split(most))])


def warped_among(clips: Tensor, cyclic: bool = False) -> Tensor:
    """`warped_products` of the clips with themselves, in half the time: it is symmetric."""
    rows = [
        F.pad(warped_products(clips[first : first + BLOCK], clips[first:], cyclic), (first, 0))
        for first in range(0, len(clips), BLOCK)
    ]
    upper = torch.cat(rows).triu()
    return upper + upper.triu(1).T


@constant
def warps(steps: int, cyclic: bool, device: torch.device) -> Tensor:
    """``[steps * steps, warps]``: the share of each warp's path that each pair of steps has.

    The ``cyclic`` ones wrap around, for a gesture that repeats and is caught at another phase.
    """
    along, paths = (np.arange(2 * steps) + 0.5) / (2 * steps), []
    for leads in product(LEADS, repeat=KNOTS):
        lead = np.interp(along, np.linspace(0, 1, KNOTS + 2), [0, *leads, 0])
        first, second = (((along + side * lead / 2) * steps).astype(int) for side in (1, -1))
        paths.append(np.bincount(first * steps + second, minlength=steps**2) / len(along))
    paths += [np.roll(np.eye(steps), lead, 1).ravel() / steps for lead in range(1, steps) if cyclic]
    return torch.tensor(np.unique(paths, axis=0).T, dtype=torch.float32).to(device)
