"""Which of a run's accuracies say most. Every table and chart asks here."""

import re
from collections.abc import Iterable

# Best first: examples by other people than the query, and then the fewest examples.
_ACCURACIES = (r"acc_(\d+)shot_new_person", r"acc_(\d+)shot", r"acc()", r"rank1()")


def accuracies(names: Iterable[str], prefix: str = "") -> list[str]:
    """The task's own accuracies among the metrics under ``prefix``, the headline first."""
    ranks = {
        name: (kind, int(match[1] or 0))
        for name in names
        for kind, pattern in enumerate(_ACCURACIES)
        if (match := re.fullmatch(re.escape(prefix) + pattern, name))
    }
    return sorted(ranks, key=ranks.__getitem__)


def headline(names: Iterable[str], prefix: str = "test/") -> str | None:
    return next(iter(accuracies(names, prefix)), None)
