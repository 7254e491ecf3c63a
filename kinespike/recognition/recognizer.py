"""A network, its preprocessing and the enrolled names, in one file."""

import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from datamodules.errors import InputError, listed, require
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording, Size, extent
from datamodules.preprocessing import Preprocessing
from kinespike import checkpoints
from kinespike.models import build_model, model_state
from kinespike.recognition.matching import Calibration, nearest
from kinespike.recognition.motion import shows_motion
from lightning_modules.prototypes import PrototypeModule

FORMAT_VERSION = 1

Clip = Recording | str | Path


class Match(NamedTuple):
    """``label`` is None for unknown. ``score`` runs from -1 to 1, and is -1 if nothing moves."""

    label: str | None
    score: float


@dataclass(frozen=True)
class Examples:
    embeddings: Tensor
    spans_us: list[int]


class Recognizer:
    """Names gestures or people from a few examples of each. It runs on the CPU.

    Attributes:
        read_options: For files that leave something unsaid; at first those of training.
        threshold: The least score of a known name. None uses the one calibrated in training.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        self._saved = saved
        self._model = build_model(saved["model"])
        self._calibration = Calibration(**saved["calibration"])
        self._examples = {
            name: Examples(**examples) for name, examples in saved["examples"].items()
        }
        self.preprocessing = Preprocessing.from_dict(saved["preprocessing"])
        self.time_bins: int = saved["time_bins"]
        self.read_options = ReadOptions(**saved["read_options"])
        self.threshold: float | None = saved["threshold"]

    @classmethod
    def from_checkpoint(cls, path: str | Path) -> Self:
        """A recogniser that knows no names yet."""
        checkpoint = checkpoints.read_checkpoint(path)
        own = checkpoint[checkpoints.KEY]
        require(
            "calibration" in own,
            f"{path} has no threshold for unknown input; "
            "use best.ckpt of a run of fit that has finished",
        )
        return cls(
            {
                "format_version": FORMAT_VERSION,
                "model": model_state(checkpoint),
                **{name: own[name] for name in ("calibration", "preprocessing", "time_bins")},
                "read_options": own["config"]["data"]["init_args"].get("reader", {}),
                "threshold": None,
                "examples": {},
            }
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        saved = checkpoints.load(path, "recogniser")
        require(
            isinstance(saved, dict) and "examples" in saved,
            f"{path} is not a kinespike recogniser; enroll makes one from a checkpoint",
        )
        require(
            saved["format_version"] <= FORMAT_VERSION,
            f"{path} has format version {saved['format_version']}, which needs a newer kinespike",
        )
        return cls(saved)

    def save(self, path: str | Path) -> None:
        examples = {name: asdict(own) for name, own in self._examples.items()}
        changes = {
            "examples": examples,
            "read_options": asdict(self.read_options),
            "threshold": self.threshold,
        }
        checkpoints.save(self._saved | changes, Path(path))

    @property
    def names(self) -> list[str]:
        return list(self._examples)

    @property
    def sensor_size(self) -> Size:
        assert self.preprocessing.sensor_size is not None  # training fixed it
        return self.preprocessing.sensor_size

    @property
    def typical_span_us(self) -> int:
        """How long the enrolled examples are."""
        require(self._examples, "the recogniser knows no names yet; enroll some first")
        return statistics.median_low(
            span for examples in self._examples.values() for span in examples.spans_us
        )

    def enroll(self, name: str, clips: Iterable[Clip]) -> None:
        """Add a name, from one to five recordings or more."""
        require(
            name not in self._examples,
            f"{name!r} is enrolled already; remove it first to replace it",
        )
        embeddings, spans = [], []
        for clip in [clips] if isinstance(clips, Clip) else clips:
            recording = self._read(clip)
            embedding = self._embed(recording)
            if embedding is None:
                raise InputError(
                    f"{'an example of ' + name if isinstance(clip, Recording) else clip}: "
                    "it shows no motion, so it cannot be enrolled"
                )
            embeddings.append(embedding)
            spans.append(recording.span_us)
        require(embeddings, f"{name!r} has no examples")
        self._examples[name] = Examples(torch.stack(embeddings), spans)

    def remove(self, name: str) -> None:
        require(
            name in self._examples, f"{name!r} is not enrolled; these are: {listed(self.names, 20)}"
        )
        del self._examples[name]

    def recognize(self, clip: Clip) -> Match:
        require(self._examples, "the recogniser knows no names yet; enroll some first")
        embedding = self._embed(self._read(clip))
        if embedding is None:
            return Match(None, -1.0)
        prototypes = torch.stack(
            [examples.embeddings.mean(0) for examples in self._examples.values()]
        )
        best = nearest(embedding, prototypes, by_angle=not isinstance(self._model, PrototypeModule))
        name, score = self.names[best], self._calibration.score(embedding, prototypes[best]).item()
        if self.threshold is not None:
            return Match(name if score >= self.threshold else None, score)
        is_close = score >= self._calibration.threshold(len(self._examples[name].embeddings))
        is_known = is_close and self._calibration.is_alike(embedding, prototypes[best])
        return Match(name if is_known else None, score)

    def assumed_sensor(self, used: Size, inferred: Size) -> Size:
        """For a file that states none: training's sensor, if the ``used`` extent fits on it."""
        return (
            self.sensor_size
            if used[0] <= self.sensor_size[0] and used[1] <= self.sensor_size[1]
            else inferred
        )

    def _read(self, clip: Clip) -> Recording:
        if not isinstance(clip, Recording):
            clip = read_recording(clip, self.read_options)
        if clip.sensor_is_stated:
            return clip
        return Recording(
            clip.events, self.assumed_sensor(extent(clip.events), clip.sensor_size), clip.span_us
        )

    @torch.inference_mode()
    def _embed(self, recording: Recording) -> Tensor | None:
        window = self.preprocessing.select(recording)
        if not shows_motion(window):
            return None
        frames = self.preprocessing.frames(self.preprocessing.clean(window), self.time_bins)
        embedding = self._model.embed(torch.from_numpy(frames)[None])[0]
        return embedding if embedding.any() else None
