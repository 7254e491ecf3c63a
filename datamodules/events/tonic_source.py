"""Clips that one of tonic's dataset classes reads."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from datamodules import parts
from datamodules.errors import InputError, printable, require
from datamodules.events.recording import MAX_SENSOR_SIDE, Recording, extent
from datamodules.pipeline.outcome import has_events, whole_events

NOT_A_CAMERA = "it is not from a 2D event camera: its clips are not events with t, x, y and p"


@dataclass(frozen=True)
class TonicSplit:
    """How to open a dataset, or one split of it, in any process.

    Attributes:
        spec: The class and its arguments, as JSON.
        listing: New each time, so that no process goes by a list of files from before.
    """

    spec: str
    root: Path
    listing: str = field(default_factory=lambda: uuid.uuid4().hex)

    def open(self) -> Any:
        """Whatever files are there. Nothing is downloaded or unpacked."""
        return _opened(self)

    def fetch(self) -> None:
        """Let tonic download and unpack what it misses."""
        kind, arguments = self.call()
        with explaining(f"{kind.__name__} could not be fetched into {self.root}"):
            kind(str(self.root), **arguments)

    def call(self) -> tuple[Any, dict[str, Any]]:
        spec = json.loads(self.spec)
        return parts.locate(spec["class_path"]), parts.checked_arguments(spec, ["save_to"])


@dataclass(frozen=True)
class TonicSource:
    """``path`` is the clip's file or, where the dataset names none, the dataset's folder."""

    split: TonicSplit
    index: int
    path: Path
    place: str = ""  # which clip of the folder it is

    @property
    def name(self) -> str:
        return f"{printable(self.path)} {self.place}".strip()

    def part(self) -> str:
        return self.place or "whole"

    def settings(self) -> str:
        return self.split.spec

    def read(self) -> Recording:
        dataset = self.split.open()
        with explaining(self.name):
            require(
                self.place or Path(dataset.data[self.index]) == self.path,
                "the dataset's files changed while it was being prepared",
            )
            events = dataset[self.index][0]
            if isinstance(events, np.ndarray) and events.ndim == 2:
                events = unstructured_to_structured(events, names=list(dataset.ordering))
            require(has_events(events), NOT_A_CAMERA)
            stated = getattr(dataset, "sensor_size", None)
            if stated is None:
                events = whole_events(events, (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE))
                return Recording.of(events, extent(events), sensor_is_stated=False)
            sensor = int(stated[0]), int(stated[1])
            return Recording.of(whole_events(events, sensor), sensor)


@contextmanager
def explaining(subject: str) -> Iterator[None]:
    """Whatever goes wrong in a dataset's own code, as one line. Some of tonic's call ``exit``."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, InputError) else repr(error)
        raise InputError(f"{subject}: {' '.join(cause.split())[:300]}") from error


@lru_cache(maxsize=4)
def _opened(split: TonicSplit) -> Any:
    """tonic's constructors download unless both the archive and all of its files are there."""

    def refuse() -> NoReturn:
        raise InputError("it is not there")

    kind, arguments = split.call()
    dataset = kind.__new__(kind)
    dataset._check_exists, dataset.download = lambda: True, refuse
    advice = "--data.download true fetches it"
    with explaining(f"{kind.__name__} cannot be opened in {split.root} ({advice})"):
        dataset.__init__(str(split.root), **arguments)
    return dataset
