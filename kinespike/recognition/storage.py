"""The recogniser's file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

from datamodules.errors import printable, require
from datamodules.events.recording import MAX_SENSOR_SIDE
from kinespike import checkpoints
from kinespike.recognition.gallery import Enrolled
from kinespike.runs import migration

FORMAT_VERSION = 3
FROM_TRAINING = "calibration", "preprocessing", "time_bins", "read_options", "camera_sensor"

Saved = dict[str, Any]


def read(path: str | Path) -> Saved:
    """A recogniser of any version, in today's format."""
    saved = checkpoints.load(path, "recogniser")
    require(
        isinstance(saved, dict) and {"format_version", "calibration"} <= saved.keys(),
        f"{printable(path)} is not a kinespike recogniser; enroll makes one from a checkpoint",
    )
    version = saved["format_version"]
    require(
        version <= FORMAT_VERSION,
        f"{printable(path)} has format version {version}, which needs a newer kinespike",
    )
    for upgrade in (_from_version_1, _from_version_2)[version - 1 :]:
        saved = upgrade(saved)
    return saved


def pack_names(entries: Collection[Enrolled]) -> Saved:
    """One new matrix, so that no removed name's row is saved along with the others."""
    rows = [entry.rows for entry in entries]
    templates = [each for entry in entries for each in entry.templates]
    return {
        "names": [entry.name for entry in entries],
        "prototypes": torch.cat(rows) if rows else torch.empty(0, 0).half(),
        "row_counts": [len(own) for own in rows],
        "spans_us": [entry.spans_us for entry in entries],
        "templates": torch.cat(templates) if templates else torch.empty(0, 0).half(),
        "crosses": [entry.crosses for entry in entries],
        "template_ticks": [[len(each) for each in entry.templates] for entry in entries],
    }


def unpack_names(saved: Saved) -> list[Enrolled]:
    rows = saved["prototypes"].split(saved["row_counts"])
    ticks = saved["template_ticks"]
    parts = saved["templates"].split([sum(own) for own in ticks])
    templates = [part.split(own) for part, own in zip(parts, ticks, strict=True)]
    columns = saved["names"], rows, saved["spans_us"], templates, saved["crosses"]
    return [Enrolled(*entry) for entry in zip(*columns, strict=True)]


def embed_alike(one: Saved, other: Saved) -> bool:
    """Whether the prototypes of one mean the same to the other."""
    ours, theirs = one["model"]["weights"], other["model"]["weights"]
    return (
        all(one[name] == other[name] for name in ("preprocessing", "time_bins"))
        and ours.keys() == theirs.keys()
        and all(torch.equal(ours[name], theirs[name]) for name in ours)
    )


def _from_version_1(saved: Saved) -> Saved:
    """It kept each example's embedding, never scaled video, and took any number as a threshold."""
    entries = [
        Enrolled(printable(name), own["embeddings"].mean(0, keepdim=True).half(), own["spans_us"])
        for name, own in saved.pop("examples").items()
    ]
    threshold = saved["threshold"]
    migration.upgrade_preprocessing(saved["preprocessing"])
    return {
        **saved,
        **pack_names(entries),
        "format_version": 2,
        "model": migration.upgrade_recognizer_model(saved["model"], saved["time_bins"]),
        "camera_sensor": None,
        "read_options": {**saved["read_options"], "video_side": MAX_SENSOR_SIDE},
        "threshold": None if threshold is None else max(-1.0, min(1.0, threshold)),
    }


def _from_version_2(saved: Saved) -> Saved:
    """It kept one mean for each name, and no templates."""
    count = len(saved["names"])
    return saved | {
        "format_version": 3,
        "row_counts": [1] * count,
        "templates": torch.empty(0, 0),
        "template_ticks": [[]] * count,
        "crosses": [False] * count,
    }
