"""Scores that are the same on any number of ranks, and in which silence is never a hit."""

import math
from collections.abc import Iterable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_confusion_matrix
from torchmetrics.utilities import dim_zero_cat

from datamodules.batches import NONE, EpisodeProtocol
from lightning_modules.nearest import sole_best

Z_95 = 1.96
MAX_GRAM_CLIPS = 1500  # with more, each episode works out only its own inner products
MAX_CONFUSION_CLASSES = 200
Rows = dict[str, Tensor]  # one row for each clip


class PerClip(Metric):
    """Collects rows from all ranks, and gives each clip's once, in the order of the split."""

    full_state_update = False

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.names = list(names)
        for name in ["indices", *self.names]:
            self.add_state(f"rows_{name}", [], dist_reduce_fx="cat")

    def update(self, indices: Tensor, rows: Rows) -> None:
        for name, values in {
            "indices": indices,
            **{name: rows[name] for name in self.names},
        }.items():
            getattr(self, f"rows_{name}").append(values.detach())

    def compute(self) -> SimpleNamespace:
        """Not a dictionary, in which torchmetrics would squeeze a single clip's axis away."""
        columns = {
            name: dim_zero_cat(getattr(self, f"rows_{name}")).cpu()
            for name in ["indices", *self.names]
        }
        _, first = np.unique(columns["indices"].numpy(), return_index=True)
        return SimpleNamespace(**{name: values[first] for name, values in columns.items()})


class ClipCollector:
    """A `PerClip` that takes its columns from the first rows, and starts afresh once read."""

    def __init__(self) -> None:
        self._metric: PerClip | None = None

    def add(self, indices: Tensor, rows: Rows) -> None:
        if self._metric is None:
            self._metric = PerClip(rows).to(indices.device)
        self._metric.update(indices, rows)

    def take(self) -> Rows:
        """All ranks must call this together."""
        metric, self._metric = self._metric, None
        return {} if metric is None else vars(metric.compute())


class Accuracy(NamedTuple):
    mean: float
    ci95: float
    # [true, predicted]; the last column counts the clips with no answer. None if too large to read.
    confusion: Tensor | None


def confusion_matrix(predictions: Tensor, labels: Tensor, n_classes: int) -> Tensor | None:
    if n_classes > MAX_CONFUSION_CLASSES:
        return None
    predictions = predictions.masked_fill(predictions == NONE, n_classes)
    return multiclass_confusion_matrix(predictions.flatten(), labels.flatten(), n_classes + 1)[:-1]


def clip_accuracy(predictions: Tensor, labels: Tensor, n_classes: int) -> Accuracy:
    """The interval is the half-width of Wilson's, which stays honest near 0 and 1."""
    confusion = confusion_matrix(predictions, labels, n_classes)
    size = len(labels)
    mean = int((predictions == labels).sum()) / size
    spread = math.sqrt(mean * (1 - mean) / size + (Z_95 / (2 * size)) ** 2)
    return Accuracy(mean, Z_95 * spread / (1 + Z_95**2 / size), confusion)


def draw_episodes(labels: Tensor, protocol: EpisodeProtocol, n_shot: int) -> Tensor:
    """``[episodes, n_way, n_shot + n_query]`` distinct clips, the same for every model and seed."""
    rng = np.random.default_rng(n_shot)
    members = [np.flatnonzero(labels.numpy() == label) for label in labels.unique().tolist()]
    size = min(n_shot + protocol.n_query, *map(len, members))
    clips = np.empty((protocol.episodes, len(members), size), np.int32)
    for position, member in enumerate(members):
        clips[:, position] = rng.permuted(np.tile(member, (protocol.episodes, 1)), axis=1)[:, :size]
    classes = rng.permuted(np.tile(np.arange(len(members)), (protocol.episodes, 1)), axis=1)
    return torch.from_numpy(np.take_along_axis(clips, classes[:, : protocol.n_way, None], 1)).long()


def episode_accuracy(
    embeddings: Tensor, labels: Tensor, protocol: EpisodeProtocol, n_shot: int
) -> Accuracy:
    """Nearest-prototype accuracy over many episodes of clips that were each embedded once.

    The confusion matrix is over the classes in ``labels``, in order.
    """
    episodes = draw_episodes(labels, protocol, n_shot)
    vectors = embeddings.flatten(1)
    groups = episodes.split(len(episodes) if len(vectors) <= MAX_GRAM_CLIPS else 1)
    choice = torch.cat([_nearest_prototypes(vectors, group, n_shot) for group in groups])

    queries = episodes[..., n_shot:].flatten(1)
    classes, compact = labels.unique(return_inverse=True)
    predictions = compact[episodes[..., 0]].gather(1, choice.clamp(min=0))
    predictions[(choice == NONE) | ~vectors.any(1)[queries]] = NONE
    accuracies = (predictions == compact[queries]).double().mean(1)
    interval = Z_95 * accuracies.std().item() / math.sqrt(len(accuracies))
    return Accuracy(
        accuracies.mean().item(),
        interval,
        confusion_matrix(predictions, compact[queries], len(classes)),
    )


def _nearest_prototypes(vectors: Tensor, episodes: Tensor, n_shot: int) -> Tensor:
    """``[episodes, queries]``. Distances to a mean follow from the clips' inner products."""
    used, episodes = episodes.unique(return_inverse=True)
    support, queries = episodes[..., :n_shot], episodes[..., n_shot:].flatten(1)
    vectors = vectors[used].double()
    gram = vectors @ vectors.T
    inner = gram[queries[:, :, None, None], support[:, None]].mean(-1)
    norms = gram[support[..., None], support[..., None, :]].mean((-1, -2))
    return sole_best((2 * inner - norms[:, None]).round(decimals=9))
