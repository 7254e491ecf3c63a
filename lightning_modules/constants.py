"""Small tensors that depend on shapes alone, made once for each device and not in every step."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import torch
from torch import Tensor


def constant(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Remember what ``make`` gives for the same arguments. Nothing may change it in place."""
    remembering = lru_cache(make)

    @wraps(make)
    def get(*arguments: Any) -> Tensor:
        if torch.compiler.is_compiling():  # its tensors hold no values
            return make(*arguments)
        with torch.inference_mode(False):  # a loss may need it later
            return remembering(*arguments)

    return get
