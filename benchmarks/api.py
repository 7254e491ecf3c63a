"""The recogniser's Python API on one core, with the starters, on simulated people.

python -m benchmarks.api
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import scenes
from benchmarks.timing import median_seconds, show
from datamodules.events.recording import Recording, Size, make_events
from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk
from kinespike.recognition import Recognizer

KINDS, TAKES = 10, 3  # further names repeat the kinds
PAUSE_US = 1_000_000


class Setting(NamedTuple):
    names: int
    sensor: Size
    rate_hz: int


SETTINGS = [
    Setting(3, (128, 128), 50_000),
    Setting(200, (128, 128), 50_000),
    Setting(3, (1280, 720), 2_000_000),
]
SOURCES: dict[str, Callable[[int, int], Recording]] = {
    "gestures": lambda kind, take: SimulatedGesture(gesture=kind, person=take).read(),
    "walkers": lambda kind, take: SimulatedWalk(person=kind, take=take).read(),
}


def as_seen(clip: Recording, setting: Setting, rng: np.random.Generator) -> Recording:
    """Stretched to the setting's sensor, and with events repeated or left out to reach its rate."""
    copies = setting.rate_hz * clip.span_us / 1e6 / len(clip.events)
    events = np.repeat(clip.events, rng.poisson(copies, len(clip.events)))
    x, y = (
        (events[name] + rng.random(len(events))) * after // before
        for name, after, before in zip("xy", setting.sensor, clip.sensor_size, strict=True)
    )
    return Recording(make_events(events["t"], x, y, events["p"]), setting.sensor, clip.span_us)


def measure(starter: str, setting: Setting, file: Path) -> list[object]:
    rng, kinds = np.random.default_rng(0), min(KINDS, setting.names)
    clips = [
        [as_seen(SOURCES[starter](kind, take), setting, rng) for take in range(TAKES + 1)]
        for kind in range(kinds)
    ]
    recognizer, enrolling = Recognizer.starter(starter), []
    for name in range(setting.names):
        start = time.perf_counter()
        recognizer.enroll(str(name), clips[name % kinds][:TAKES])
        enrolling.append((time.perf_counter() - start) / TAKES)
    queries = [takes[TAKES] for takes in clips]
    seconds = [
        np.median(enrolling),
        median_seconds(lambda: list(map(recognizer.recognize, queries)), 3) / kinds,
        median_seconds(lambda: recognizer.save(file), 3),
        median_seconds(lambda: Recognizer.load(file).recognize(queries[0]), 3),
    ]
    row, _ = scenes.in_a_row([("", clip) for clip in queries], PAUSE_US)
    streaming = median_seconds(lambda: scenes.streamed(recognizer, row), 1)
    return [
        f"{starter}, {setting.names} names",
        f"{setting.sensor[0]}x{setting.sensor[1]}",
        f"{np.mean([len(clip.events) for clip in queries]):,.0f}",
        *(f"{1e3 * each:.0f}" for each in seconds),
        f"{row.span_us / 1e6 / streaming:.1f}x",
    ]


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            measure(starter, setting, Path(folder, f"{starter}{number}.ksr"))
            for starter in SOURCES
            for number, setting in enumerate(SETTINGS)
        ]
    header = ["", "sensor", "events in a clip", "enroll, a take", "recognize", "save"]
    show("Milliseconds", [*header, "load and recognize", "stream over real time"], rows)


if __name__ == "__main__":
    main()
