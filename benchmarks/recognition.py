"""A recogniser on the novel classes of a few-shot run, whose data must still be in place.

python -m benchmarks.recognition RUN... [--unrelated RECORDINGS] [--speed_clips RECORDINGS]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks import scenes
from benchmarks.timing import show
from datamodules.events.files import survey
from datamodules.events.reader import read_recording
from datamodules.events.recording import Recording
from kinespike.recognition import Recognizer
from kinespike.runs import Run

SHOTS, DRAWS = 5, 5
PAUSE_US = 1_500_000


def enrolled(run: Run, examples: dict[str, list[Recording]]) -> Recognizer:
    recognizer = Recognizer.from_checkpoint(run.best)
    for name, clips in examples.items():
        recognizer.enroll(name, clips)
    return recognizer


def speed(recognizer: Recognizer, row: Recording) -> float:
    """How many times faster than real time a stream is."""
    start = time.perf_counter()
    scenes.streamed(recognizer, row)
    return row.span_us / 1e6 / (time.perf_counter() - start)


def one_draw(
    unrelated: list[Recording],
    run: Run,
    classes: dict[str, list[Recording]],
    rng: np.random.Generator,
) -> dict[str, float]:
    shuffled = {
        name: [clips[index] for index in rng.permutation(len(clips))]
        for name, clips in classes.items()
    }
    recognizer = enrolled(run, {name: clips[:SHOTS] for name, clips in shuffled.items()})
    queries = [(name, clip) for name, clips in shuffled.items() for clip in clips[SHOTS:]]
    answers = [recognizer.recognize(clip).label for _, clip in queries]

    accepted = []
    for name, clips in shuffled.items():
        recognizer.remove(name)
        accepted += [
            recognizer.recognize(clip).label is not None for clip in clips[SHOTS : SHOTS + 15]
        ]
        recognizer.enroll(name, clips[:SHOTS])

    played = [queries[index] for index in rng.permutation(len(queries))[:75]]
    row, truths = scenes.in_a_row(played, PAUSE_US)
    detections = scenes.streamed(recognizer, row)
    hits = scenes.hits(detections, truths)

    strangers = [recognizer.recognize(clip).label is not None for clip in unrelated]
    recognizer.threshold = -1
    return {
        "accuracy with --threshold -1": np.mean(
            [recognizer.recognize(clip).label == name for name, clip in queries]
        ),
        "accuracy, unknown counted as wrong": np.mean(
            [answer == name for answer, (name, _) in zip(answers, queries, strict=True)]
        ),
        "false rejects": np.mean([answer is None for answer in answers]),
        "false accepts of a class left out": np.mean(accepted),
        **({"false accepts of unrelated motion": np.mean(strangers)} if strangers else {}),
        "stream precision": len(hits) / max(1, len(detections)),
        "stream recall": len(hits) / len(played),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument(
        "--speed_clips", type=Path, help="only time a stream of these recordings, with no pauses"
    )
    parser.add_argument(
        "--unrelated", type=Path, help="recordings of other motion, which should be unknown"
    )
    given = parser.parse_args()
    torch.set_num_threads(1)
    runs = [Run(folder) for folder in given.runs]
    if given.speed_clips:
        clips = [read_recording(path) for path in survey(given.speed_clips).recordings]
        row, _ = scenes.in_a_row([("", clip) for clip in clips * 4], 0, 0)
        speeds: list[list[object]] = []
        for run in runs:
            recognizer = enrolled(run, {"a": clips[:1], "b": clips[1:2]})
            speed(recognizer, clips[0])  # warms up
            speeds.append([run.folder.name, f"{speed(recognizer, row):.1f}x"])
        show(
            f"A stream of {len(row.events) / row.span_us * 1e6:,.0f} events a second, on one core",
            ["run", "over real time"],
            speeds,
        )
        return

    columns = []
    unrelated = (
        [read_recording(path) for path in survey(given.unrelated).recordings]
        if given.unrelated
        else []
    )
    for run in runs:
        root = Path(run.config()["data"]["init_args"]["root"])
        classes = {
            name: [read_recording(path) for path in survey(root / name).recordings]
            for name in run.data()["novel classes"]
        }
        draws = [
            one_draw(unrelated, run, classes, np.random.default_rng(draw)) for draw in range(DRAWS)
        ]
        spreads = {
            name: f"{100 * np.mean(values):.1f} ± {100 * np.std(values, ddof=1):.1f}"
            for name in draws[0]
            for values in [[draw[name] for draw in draws]]
        }
        columns.append(
            {"test's 5-shot accuracy": f"{100 * run.metrics()['test/acc_5shot']:.1f}", **spreads}
        )
    show(
        f"Percent, over {DRAWS} draws of {SHOTS} examples",
        ["", *(run.folder.name for run in runs)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
    )


if __name__ == "__main__":
    main()
