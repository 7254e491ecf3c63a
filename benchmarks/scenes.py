"""Recordings put together into the scenes of a room, and a stream's detections scored on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from datamodules.events.converter import video_to_events
from datamodules.events.grain import without_grain
from datamodules.events.recording import Array, Recording, in_time_order, join, make_events
from datamodules.transforms import BackgroundNoise
from kinespike.recognition import Detection, Recognizer, Stream

NOISE_HZ = 0.015  # a DVS128's background activity
CHUNK_US = 20_000
LEAST_OVERLAP = 0.3


class Truth(NamedTuple):
    """A clip in a stream: when it starts and ends, and when the middle 96% of its events do."""

    name: str
    clip: tuple[int, int]
    motion: tuple[int, int]


def placed(clip: Recording, like: Recording, right: float = 0, scale: float = 1) -> Recording:
    """On the sensor of ``like``: centred, shrunk, and moved right by a share of its width."""
    events, (width, height) = clip.events, like.sensor_size
    thinned = events[np.random.default_rng(0).random(len(events)) < scale**2]
    x = scale * (thinned["x"] - clip.sensor_size[0] / 2) + (0.5 + right) * width
    y = scale * (thinned["y"] - clip.sensor_size[1] / 2) + height / 2
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return Recording.of(make_events(thinned["t"], x, y, thinned["p"])[inside], like.sensor_size)


def together(clip: Recording, company: Recording) -> Recording:
    """Both at once, for as long as the first lasts. Nobody hides anybody."""
    added = company.events[company.events["t"] < clip.span_us]
    return Recording(in_time_order(join([clip.events, added])), clip.sensor_size, clip.span_us)


def noisy(clip: Recording, rate_hz: float, hot_pairs: int = 0) -> Recording:
    """With background activity, and pairs of hot pixels at 200 Hz."""
    rng = np.random.default_rng(0)
    parts = [BackgroundNoise(clip.sensor_size, clip.span_us, rate_hz, rng)(clip.events)]
    for x, y in rng.integers(np.subtract(clip.sensor_size, 1), size=(hot_pairs, 2)):
        t = rng.integers(clip.span_us, size=400 * clip.span_us // 1_000_000)
        parts.append(make_events(t, x + rng.integers(2, size=len(t)), y, 1))
    return Recording(in_time_order(join(parts)), clip.sensor_size, clip.span_us)


def grainy(video: Path, grey_levels: float) -> Recording:
    rng = np.random.default_rng(0)
    with av.open(str(video)) as file:
        frames = [
            (round(1e6 * each.time), each.to_ndarray(format="gray")) for each in file.decode()
        ]
    frames = [
        (time, rng.normal(image, grey_levels).clip(0, 255).astype(np.uint8))
        for time, image in frames
    ]
    events = join(list(video_to_events(without_grain(iter(frames), 0.2), 0.2)))
    return Recording.of(events, frames[0][1].shape[::-1])


def in_a_row(
    clips: Sequence[tuple[str, Recording]], pause_us: int, margin_us: int = 2_000_000
) -> tuple[Recording, list[Truth]]:
    """One after another, in a DVS128's noise, with a margin at both ends."""
    parts, truths, now = [], [], margin_us
    for name, clip in clips:
        parts.append(clip.events.copy())
        parts[-1]["t"] += now
        first, last = np.quantile(parts[-1]["t"], [0.02, 0.98]).astype(int).tolist()
        truths.append(Truth(name, (now, now + clip.span_us), (first, last)))
        now += clip.span_us + pause_us
    row = Recording(join(parts), clips[0][1].sensor_size, now - pause_us + margin_us)
    return noisy(row, NOISE_HZ), truths


def streamed(recognizer: Recognizer, recording: Recording) -> list[tuple[Detection, int]]:
    """The named detections, each with the time at which it was given."""
    stream = Stream(recognizer, recording.sensor_size)
    times = np.arange(CHUNK_US, recording.span_us + CHUNK_US, CHUNK_US)
    chunks = np.split(recording.events, np.searchsorted(recording.events["t"], times[:-1]))
    found = [
        (detection, now)
        for chunk, now in zip(chunks, times.tolist(), strict=True)
        for detection in stream.push(chunk, now)
    ]
    found += [(detection, recording.span_us) for detection in stream.flush()]
    return [(detection, now) for detection, now in found if detection.label is not None]


def hits(found: list[tuple[Detection, int]], truths: list[Truth]) -> dict[Truth, int]:
    """When each clip was first named rightly, by a detection that overlaps its motion."""
    answered: dict[Truth, int] = {}
    for detection, now in found:
        for truth in truths:
            start, end = truth.motion
            overlap = min(end, detection.end_us) - max(start, detection.start_us)
            is_right = detection.label == truth.name and overlap > LEAST_OVERLAP * (end - start)
            if is_right and truth not in answered:
                answered[truth] = now
                break
    return answered


def shifted(events: Array, by_us: int) -> Array:
    return make_events(events["t"] + by_us, events["x"], events["y"], events["p"])
