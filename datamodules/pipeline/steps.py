"""The steps of a preprocessing, and the loop that runs them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Any

from datamodules import transforms
from datamodules.events.recording import Array, Recording, Size
from datamodules.parts import signature
from datamodules.pipeline.chance import Chance
from datamodules.transforms.density import filtered
from datamodules.transforms.zoom import around_person

FRAMINGS = (
    transforms.FitToBody,
    transforms.BodyAndScene,
    transforms.FollowWalker,
    transforms.FitToWalker,
)
DENSITY_FILTERS = transforms.SpatialDensityFilter, transforms.TemporalDensityFilter
BIN_COUNTS = "time_bins", "n_time_bins"  # a transform with such an argument makes frames

# Arguments that are filled in when they are left out: always, if they have no default of their
# own, and in our own transforms alone, since the names could mean anything in others.
_ALWAYS = {"sensor_size", *BIN_COUNTS}
_IF_NO_DEFAULT = {"span_us", "frame_size", "rng"}
_IN_OURS = {"channels", "radii", "angles", "radius_step"}

Clip = Recording | Array  # events, and from the binning on, frames


@dataclass(frozen=True)
class Context:
    """What steps may need to know besides the clip. ``channels`` is how many values p takes."""

    frame_size: Size
    channels: int = 2
    time_bins: int | None = None
    chance: Chance = field(default_factory=Chance)

    def arguments(self, clip: Clip) -> dict[str, Any]:
        angles, radii = self.frame_size
        sensor = clip.sensor_size if isinstance(clip, Recording) else clip.shape[:1:-1]
        return {
            "sensor_size": (*sensor, self.channels),
            "span_us": getattr(clip, "span_us", None),
            "frame_size": self.frame_size,
            "channels": self.channels,
            "rng": None,
            **dict.fromkeys(BIN_COUNTS, self.time_bins),
            "angles": angles,
            "radii": radii,
            # A row is a pixel, as in the paper, unless the rows would not span an upright person.
            "radius_step": max(1.0, min(sensor) / (2 * radii)),
        }


@dataclass(frozen=True)
class Step(ABC):
    name: str

    @abstractmethod
    def __call__(self, clip: Any, context: Context) -> Clip: ...


@dataclass(frozen=True)
class TransformStep(Step):
    """One of our transforms, made anew for each clip from these and the context's arguments."""

    kind: type
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def transform(self, known: dict[str, Any]) -> Any:
        filled = {name: known[name] for name in fillable(self.kind)}
        return self.kind(**(filled | dict(self.arguments)))

    def __call__(self, clip: Clip, context: Context) -> Clip:
        transform = self.transform(context.arguments(clip))
        if not isinstance(clip, Recording):
            return transform(clip)
        result = transform(clip.events)
        return result if result.dtype.names is None else after_ours(transform, clip, result)


@dataclass(frozen=True)
class SensorStep(Step):
    """Resampling to ``target``; with ``zoom``, of the part of the sensor that the person is in."""

    target: Size
    zoom: bool
    keep_path: bool

    def __call__(self, clip: Recording, context: Context) -> Recording:
        target = self.target
        if clip.sensor_size == target:
            return clip
        if self.zoom:
            clip, target = around_person(clip, target, self.keep_path)
        events = transforms.Resample(clip.sensor_size, target)(clip.events)
        return replace(clip, events=events, sensor_size=target)


def run(steps: Iterable[Step], clip: Any, context: Context) -> Any:
    for are_filters, group in groupby(steps, _is_density_filter):
        if are_filters:
            clip = _filtered_at_once(group, clip, context)
        else:
            for step in group:
                clip = step(clip, context)
    return clip


def after_ours(transform: Any, before: Recording, events: Array) -> Recording:
    """The events that one of our transforms gave, with the sensor and the span that they have."""
    sensor, span_us = before.sensor_size, before.span_us
    if isinstance(transform, FRAMINGS):
        sensor = transform.frame_size
    elif isinstance(transform, transforms.Resample):
        sensor = transform.target_size[0], transform.target_size[1]
    elif isinstance(transform, transforms.Window):
        span_us = transform.span_us
    elif isinstance(transform, transforms.EqualEvents):
        span_us = max(1, len(events))
    return replace(before, events=events, sensor_size=sensor, span_us=span_us)


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith(f"{transforms.__name__}.")


@cache
def fillable(kind: type) -> Collection[str]:
    """The arguments of a transform that a step can fill in."""
    names: set[str] = set()
    if kind.__module__ in ("builtins", "functools"):  # a plain function
        return names
    for name, parameter in signature(kind).parameters.items():
        has_default = parameter.default is not None and parameter.default is not parameter.empty
        if (
            name in _ALWAYS
            or (name in _IF_NO_DEFAULT and not has_default)
            or (name in _IN_OURS and is_ours(kind))
        ):
            names.add(name)
    if issubclass(kind, transforms.Window):
        names.discard("span_us")  # its own length, not the clip's
    return frozenset(names)


def _is_density_filter(step: Step) -> bool:
    return type(step) is TransformStep and step.kind in DENSITY_FILTERS


def _filtered_at_once(filters: Iterable[Any], clip: Recording, context: Context) -> Recording:
    """Density filters in a row share one pass over the events."""
    rules = [step.transform(context.arguments(clip)).rule for step in filters]
    return replace(clip, events=filtered(clip.events, clip.sensor_size, rules))
