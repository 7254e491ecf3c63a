"""What is known of each clip, and figures by condition and view."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from datamodules.batches import NONE, Clips
from lightning_modules.scoring.collecting import Rows

GroupNames = Mapping[str, Sequence[str]]
ANY_CONDITION = "all"


def facts_of(clips: Clips) -> Rows:
    """All that scoring needs to know of a batch, besides what was made of its frames."""
    unknown = torch.full_like(clips.labels, NONE)
    groups = {name: clips.groups.get(name, unknown) for name in ("person", "condition", "view")}
    return {"labels": clips.labels, "gallery": clips.gallery, **groups}


def members(
    rows: Rows, names: GroupNames, group: str, among: Tensor
) -> Iterator[tuple[str, Tensor]]:
    """Each value of a group that occurs ``among`` the clips, with a mask of those that have it."""
    for position in rows[group][among].unique().tolist() if group in names else ():
        if position != NONE:
            yield names[group][position], among & (rows[group] == position)


def conditions(rows: Rows, names: GroupNames, among: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Data that knows views and no conditions has one condition."""
    if "condition" in names:
        yield from members(rows, names, "condition", among)
    elif "view" in names:
        yield ANY_CONDITION, among


def by_condition_and_view(
    metric: str, measure: Callable[[Tensor], float], rows: Rows, names: GroupNames, among: Tensor
) -> dict[str, float]:
    """``measure`` of each mask of clips, as in ``acc_nm_090``.

    A condition's figure is the mean over its views, as in Table II of Tao et al.
    """
    metrics = {}
    for condition, worn in conditions(rows, names, among):
        by_view = {view: measure(seen) for view, seen in members(rows, names, "view", worn)}
        mean = sum(by_view.values()) / len(by_view) if by_view else measure(worn)
        metrics[f"{metric}_{condition}"] = mean
        metrics |= {f"{metric}_{condition}_{view}": value for view, value in by_view.items()}
    return metrics
