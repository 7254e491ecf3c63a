"""The takes in a recording that is to be enrolled.

A rest does not tell where a take ends, since a gesture may hold still for seconds. Repetition does.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from datamodules.events.recording import Array
from kinespike.recognition.passers import find_passers
from kinespike.recognition.spotting import (
    CHANCE,
    Span,
    Spotter,
    describe,
    motion_of,
    runs_of,
    weights_of,
)

REST = 0.18  # of the way from a recording's calmest motion to its busiest
SHORTEST_REST, CLEAR_REST, LONG_REST, LONGEST_HOLD = 3, 9, 12, 30  # ticks
SHORTEST_TAKE = 5  # ticks
MOST_BURSTS, MOST_MODELS = 8, 24  # in a take; that are tried as the start of the one to repeat
CALM_WITHIN = 20  # ticks on each side, in which the calmest motion is looked for
SMALLEST, TWITCH = 0.3, 0.15  # of a take's motion: for another to be a repeat, and a take at all
MARGIN = 4  # ticks of rest that a take keeps on each side
WALKERS_REST = 10  # ticks


class Evidence(NamedTuple):
    """What it takes to call bursts repeats of each other."""

    likeness: float  # of the best repeat, as a share of a perfect match's gain
    repeated: float  # of all the motion


# A gesture may repeat a part of itself too, but seldom after a long rest.
CLEARLY_APART, BARELY_APART = Evidence(0.07, 0.35), Evidence(0.3, 0.8)


def gesture_takes(flow: Array) -> list[Span]:
    """All of the flow, unless it repeats a motion with rests between, or rests for very long."""
    motion = motion_of(flow)
    bursts = _bursts(motion, SHORTEST_REST)
    repeats = _repeats(describe(flow), bursts) if len(bursts) > 1 else []
    if not repeats:
        # One long rest may be a hold, but two hardly are.
        apart = _large(_bursts(motion, LONG_REST), motion)
        apart = apart if len(apart) > 2 else _large(_bursts(motion, LONGEST_HOLD), motion)
        return _padded(apart, len(flow))

    # Other motion is a take as well, which enrolment will find to disagree.
    others = [burst for burst in bursts if not any(_overlap(burst, each) for each in repeats)]
    rests = [after.start - before.end for before, after in pairwise(repeats)]
    takes = _joined(sorted(repeats + others), min(CLEAR_REST, *rests))
    least = TWITCH * np.median([motion[start:end].sum() for start, end in repeats])
    takes = [span for span in takes if motion[slice(*span)].sum() >= least]
    if len(takes) < 2:
        return [Span(0, len(flow))]
    # Four takes are also two pairs.
    return [
        Span(start + inner.start, start + inner.end)
        for start, end in _padded(takes, len(flow))
        for inner in gesture_takes(flow[start:end])
    ]


def walk_takes(flow: Array) -> list[Span]:
    """A take for each pass across the picture, and for other motion between rests."""
    motion, takes = motion_of(flow), []
    for start, end in _large(_bursts(motion, WALKERS_REST), motion):
        passers = sorted((each.start, each.end) for each in find_passers(flow[start:end]))
        cuts = [
            start + (before[1] + after[0]) // 2
            for before, after in pairwise(passers)
            if after[0] >= before[1] - SHORTEST_REST
        ]
        takes += [Span(*pair) for pair in pairwise([start, *cuts, end])]
    return _padded(takes, len(flow))


def pieces(takes: list[tuple[int, int]], length: int) -> list[tuple[int, int]]:
    """With each take that is over twice this long cut into pieces of about this length."""
    return [
        (start + (end - start) * piece // count, start + (end - start) * (piece + 1) // count)
        for start, end in takes
        for count in [(end - start) // length if end - start > 2 * length else 1]
        for piece in range(count)
    ]


def _bursts(motion: Array, shortest_rest: int) -> list[Span]:
    calm = sliding_window_view(np.pad(motion, CALM_WITHIN, "edge"), 2 * CALM_WITHIN + 1).min(1)
    busy = np.quantile(motion, 0.98)
    return _joined(runs_of(motion > calm + REST * (busy - calm)), shortest_rest)


def _joined(spans: list[Span], shortest_rest: int) -> list[Span]:
    joined = spans[:1]
    for before, span in pairwise(spans):
        if span.start - before.end < shortest_rest:
            joined[-1] = Span(joined[-1].start, span.end)
        else:
            joined.append(span)
    return joined


def _repeats(described: Array, bursts: list[Span]) -> list[Span]:
    """The run of bursts that best explains the others, and its repeats."""
    weights = weights_of(described)
    best, best_gain = [], 0.0
    for at, first in enumerate(bursts[:MOST_MODELS]):
        for last in bursts[at : at + MOST_BURSTS]:
            if last.end - first.start < SHORTEST_TAKE:
                continue
            model = Span(first.start, last.end)
            likeness = _likeness(described, model, bursts)
            if not likeness:
                continue
            takes = sorted([model, *likeness])
            rest = np.median([after.start - before.end for before, after in pairwise(takes)])
            needed = CLEARLY_APART if rest >= CLEAR_REST else BARELY_APART
            repeated = sum(weights[start:end].sum() for start, end in takes) / weights.sum()
            gain = sum(likeness.values()) * weights[slice(*model)].sum()
            is_enough = max(likeness.values()) >= needed.likeness and repeated >= needed.repeated
            if is_enough and gain > best_gain:
                best, best_gain = takes, gain
    return best


def _likeness(described: Array, model: Span, bursts: list[Span]) -> dict[Span, float]:
    """The runs of bursts that resemble the model, each with its share of a perfect match's gain."""
    weights, others = weights_of(described), described.copy()
    others[slice(*model)] = 0
    size = weights[slice(*model)].sum()
    found: dict[Span, float] = {}
    for match, gain in Spotter([described[slice(*model)]]).matches(others, is_over=True):
        take = _whole_bursts(match, bursts)
        if take and not any(_overlap(take, each) for each in (model, *found)):
            own = weights[slice(*take)].sum()
            unexplained = max(0, own - weights[slice(*match)].sum())
            likeness = (gain - CHANCE * unexplained) / ((1 - CHANCE) * max(size, own))
            if likeness >= CLEARLY_APART.likeness and min(size, own) >= SMALLEST * max(size, own):
                found[take] = likeness
    return found


def _whole_bursts(match: Span, bursts: list[Span]) -> Span | None:
    inside = [
        each for each in bursts if _overlap(each, match) > min(2, (each.end - each.start) / 2)
    ]
    return Span(inside[0].start, inside[-1].end) if inside else None


def _overlap(one: Span, other: Span) -> int:
    return max(0, min(one.end, other.end) - max(one.start, other.start))


def _large(spans: list[Span], motion: Array) -> list[Span]:
    sizes = [motion[start:end].sum() for start, end in spans]
    return [span for span, size in zip(spans, sizes, strict=True) if size >= SMALLEST * max(sizes)]


def _padded(takes: list[Span], length: int) -> list[Span]:
    if len(takes) < 2:
        return [Span(0, length)]
    middles = [(before.end + after.start) // 2 for before, after in pairwise(takes)]
    return [
        Span(max(low, start - MARGIN), min(high, end + MARGIN))
        for (start, end), (low, high) in zip(takes, pairwise([0, *middles, length]), strict=True)
    ]
