import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kinespike.report.drawing import filmstrips
from tests import trees
from tests.running import call, refusal


def facts(capsys, *arguments):
    capsys.readouterr()
    call("inspect", *arguments, "--json")
    return json.loads(capsys.readouterr().out)


def test_files_named_by_unix_time_are_separate_clips(capsys):
    for number in range(5):
        trees.write_npz(Path(f"data/wave/{1735689600 + number}.npz"), trees.blob(0, number))
    assert facts(capsys, "data")["folders"] == {"wave": 5}


def test_gif_and_camcorder_clips_are_read_and_the_rest_is_listed(capsys):
    frames = trees.silhouettes(1, 0)
    trees.write_video(Path("data/a.ts"), frames, "mpeg2video").rename("data/a.MTS")
    first, *others = map(Image.fromarray, frames)
    first.save("data/b.gif", save_all=True, append_images=others, duration=40)
    Path("data/c.bag").write_bytes(b"#ROSBAG")
    found = facts(capsys, "data")
    assert (found["recordings"], found["problems"]) == (2, [])
    assert found["skipped"] == ["data/c.bag: not a kind of recording that is read"]


@pytest.mark.parametrize("name", ["a.png", "a.JPG", "a.pdf", "a.svg"])
def test_it_draws_over_its_own_pictures_alone(name, capsys):
    picture = Path(name)
    picture.write_bytes(b"a holiday")
    clips = [trees.write_npz(Path(f"{kind}.npz"), trees.blob(kind, 0)) for kind in (0, 1)]
    assert "not overwritten" in refusal(capsys, "inspect", clips[0], "--draw", picture)
    assert picture.read_bytes() == b"a holiday"
    picture.unlink()
    call("inspect", clips[0], "--draw", picture)
    first = picture.read_bytes()
    call("inspect", clips[1], "--draw", picture)
    assert picture.read_bytes() != first


def test_a_picture_does_not_join_the_frames_that_it_shows(capsys):
    for step, frame in enumerate(trees.silhouettes(1, 0)):
        Image.fromarray(frame).save(trees.parent_made(Path(f"walk/{step}.png")))
    assert "a frame" in refusal(capsys, "inspect", "walk", "--fps=25", "--draw=walk/events.png")
    assert len(os.listdir("walk")) == 5


def test_drawing_takes_no_more_memory_for_a_large_sensor():
    call("inspect", trees.write_npz(Path("small.npz"), trees.blob(0, 0)), "--draw=small.png")
    large = trees.write_npz(Path("large.npz"), trees.blob(0, 0, size=4096), width=4096, height=4096)
    frames = np.zeros((2, 1, 4096, 4096), np.uint8)
    frames[:, :, 2001] = 1
    tracemalloc.start()
    call("inspect", large, "--draw=large.png")
    figure = filmstrips({"a thin line": frames})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6  # eight frames of that sensor alone take 1,074 MB
    assert figure.axes[0].images[0].get_array().min() == 0
