"""Classes known by their training clips, not by weights."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.errors import InputError, require_positive
from lightning_modules.matching.rules import Votes
from lightning_modules.readouts.base import ClassReadout, Examples, Readout

SHARPNESS = 10.0  # the logit of a class that gets all the votes


class Exemplars(ClassReadout):
    """Keeps embeddings of training clips, and names a clip as a recogniser of them would.

    No gradient passes through it, so it needs a loss on the embeddings, such as `PairContrast`.
    """

    embedder: Readout
    examples: Tensor
    votes: Tensor
    offsets: Tensor

    def __init__(self, embedder: Readout, per_class: int = 16) -> None:
        """Choose what is kept.

        Args:
            embedder: A readout that gives embeddings.
            per_class: The most clips to keep of each class.
        """
        super().__init__(embedder)
        require_positive("model.readout", per_class=per_class)
        self.per_class = per_class

    def build(self, network: nn.Module, step_shape: torch.Size, n_classes: int) -> None:
        self.register_buffer("votes", torch.zeros(n_classes * self.per_class, n_classes))
        self.register_buffer("offsets", torch.zeros(1, n_classes))

    def read(self, frames: Tensor, activity: Tensor) -> Tensor:
        if self.training:  # the training clips are the examples, so there is nothing to ask
            return self.offsets.expand(len(frames), 1, -1)
        embeddings = self.embedder.embedding(activity, self.embedder.read(frames, activity))
        if not hasattr(self, "examples"):  # the encoder's trial on blank frames shows their size
            self.register_buffer(
                "examples", torch.zeros(len(self.votes), embeddings.size(1)).half()
            )
        with torch.autocast(frames.device.type, enabled=False):
            pairs = self.matching.pairs(embeddings.float(), self.examples.float())
            closeness = self.matching.closeness(pairs, Votes(self.votes, self.offsets))
        return (SHARPNESS * closeness * embeddings.any(1, keepdim=True))[:, None]

    def after_epoch(self, examples: Examples, embed: Callable[[Tensor], Tensor]) -> None:
        classes = self.votes.size(1)
        kept = {label: embed(own).half() for label, own in examples(classes, self.per_class)}
        rows = torch.cat(list(kept.values())).float()
        labels = torch.tensor([label for label, own in kept.items() for _ in own])
        members = F.one_hot(labels, classes).to(rows)
        votes, offsets = self.matching.votes(self.matching.pairs(rows, rows), members)
        self.examples.zero_()[: len(rows)] = rows
        self.votes.zero_()[: len(rows)] = votes
        self.offsets.copy_(torch.as_tensor(offsets))

    def forward(self, activity: Tensor) -> Tensor:
        raise InputError("Exemplars has no output for each step; train it with PairContrast")

    def currents(self, activity: Tensor) -> Tensor:
        return self.forward(activity)
