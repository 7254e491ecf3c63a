"""The transforms that a user lists. They run seeded, and nothing that they give goes unchecked."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from datamodules import parts, transforms
from datamodules.errors import InputError, require
from datamodules.events.recording import EVENT, Array, Recording
from datamodules.pipeline import outcome
from datamodules.pipeline.chance import with_generators
from datamodules.pipeline.steps import BIN_COUNTS, Clip, Context, TransformStep, fillable, is_ours

_COMPOSERS = "tonic.transforms.Compose", parts.class_path(transforms.Compose)
# Some of tonic's transforms write -1 for OFF.
_SIGNED_EVENT = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "i1")])
_ON_FRAMES = transforms.FrameDifference, transforms.RootCounts


@dataclass(frozen=True)
class ListedStep(TransformStep):
    """Each clip gets a new transform, or a copy of ``instance``: some of tonic's keep state."""

    instance: Any = None

    @property
    def makes_frames(self) -> bool:
        return any(name in fillable(self.kind) for name in BIN_COUNTS)

    @property
    def takes_frames(self) -> bool:
        return issubclass(self.kind, _ON_FRAMES)

    def transform(self, known: dict[str, Any]) -> Any:
        if self.instance is None:
            return with_generators(super().transform(known), known["rng"])
        fresh = with_generators(self.instance, known["rng"])
        for name in fillable(self.kind):
            if getattr(fresh, name, "not kept") is None:
                object.__setattr__(fresh, name, known[name])
        return fresh

    def __call__(self, clip: Clip, context: Context) -> Clip:
        try:
            return self._apply(clip, context)
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            if not isinstance(error, InputError):
                cause = f"it failed with {type(error).__name__}({cause})"
            raise InputError(f"the transform {self.kind.__name__}: {cause}") from error

    def _apply(self, clip: Clip, context: Context) -> Clip:
        known = context.arguments(clip)
        self._check_stated(known)
        data = _own_copy(clip, EVENT if is_ours(self.kind) else _SIGNED_EVENT)
        with context.chance.seeded(self.name, data) as rng:
            transform = self.transform(known | {"rng": rng})
            # As in tonic's Compose, since most of its transforms fail on no events.
            result = transform(data) if len(data) or is_ours(self.kind) else data
        if self.makes_frames or not isinstance(clip, Recording):
            return outcome.frames(result)
        return outcome.recording(transform, clip, result, context.channels)

    def _check_stated(self, known: dict[str, Any]) -> None:
        """A wrong value of these would give wrong frames and no error."""
        width, height, _ = known["sensor_size"]
        sensor = self.arguments.get("sensor_size")
        require(
            sensor is None or tuple(sensor[:2]) == (width, height),
            f"its sensor_size is {sensor}, but the sensor is {width}x{height} at this step; "
            "leave sensor_size out",
        )
        for name in (*BIN_COUNTS, "channels"):
            if self.makes_frames and name in fillable(self.kind):
                require(
                    self.arguments.get(name, known[name]) == known[name],
                    f"its {name} is {self.arguments.get(name)}, but {known[name]} are needed; "
                    f"leave {name} out",
                )


def flattened(given: Any) -> Iterator[Any]:
    """Each transform as a spec or as the object that was given, with any Compose taken apart."""
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, str | dict):
            spec = parts.as_spec(each)
            if parts.class_path(_class_of(spec)) in _COMPOSERS:
                yield from flattened(spec["init_args"].get("transforms", []))
            else:
                yield spec
        elif parts.class_path(type(each)) in _COMPOSERS:
            yield from flattened(list(each.transforms))
        else:
            yield each


def spec_of(transform: Any) -> parts.Spec:
    if isinstance(transform, dict):
        return parts.as_spec(transform)
    return parts.describe(with_generators(transform, None))


def listed_steps(given: Sequence[Any], taken: Collection[str] = ()) -> list[ListedStep]:
    """Steps for `flattened` transforms, each under a name of its own, such as ``drop_event``."""
    steps, names = [], set(taken)
    for step in map(_step, given):
        name, count = step.name, 1
        while name in names:
            count += 1
            name = f"{step.name}_{count}"
        names.add(name)
        steps.append(replace(step, name=name))
    return steps


def _step(transform: Any) -> ListedStep:
    instance = None
    kind: type
    if isinstance(transform, dict):
        kind, stated = _class_of(transform), transform["init_args"]
        left_out = [name for name in fillable(kind) if stated.get(name) is None]
        arguments = parts.checked_arguments(transform, left_out)
    elif isinstance(transform, type):
        kind, arguments = transform, {}
    elif isinstance(transform, functools.partial) and isinstance(transform.func, type):
        kind, arguments = transform.func, transform.keywords
    else:
        require(callable(transform), f"{transform!r} is not a transform: it cannot be called")
        kind, instance = type(transform), transform
        arguments = _held(transform, kind)
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()
    return ListedStep(name, kind, arguments, instance)


def _held(transform: Any, kind: type) -> dict[str, Any]:
    """What an object holds of the arguments that could have been filled in."""
    held = {name: getattr(transform, name, None) for name in fillable(kind)}
    return {name: value for name, value in held.items() if value is not None}


def _class_of(spec: parts.Spec) -> type:
    kind: type = parts.locate(spec["class_path"])
    require(
        isinstance(kind, type) and "__call__" in dir(kind),
        f"{spec['class_path']} is not a transform: a class whose objects can be called",
    )
    return kind


def _own_copy(clip: Clip, event: np.dtype[Any]) -> Array:
    """A transform may change its input."""
    if not isinstance(clip, Recording):
        return np.array(clip)
    events: Array = np.empty(len(clip.events), event)
    for name in "txyp":
        events[name] = clip.events[name]
    return events
