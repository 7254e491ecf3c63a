"""The starters on stick figures."""

import json
from pathlib import Path

import numpy as np
import pytest

from datamodules.errors import InputError
from datamodules.events.recording import Recording, make_events
from datamodules.transforms import BackgroundNoise
from kinespike.recognition import Recognizer, Stream
from tests import trees
from tests.figures import SECOND, SENSOR, clip, gesture, merged, walk
from tests.running import call

NAMES = ("right", "left", "both")


def takes_of(*names):
    return clip(*(gesture(name, start=2.7 * at, seed=at) for at, name in enumerate(names)))


@pytest.fixture(scope="module")
def recognizer():
    recognizer = Recognizer.starter("gestures")
    for name in NAMES:
        recognizer.enroll(name, [clip(gesture(name, seconds=s, seed=9)) for s in (1.3, 1.8)])
    return recognizer


def detect(recognizer, events, size=10**9):
    stream = Stream(recognizer, SENSOR)
    chunks = np.split(events, range(size, len(events), size))
    return [found for chunk in chunks for found in stream.push(chunk)] + stream.flush()


def named(detections):
    """Each one's name, and its middle in seconds and in tens of columns."""
    return [
        (
            label,
            pytest.approx((start + end) / 2e6, abs=0.3),
            pytest.approx((box[0] + box[2]) / 20, abs=2),
        )
        for label, _, start, end, box in detections
        if label
    ]


def test_gestures_may_repeat_and_follow_each_other_without_a_pause(recognizer):
    order = ["right", "right", "both", "left", "left"]
    events = merged(*(gesture(name, start=1.5 * at, seed=at) for at, name in enumerate(order)))
    assert named(detect(recognizer, events)) == [
        (name, 0.75 + 1.5 * at, 6.4) for at, name in enumerate(order)
    ]


def test_a_stream_answers_during_silence(recognizer):
    stream, events = Stream(recognizer, SENSOR), gesture("both", start=10**6)
    end_us = int(events["t"][-1])
    assert stream.push(events[:0], now_us=5) == stream.push(events) == []
    (found,) = stream.push(events[:0], now_us=end_us + 250_000)
    assert found.label == "both"
    assert stream.push(events[:0], now_us=10**15) == stream.flush() == []
    with pytest.raises(InputError, match="now_us"):
        stream.push(events[:0], now_us=float("nan"))


def test_a_busy_room_whatever_the_chunks_and_the_clock(recognizer):
    hot = make_events(np.arange(0, 8 * SECOND, 2500), np.resize([10, 11], 3200), 10, 1)
    events = BackgroundNoise(SENSOR, 8 * SECOND, 0.5, np.random.default_rng(0))(
        merged(
            gesture("left", 38, 0.5),
            gesture("right", 90, 1.0),
            gesture("both", 64, 4.0),
            walk(50, 60, 4.0),
            hot,
        )
    )
    detections = detect(recognizer, events)
    assert named(detections) == [("left", 1.25, 3), ("right", 1.75, 10), ("both", 4.75, 6.4)]
    assert detect(recognizer, events, 97) == detections

    stream, times = Stream(recognizer, SENSOR), np.arange(33_000, 8 * SECOND, 33_000)
    chunks = zip(np.split(events, np.searchsorted(events["t"], times)), [*times, None], strict=True)
    assert [each for chunk in chunks for each in stream.push(*chunk)] + stream.flush() == detections


def test_a_hold_is_no_pause():
    recognizer = Recognizer.starter("gestures")
    raised, lowered = np.split(events := gesture("right"), [len(events) // 2])
    lowered["t"] += SECOND
    recognizer.enroll("salute", clip(raised, lowered))
    assert [found.label for found in detect(recognizer, merged(raised, lowered))] == ["salute"]


def test_each_person_of_a_clip(recognizer):
    found = recognizer.recognize_each(clip(gesture("left", 38), gesture("right", 90)))
    assert sorted(named(found)) == [("left", 0.75, 3), ("right", 0.75, 10)]
    assert recognizer.recognize(clip(gesture("both", start=1), walk(-50))).label == "both"
    assert recognizer.recognize_each(Recording(gesture("left")[:0], SENSOR, SECOND)) == []


def test_who_crosses_the_picture_makes_no_gesture_unless_its_examples_do():
    recognizer, walker = Recognizer.starter("gestures"), clip(walk(50))
    recognizer.enroll("wave", clip(gesture("right")))
    assert recognizer.judge(clip(gesture("right")), crosses=True).match.label is None
    recognizer.enroll("swipe", clip(walk(50, seed=1)))
    recognizer.save("saved")
    assert Recognizer.load("saved").recognize(walker).label == "swipe"


def test_walkers_who_cross_are_each_named():
    recognizer = Recognizer.starter("walkers")
    assert len(recognizer.enroll("tall", clip(walk(50, 96), walk(-50, 96, start=4)))) == 2
    recognizer.enroll("short", [clip(walk(speed, 44)) for speed in (36, -36)])
    recognizer.threshold = -1
    both = clip(walk(50, 96, seed=1), walk(-36, 44, seed=1))
    for found in (recognizer.recognize_each(both), detect(recognizer, both.events)):
        tops = {each.label: each.box[1] for each in found}
        assert (len(found), tops) == (2, pytest.approx({"tall": 16, "short": 68}, abs=8))


def test_a_saved_recogniser_spots_the_same(recognizer):
    recognizer.save("saved")
    events = merged(gesture("left"), gesture("left", start=1.5))
    assert detect(Recognizer.load("saved"), events) == detect(recognizer, events)


def test_enroll_tells_what_it_found(capsys):
    for path, recording in {
        "examples/wave/all.npz": takes_of("right", "right", "left", "right"),
        "examples/hello/0.npz": takes_of("right"),
        "examples/fly/0.npz": takes_of("both"),
        "other/0.npz": takes_of("turns"),
    }.items():
        trees.write_npz(Path(path), recording.events, width=128, height=128)
    call("enroll", "--starter=gestures", "--examples=examples", "--ignore=other", "--out=saved")
    out, err = capsys.readouterr()
    assert all(part in out for part in ("wave: 3 takes", "all.npz holds 4", "to ignore: 1 take\n"))
    odd, alike = err.splitlines()
    assert "all.npz at 5." in odd
    assert "left out" in odd
    assert "'hello' and 'wave' are too alike" in alike

    def label():
        call("recognize", "saved", "other", "--json", "--threshold=-1")
        return json.loads(capsys.readouterr().out.splitlines()[-1])["label"]

    assert label() is None
    call("enroll", "--remove_ignored", "--out=saved")
    assert label() is not None
