import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from datamodules.errors import InputError
from datamodules.events.recording import Recording, make_events
from datamodules.transforms import BackgroundNoise
from kinespike.recognition import Recognizer, Stream
from kinespike.training import train
from tests import trees
from tests.running import QUIET, call, refusal

SENSOR = (128, 128)
NOVEL = (1, 3, 5)


def clip(kind, seed):
    return Recording.of(trees.blob(kind, seed), SENSOR)


def noise(rate_hz, span_us=600_000):
    return BackgroundNoise(SENSOR, span_us, rate_hz, np.random.default_rng(0))(trees.blob(0, 0)[:0])


@pytest.fixture(scope="module")
def recognizer(few_shot_run):
    recognizer = Recognizer.from_checkpoint(few_shot_run.best)
    for kind in NOVEL:
        recognizer.enroll(f"c{kind}", [clip(kind, seed) for seed in range(5)])
    recognizer.threshold = 0.7
    return recognizer


def answers(capsys, *arguments):
    capsys.readouterr()
    call("recognize", *arguments, "--json")
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_enroll_add_remove_and_recognize(few_shot_run, gestures, tmp_path, capsys):
    for folder, kind in (("first", 1), ("first", 3), ("later", 5)):
        shutil.copytree(
            gestures / f"c{kind}",
            tmp_path / folder / f"c{kind}",
            ignore=shutil.ignore_patterns("[5-9].npz"),
        )
    shutil.copy(few_shot_run.best, "model.ckpt")
    call("enroll", "--ckpt_path", "model.ckpt", "--examples", "first", "--out", "signs")
    assert "exists" in refusal(
        capsys, "enroll", "--ckpt_path", "model.ckpt", "--examples", "later", "--out", "signs"
    )
    Path("model.ckpt").unlink()

    queries = [gestures / f"c{kind}" / "7.npz" for kind in NOVEL]
    assert [
        answer["label"] for answer in answers(capsys, "signs", *queries, "--threshold=0.7")
    ] == ["c1", "c3", None]
    call("enroll", "--examples", "later", "--remove", "c1", "--out", "signs")
    found = answers(capsys, "signs", *queries, "--threshold=0.7")
    assert [(answer["file"], answer["label"]) for answer in found] == list(
        zip(map(str, queries), [None, "c3", "c5"], strict=True)
    )
    assert "enrolled already" in refusal(capsys, "enroll", "--examples", "later", "--out", "signs")
    assert "not a kinespike recogniser" in refusal(
        capsys, "recognize", few_shot_run.best, queries[0]
    )


def test_embeddings_are_exactly_trainings(recognizer, few_shot_run, gestures):
    run = train(
        "predict", [f"--ckpt_path={few_shot_run.best}", f"--data.root={gestures / 'c1'}", *QUIET]
    )
    recognizer.save("saved")
    stored = torch.load("saved", weights_only=True)["prototypes"][0]
    embeddings = torch.from_numpy(np.load(run.folder / "embeddings.npz")["embeddings"][:5])
    assert torch.equal(stored, embeddings.mean(0).half())
    assert Recognizer.load("saved").recognize(clip(3, 9)) == recognizer.recognize(clip(3, 9))


@pytest.mark.parametrize("trained", ["few_shot_run", "identity_run"])
def test_the_calibrated_threshold_parts_known_from_unknown(trained, request):
    recognizer = Recognizer.from_checkpoint(request.getfixturevalue(trained).best)
    for kind in (0, 2):
        recognizer.enroll(f"c{kind}", [clip(kind, seed) for seed in range(5)])
    assert (
        sum(
            recognizer.recognize(clip(kind, seed)).label == f"c{kind}"
            for kind in (0, 2)
            for seed in range(50, 60)
        )
        >= 12
    )
    assert [recognizer.recognize(clip(4, seed)).label for seed in range(5)] == [None] * 5

    recognizer.threshold = -1
    hot_pixel = make_events(np.arange(5000) * 100, 9, 9, 1)
    for events in (noise(0), noise(0.05), noise(1), noise(3), noise(30), hot_pixel):
        assert recognizer.recognize(Recording.of(events, SENSOR)) == (None, -1)
    with pytest.raises(InputError, match="no motion"):
        recognizer.enroll("nothing", [Recording.of(noise(1), SENSOR)])


