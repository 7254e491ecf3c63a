"""Scoring embeddings of novel classes in episodes."""

from collections import Counter
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from datamodules.batches import NONE, EpisodeProtocol
from lightning_modules.matching import Matching
from lightning_modules.matching.strangers import Judge
from lightning_modules.nearest import nearest_examples
from lightning_modules.scoring.collecting import Rows
from lightning_modules.scoring.episodes import (
    Compared,
    Episodes,
    Outcome,
    draw_episodes,
    draw_new_person_episodes,
)
from lightning_modules.scoring.open_set import Trial, open_set_scores
from lightning_modules.scoring.scores import Answers, Scores, confusion

NEW_PERSON = "_new_person"
OPEN_SET_EPISODES = 200


def validate_few_shot(rows: Rows, protocol: EpisodeProtocol, matching: Matching) -> Scores:
    """The paper's protocol alone. ``acc`` is the mean over the numbers of shots."""
    outcomes = _play(rows, matching, _paper_episodes(rows, protocol))
    metrics = _metrics(rows, outcomes)
    if outcomes:
        metrics["acc"] = sum(metrics[name] for name in outcomes) / len(outcomes)
    return Scores(metrics)


def score_few_shot(
    rows: Rows, protocol: EpisodeProtocol, matching: Matching, judge: Judge | None = None
) -> Scores:
    """The paper's protocol and, where people are known, episodes by a new person.

    Answers, confusion and the open set are those of the most shots, by a new person if possible.
    """
    outcomes = _play(
        rows, matching, _paper_episodes(rows, protocol) | _new_person_episodes(rows, protocol)
    )
    scores = Scores(
        _metrics(rows, outcomes),
        chance=dict.fromkeys(outcomes, 1 / protocol.n_way),
        hits={name: outcome.clip_hits() for name, outcome in outcomes.items()},
    )
    if not outcomes:  # a cut-short loop, such as fast_dev_run's, may reach too few clips
        return scores
    name, outcome = list(outcomes.items())[-1]
    by_others, labels = name.endswith(NEW_PERSON), rows["labels"]
    queries, answers = outcome.questions()
    title = f"{outcome.episodes.examples.size(2)}-shot queries" + by_others * " by a new person"
    scores.confusion = confusion(title, answers, labels[queries], labels.unique())
    scores.answers = _answers(rows, queries, answers, rows["person" if by_others else "indices"])
    if judge is None:
        return scores
    trials = _trials(rows["embeddings"].flatten(1).float(), outcome.episodes)
    return scores | open_set_scores(trials, matching, judge)


def _paper_episodes(rows: Rows, protocol: EpisodeProtocol) -> dict[str, Episodes | None]:
    labels = rows["labels"].where(~rows["gallery"], NONE)
    return {
        f"acc_{shots}shot": draw_episodes(labels, protocol, shots)
        for shots in sorted(protocol.shots)
    }


def _new_person_episodes(rows: Rows, protocol: EpisodeProtocol) -> dict[str, Episodes | None]:
    clips = rows["labels"], rows["person"], ~rows["gallery"]
    return {
        f"acc_{shots}shot{NEW_PERSON}": draw_new_person_episodes(*clips, protocol, shots)
        for shots in sorted(protocol.shots)
    }


def _play(
    rows: Rows, matching: Matching, drawn: Mapping[str, Episodes | None]
) -> dict[str, Outcome]:
    clips = Compared(rows["embeddings"], matching)
    return {
        name: Outcome(episodes, clips, rows["labels"])
        for name, episodes in drawn.items()
        if episodes is not None
    }


def _metrics(rows: Rows, outcomes: dict[str, Outcome]) -> dict[str, float]:
    metrics = {}
    for name, outcome in outcomes.items():
        metrics[name], metrics[f"{name}_ci95"] = outcome.accuracy()
    return metrics | {"silent": (~rows["embeddings"].flatten(1).any(1)).double().mean().item()}


def _answers(rows: Rows, queries: Tensor, answers: Tensor, owners: Tensor) -> Answers:
    """Each clip's commonest answer, scored by the share of its episodes that gave it."""
    labels, vectors = rows["labels"], rows["embeddings"].flatten(1).float()
    commonest, times = _commonest(queries, answers, len(labels))
    is_mistake = (answers != labels[queries]) & (answers != NONE)
    rivals, _ = _commonest(queries[is_mistake], answers[is_mistake], len(labels))
    wanted = rivals.where(rivals != NONE, labels)
    nearest = nearest_examples(vectors, wanted, vectors, labels, (owners, owners))
    nearest = rows["indices"][nearest].where(nearest != NONE, NONE)
    asked = torch.bincount(queries, minlength=len(labels))
    return Answers(commonest, times.double() / asked, nearest).only(asked > 0)


def _commonest(queries: Tensor, answers: Tensor, clips: int) -> tuple[Tensor, Tensor]:
    """Each clip's commonest answer, or `NONE`, and how often it was given."""
    commonest, times = [NONE] * clips, [0] * clips
    for (clip, answer), count in Counter(
        zip(queries.tolist(), answers.tolist(), strict=True)
    ).items():
        if count > times[clip]:
            commonest[clip], times[clip] = answer, count
    return torch.tensor(commonest), torch.tensor(times)


def _trials(vectors: Tensor, episodes: Episodes) -> Iterator[Trial]:
    for examples, queries in list(zip(*episodes, strict=True))[:OPEN_SET_EPISODES]:
        ways, places = torch.where(queries != NONE)
        yield Trial(list(vectors[examples]), vectors[queries[ways, places]], ways)
