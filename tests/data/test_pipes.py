import io
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules.errors import InputError
from datamodules.events import pipes
from datamodules.events.live import EventCamera, Pipe, VideoSource, live_source
from datamodules.events.raw import ReadOptions
from datamodules.events.reader import CheckedEvents, EventStream, naming_file
from datamodules.events.recording import join
from tests import trees

EVENTS = trees.blob(1, 0, count=300)
OPTIONS = ReadOptions(time_unit="us")


class Trickle(io.RawIOBase):
    """A pipe that gives a few bytes at a time, and may stay open when they run out."""

    def __init__(self, content, most=1 << 16, ends=True):
        self.content, self.most, self.ends = io.BytesIO(content), most, ends

    def readinto(self, buffer):
        count = self.content.readinto(memoryview(buffer)[: self.most])
        if not count and not self.ends:
            raise KeyboardInterrupt  # a real pipe would wait here
        return count


def piped(content, options=OPTIONS, **trickle):
    with naming_file("-"):
        raw = pipes.open_pipe(Trickle(content, **trickle), options)
    return CheckedEvents("-", raw, options)


def as_csv(events, end="\n"):
    rows = ["t,x,y,p", *(f"{t},{x},{y},{p}" for x, y, t, p in events.tolist())]
    return "".join(row + end for row in rows).encode()


def as_npy(events):
    content = io.BytesIO()
    for part in np.split(events, [0, 100, 100, 101]):
        np.save(content, part)
    return content.getvalue()


@given(st.integers(1, 5000), st.sampled_from([as_csv, as_npy, lambda e: as_csv(e, "\r\n")]))
def test_all_that_has_arrived_is_given_before_waiting_for_more(most, encode):
    parts = []
    with pytest.raises(KeyboardInterrupt):
        parts.extend(piped(encode(EVENTS), most=most, ends=False))
    assert np.array_equal(join(parts), EVENTS)


def moving_bar():
    frames = np.full((40, 48, 64), 30, np.uint8)
    for step, frame in enumerate(frames):
        frame[10:40, min(step, 20) : min(step, 20) + 8] = 200
    return list(frames)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "ffv1"), ("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.y4m", "rawvideo")],
)
def test_piped_video_gives_the_files_events_and_the_time_when_it_is_still(name, codec):
    path = trees.write_video(Path(name), moving_bar(), codec)
    stream = piped(path.read_bytes(), most=700)
    parts, times = zip(*stream.packets(), strict=True)
    assert np.array_equal(join(list(parts)), EventStream(path).read_all())
    assert (stream.sensor_size, len(parts[-1])) == ((64, 48), 0)
    assert np.diff(times).tolist() == [40_000] * 38


def test_video_that_is_joined_midway_goes_on_from_a_key_frame():
    with av.open("a.ts", "w") as container:
        stream = container.add_stream("libx264", 25, {"g": "5"}, width=64, height=48)
        for frame in moving_bar():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    assert len(join(list(piped(Path("a.ts").read_bytes()[188 * 9 :]))))


def test_an_archive_is_read_whole_up_to_a_limit(monkeypatch):
    content = trees.write_npz(Path("a.npz"), EVENTS).read_bytes()
    assert np.array_equal(join(list(piped(content))), EVENTS)
    monkeypatch.setattr(pipes, "MOST_BYTES_HELD", 100)
    with pytest.raises(InputError, match="name the file"):
        piped(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"#!AER-DAT3.1\r\n", "not read from a pipe"),
        (b"1,2,3,1\n", "--columns"),
        (b"t,x,y,p\n1,2,3,1\n2,2\n", "line 3 is truncated"),
        (b"x" * (2 << 20), "neither lines of text nor video"),
        (bytes(range(256)) * 9, "cannot be read as video"),
        (b"\0\0\0\x18ftypisom\0\0", "video"),
        (as_npy(EVENTS)[:-5], "truncated"),
    ],
    ids=range(8),
)
def test_bad_input_is_refused(content, message):
    with pytest.raises(InputError, match=f"^-: .*{message}"):
        list(piped(content))


def test_what_a_place_names():
    os.mkfifo("pipe")
    assert [live_source(place) for place in ("-", "pipe", "clip.mp4", os.devnull)] == [
        Pipe("-"),
        Pipe("pipe"),
        None,
        None,
    ]
    assert live_source("rtsp://me:se@cret@camera/live?key=2").name == "rtsp://camera/live"


def test_a_device_of_ffmpeg_with_its_settings():
    source = VideoSource("testsrc=size=64x48:rate=10:duration=1", "lavfi")
    assert len(join(list(CheckedEvents("", source.open(OPTIONS), OPTIONS))))
    Path("frames").write_bytes(np.array(moving_bar()).tobytes())
    settings = {"video_size": "64x48", "pixel_format": "gray", "framerate": "25"}
    stream = CheckedEvents("", VideoSource("frames", "rawvideo", settings).open(OPTIONS), OPTIONS)
    lossless = trees.write_video(Path("a.mkv"), moving_bar(), "ffv1")
    assert np.array_equal(join(list(stream)), EventStream(lossless).read_all())


def test_an_event_camera_through_a_stand_in_for_its_driver(monkeypatch):
    theirs = np.zeros(len(EVENTS), [("t", "u8"), ("x", "u2"), ("y", "u2"), ("on", "?")])
    for their_name, name in zip(theirs.dtype.names, "txyp", strict=True):
        theirs[their_name] = EVENTS[name]

    class Device(io.StringIO):
        def properties(self):
            return SimpleNamespace(width=346, height=260)

        def __iter__(self):
            packets = [SimpleNamespace(polarity_events=part) for part in (None, theirs)]
            return ((None, packet) for packet in [None, *packets])

    device = Device()
    drivers = SimpleNamespace(open=lambda iterator_timeout: device)
    monkeypatch.setitem(sys.modules, "neuromorphic_drivers", drivers)
    stream = CheckedEvents("", EventCamera().open(OPTIONS), OPTIONS)
    assert np.array_equal(join(list(stream)), EVENTS)
    assert (stream.sensor_size, device.closed) == ((346, 260), True)
