"""A network, its preprocessing and the enrolled names, in one file."""

import os
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from datamodules.atomic import locked
from datamodules.errors import InputError, printable, require
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording, Size, assume_sensor, extent
from datamodules.preprocessing import Preprocessing
from kinespike import checkpoints
from kinespike.models import build_model, model_state
from kinespike.recognition import storage
from kinespike.recognition.gallery import Enrolled, Gallery
from kinespike.recognition.motion import shows_motion
from kinespike.settings.trust import Trust
from lightning_modules.calibration import Calibration
from lightning_modules.readouts import ClassReadout

Clip = Recording | str | Path


class Match(NamedTuple):
    """``label`` is None for unknown. ``score`` runs from -1 to 1, and is -1 if nothing moves."""

    label: str | None
    score: float


class _FileState(NamedTuple):
    """What a file held when a recogniser last loaded or saved it."""

    entries: dict[str, Enrolled]
    threshold: float | None


class Recognizer:
    """Names gestures or people from a few examples of each. It runs on the CPU.

    Attributes:
        read_options: For files that leave something unsaid; those of training at first.
            A change to them is never saved.
    """

    def __init__(self, saved: dict[str, Any], trust: str | Iterable[str] = ()) -> None:
        trusted = Trust.of(trust)
        trusted.check(saved["preprocessing"])
        self._saved = saved
        self._model = build_model(saved["model"], trusted)
        self._calibration = Calibration(**saved["calibration"])
        self._gallery = Gallery(storage.unpack_names(saved))
        self._files: dict[str, _FileState] = {}
        self.preprocessing = Preprocessing.from_dict(saved["preprocessing"])
        self.time_bins: int = saved["time_bins"]
        self.read_options = ReadOptions(**saved["read_options"])
        self.threshold = saved["threshold"]

    @classmethod
    def from_checkpoint(cls, path: str | Path, trust: str | Iterable[str] = ()) -> Self:
        """A recogniser that knows no names yet. ``trust`` names packages whose code may run."""
        checkpoint = checkpoints.read_checkpoint(path)
        own = checkpoint[checkpoints.KEY]
        require(
            "calibration" in own,
            f"{path} has no threshold for unknown input; "
            "use best.ckpt of a run of fit that has finished",
        )
        return cls(
            {
                "format_version": storage.FORMAT_VERSION,
                "model": model_state(checkpoint),
                **{name: own[name] for name in storage.FROM_TRAINING},
                "threshold": None,
                **storage.pack_names([]),
            },
            trust,
        )

    @classmethod
    def load(cls, path: str | Path, trust: str | Iterable[str] = ()) -> Self:
        recognizer = cls(storage.read(path), trust)
        recognizer._remember(path)
        return recognizer

    def save(self, path: str | Path) -> None:
        """Over a file that it loaded or saved before, it keeps what others have changed since."""
        with locked(Path(path)) as real:
            if str(real) in self._files and real.exists():
                self._take_changes(path, self._files[str(real)])
            names = storage.pack_names(self._gallery.entries.values())
            checkpoints.save(self._saved | names | {"threshold": self.threshold}, Path(path))
        self._remember(path)

    def embeds_like(self, other: "Recognizer") -> bool:
        """Whether both have the same network and preprocessing."""
        return storage.embed_alike(self._saved, other._saved)

    @property
    def names(self) -> list[str]:
        return list(self._gallery.entries)

    @property
    def threshold(self) -> float | None:
        """The least score of a known name. None uses the one calibrated in training."""
        return self._threshold

    @threshold.setter
    def threshold(self, score: float | None) -> None:
        require(
            score is None or -1 <= score <= 1, f"the threshold must be from -1 to 1, not {score}"
        )
        self._threshold = None if score is None else float(score)

    @property
    def sensor_size(self) -> Size:
        assert self.preprocessing.sensor_size is not None  # training fixed it
        return self.preprocessing.sensor_size

    @property
    def typical_span_us(self) -> int:
        """How long the enrolled examples are."""
        self._require_names()
        return statistics.median_low(
            span for entry in self._gallery.entries.values() for span in entry.spans_us
        )

    def enroll(self, name: str, clips: Iterable[Clip]) -> None:
        """Add a name, from one to five recordings or more."""
        self._gallery.require_new(name)
        embeddings, spans = [], []
        for clip in [clips] if isinstance(clips, Clip) else clips:
            recording = self._read(clip)
            embedding = self._embed(recording)
            if embedding is None:
                what = f"an example of {name}" if isinstance(clip, Recording) else clip
                raise InputError(f"{printable(what)}: it shows no motion, so it cannot be enrolled")
            embeddings.append(embedding)
            spans.append(recording.span_us)
        require(embeddings, f"{name!r} has no examples")
        self._gallery.add(Enrolled.of(name, torch.stack(embeddings), spans))

    def remove(self, name: str) -> None:
        self._gallery.remove(name)

    def recognize(self, clip: Clip) -> Match:
        self._require_names()
        embedding = self._embed(self._read(clip))
        if embedding is None:
            return Match(None, -1.0)
        by_angle = isinstance(self._model.readout, ClassReadout)
        best = self._gallery.nearest(embedding, by_angle)
        scores, passes = self._calibration.judge(
            embedding[None].float(), best.prototype[None].float(), [best.count]
        )
        score = scores.item()
        is_known = passes.item() if self.threshold is None else score >= self.threshold
        return Match(best.name if is_known else None, score)

    def assumed_sensor(self, used: Size) -> Size:
        """For a file that states none: training's sensor, if the ``used`` extent fits on it."""
        width, height = self._saved["camera_sensor"] or self.sensor_size
        return assume_sensor(used, (width, height))

    def _require_names(self) -> None:
        require(self._gallery.entries, "the recogniser knows no names yet; enroll some first")

    def _remember(self, path: str | Path) -> None:
        state = _FileState(dict(self._gallery.entries), self.threshold)
        self._files[os.path.realpath(path)] = state

    def _take_changes(self, path: str | Path, before: _FileState) -> None:
        """Lay our changes since ``before`` over what the file holds now."""
        current = storage.read(path)
        gallery = Gallery(storage.unpack_names(current))
        try:
            require(storage.embed_alike(self._saved, current), "it now holds another network")
            gallery.take_changes(before.entries, self._gallery.entries)
        except InputError as error:
            raise InputError(
                f"{printable(path)} was changed meanwhile, and is not overwritten: {error}"
            ) from None
        self._gallery = gallery
        if self.threshold == before.threshold:
            self.threshold = current["threshold"]

    def _read(self, clip: Clip) -> Recording:
        if not isinstance(clip, Recording):
            clip = read_recording(clip, self.read_options)
        if clip.sensor_is_stated:
            return clip
        return Recording(clip.events, self.assumed_sensor(extent(clip.events)), clip.span_us)

    @torch.inference_mode()
    def _embed(self, recording: Recording) -> Tensor | None:
        window = self.preprocessing.select(recording)
        if not shows_motion(window):
            return None
        frames = self.preprocessing.frames(self.preprocessing.clean(window), self.time_bins)
        embedding = self._model.embed(torch.from_numpy(frames)[None])[0]
        return embedding if embedding.any() else None
