import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datamodules.errors import InputError
from datamodules.events.converter import video_to_events
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording, join
from tests.trees import write_video


def convert(frames, period=40_000):
    return join(list(video_to_events((step * period, frame) for step, frame in enumerate(frames))))


def test_one_pixel_on_paper():
    """Log intensity 0, 0.5, 0.3, -0.1 crosses 0.2 and 0.4 upward, then 0.2 and 0 downward."""
    frames = [np.full((1, 1), 0.5 * math.exp(level) - 0.05) for level in (0, 0.5, 0.3, -0.1)]
    events = convert(frames, 1000)
    assert list(zip(events["t"], events["p"], strict=True)) == [
        (400, 1),
        (800, 1),
        (2250, 0),
        (2750, 0),
    ]


@given(st.integers(0, 10**6), st.sampled_from([1000, 100_000]))
def test_against_a_loop_over_pixels(seed, period):
    frames = np.random.default_rng(seed).integers(0, 256, (4, 9, 11), dtype=np.uint8)
    light, expected = np.log(frames / 255 + 0.05), []
    for y, x in np.ndindex(9, 11):
        reference = light[0, y, x]
        for step in range(3):
            before, after = light[step : step + 2, y, x]
            while abs(after - reference) >= 0.2 - 1e-10:
                reference += math.copysign(0.2, after - before)
                expected.append(
                    (
                        x,
                        y,
                        round((step + (reference - before) / (after - before)) * period),
                        int(after > before),
                    )
                )
    events = convert(frames, period)
    assert sorted(events.tolist()) == sorted(expected)
    assert np.all(np.diff(events["t"]) >= 0)


@pytest.fixture
def frames():
    return list(np.random.default_rng(0).integers(0, 256, (30, 24, 32), dtype=np.uint8))


def test_video_and_images_give_their_frames_events(frames, tmp_path):
    expected = Recording.of(convert(frames), (32, 24))
    (tmp_path / "images").mkdir()
    for step, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / "images" / f"frame{step}.PNG")
    for path in (
        write_video(tmp_path / "lossless.mkv", frames, "ffv1"),
        write_video(tmp_path / "lossless.avi", frames, "ffv1"),
        tmp_path / "images",
    ):
        recording = read_recording(path, ReadOptions(fps=25))
        assert np.array_equal(recording.events, expected.events)
        assert recording.sensor_size == (32, 24)
    with pytest.raises(InputError, match="--fps"):
        read_recording(tmp_path / "images")


def test_a_video_whose_tags_are_not_utf8_gives_the_same_events(frames, tmp_path):
    path = write_video(tmp_path / "old_camera.avi", frames, "ffv1")
    assert path.read_bytes().count(b"Lavf") == 1  # the muxer's tag
    path.write_bytes(path.read_bytes().replace(b"Lavf", "café".encode("latin-1")))
    expected = Recording.of(convert(frames), (32, 24))
    assert np.array_equal(read_recording(path).events, expected.events)


@pytest.mark.parametrize("name", ["cut.avi", "cut.mp4", "cut.mkv"])
def test_a_truncated_video_is_refused(name, frames, tmp_path):
    path = write_video(tmp_path / name, frames)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        read_recording(path)


def growing_bar(width=64, height=48):
    """At the top left, as a player shows it."""
    frames = np.full((10, height, width), 30, np.uint8)
    for step, frame in enumerate(frames):
        frame[: height // 6, : width // 32 * step] = 220
    return frames


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), np.transpose),
        ((0, 1, -1, 0), np.rot90),
    ],
)
def test_video_is_turned_and_mirrored_as_a_player_does(matrix, store, tmp_path):
    path = write_video(tmp_path / "a.mp4", [store(frame).copy() for frame in growing_bar()], "ffv1")
    content, (a, b, c, d) = bytearray(path.read_bytes()), (value << 16 for value in matrix)
    struct.pack_into(">9i", content, content.index(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    path.write_bytes(content)
    expected = Recording.of(convert(growing_bar()), (64, 48))
    assert read_recording(path).events.tolist() == expected.events.tolist()


def test_images_are_turned_by_their_exif(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6  # to be turned clockwise
    for step, frame in enumerate(growing_bar()):
        Image.fromarray(np.rot90(frame)).save(tmp_path / f"{step}.png", exif=exif)
    expected = Recording.of(convert(growing_bar()), (64, 48))
    assert read_recording(tmp_path, ReadOptions(fps=25)).events.tolist() == expected.events.tolist()


def test_large_video_is_scaled_down_and_says_so(tmp_path):
    path = write_video(tmp_path / "phone.mkv", growing_bar(1280, 720)[:3], "ffv1")
    recording = read_recording(path)
    assert recording.sensor_size == (640, 360)
    assert "640x360" in recording.assumptions[0]
    assert (recording.events["x"].max(), recording.events["y"].max()) == (39, 59)
    assert read_recording(path, ReadOptions(video_side=4096)).sensor_size == (1280, 720)
