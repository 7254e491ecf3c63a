import io
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from datamodules.errors import InputError
from datamodules.events.reader import Packet
from datamodules.events.recording import join, make_events
from kinespike.live import feed
from kinespike.live.view import TerminalView
from kinespike.live.watching import StallProofStream
from kinespike.recognition import Detection, Recognizer
from tests import trees
from tests.data.test_pipes import as_csv
from tests.running import PROGRAM, ROOT, call, refusal

RECOGNIZE = ["recognize", ROOT / "tests/formats/2/recognizer.ksr", "--threshold=-1", "--json"]


def gesture(kind, start_us):
    events = trees.blob(kind, 5, count=4000)
    events["t"] += start_us
    return events


def answers(capsys, *arguments):
    capsys.readouterr()
    call(*RECOGNIZE, *arguments)
    return [json.loads(line) | {"file": ""} for line in capsys.readouterr().out.splitlines()]


def named_pipe(content):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    return "pipe"


@pytest.fixture
def _no_silence(monkeypatch):
    """However busy the machine is, a source is never taken to be silent."""
    monkeypatch.setattr(feed, "LEAST_PATIENCE_US", 10**9)


@pytest.mark.usefixtures("_no_silence")
def test_a_pipe_and_a_file_at_real_speed_give_the_files_answers(capsys, monkeypatch):
    slept = []
    monkeypatch.setattr(feed.time, "sleep", slept.append)
    Path("a.csv").write_bytes(as_csv(join([gesture(3, 7_000_000), gesture(1, 10_000_000)])))
    expected = answers(capsys, "a.csv", "--stream")
    assert [row["label"] for row in expected] == ["c3", "c1"]
    assert answers(capsys, named_pipe(Path("a.csv").read_bytes())) == expected
    assert answers(capsys, "a.csv", "--real_time") == expected
    assert sorted(os.listdir()) == ["a.csv", "pipe"]


def test_each_answers_for_every_person_and_says_where(capsys, monkeypatch):
    people = [Detection("c3", 0.9, 0, 600_000, (1, 2, 3, 4)), Detection(None, 0.1, 0, 1, (5,) * 4)]
    monkeypatch.setattr(Recognizer, "recognize_each", lambda self, clip: people)
    clip = trees.write_npz(Path("two.npz"), gesture(3, 0))
    assert [sorted(row) for row in answers(capsys, clip)] == [["file", "label", "score"]]
    call(*RECOGNIZE[:2], clip, "--each")
    assert capsys.readouterr().out.splitlines() == [
        "two.npz  0.0-0.6 s  c3  0.90  at 1,2-3,4",
        "two.npz  0.0-0.0 s  unknown  0.10  at 5,5-5,5",
    ]


def test_real_speed_is_by_the_clock(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(feed.time, "monotonic", lambda: clock[-1])
    monkeypatch.setattr(feed.time, "sleep", lambda seconds: clock.append(clock[-1] + seconds))
    events = join([gesture(3, 5_000_000), gesture(1, 8_000_000)])
    parts = []
    for part, now_us in feed.at_real_speed(map(Packet, np.array_split(events, 3))):
        assert clock[-1] - 100 == pytest.approx(now_us / 1e6 - 5)
        assert np.all((now_us - 20_000 <= part["t"]) & (part["t"] <= now_us))
        parts.append(part)
    assert np.array_equal(join(parts), events)


@pytest.mark.usefixtures("_no_silence")
def test_what_came_before_a_broken_line_is_answered_and_drawn(capsys):
    padding = b"\n" * (1 << 17)  # so that the broken line is in a later block
    pipe = named_pipe(as_csv(gesture(3, 0)) + padding + b"700000,4\n")
    with pytest.raises(SystemExit):
        call(*RECOGNIZE, pipe, "--draw=live.gif")
    output = capsys.readouterr()
    assert (json.loads(output.out)["label"], "is truncated" in output.err) == ("c3", True)
    assert Path("live.gif").read_bytes().startswith(b"GIF89a")


def test_a_clock_that_restarts_is_refused():
    packets = [Packet(gesture(3, 0))] * 2
    opened = feed.Opened((128, 128), packets)
    with feed.Feed("-", lambda: opened) as source, pytest.raises(InputError, match="jump back"):
        list(source.opened().packets)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a recording or a live source"),
        (["-", "a.npz"], "the only one"),
        (["-", "--real_time"], "for files"),
        (["-", "--view"], "needs a terminal"),
        (["a.npz", "--video_option=framerate=30"], "is for a webcam"),
        (["nothing", "--video_format=mjpeg"], "nothing: it cannot be read as video"),
        (["nothing", "--video_format=unheard"], "unheard"),
    ],
)
def test_refusals(arguments, message, capsys):
    assert message in refusal(capsys, *RECOGNIZE, *arguments)


@pytest.mark.parametrize("ending", ["Ctrl-C", "closed output"])
def test_a_silent_pipe_is_answered_by_the_clock_and_ends_cleanly(ending):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [
        *PROGRAM,
        *RECOGNIZE,
        "-",
        "--draw=live.mp4",
        "--sensor_size=128x128",
        "--time_unit=us",
    ]
    with subprocess.Popen(
        command, **streams, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        deadline = threading.Timer(300, process.kill)
        deadline.start()
        try:
            process.stdin.write(as_csv(gesture(3, 0)))
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["label"] == "c3"  # the pipe is still open
            if ending == "Ctrl-C":
                process.send_signal(signal.SIGINT)
            else:
                process.stdout.close()
                process.stdin.write(as_csv(gesture(1, 3_000_000)).partition(b"\n")[2])
                process.stdin.flush()
            assert process.wait() == 130
        finally:
            deadline.cancel()
        assert process.stderr.read().strip() == b"stopped by SIGINT" * (ending == "Ctrl-C")
    with av.open("live.mp4") as video:
        assert len(list(video.decode(video=0))) >= 12


class Echo:
    """A stream that refuses to go back in time, and detects each chunk."""

    now_us = 0

    def push(self, events, now_us=None):
        times = [self.now_us, *events["t"].tolist(), *([] if now_us is None else [now_us])]
        assert times == sorted(times)
        self.now_us = times[-1]
        return [Detection("a", 1.0, times[1], times[-1], (0, 0, 1, 1))] if len(events) else []


@given(st.lists(st.tuples(*[st.integers(1, 1000)] * 2, st.integers(0, 3000)), max_size=20))
def test_detections_stay_on_the_sources_clock_however_it_stalls(steps):
    stream, now = StallProofStream(Echo()), 0
    for gap, length, guess in steps:
        start, now = now + gap, now + gap + length
        (detection,) = stream.push(make_events([start, now], 0, 0, 1))
        assert (detection.start_us, detection.end_us) == (start, now)
        stream.push(join([]), now + guess)


def test_the_view_shows_events_where_they_are_and_names_as_text():
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, color_system=None, width=80, height=40)
    with TerminalView((128, 16), console) as view:
        name = "[red]a[/]\x1b[2J\x9b"
        view.show(Packet(make_events([0], 3, 5, 1)), [Detection(name, 0.5, 0, 1, (64, 0, 128, 16))])
    rows = [line[2:] for line in screen.getvalue().splitlines() if line.startswith("│")]
    assert rows[1].startswith("\N{BRAILLE PATTERN BLANK}\N{BRAILLE PATTERN DOTS-5}")
    assert rows[1][32] == "\N{BRAILLE PATTERN DOTS-1237}"  # the box's left side
    assert r'"[red]a[/]\u001b[2J\u009b"  0.50' in screen.getvalue()
