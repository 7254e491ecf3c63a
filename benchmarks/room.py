"""A starter recogniser in a lived-in room: company, noise, streams and enrolment from one video.

python -m benchmarks.room gestures ROOT --walks WALKS [--people s02 s04]
python -m benchmarks.room walkers ROOT --gallery 'd1_pass[12]' --probes 'd1_pass[34]'
python -m benchmarks.room hour ROOT [--rate 60000] [--bystander]

ROOT holds <class>/<recording>. A gesture's person is the start of its file's name, up to `_`. Files
that are only numbered are taken to be one person's in runs of five.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks import scenes
from benchmarks.timing import show
from datamodules.events.files import survey
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording
from kinespike.recognition import Recognizer, Stream

NAMES, EXAMPLES, RUN = 5, 2, 5
BESIDE, SECOND = 0.34, 1_000_000  # widths of the picture; us

read = cache(read_recording)


class Tally:
    def __init__(self) -> None:
        self.shares: dict[str, list[bool]] = defaultdict(list)
        self.streams: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.delays: dict[str, list[float]] = defaultdict(list)

    def stream(
        self, scene: str, recognizer: Recognizer, row: Recording, truths: list[scenes.Truth]
    ) -> None:
        found = scenes.streamed(recognizer, row)
        answered = scenes.hits(found, truths)
        self.streams[scene] += 2 * len(answered), len(found) + len(truths)
        if scene == "pauses":
            for truth, now in answered.items():
                self.delays["clip"].append((now - truth.clip[1]) / SECOND)
                self.delays["motion"].append((now - truth.motion[1]) / SECOND)

    def rows(self) -> list[list[object]]:
        return [
            *(
                [name, f"{100 * np.mean(each):.0f}% of {len(each)}"]
                for name, each in self.shares.items()
            ),
            *([f"stream F1: {name}", f"{a / b:.2f}"] for name, (a, b) in self.streams.items()),
            *(
                [f"median delay after the {name}'s end", f"{np.median(each):.2f} s"]
                for name, each in self.delays.items()
            ),
        ]


def by_person(root: Path) -> dict[str, dict[str, list[Path]]]:
    people: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(survey(root).recordings):
        person = str(int(path.stem) // RUN) if path.stem.isdigit() else path.stem.split("_")[0]
        people[person][path.parent.name].append(path)
    return people


def taught(kind: str, examples: dict[str, list[Recording]]) -> Recognizer:
    recognizer = Recognizer.starter(kind)
    for name, clips in examples.items():
        recognizer.enroll(name, clips)
    return recognizer


def gestures(given: argparse.Namespace) -> list[list[object]]:
    """Each person teaches every third class, up to five, from two takes, and makes a third."""
    everyone, tally, rng = by_person(given.root), Tally(), np.random.default_rng(0)
    classes = sorted({name for own in everyone.values() for name in own})
    walks = sorted(survey(given.walks).recordings)
    people = given.people or list(everyone)
    for person, first in ((person, first) for person in people for first in range(given.sets)):
        own = everyone[person]
        names = [name for name in classes[first::3] if len(own[name]) > EXAMPLES][:NAMES]
        untaught = [name for name in classes if name not in classes[first::3]]
        strangers = [
            path
            for other in people
            if other != person
            for name in untaught
            for path in everyone[other][name]
        ]
        examples = {name: [read(path) for path in own[name][:EXAMPLES]] for name in names}
        recognizer, made = (
            taught("gestures", examples),
            {name: own[name][EXAMPLES] for name in names},
        )
        like = read(made[names[0]])

        def stranger(right: float, scale: float = 1) -> Recording:
            return scenes.placed(read(rng.choice(strangers)), like, right, scale)  # noqa: B023

        def walker() -> Recording:
            return scenes.placed(read(rng.choice(walks)), like)  # noqa: B023

        changes: dict[str, Callable[[Recording], Recording]] = {
            "alone": lambda clip: clip,
            "someone walks past": lambda clip: scenes.together(clip, walker()),
            "someone gestures beside": lambda clip: scenes.together(clip, stranger(BESIDE)),
            "noise of 2 Hz and 5 pairs of hot pixels": lambda clip: scenes.noisy(clip, 2, 5),
        }
        for scene, change in changes.items():
            for name, path in made.items():
                tally.shares[f"right: {scene}"].append(
                    recognizer.recognize(change(read(path))).label == name
                )
            for path in (own[name][0] for name in untaught if own[name]):
                label = recognizer.recognize(change(read(path))).label
                tally.shares[f"other motion accepted: {scene}"].append(label is not None)
        for name, path in made.items():
            if path.suffix == ".mp4":
                label = recognizer.recognize(scenes.grainy(path, 6)).label
                tally.shares["right: grainy video"].append(label == name)

        for scene, pause_us, company in (
            ("pauses", 1_500_000, None),
            ("no pauses", 0, None),
            ("repeats", 300_000, None),
            ("a bystander", 1_500_000, lambda: stranger(0.28, 0.4)),
            ("people walk past", 1_500_000, walker),
        ):
            order = [rng.choice(names)] * 3 if scene == "repeats" else rng.permutation(names)
            row, truths = scenes.in_a_row([(name, read(made[name])) for name in order], pause_us)
            if company:
                gap_us = 2 * SECOND * (company is walker)
                others, _ = scenes.in_a_row([("", company()) for _ in range(20)], gap_us, 0)
                row = scenes.together(row, others)
            tally.stream(scene, recognizer, row, truths)

        for name in names:
            row, _ = scenes.in_a_row([(name, read(path)) for path in own[name][:3]], SECOND, SECOND)
            tally.shares["three takes in one recording found"].append(
                len(recognizer.takes(row)) == 3
            )
            for path in own[name][:3]:
                tally.shares["a single take split"].append(len(recognizer.takes(read(path))) > 1)
    return tally.rows()


def walkers(given: argparse.Namespace) -> list[list[object]]:
    """Households of four: alone, two at once in opposite directions, and in streams."""
    paths, tally, rng = sorted(survey(given.root).recordings), Tally(), np.random.default_rng(0)

    def clips(name: str, pattern: str) -> list[Recording]:
        own = (path for path in paths if path.parent.name == name)
        return [read(path) for path in own if re.search(pattern, path.stem)]

    def heading(clip: Recording) -> bool:
        return bool(np.corrcoef(clip.events["t"], clip.events["x"])[0, 1] > 0)

    people = sorted({path.parent.name for path in paths})
    for home in rng.permutation(people)[: len(people) // 4 * 4].reshape(-1, 4).tolist():
        recognizer = taught("walkers", {name: clips(name, given.gallery) for name in home})
        probes = [(name, clip) for name in home for clip in clips(name, given.probes)]
        for name, clip in probes:
            tally.shares["right: alone"].append(recognizer.recognize(clip).label == name)
        rights, lefts = (
            [each for each in probes if heading(each[1]) == way] for way in (True, False)
        )
        for pair in ((one, other) for one in rights for other in lefts if one[0] != other[0]):
            both = scenes.together(*sorted((clip for _, clip in pair), key=lambda c: -c.span_us))
            labels = [detection.label for detection in recognizer.recognize_each(both)]
            tally.shares["right: two cross"] += [name in labels for name, _ in pair]
            row, (truth,) = scenes.in_a_row([("", both)], 0)
            tally.stream(
                "two cross", recognizer, row, [truth._replace(name=name) for name, _ in pair]
            )
        for scene, pause_us in (("pauses", 1_500_000), ("no pauses", 0)):
            order = [probes[index] for index in rng.permutation(len(probes))]
            tally.stream(scene, recognizer, *scenes.in_a_row(order, pause_us))
        row, _ = scenes.in_a_row(probes[:3], SECOND, SECOND)
        tally.shares["three passes in one recording found"].append(len(recognizer.takes(row)) == 3)
    return tally.rows()


def hour(given: argparse.Namespace) -> list[list[object]]:
    """Ten names of three examples, made without a pause, with their events multiplied."""
    own, rng = next(iter(by_person(given.root).values())), np.random.default_rng(0)
    clips = {name: [read(path) for path in own[name][:3]] for name in sorted(own)[:10]}
    row, truths = scenes.in_a_row([(name, each[-1]) for name, each in clips.items()], 0, 0)
    copies = given.rate * row.span_us / SECOND / len(row.events)

    def denser(clip: Recording) -> Recording:
        events = np.repeat(clip.events, rng.poisson(copies, len(clip.events)))
        return Recording(events, clip.sensor_size, clip.span_us)

    recognizer = taught("gestures", {name: list(map(denser, each)) for name, each in clips.items()})
    if given.bystander:
        others = [
            ("", scenes.placed(read(own[name][0]), row, 0.28, 0.4)) for name in sorted(own)[10:]
        ]
        row = scenes.together(row, scenes.in_a_row(others * 3, 0, 0)[0])
    row = denser(row)
    times = np.arange(scenes.CHUNK_US, row.span_us, scenes.CHUNK_US)
    chunks = np.split(row.events, np.searchsorted(row.events["t"], times))
    stream, rounds = (
        Stream(recognizer, row.sensor_size),
        round(60 * SECOND * given.minutes / row.span_us),
    )
    seconds, named, memory = [], 0, []
    for number in range(1 + rounds):  # the first warms up
        now = [scenes.shifted(chunk, number * row.span_us) for chunk in chunks]
        start = time.process_time()
        named += sum(found.label is not None for chunk in now for found in stream.push(chunk))
        seconds.append(time.process_time() - start)
        memory.append(psutil.Process().memory_info().rss / 1e6)
    return [
        ["events a second", f"{len(row.events) / row.span_us * SECOND:,.0f}"],
        ["over real time, by CPU time", f"{row.span_us / SECOND / np.mean(seconds[1:]):.1f}x"],
        ["named", f"{named} of {len(truths) * (1 + rounds)}"],
        [
            "memory after a tenth; at the end",
            f"{memory[1 + rounds // 10]:.0f}; {memory[-1]:.0f} MB",
        ],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measures = {measure.__name__: measure for measure in (gestures, walkers, hour)}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("root", type=Path)
    parser.add_argument("--walks", type=Path, help="recordings of people who cross the picture")
    parser.add_argument("--people", nargs="+", help="by default, all")
    parser.add_argument("--sets", type=int, default=3, choices=(1, 2, 3), help="of classes taught")
    parser.add_argument("--gallery", help="a regular expression for the walks to enrol")
    parser.add_argument("--probes", help="one for the walks to name")
    parser.add_argument("--rate", type=float, default=60_000, help="events a second")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--bystander", action="store_true", help="who never keeps still")
    given = parser.parse_args()
    for name in {"gestures": ["walks"], "walkers": ["gallery", "probes"]}.get(given.measure, []):
        if getattr(given, name) is None:
            parser.error(f"{given.measure} needs --{name}")
    torch.set_num_threads(1)
    show(f"{given.measure}: {given.root}", ["", "measured"], measures[given.measure](given))


if __name__ == "__main__":
    main()
