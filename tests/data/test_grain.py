from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from datamodules.events import conversion, sources
from datamodules.events.conversion import Conversion, Outcome
from datamodules.events.converter import video_to_events
from datamodules.events.grain import GrainMeter, without_grain
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording, join
from datamodules.events.sources import FileSource
from tests import trees

PERIOD = 40_000


def scene(wall, figure, frames=30, speed=2):
    """A disc that crosses a wall with a window in it."""
    y, x = np.mgrid[:96, :128]
    room = np.where((x > 100) & (y < 20), 250, wall)
    discs = (np.hypot(x - 20 - speed * step, y - 50) < 14 for step in range(frames))
    return [np.where(disc, figure, room).astype(np.uint8) for disc in discs]


def grainy(frames, grain, seed=0):
    rng = np.random.default_rng(seed)
    return [np.clip(np.rint(rng.normal(f, grain)), 0, 255).astype(np.uint8) for f in frames]


def timed(frames):
    return [(step * PERIOD, frame) for step, frame in enumerate(frames)]


def plain(frames):
    return join(list(video_to_events(timed(frames))))


def smoothed(frames):
    return join(list(video_to_events(without_grain(timed(frames), 0.2))))


def difference(events, clean):
    """Between the counts in cells of 8 pixels and 4 frames, as a share of the clean events."""
    edges = [np.arange(0, 33, 4) * PERIOD + 0.5, range(0, 129, 8), range(0, 97, 8), range(3)]
    ours, theirs = (np.histogramdd([e[n] for n in "txyp"], edges)[0] for e in (events, clean))
    return np.abs(ours - theirs).sum() / theirs.sum()


@pytest.mark.parametrize("grain", [2, 6, 20])
def test_grain_is_measured_beside_motion(grain):
    frames, meter = grainy(scene(120, 200, 6), grain), GrainMeter()
    for step in range(5):
        meter.add(*frames[step : step + 2])
    assert meter.grain[120] == pytest.approx(grain, rel=0.06)


@pytest.mark.parametrize(
    ("wall", "figure", "grain"), [(40, 160, 4), (40, 160, 12), (0, 160, 5), (200, 50, 16)]
)
def test_grainy_video_gives_nearly_the_clean_events(wall, figure, grain):
    frames = scene(wall, figure)
    noisy, clean = grainy(frames, grain), plain(frames)
    assert difference(smoothed(noisy), clean) < 0.2 < 0.5 < difference(plain(noisy), clean)


def test_a_still_grainy_scene_is_silent_even_with_black_bars_and_repeated_frames():
    frames = grainy(scene(30, 160, 60, speed=0), 6)
    for frame in frames:
        frame[:24] = frame[-24:] = 0
    frames = [frame for frame in frames for _ in range(3)]
    assert len(smoothed(frames)) < 0.001 * len(plain(frames))


def test_grain_that_begins_later_is_found_and_no_later_frame_counts():
    frames = scene(30, 160, 40, speed=0)
    frames[10:] = grainy(frames[10:], 6)
    events = smoothed(frames)
    assert np.sum(events["t"] > 25 * PERIOD) < 0.01 * np.sum(plain(frames)["t"] > 25 * PERIOD)
    first = smoothed(frames[:20])
    assert np.array_equal(events[: len(first)], first)


def test_without_grain_that_matters_the_events_are_exactly_the_converters():
    texture = gaussian_filter(np.random.default_rng(0).normal(90, 250, (96, 200)), 3)
    for frames in (
        grainy(scene(40, 160), 1.5),
        grainy(scene(200, 50), 4),
        [frame + np.uint8(step % 2 * 30) for step, frame in enumerate(scene(20, 160))],  # flicker
        [texture[:, step : step + 128].clip(0, 255).astype(np.uint8) for step in range(0, 60, 3)],
        [frame[:5, :7] for frame in grainy(scene(40, 160), 9)],  # too small to measure
    ):
        assert np.array_equal(smoothed(frames), plain(frames))


def test_files_and_deep_images_lose_their_grain():
    frames = grainy(scene(40, 160), 6)
    events = smoothed(frames)
    recording = read_recording(trees.write_video(Path("grainy.mkv"), frames, "ffv1"))
    assert difference(smoothed([frame / 255 for frame in frames]), events) < 0.02
    assert np.array_equal(recording.events, Recording.of(events, (128, 96)).events)


def test_what_an_earlier_converter_made_of_video_is_made_anew(monkeypatch):
    video = trees.write_video(Path("a.mkv"), scene(40, 160, 3), "ffv1")
    files = [video, trees.write_npz(Path("b.npz"), trees.blob(0, 0))]
    jobs = [Conversion(path, Path("out", f"{path.stem}.npz"), ReadOptions()) for path in files]
    with monkeypatch.context() as earlier:
        for module in (conversion, sources):
            earlier.setattr(module, "converter_version", lambda path: "")
        before = [FileSource(path, ReadOptions()).settings() for path in files]
        for job in jobs:
            job.run()
    now = [FileSource(path, ReadOptions()).settings() for path in files]
    assert (now[0] != before[0], now[1] == before[1]) == (True, True)
    assert [job.run() for job in jobs] == [Outcome.CONVERTED, Outcome.UP_TO_DATE]
    assert jobs[0].run() == Outcome.UP_TO_DATE
