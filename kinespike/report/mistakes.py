"""The clips that a test got wrong, played beside the examples that they were taken for."""

import io
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from PIL import Image

from datamodules.base import EventDataModule
from datamodules.batches import NONE
from datamodules.catalogue import Entry
from datamodules.clip_set import ClipSet
from kinespike.report.drawing import coloured, count_frames
from kinespike.report.parts import Animation, Animations
from lightning_modules.scoring.scores import Tested

SHOWN = 4  # in each part, which keeps the page under a few MB
STEPS, STEP_MS, LONGEST_SIDE, COLOURS = 16, 120, 128, 16


class _Mistake(NamedTuple):
    """``clip`` is a position in the test split, and ``example`` one in ``examples``."""

    hit_rate: float
    score: float
    clip: int
    examples: ClipSet
    example: int


def mistake_parts(tested: Tested, data: EventDataModule) -> list[Animations]:
    test = data.clips("test")
    mistakes = sorted(_mistakes(tested, data, test), key=lambda each: (each.hit_rate, -each.score))

    def classes(mistake: _Mistake) -> tuple[str, str]:
        return test.entries[mistake.clip].label, mistake.examples.entries[mistake.example].label

    # Several takes of one mistake by one person would say the same.
    kinds: dict[object, _Mistake] = {}
    for mistake in mistakes:
        kinds.setdefault((classes(mistake), data.person_of(test.entries[mistake.clip])), mistake)
    worst = list(kinds.values())[:SHOWN]
    others = [mistake for mistake in mistakes if not any(mistake is each for each in worst)]

    errors: dict[tuple[str, str], float] = {}
    for mistake in mistakes:
        errors[classes(mistake)] = errors.get(classes(mistake), 0) + 1 - mistake.hit_rate
    typical = {classes(mistake): mistake for mistake in reversed(others)}
    pairs = sorted((pair for pair in typical if pair[0] != pair[1]), key=lambda p: -errors[p])
    confused = [typical[pair] for pair in pairs[:SHOWN]]

    beside = "beside the nearest example of the class that it was taken for"
    parts = [
        ("Worst clips", worst, f"Least often right, and surest when wrong, each {beside}."),
        ("Most confused", confused, f"Another clip for each of the commonest mix-ups, {beside}."),
    ]
    return [
        Animations(title, [_pair(mistake, test) for mistake in shown], note)
        for title, shown, note in parts
        if shown
    ]


def _mistakes(tested: Tested, data: EventDataModule, test: ClipSet) -> Iterable[_Mistake]:
    answers = tested.network.answers
    if answers is None:
        return
    train = data.clips("train")
    # A clip's answer is that of the last accuracy that asked it.
    rates = np.ones(len(tested.indices))
    for hits in tested.network.hits.values():
        rates = np.where(hits.weights > 0, hits.rates, rates)
    columns = rates, answers.scores.tolist(), tested.indices.tolist(), answers.nearest.tolist()
    for rate, score, clip, example in zip(*columns, strict=True):
        if rate < 1 - 1e-9 and example != NONE:
            examples = train if test.labels[clip] < data.n_classes else test
            yield _Mistake(float(rate), score, clip, examples, example)


def _pair(mistake: _Mistake, test: ClipSet) -> tuple[Animation, Animation]:
    truth, taken = test.entries[mistake.clip], mistake.examples.entries[mistake.example]
    verdict = "no answer" if taken.label == truth.label else f"taken for {taken.label}"
    if mistake.hit_rate:
        verdict += f"; right in {mistake.hit_rate:.0%} of episodes"
    return (
        Animation(_played(test, mistake.clip), f"{truth.label}: {verdict}", _short_name(truth)),
        Animation(
            _played(mistake.examples, mistake.example),
            f"example: {taken.label}",
            _short_name(taken),
        ),
    )


def _short_name(entry: Entry) -> str:
    return "/".join(PurePath(entry.source.name).parts[-3:])


def _played(clips: ClipSet, index: int) -> bytes:
    """The whole recording's events, as a GIF that loops."""
    frames = count_frames(clips.store[clips.rows[index]], STEPS, LONGEST_SIDE)
    pixels = (255 * coloured(frames)).astype(np.uint8)
    first, *others = (Image.fromarray(each).quantize(COLOURS) for each in pixels)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=others, duration=STEP_MS, loop=0)
    return file.getvalue()
