"""Training accuracy. Many steps are judged at once, which spares each a dozen launches."""

from collections.abc import Callable

import torch
from torch import Tensor

MOST_KEPT = 2**23  # values of evidence


class Hits:
    def __init__(self) -> None:
        self._kept: list[tuple[Tensor, Tensor]] = []
        self._judged: list[Tensor] = []

    def add(self, decide: Callable[[Tensor], Tensor], evidence: Tensor, labels: Tensor) -> None:
        """``decide`` gives a class for each row of ``evidence``."""
        if self._kept:
            is_full = len(self._kept) * evidence.numel() >= MOST_KEPT
            if is_full or self._kept[0][0].shape[1:] != evidence.shape[1:]:
                self._judge()
        self._decide = decide
        self._kept.append((evidence.detach(), labels))

    def accuracy(self) -> Tensor | None:
        self._judge()
        return torch.cat(self._judged).float().mean() if self._judged else None

    def _judge(self) -> None:
        if self._kept:
            evidence, labels = map(torch.cat, zip(*self._kept, strict=True))
            self._judged.append(self._decide(evidence) == labels)
            self._kept = []
