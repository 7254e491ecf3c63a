"""Test episodes: the same for every model and seed, on clips that were each embedded once."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import NONE, EpisodeProtocol
from lightning_modules.matching import Matching
from lightning_modules.nearest import sole_best
from lightning_modules.scoring.scores import Z_95, ClipHits

MAX_GRAM_CLIPS = 1500  # with more, each episode works out only its own inner products


class Episodes(NamedTuple):
    """Positions of clips.

    Attributes:
        examples: ``[episodes, n_way, n_shot]``.
        queries: ``[episodes, n_way, n_query]``, filled up with `NONE`.
    """

    examples: Tensor
    queries: Tensor


def draw_episodes(labels: Tensor, protocol: EpisodeProtocol, n_shot: int) -> Episodes | None:
    """The paper's protocol: distinct clips, by anybody. Clips labelled `NONE` are left out.

    None if the clips are too few.
    """
    rng = np.random.default_rng(n_shot)
    members = list(_by_class(labels).values())
    if len(members) < protocol.n_way or min(map(len, members)) <= n_shot:
        return None
    size = min(n_shot + protocol.n_query, *map(len, members))
    clips = np.empty((protocol.episodes, len(members), size), np.int32)
    for position, member in enumerate(members):
        clips[:, position] = rng.permuted(np.tile(member, (protocol.episodes, 1)), axis=1)[:, :size]
    classes = rng.permuted(np.tile(np.arange(len(members)), (protocol.episodes, 1)), axis=1)
    drawn = torch.from_numpy(np.take_along_axis(clips, classes[:, : protocol.n_way, None], 1))
    return Episodes(drawn[..., :n_shot].long(), drawn[..., n_shot:].long())


def draw_new_person_episodes(
    labels: Tensor, people: Tensor, may_ask: Tensor, protocol: EpisodeProtocol, n_shot: int
) -> Episodes | None:
    """People take turns to make an episode's queries, and its examples are all by others.

    Clips of unknown people are left out. None if nobody has enough examples by others.
    """
    rng, person = np.random.default_rng([n_shot, 1]), people.numpy()
    members, askable = _by_class(labels.where(people != NONE, NONE)), may_ask.numpy()

    def choices(asker: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The examples and the queries of each class that has enough examples."""
        pairs = (
            (clips[person[clips] != asker], clips[(person[clips] == asker) & askable[clips]])
            for clips in members.values()
        )
        return [(others, own) for others, own in pairs if len(others) >= n_shot]

    turns = []
    for asker in people[may_ask & (people != NONE)].unique().tolist():
        classes = choices(asker)
        made = [way for way, (_, own) in enumerate(classes) if len(own)]
        if made and len(classes) >= protocol.n_way:
            turns.append((classes, made))
    if not turns:
        return None

    examples = np.empty((protocol.episodes, protocol.n_way, n_shot), np.int64)
    queries = np.full((protocol.episodes, protocol.n_way, protocol.n_query), NONE, np.int64)
    for episode, (classes, made) in zip(range(protocol.episodes), itertools.cycle(turns)):
        first, others = rng.choice(made), rng.permutation(len(classes))  # so that it has a query
        for way, chosen in enumerate([first, *others[others != first][: protocol.n_way - 1]]):
            by_others, own = classes[chosen]
            examples[episode, way] = rng.permutation(by_others)[:n_shot]
            queries[episode, way, : len(own)] = rng.permutation(own)[: protocol.n_query]
    widest = (queries != NONE).sum(2).max()
    return Episodes(torch.from_numpy(examples), torch.from_numpy(queries[..., :widest].copy()))


def _by_class(labels: Tensor) -> dict[int, np.ndarray]:
    classes = labels[labels != NONE].unique().tolist()
    return {label: np.flatnonzero(labels.numpy() == label) for label in classes}


class Compared:
    """A split's embeddings, whose similarities are worked out once for all its episodes."""

    def __init__(self, embeddings: Tensor, matching: Matching) -> None:
        self.vectors, self._matching = embeddings.flatten(1), matching
        is_small = len(self.vectors) <= MAX_GRAM_CLIPS
        self._pairs = self._pairs_of(self.vectors) if is_small else None

    def choices(self, examples: Tensor, queries: Tensor) -> Tensor:
        """``[episodes, queries]``: the way that each query takes, or `NONE`."""
        (_, ways, shots), examples, pairs = examples.shape, examples.flatten(1), self._pairs
        if pairs is None:
            used, places = torch.cat([examples, queries], 1).unique(return_inverse=True)
            examples, queries = places.tensor_split([ways * shots], 1)
            pairs = self._pairs_of(self.vectors[used])
        members = F.one_hot(torch.arange(ways).repeat_interleave(shots)).double()
        votes = self._matching.votes(pairs[examples[..., None], examples[:, None]], members)
        closeness = self._matching.closeness(pairs[queries[..., None], examples[:, None]], votes)
        return sole_best(closeness.round(decimals=9))

    def _pairs_of(self, vectors: Tensor) -> Tensor:
        vectors = vectors.double()
        return self._matching.pairs(vectors, vectors).double()


class Outcome:
    """Episodes in which each query took the class that the matching chose.

    Attributes:
        answers: The class given to each of the episodes' ``queries``, or `NONE`.
    """

    def __init__(self, episodes: Episodes, clips: Compared, labels: Tensor) -> None:
        self.episodes, self._labels = episodes, labels
        vectors, queries = clips.vectors, episodes.queries.clamp(min=0).flatten(1)
        size = len(queries) if len(vectors) <= MAX_GRAM_CLIPS else 1
        parts = zip(episodes.examples.split(size), queries.split(size), strict=True)
        choice = torch.cat([clips.choices(*part) for part in parts])
        answers = labels[episodes.examples[..., 0]].gather(1, choice.clamp(min=0))
        answers[(choice == NONE) | ~vectors.any(1)[queries]] = NONE
        self.answers = answers.view_as(episodes.queries)
        self._is_asked = episodes.queries != NONE
        self._hits = (self._is_asked & (self.answers == labels[episodes.queries])).double()

    def accuracy(self) -> tuple[float, float]:
        """The mean over episodes, and the half-width of its 95% interval over episodes."""
        accuracies = self._hits.sum((1, 2)) / self._is_asked.sum((1, 2))
        return accuracies.mean().item(), Z_95 * accuracies.std().item() / math.sqrt(len(accuracies))

    def questions(self) -> tuple[Tensor, Tensor]:
        """Every query of every episode, and the answer that it got."""
        return self.episodes.queries[self._is_asked], self.answers[self._is_asked]

    def clip_hits(self) -> ClipHits:
        examples, queries = self.episodes.examples, self.episodes.queries.clamp(min=0)
        shares = self._is_asked.double() / self._is_asked.sum((1, 2), keepdim=True)

        def total(clips: Tensor, values: Tensor) -> Tensor:
            return torch.bincount(clips.flatten(), values.flatten(), len(self._labels))

        weights = total(queries, shares)
        rates = (total(queries, shares * self._hits) / weights).nan_to_num()
        # Examples answer for how much better than usual their episodes' queries did.
        surplus = (shares * (self._hits - rates[queries])).sum((1, 2), keepdim=True)
        as_example = total(examples, surplus.expand_as(examples))
        scale = (weights > 0).sum() / weights.sum()
        return ClipHits(rates, scale * weights, scale * as_example)
