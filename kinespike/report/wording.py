"""Metrics' names in words, and numbers with sensible digits."""

import math
import re

_MEASURES = {
    r"acc_(\d+)shot_new_person": r"\1-shot, new person",
    r"acc_(\d+)shot": r"\1-shot accuracy",
    r"acc": "accuracy",
    r"acc_([^_]+)(?<!ci95)": r"accuracy, \1 walks",
    r"rank1": "rank-1 on unseen people",
    r"rank1_([^_]+)": r"rank-1, \1 walks",
    r"rank1_cross_view_([^_]+)": r"rank-1 across views, \1 walks",
    r"rank1_opengait_([^_]+)": r"rank-1 as OpenGait scores it, \1 walks",
    r"eer": "equal error rate on unseen people",
    r"open_set_auroc": "AUROC, known against strangers",
    r"known_named": "known clips named",
    r"strangers_accepted": "strangers accepted",
    r"silent": "silent clips, scored as wrong",
}


def _words(metric: str) -> tuple[int, str] | None:
    for place, (pattern, words) in enumerate(_MEASURES.items()):
        if match := re.fullmatch(pattern, metric):
            return place, match.expand(words)
    return None


def measure_name(metric: str) -> str:
    """Of a metric with or without its stage. One that has no words keeps its name."""
    found = _words(metric.rpartition("/")[2])
    return found[1] if found else metric


def main_measures(metrics: list[str]) -> list[str]:
    """Those of the names, without their stage, that a summary shows, in its order."""
    places = {metric: found[0] for metric in metrics if (found := _words(metric))}
    return sorted(places, key=places.__getitem__)


def percent(share: float | None, interval: float | None = None) -> str:
    if share is None:
        return ""
    return f"{100 * share:.1f}" + ("" if interval is None else f" ± {100 * interval:.1f}")


def significant(number: float | None) -> str:
    """Three digits or more, and no exponent."""
    if number is None:
        return ""
    if not number or not math.isfinite(number):
        return f"{number:g}"
    return f"{number:,.{max(0, 2 - math.floor(math.log10(abs(number))))}f}"


def count(number: float) -> str:
    """As in 12.3 M."""
    for size, mark in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{significant(number / size)} {mark}"
    return f"{number:.0f}"
