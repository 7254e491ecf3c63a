"""A network, its preprocessing and the enrolled names, in one file."""

import math
import os
import statistics
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from datamodules.atomic import locked
from datamodules.errors import InputError, printable, require
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import Array, Recording, Size, assume_sensor, extent
from datamodules.preprocessing import GaitPreprocessing, Preprocessing
from kinespike import checkpoints, starters
from kinespike.models import build_model, model_state
from kinespike.recognition import storage
from kinespike.recognition.detection import Detection, Match, Verdict
from kinespike.recognition.footage import Footage
from kinespike.recognition.gallery import IGNORED, Enrolled, Gallery
from kinespike.recognition.motion import shows_motion
from kinespike.recognition.review import Take, alike, reviewed
from kinespike.recognition.takes import gesture_takes, pieces, walk_takes
from kinespike.settings.trust import Trust
from lightning_modules.matching import Enrolment
from lightning_modules.matching.strangers import Calibration, answers, saved_judge

Clip = Recording | str | Path

MOST_TEMPLATES = 8  # for a name; a stream's time grows with them
DOUBT_ALLOWANCE = 0.05  # of the distance allowed. Company takes a gesture farther from every name


class _Example(NamedTuple):
    take: Take
    embedding: Tensor
    templates: list[Array]
    crosses: bool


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

    def embeds_like(self, other: Recognizer) -> bool:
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

    @property
    def tells_people_apart(self) -> bool:
        """All do but those trained on windows, and those from files of versions 1 and 2."""
        return isinstance(self._judge, Calibration) and self.preprocessing.window_ms is None

    @property
    def templates(self) -> list[Array]:
        """What a stream looks for. Walkers have none."""
        entries = self._gallery.entries.values()
        return [template.numpy() for entry in entries for template in entry.templates]

    def takes(self, clip: Clip) -> list[tuple[int, int]]:
        """The start and end, in microseconds, of each take that `enroll` would find."""
        return self._cuts(Footage(self._read(clip)))

    def enroll(self, name: str, clips: Iterable[Clip]) -> list[Take]:
        """Add a name, from one to five takes or more. A recording may hold several.

        Returns:
            What was found. A part of a recording that is unlike all the other takes is left out.
        """
        self._gallery.require_new(name)
        examples = self._examples(clips, repr(name), self._cuts)
        takes = [example.take for example in examples]
        if isinstance(self._judge, Calibration):
            embeddings = torch.stack([example.embedding for example in examples])
            takes = reviewed(takes, embeddings, self._model.readout.matching, self._judge)
        kept = [each for each, take in zip(examples, takes, strict=True) if take.is_enrolled]
        self._add(printable(name), kept, self._model.readout.matching.kept)
        return takes

    def ignore(self, clips: Iterable[Clip]) -> list[Take]:
        """Add negative examples: whatever is nearer to one of them than to a name is unknown."""

        def cuts(footage: Footage) -> list[tuple[int, int]]:
            takes = self._cuts(footage)
            return pieces(takes, self.typical_span_us) if self.names else takes

        examples = self._examples(clips, "what to ignore", cuts)
        self._add(IGNORED, examples, lambda embeddings: embeddings)
        return [example.take for example in examples]

    def forget_ignored(self) -> None:
        """Remove all negative examples."""
        if IGNORED in self._gallery.entries:
            self.remove(IGNORED)

    def alike(self) -> list[tuple[str, str | None]]:
        """The pairs of names that will be mistaken for each other. None is a negative example."""
        if not (self.names and isinstance(self._judge, Calibration)):
            return []
        names, enrolment = self._enrolment
        rows = [1 if name is None else len(self._gallery.entries[name].rows) for name in names]
        pairs = [(names[one], names[other]) for one, other in alike(enrolment, rows, self._judge)]
        return list(dict.fromkeys((one, other) for one, other in pairs if one is not None))

    def remove(self, name: str) -> None:
        self._gallery.remove(name)
        self._changed()

    def recognize(self, clip: Clip) -> Match:
        """Of several people, the one who is named most surely."""
        people = self.recognize_each(clip)
        return Match(people[0].label, people[0].score) if people else Match(None, -1.0)

    def recognize_each(self, clip: Clip) -> list[Detection]:
        """A detection for each person who moves, the named ones first."""
        self._require_names()
        footage = Footage(self._read(clip))
        found = (
            footage.people(self.judge)
            if self.tells_people_apart
            else [footage.as_one(self.judge(footage.recording))]
        )
        return [detection for detection in found if detection.score > -1]

    def judge(self, recording: Recording, doubt: float = 0, crosses: bool = False) -> Verdict:
        """For a recording of one person.

        Args:
            recording: Their events.
            doubt: Up to 1, how much company has spoilt it.
            crosses: Whether they cross the picture. That is no gesture, unless its examples do.
        """
        self._require_names()
        embedding = self._embed(recording)
        if embedding is None:
            return Verdict(None, -1.0, 1.0)
        names, enrolment = self._enrolment
        best, score, least = (
            each.item() for each in answers(self._judge, enrolment, embedding[None])
        )
        least -= DOUBT_ALLOWANCE * doubt * (1 - least)
        name = names[int(best)]
        if crosses and name and self._spots_gestures and not self._gallery.entries[name].crosses:
            least = math.inf
        return Verdict(name, score, least if self.threshold is None else self.threshold)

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

    @property
    def _spots_gestures(self) -> bool:
        return self.tells_people_apart and not isinstance(self.preprocessing, GaitPreprocessing)

    def _cuts(self, footage: Footage) -> list[tuple[int, int]]:
        if not self.tells_people_apart:
            return [(0, footage.recording.span_us)]
        return footage.takes(gesture_takes if self._spots_gestures else walk_takes)

    def _examples(
        self, clips: Iterable[Clip], of: str, cuts: Callable[[Footage], list[tuple[int, int]]]
    ) -> list[_Example]:
        examples: list[_Example] = []
        for number, clip in enumerate([clips] if isinstance(clips, Clip) else clips):
            footage, before = Footage(self._read(clip)), len(examples)
            for start_us, end_us in cuts(footage):
                part = footage.part(start_us, end_us)
                embedding = self._embed(part.quiet if self.tells_people_apart else part.recording)
                if embedding is not None:
                    templates = part.templates() if self._spots_gestures else []
                    take, crosses = (
                        Take(number, start_us, end_us),
                        self._spots_gestures and part.shows_passer(),
                    )
                    examples.append(_Example(take, embedding, templates, crosses))
            what = f"an example of {of}" if isinstance(clip, Recording) else clip
            require(
                len(examples) > before,
                f"{printable(what)}: it shows no motion, so it cannot be enrolled",
            )
        require(examples, f"{of} has no examples")
        return examples

    def _add(self, name: str, examples: list[_Example], kept: Callable[[Tensor], Tensor]) -> None:
        rows = kept(torch.stack([example.embedding for example in examples])).half()
        spans_us = [example.take.end_us - example.take.start_us for example in examples]
        every = math.ceil(len(examples) / MOST_TEMPLATES)
        templates = (torch.from_numpy(own) for each in examples[::every] for own in each.templates)
        crosses = any(example.crosses for example in examples)
        self._gallery.add(Enrolled(name, rows, spans_us, tuple(templates), crosses))
        self._changed()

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
