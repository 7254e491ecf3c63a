import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from datamodules.events.raw import ReadOptions
from datamodules.events.reader import read_recording
from tests import trees
from tests.running import call, refusal


def film(path, seed=0):
    return trees.write_video(Path(path), trees.silhouettes(1, seed))


def convert(capsys, *arguments):
    capsys.readouterr()
    call("convert", *arguments)
    return capsys.readouterr().out


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_another_days_recordings_are_refused_before_anything_is_written(capsys):
    film("monday/wave/1.mp4")
    film("tuesday/clap/1.mp4", 5)
    film("tuesday/wave/1.mp4", 9)
    call("convert", "monday", "events")
    before = contents("events")
    line = refusal(capsys, "convert", "tuesday", "events")
    assert "events/wave/1.npz is not overwritten, since it was made from other content" in line
    assert "other content" in refusal(capsys, "convert", "tuesday/wave/1.mp4", "events/wave")
    film("monday/wave/1.mp4", 3)
    assert "other content" in refusal(capsys, "convert", "monday", "events")
    assert contents("events") == before


def test_a_copied_source_is_up_to_date_and_other_options_convert_again(capsys):
    video = film("monday/wave/1.mp4")
    call("convert", "monday", "events")
    shutil.copytree("monday", "copy")
    assert "0 converted, 1 up to date" in convert(capsys, "copy", "events")
    assert "1 converted, 0 up to date" in convert(capsys, "copy", "events", "--contrast=0.5")
    expected = read_recording(video, ReadOptions(contrast=0.5)).events
    assert np.array_equal(read_recording("events/wave/1.npz").events, expected)


@pytest.mark.parametrize("width", [320, 700])
def test_an_earlier_releases_target_is_told_by_its_events(width, capsys):
    frames = [np.pad(frame, ((0, 0), (0, width - 320))) for frame in trees.silhouettes(1, 0)]
    video = trees.write_video(Path("walk.avi"), frames)
    events = read_recording(video, ReadOptions(video_side=4096)).events
    target = trees.write_npz(
        Path("walk.npz"), events, width=width, height=240, format_version=1, source="a stamp"
    )
    before = target.read_bytes()
    line = refusal(capsys, "convert", film("other.avi", 9), target)
    assert "an earlier release made it" in line
    assert "another destination" in line
    assert "not overwritten" in refusal(capsys, "convert", target, target)
    assert target.read_bytes() == before
    call("convert", video, target)
    assert np.array_equal(read_recording(target).events, read_recording(video).events)
    assert "1 up to date" in convert(capsys, video, target)


def test_only_its_own_list_of_skipped_files_is_replaced(capsys):
    film("monday/wave/1.mp4")
    Path("monday/wave/2.xyz").touch()
    call("convert", "monday", "events")
    Path("monday/wave/2.xyz").rename("monday/wave/3.xyz")
    call("convert", "monday", "events")
    first = Path("events/skipped.txt")
    assert first.read_text().splitlines()[1:] == [
        "monday/wave/3.xyz: not a kind of recording that is read"
    ]
    for notes in (first.read_text() + "ask about 3.xyz\n", "my own notes\n"):
        first.write_text(notes)
        assert "skipped-2.txt" in convert(capsys, "monday", "events")
        assert first.read_text() == notes
    assert "3.xyz" in Path("events/skipped-2.txt").read_text()
    assert sorted(os.listdir("events")) == ["skipped-2.txt", "skipped.txt", "wave"]


def test_an_inferred_sensor_does_not_become_a_stated_one():
    call("convert", trees.write_npz(Path("clip.npz"), trees.blob(4, 0)), "converted.npz")
    assert not read_recording("converted.npz").sensor_is_stated
