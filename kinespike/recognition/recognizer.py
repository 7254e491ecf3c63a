"""A network, its preprocessing and the enrolled names, in one file."""

import os
import statistics
from collections.abc import Iterable
from functools import cached_property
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
from kinespike import checkpoints, starters
from kinespike.models import build_model, model_state
from kinespike.recognition import storage
from kinespike.recognition.gallery import IGNORED, Enrolled, Gallery
from kinespike.recognition.motion import shows_motion
from kinespike.settings.trust import Trust
from lightning_modules.matching import Enrolment
from lightning_modules.matching.strangers import answers, saved_judge

Clip = Recording | str | Path


class Match(NamedTuple):
    """``label`` is None for unknown. ``score`` runs from -1 to 1, and is -1 if nothing moves."""

    label: str | None
    score: float


class Verdict(NamedTuple):
    """The nearest name, or None for a negative example, and the score that it would need."""

    name: str | None
    score: float
    least_score: float

    @property
    def match(self) -> Match:
        return Match(self.name if self.score >= self.least_score else None, self.score)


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
        self._judge = saved_judge(saved["calibration"])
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
    def starter(cls, name: str) -> Self:
        """One that knows no names yet, with our weights for "gestures" or for "walkers"."""
        return cls.from_checkpoint(starters.file_of(name))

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
        return self._gallery.names

    @property
    def threshold(self) -> float | None:
        """The least score of a known name. None works it out from the enrolled examples."""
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
            span for name in self.names for span in self._gallery.entries[name].spans_us
        )

    def enroll(self, name: str, clips: Iterable[Clip]) -> None:
        """Add a name, from one to five recordings or more."""
        self._gallery.require_new(name)
        embeddings, spans = self._embed_examples(clips, repr(name))
        rows = self._model.readout.matching.kept(embeddings)
        self._gallery.add(Enrolled(printable(name), rows.half(), spans))
        self._changed()

    def ignore(self, clips: Iterable[Clip]) -> None:
        """Add negative examples: whatever is nearer to one of them than to a name is unknown."""
        embeddings, spans = self._embed_examples(clips, "what to ignore")
        self._gallery.add(Enrolled(IGNORED, embeddings.half(), spans))
        self._changed()

    def remove(self, name: str) -> None:
        self._gallery.remove(name)
        self._changed()

    def recognize(self, clip: Clip) -> Match:
        return self.judge(self._read(clip)).match

    def judge(self, recording: Recording) -> Verdict:
        """For a recording of one person."""
        self._require_names()
        embedding = self._embed(recording)
        if embedding is None:
            return Verdict(None, -1.0, 1.0)
        names, enrolment = self._enrolment
        best, score, least = (
            each.item() for each in answers(self._judge, enrolment, embedding[None])
        )
        return Verdict(names[int(best)], score, least if self.threshold is None else self.threshold)

    @cached_property
    def _enrolment(self) -> tuple[list[str | None], Enrolment]:
        """Negative examples have nothing in common, so each stands alone, after the names."""
        entries = [self._gallery.entries[name] for name in self.names]
        ignored = self._gallery.entries.get(IGNORED)
        negatives = ignored.rows.split(1) if ignored else ()
        kept = [*(entry.rows for entry in entries), *negatives]
        counts = [entry.count for entry in entries] + [1] * len(negatives)
        enrolment = Enrolment(self._model.readout.matching, kept, counts, self._judge.centre)
        return [*self.names, *[None] * len(negatives)], enrolment

    def _changed(self) -> None:
        vars(self).pop("_enrolment", None)

    def _embed_examples(self, clips: Iterable[Clip], of: str) -> tuple[Tensor, list[int]]:
        embeddings, spans = [], []
        for clip in [clips] if isinstance(clips, Clip) else clips:
            recording = self._read(clip)
            embedding = self._embed(recording)
            if embedding is None:
                what = f"an example of {of}" if isinstance(clip, Recording) else clip
                raise InputError(f"{printable(what)}: it shows no motion, so it cannot be enrolled")
            embeddings.append(embedding)
            spans.append(recording.span_us)
        require(embeddings, f"{of} has no examples")
        return torch.stack(embeddings), spans

    def assumed_sensor(self, used: Size) -> Size:
        """For a file that states none: training's sensor, if the ``used`` extent fits on it."""
        width, height = self._saved["camera_sensor"] or self.sensor_size
        return assume_sensor(used, (width, height))

    def _require_names(self) -> None:
        require(self.names, "the recogniser knows no names yet; enroll some first")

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
        self._changed()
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
