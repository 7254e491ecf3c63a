"""Each method's way from a recording to frames. Checkpoints and recognisers store these."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from datamodules import transforms
from datamodules.errors import require, require_positive
from datamodules.events.raw import check_sensor
from datamodules.events.recording import Array, Recording, Size, make_events
from datamodules.pipeline.chance import Chance
from datamodules.pipeline.listed import ListedStep, flattened, listed_steps, spec_of
from datamodules.pipeline.steps import (
    BIN_COUNTS,
    FRAMINGS,
    Context,
    SensorStep,
    Step,
    TransformStep,
    is_ours,
    run,
)
from datamodules.transforms.directions import DIRECTIONS
from datamodules.transforms.framing import walker_height

CENTRE = 0.5
TALL_SHARE, HEADROOM = 0.9, 1.3


def commonest(sensors: Iterable[Size]) -> Size:
    return Counter(sensors).most_common(1)[0][0]


class Steps(NamedTuple):
    """What follows the choice of a window and a sensor. ``binning`` starts with making frames."""

    cleaning: list[TransformStep]
    binning: list[TransformStep]


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """An ordered list of transforms. The switches are short names for ours.

    Args:
        sensor_size: Recordings are resampled to this width and height. By default, to those of
            most training recordings.
        frame_size: The width and height of the network's input.
        window_ms: The length of the window, random in training and central in testing.
            By default the whole clip.
        equal_events: Give each bin as many events, not as much time, so pauses and pace drop out.
        root_counts: Give the network the square roots of counts that are scaled to a mean of one.
        zoom_to_person: Where the frame follows the person, crop a larger sensor to a small one.
    """

    SWITCHES: ClassVar[tuple[str, ...]] = ()
    # Settings that do something only while a switch is on.
    NEEDS: ClassVar[dict[str, str]] = {}
    FITTED: ClassVar[tuple[str, ...]] = ("sensor_size",)

    sensor_size: tuple[int, int] | None = None
    frame_size: tuple[int, int] = (64, 64)
    window_ms: float | None = None
    equal_events: bool = False
    root_counts: bool = False
    zoom_to_person: bool = True
    _listed: tuple[Any, ...] = field(default=(), hash=False)  # see `with_transforms`

    def __post_init__(self) -> None:
        # YAML and checkpoints give lists.
        object.__setattr__(self, "frame_size", tuple(self.frame_size))
        require(min(self.frame_size) > 0, "--data.preprocessing.frame_size must be above 0")
        if self.sensor_size is not None:
            object.__setattr__(self, "sensor_size", tuple(self.sensor_size))
            check_sensor(self.sensor_size)
        require(
            self.window_ms is None or self.window_ms >= 0.001,
            "--data.preprocessing.window_ms must be above 0, or null",
        )
        for name, switch in self.NEEDS.items():
            require(
                getattr(self, switch) or getattr(self, name) == getattr(type(self), name),
                f"--data.preprocessing.{name} does nothing without --data.preprocessing.{switch}",
            )

    def __call__(self, recording: Recording, time_bins: int) -> Array:
        """The ``[T, C, H, W]`` frames that testing uses."""
        return self.frames(self.clean(self.select(recording)), time_bins)

    def select(self, recording: Recording, position: float = CENTRE) -> Recording:
        """The window, on the sensor that the network knows."""
        return self.run(self.selection(position), recording)

    def clean(self, recording: Recording, chance: Chance | None = None) -> Recording:
        """All that is done to a selected recording's events, whatever the number of bins."""
        return self.run(self.steps.cleaning, recording, chance)

    def frames(self, recording: Recording, time_bins: int, chance: Chance | None = None) -> Array:
        """Bin a selected, clean recording."""
        binning = self.steps.binning
        if not len(recording.events) and not is_ours(binning[0].kind):
            return np.zeros((time_bins, *self.frame_shape), np.float32)
        context = Context(self.frame_size, self._polarities, time_bins, chance or Chance())
        frames: Array = run(binning, recording, context)
        if listed := [step for step in binning if isinstance(step, ListedStep)]:
            require(
                frames.shape == (time_bins, *self.frame_shape),
                f"the transform {listed[-1].kind.__name__} gives frames of shape {frames.shape}, "
                f"but --data.time_bins and --data.preprocessing.frame_size (width, height) "
                f"ask for {(time_bins, *self.frame_shape)}",
            )
        return frames

    def run(
        self, steps: Iterable[Step], recording: Recording, chance: Chance | None = None
    ) -> Recording:
        """Run steps that take events and give events."""
        context = Context(self.frame_size, self._polarities, chance=chance or Chance())
        result: Recording = run(steps, recording, context)
        return result

    def selection(self, position: float = CENTRE) -> list[Step]:
        if self.window_us is None:
            return self.resampling()
        window = {"span_us": self.window_us, "position": position}
        return [TransformStep("window", transforms.Window, window), *self.resampling()]

    @property
    def window_us(self) -> int | None:
        return None if self.window_ms is None else round(1000 * self.window_ms)

    def resampling(self) -> list[Step]:
        if self.sensor_size is None:
            return []
        keep_path = isinstance(self, GaitPreprocessing)
        return [SensorStep("resample", self.sensor_size, self.zooms, keep_path)]

    @cached_property
    def steps(self) -> Steps:
        """The listed transforms come before the switches' steps: on events, and again on frames."""
        listed = self._listed_steps
        on_frames = (at for at, step in enumerate(listed) if step.makes_frames or step.takes_frames)
        first = next(on_frames, len(listed))
        cleaning: list[TransformStep] = [*listed[:first], *self._cleaning()]
        cleaning += self._if_on("equal_events", transforms.EqualEvents)

        later = listed[first:]
        has_binning = bool(later) and later[0].makes_frames
        binning = later.pop(0) if has_binning else self._binning()
        for step in later:
            require(
                not step.makes_frames and (step.takes_frames or not is_ours(step.kind)),
                f"--data.transforms: {step.kind.__name__} takes events, "
                f"so it must come before {listed[first].kind.__name__}",
            )
        require(
            not (has_binning and getattr(self, "lir", False)),
            f"--data.transforms: {binning.kind.__name__} needs --data.preprocessing.lir false",
        )
        last = self._if_on("frame_difference", transforms.FrameDifference)
        last += self._if_on("root_counts", transforms.RootCounts)
        return Steps(cleaning, [binning, *later, *last])

    @cached_property
    def _listed_steps(self) -> list[ListedStep]:
        return listed_steps(self._listed, [name for name in self.SWITCHES if getattr(self, name)])

    def _cleaning(self) -> list[TransformStep]:
        """The steps of the switches that act on events."""
        return []

    def _binning(self) -> TransformStep:
        return TransformStep("count_frames", transforms.ToCountFrames)

    def _if_on(self, switch: str, kind: type, **arguments: Any) -> list[TransformStep]:
        return [TransformStep(switch, kind, arguments)] if getattr(self, switch, False) else []

    def uses(self, *kinds: type) -> bool:
        """Whether a switch or the list has one of these transforms."""
        return any(issubclass(step.kind, kinds) for steps in self.steps for step in steps)

    @property
    def is_binary(self) -> bool:
        """Whether frames hold only 0 and 1, as uint8."""
        return self.steps.binning[-1].kind in (transforms.ToLIR, transforms.ToBinaryFrames)

    @cached_property
    def zooms(self) -> bool:
        return self.zoom_to_person and self.uses(*FRAMINGS)

    @cached_property
    def _polarities(self) -> int:
        """How many values p may take."""
        stated = self.steps.binning[0].arguments.get("channels", 0)
        return max(DIRECTIONS if self.uses(transforms.ToDirections) else 2, int(stated))

    @property
    def channels(self) -> int:
        return self.frame_shape[0]

    @cached_property
    def frame_shape(self) -> tuple[int, int, int]:
        """Channels, height and width. The channels are seen by binning a few made-up events."""
        stated = self.steps.binning[0].arguments
        sensor = stated.get("sensor_size", self.frame_size)
        time_bins = next((stated[name] for name in BIN_COUNTS if name in stated), 2)
        count = 4 * time_bins
        events = make_events(1000 * np.arange(count), 0, 0, np.arange(count) % 2)
        context = Context(self.frame_size, self._polarities, time_bins)
        frames = run(self.steps.binning, Recording.of(events, (sensor[0], sensor[1])), context)
        return frames.shape[1], self.frame_size[1], self.frame_size[0]

    @property
    def listed(self) -> list[Any]:
        return list(self._listed)

    def with_transforms(self, given: Sequence[Any]) -> Self:
        """With these as its listed transforms: objects, classes, class paths or specs."""
        return replace(self, _listed=tuple(flattened(given)))

    def fitted(self, sensors: Iterable[Size], sample: Iterable[Recording]) -> Self:
        """With the `FITTED` settings that were left open taken from the training recordings."""
        if self.sensor_size is not None:
            return self
        return replace(self, sensor_size=commonest(sensors))

    def fitted_as(self, saved: dict[str, Any]) -> Self:
        """With those settings taken from an earlier fit's `as_dict`."""
        idle = [name for name, switch in self.NEEDS.items() if not getattr(self, switch)]
        left_open = [name for name in self.FITTED if getattr(self, name) is None]
        taken = [name for name in left_open if name in saved and name not in idle]
        return replace(self, **{name: saved[name] for name in taken})

    def stages(self) -> list[str]:
        """The switches that are on and the listed transforms, in the order in which they act."""
        return [
            step.name
            for steps in self.steps
            for step in steps
            if isinstance(step, ListedStep) or step.name in self.SWITCHES
        ]

    def without(self, *stages: str) -> Self:
        listed = dict(zip((step.name for step in self._listed_steps), self._listed, strict=True))
        changes: dict[str, Any] = {name: False for name in stages if name not in listed}
        for name, switch in self.NEEDS.items():
            if switch in changes:
                changes[name] = getattr(type(self), name)
        kept = tuple(transform for name, transform in listed.items() if name not in stages)
        return replace(self, _listed=kept, **changes)

    def init_args(self) -> dict[str, Any]:
        """The settings of --data.preprocessing."""
        names = (each.name for each in fields(self) if each.name != "_listed")
        return {name: getattr(self, name) for name in names}

    def as_dict(self) -> dict[str, Any]:
        specs = [spec_of(transform) for transform in self._listed]
        return {"kind": type(self).__name__, **self.init_args(), "transforms": specs}

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> Preprocessing:
        """This imports what ``saved["transforms"]`` names, so first check that it is trusted."""
        kinds: dict[str, Any] = {kind.__name__: kind for kind in Preprocessing.__subclasses__()}
        settings = dict(saved)
        kind, listed = kinds[settings.pop("kind")], settings.pop("transforms", [])
        restored: Preprocessing = kind(**settings)
        return restored.with_transforms(listed)


