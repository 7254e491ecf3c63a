from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

from datamodules.events.reader import Packet
from datamodules.events.recording import join, make_events
from kinespike.live.drawing import drawing
from kinespike.live.pictures import COLOURS, NAMED, OFF, ON
from kinespike.recognition import Detection
from tests import trees
from tests.commands.test_live import RECOGNIZE, gesture
from tests.running import call, refusal


def frames_of(path):
    if path.suffix == ".gif":  # read by another library than the one that wrote it
        with Image.open(path) as gif:
            return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def is_colour(pixels, colour):
    return np.abs(pixels.astype(int) - ImageColor.getrgb(COLOURS[colour])).max(-1) < 60


def square(time_us, left, polarity):
    x, y = np.mgrid[left : left + 6, 60:66].reshape(2, -1)
    return make_events(np.full(36, time_us), x, y, polarity)


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_events_and_a_later_detection_are_drawn_when_and_where_they_were(name):
    start = 1_700_000_000_000_000
    with drawing(Path(name), (128, 96)) as drawn:
        drawn.show(Packet(join([square(start, 10, 1), square(start + 1_000_000, 50, 0)])), [])
        found = Detection("wave", 0.9, start + 500_000, start + 1_100_000, (40, 40, 100, 90))
        drawn.show(Packet(square(start + 2_000_000, 10, 1)), [found])
    frames = np.array(frames_of(Path(name)))
    assert frames.shape == (49, 288, 384, 3)
    assert np.flatnonzero(is_colour(frames[:, 189, 39], ON)).tolist() == [0, 40]
    assert np.flatnonzero(is_colour(frames[:, 189, 159], OFF)).tolist() == [20]
    assert np.flatnonzero(is_colour(frames[:, 250, 121], NAMED)).tolist() == list(range(10, 30))


def test_a_long_gap_is_cut_and_any_sensor_fits():
    with drawing(Path("a.mp4"), (1281, 9), frame_us=1_000_000) as drawn:
        drawn.show(Packet(make_events([0, 10**15], 1280, 8, 1)), [])
    assert np.shape(frames_of(Path("a.mp4"))) == (12, 4, 640, 3)


def test_names_in_any_script_look_different():
    pictures = set()
    for name in ("挥手", "拍手", "волна", "$x$", "a\nb", "w" * 200, None):
        with drawing(Path("a.gif"), (128, 128), frame_us=500_000) as drawn:
            drawn.show(Packet(square(0, 0, 1)), [Detection(name, 0.5, 0, 1, (120, 0, 128, 5))])
        pictures.add(frames_of(Path("a.gif"))[0].tobytes())
    assert len(pictures) == 7


@pytest.mark.parametrize(("name", "options"), [("a.mp4", ["--stream"]), ("a.gif", [])])
def test_only_a_drawing_of_a_file_is_replaced(name, options, capsys):
    clip, path = trees.write_npz(Path("clip.npz"), gesture(3, 0)), Path(name)
    for _ in range(2):
        call(*RECOGNIZE, clip, *options, "--draw", path)
    assert is_colour(frames_of(path)[6], NAMED).sum() > 500
    content = path.read_bytes()
    Path("link.mp4").symlink_to(path)
    Path("broken.npz").write_bytes(b"PK")
    for source, target, message in [
        (path, "link.mp4", "is an input"),
        ("-", path, "only copy"),
        ("broken.npz", path, "broken.npz"),
        (".", "b.mp4", "one recording"),
        (clip, "b.png", ".mp4 or .gif"),
    ]:
        assert message in refusal(capsys, *RECOGNIZE, source, *options, "--draw", target)
    assert path.read_bytes() == content

    path.write_bytes(b"a holiday")
    assert "not overwritten" in refusal(capsys, *RECOGNIZE, clip, "--draw", path)
    path.unlink()
    with drawing(path, (8, 8), is_live=True):
        pass
    assert "only copy" in refusal(capsys, *RECOGNIZE, clip, "--draw", path)