def joined(kinds, first_us=5_000_000):
    """A gesture every two seconds, in background noise."""
    parts = [noise(0.02, 2_000_000 * len(kinds))]
    for number, kind in enumerate(kinds):
        parts.append(trees.blob(kind, 20 + number))
        parts[-1]["t"] += 2_000_000 * number + 700_000
    events = np.concatenate(parts)
    events["t"] += first_us
    return events[np.argsort(events["t"], kind="stable")]


def detect(stream, events, size):
    return [
        found
        for start in range(0, len(events), size)
        for found in stream.push(events[start : start + size])
    ] + stream.flush()


def test_a_stream_is_timed_and_does_not_depend_on_its_chunks(recognizer):
    events = joined([3, 1, 1, 0, 5])
    detections = detect(Stream(recognizer), events, len(events))
    assert [detection.label for detection in detections] == ["c3", "c1", "c1", None, "c5"]
    for number, detection in enumerate(detections):
        assert (detection.start_us, detection.end_us) == pytest.approx(
            (5.7e6 + 2e6 * number, 6.3e6 + 2e6 * number), abs=110_000
        )
    for size in (1, 7, 1000):
        assert detect(Stream(recognizer), events, size) == detections


def test_a_stream_from_a_file_and_from_another_sensor(recognizer, capsys):
    events = joined([5, 3])
    recognizer.save("saved")
    finer = np.repeat(events, 4)
    finer["x"], finer["y"] = (
        2 * finer["x"] + np.resize([0, 1, 0, 1], len(finer)),
        2 * finer["y"] + np.resize([0, 0, 1, 1], len(finer)),
    )
    expected = [
        (
            found.label,
            *(pytest.approx(time, abs=200_000) for time in (found.start_us, found.end_us)),
        )
        for found in detect(Stream(recognizer), events, 999)
    ]
    for path in (
        trees.write_npz(Path("long.npz"), events),
        trees.write_npz(Path("fine.npz"), finer, width=256, height=256),
    ):
        assert [
            (row["label"], row["start_us"], row["end_us"])
            for row in answers(capsys, "saved", path, "--stream")
        ] == expected


def test_endless_motion_takes_constant_memory(recognizer):
    stream, held = Stream(recognizer), []
    tracemalloc.start()
    for second in range(120):
        events = trees.blob(1, second, span_us=1_000_000)
        events["t"] += 1_000_000 * second
        stream.push(events)
        if second % 40 == 39:
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] < held[1] + 200_000  # 40 s of these events take 780 kB
    with pytest.raises(InputError, match="in order of time"):
        stream.push(trees.blob(1, 0))


def test_a_stream_in_milliseconds_is_refused_and_a_quiet_one_is_read(recognizer, capsys):
    recognizer.save("saved")
    events = np.concatenate([trees.blob(3, seed) for seed in range(4)])
    events["t"] += np.repeat(np.arange(4) * 60_000_000, len(events) // 4)
    found = answers(capsys, "saved", trees.write_npz(Path("quiet.npz"), events), "--stream")
    assert [row["label"] for row in found] == ["c3"] * 4
    events["t"] //= 1000
    path = trees.write_npz(Path("ms.npz"), events)
    assert "--time_unit ms" in refusal(capsys, "recognize", "saved", path, "--stream")
    assert len(answers(capsys, "saved", path, "--stream", "--time_unit=ms")) == 4


@pytest.mark.parametrize("threshold", [80, -1.5, float("nan")])
def test_a_threshold_that_no_score_can_be_is_refused(threshold, recognizer, capsys):
    recognizer.save("saved")
    line = refusal(capsys, "recognize", "saved", "clip.npz", f"--threshold={threshold}")
    assert "from -1 to 1" in line
    with pytest.raises(InputError, match="from -1 to 1"):
        Recognizer.load("saved").threshold = threshold


def test_a_class_named_unknown_is_told_from_a_rejection(few_shot_run, capsys):
    for name, kind in (("examples/unknown/0", 1), ("queries/0", 1), ("queries/1", 4)):
        trees.write_npz(Path(f"{name}.npz"), trees.blob(kind, 0))
    call("enroll", "--ckpt_path", few_shot_run.best, "--examples=examples", "--out=saved")
    capsys.readouterr()
    call("recognize", "saved", "queries", "--threshold=0.9")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines] == ['"unknown"', "unknown"]