@dataclass(frozen=True, kw_only=True)
class GesturePreprocessing(Preprocessing):
    """Density filters, ON/OFF counts and their differences (Jing et al., Section 3.1).

    The switches that are off by default are our own recipe's.

    Args:
        sensor_size: Recordings are resampled to this width and height; null for the data's own.
        frame_size: The width and height of the network's input.
        window_ms: The length of the window, random in training and central in testing.
            By default the whole clip.
        spatial_filter: Drop events with under spatial_events others within spatial_radius pixels.
        temporal_filter: Drop events with under temporal_events others within temporal_radius_ms.
        frame_difference: Give the network the absolute difference of successive frames.
        directions: Count eight directions of motion instead of ON and OFF.
        fit_to_body: Shift and stretch the picture so that the person fills the frame.
        keep_scene: With fit_to_body, give the right half of the frame to the whole sensor.
    """

    SWITCHES: ClassVar[tuple[str, ...]] = (
        "spatial_filter", "temporal_filter", "directions", "fit_to_body", "keep_scene",
        "equal_events", "frame_difference", "root_counts",
    )  # fmt: skip
    NEEDS: ClassVar[dict[str, str]] = {
        "spatial_radius": "spatial_filter",
        "spatial_events": "spatial_filter",
        "temporal_radius_ms": "temporal_filter",
        "temporal_events": "temporal_filter",
        "keep_scene": "fit_to_body",
    }

    sensor_size: tuple[int, int] | None = (128, 128)
    frame_size: tuple[int, int] = (128, 128)
    spatial_filter: bool = True
    spatial_radius: int = 2
    spatial_events: int = 4
    temporal_filter: bool = True
    temporal_radius_ms: float = 20.0
    temporal_events: int = 1
    frame_difference: bool = True
    directions: bool = False
    fit_to_body: bool = False
    keep_scene: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(
            "data.preprocessing",
            spatial_radius=self.spatial_radius,
            temporal_radius_ms=self.temporal_radius_ms,
        )

    def _cleaning(self) -> list[TransformStep]:
        spatial = {"radius": self.spatial_radius, "min_events": self.spatial_events}
        radius_us = round(1000 * self.temporal_radius_ms)
        temporal = {"radius_us": radius_us, "min_events": self.temporal_events}
        framing = transforms.BodyAndScene if self.keep_scene else transforms.FitToBody
        return [
            *self._if_on("spatial_filter", transforms.SpatialDensityFilter, **spatial),
            *self._if_on("temporal_filter", transforms.TemporalDensityFilter, **temporal),
            *self._if_on("directions", transforms.ToDirections),
            *self._if_on("fit_to_body", framing),
        ]

    def stages(self) -> list[str]:
        stages = super().stages()
        if self.keep_scene:
            stages.insert(stages.index("fit_to_body") + 1, "keep_scene")
        return stages


