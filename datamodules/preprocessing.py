"""Each method's way from a recording to frames. Checkpoints and recognisers store these."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from datamodules.errors import require, require_positive
from datamodules.events.raw import check_sensor
from datamodules.events.recording import Array, Recording, Size, make_events
from datamodules.transforms import (
    BodyAndScene,
    FitToBody,
    FollowWalker,
    FrameDifference,
    Resample,
    RootCounts,
    SpatialDensityFilter,
    TemporalDensityFilter,
    ToBinaryFrames,
    ToCountFrames,
    ToDirections,
    ToLIR,
    Window,
)
from datamodules.transforms.density import filtered
from datamodules.transforms.directions import DIRECTIONS
from datamodules.transforms.framing import walker_height
from datamodules.transforms.zoom import around_person

CENTRE = 0.5
TALL_SHARE, HEADROOM = 0.9, 1.3


def commonest(sensors: Iterable[Size]) -> Size:
    return Counter(sensors).most_common(1)[0][0]


def windowed(recording: Recording, span_us: int, position: float) -> Recording:
    return replace(recording, events=Window(span_us, position)(recording.events), span_us=span_us)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """What the preprocessing of gestures and of walks shares.

    Args:
        sensor_size: Recordings are resampled to this width and height. By default, to those of
            most training recordings.
        frame_size: The width and height of the network's input.
        window_ms: The length of the window, random in training and central in testing.
            By default the whole clip.
        equal_events: Give each bin as many events, not as much time, so pauses and pace drop out.
        root_counts: Give the network the square roots of counts that are scaled to a mean of one.
        zoom_to_person: With fit_to_body or follow_walker, crop a larger sensor to a small person.
    """

    SWITCHES: ClassVar[tuple[str, ...]] = ()
    FITTED: ClassVar[tuple[str, ...]] = ("sensor_size",)

    sensor_size: tuple[int, int] | None = None
    frame_size: tuple[int, int] = (64, 64)
    window_ms: float | None = None
    equal_events: bool = False
    root_counts: bool = False
    zoom_to_person: bool = True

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

    def __call__(self, recording: Recording, time_bins: int) -> Array:
        """The ``[T, C, H, W]`` frames that testing uses."""
        return self.frames(self.clean(self.select(recording)), time_bins)

    def select(self, recording: Recording, position: float = CENTRE) -> Recording:
        """The window, on the sensor that the network knows."""
        if self.window_ms is not None:
            recording = windowed(recording, round(1000 * self.window_ms), position)
        return self.on_sensor(recording)

    def on_sensor(self, recording: Recording) -> Recording:
        if self.sensor_size is None or self.sensor_size == recording.sensor_size:
            return recording
        target = self.sensor_size
        if self.zooms:
            recording, target = around_person(
                recording, target, isinstance(self, GaitPreprocessing)
            )
        events = Resample(recording.sensor_size, target)(recording.events)
        return replace(recording, events=events, sensor_size=target)

    @property
    def zooms(self) -> bool:
        return self.zoom_to_person and bool({"fit_to_body", "follow_walker"} & set(self.stages()))

    @property
    def channels(self) -> int:
        raise NotImplementedError

    def clean(self, recording: Recording) -> Recording:
        """All that is done to a selected recording's events, whatever the number of bins."""
        return recording

    def frames(self, recording: Recording, time_bins: int) -> Array:
        """Bin a selected, clean recording."""
        if self.equal_events:
            x, y, p = (recording.events[name] for name in "xyp")
            by_rank = make_events(np.arange(len(x)), x, y, p)
            recording = replace(recording, events=by_rank, span_us=max(1, len(by_rank)))
        frames = self._binned(recording, time_bins)
        return RootCounts()(frames) if self.root_counts else frames

    def _binned(self, recording: Recording, time_bins: int) -> Array:
        raise NotImplementedError

    def _counts(self, recording: Recording, time_bins: int) -> Array:
        binning = recording.sensor_size, time_bins, recording.span_us
        return ToCountFrames(*binning, self.frame_size, self.channels)(recording.events)

    def fitted(self, sensors: Iterable[Size], sample: Iterable[Recording]) -> Self:
        """With the `FITTED` settings that were left open taken from the training recordings."""
        if self.sensor_size is not None:
            return self
        return replace(self, sensor_size=commonest(sensors))

    def fitted_as(self, saved: dict[str, Any]) -> Self:
        """With those settings taken from an earlier fit's `as_dict`."""
        left_open = [name for name in self.FITTED if getattr(self, name) is None]
        return replace(self, **{name: saved[name] for name in left_open if name in saved})

    def stages(self) -> list[str]:
        """The switches that are on, in the order in which they act."""
        return [name for name in self.SWITCHES if getattr(self, name)]

    def without(self, *stages: str) -> Self:
        switches: dict[str, Any] = dict.fromkeys(stages, False)
        return replace(self, **switches)

    def as_dict(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **asdict(self)}

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Preprocessing":
        kinds: dict[str, Any] = {kind.__name__: kind for kind in Preprocessing.__subclasses__()}
        settings = dict(saved)
        restored: Preprocessing = kinds[settings.pop("kind")](**settings)
        return restored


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

    @property
    def channels(self) -> int:
        return DIRECTIONS if self.directions else 2

    def clean(self, recording: Recording) -> Recording:
        events, sensor = recording.events, recording.sensor_size
        spatial = SpatialDensityFilter(sensor, self.spatial_radius, self.spatial_events)
        temporal = TemporalDensityFilter(
            sensor, round(1000 * self.temporal_radius_ms), self.temporal_events
        )
        rules = [spatial.rule] * self.spatial_filter + [temporal.rule] * self.temporal_filter
        events = filtered(events, sensor, rules)
        if self.directions:
            events = ToDirections(sensor)(events)
        if self.fit_to_body:
            framing = BodyAndScene if self.keep_scene else FitToBody
            events, sensor = framing(sensor, self.frame_size)(events), self.frame_size
        return replace(recording, events=events, sensor_size=sensor)

    def _binned(self, recording: Recording, time_bins: int) -> Array:
        counts = self._counts(recording, time_bins)
        return FrameDifference()(counts) if self.frame_difference else counts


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
    """

    SWITCHES: ClassVar[tuple[str, ...]] = (
        "spatial_filter", "follow_walker", "equal_events", "lir", "root_counts",
    )  # fmt: skip
    FITTED: ClassVar[tuple[str, ...]] = (*Preprocessing.FITTED, "view_height")

    lir: bool = True
    spatial_filter: bool = False
    follow_walker: bool = False
    view_height: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("follow_walker", "root_counts"):
            require(
                not (self.lir and getattr(self, name)),
                f"--data.preprocessing.{name} needs --data.preprocessing.lir false",
            )
        require(
            self.view_height is None or self.view_height >= 1,
            "--data.preprocessing.view_height must be at least 1, or null",
        )

    def fitted(self, sensors: Iterable[Size], sample: Iterable[Recording]) -> Self:
        fitted = super().fitted(sensors, sample)
        if not self.follow_walker or self.view_height is not None:
            return fitted
        walks = (fitted.without("follow_walker").clean(fitted.on_sensor(walk)) for walk in sample)
        tall = np.quantile([walker_height(walk.events) for walk in walks], TALL_SHARE)
        return replace(fitted, view_height=max(1.0, float(round(HEADROOM * tall))))

    @property
    def channels(self) -> int:
        return 1

    def clean(self, recording: Recording) -> Recording:
        events, sensor = recording.events, recording.sensor_size
        if self.spatial_filter:
            events = SpatialDensityFilter(sensor)(events)
        if self.follow_walker:
            events = FollowWalker(sensor, self.frame_size, self.view_height)(events)
            sensor = self.frame_size
        return replace(recording, events=events, sensor_size=sensor)

    def _binned(self, recording: Recording, time_bins: int) -> Array:
        if self.root_counts:
            return self._counts(recording, time_bins)
        binning: tuple[Size, int, int] = recording.sensor_size, time_bins, recording.span_us
        if not self.lir:
            return ToBinaryFrames(*binning, self.frame_size)(recording.events)
        angles, radii = self.frame_size
        # A row is a pixel, as in the paper, unless the rows would not span an upright person.
        radius_step = max(1.0, min(recording.sensor_size) / (2 * radii))
        return ToLIR(*binning, radii, angles, radius_step)(recording.events)