@dataclass(frozen=True, kw_only=True)
class GaitPreprocessing(Preprocessing):
    """Binary images around the centre of motion (Tao et al., Section III-B).

    The switches that are off by default are our own recipe's.

    Args:
        sensor_size: Recordings are resampled to this width and height; null for the data's own.
        frame_size: The width and height of the network's input: with LIR, angles and radii.
        window_ms: The length of the window, random in training and central in testing.
            By default the whole clip.
        lir: Use polar coordinates around the centre of motion, not the sensor's.
        spatial_filter: Drop events with under 4 others within 2 pixels.
        follow_walker: In place of LIR, pan with the walker, in Cartesian coordinates.
        view_height: The sensor rows that follow_walker shows. By default, enough for the taller
            walkers of the training recordings.
        fit_to_walker: In place of follow_walker, also zoom, so that every walker fills the frame.
    """

    SWITCHES: ClassVar[tuple[str, ...]] = (
        "spatial_filter", "follow_walker", "fit_to_walker", "equal_events", "lir", "root_counts",
    )  # fmt: skip
    NEEDS: ClassVar[dict[str, str]] = {"view_height": "follow_walker"}
    FITTED: ClassVar[tuple[str, ...]] = (*Preprocessing.FITTED, "view_height")

    lir: bool = True
    spatial_filter: bool = False
    follow_walker: bool = False
    view_height: float | None = None
    fit_to_walker: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("follow_walker", "fit_to_walker", "root_counts"):
            require(
                not (self.lir and getattr(self, name)),
                f"--data.preprocessing.{name} needs --data.preprocessing.lir false",
            )
        require(
            not (self.follow_walker and self.fit_to_walker),
            "--data.preprocessing.follow_walker needs --data.preprocessing.fit_to_walker false",
        )
        require(
            self.view_height is None or self.view_height >= 1,
            "--data.preprocessing.view_height must be at least 1, or null",
        )

    def fitted(self, sensors: Iterable[Size], sample: Iterable[Recording]) -> Self:
        fitted = super().fitted(sensors, sample)
        if not self.follow_walker or self.view_height is not None:
            return fitted
        cleaning = fitted.steps.cleaning
        before = cleaning[: [step.name for step in cleaning].index("follow_walker")]
        walks = (fitted.run([*fitted.resampling(), *before], walk) for walk in sample)
        tall = np.quantile([walker_height(walk.events) for walk in walks], TALL_SHARE)
        return replace(fitted, view_height=max(1.0, float(round(HEADROOM * tall))))

    def _cleaning(self) -> list[TransformStep]:
        return [
            *self._if_on("spatial_filter", transforms.SpatialDensityFilter),
            *self._if_on("follow_walker", transforms.FollowWalker, view_height=self.view_height),
            *self._if_on("fit_to_walker", transforms.FitToWalker),
        ]

    def _binning(self) -> TransformStep:
        if self.lir:
            return TransformStep("lir", transforms.ToLIR)
        if self.root_counts:
            return TransformStep("count_frames", transforms.ToCountFrames, {"channels": 1})
        return TransformStep("binary_frames", transforms.ToBinaryFrames)
