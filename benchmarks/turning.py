"""Whether few-shot networks tell two classes apart, such as clockwise and anticlockwise circles.

python -m benchmarks.turning RUN... --first RECORDING... --second RECORDING...
"""

import argparse
from itertools import product
from pathlib import Path

import torch

from benchmarks.timing import show
from datamodules.events.reader import read_recording
from datamodules.preprocessing import Preprocessing
from kinespike.checkpoints import KEY, read_checkpoint
from kinespike.models import build_model, model_state
from kinespike.runs import Run
from lightning_modules.matching import Enrolment, Matching


def one_shot_hits(first: torch.Tensor, second: torch.Tensor, matching: Matching) -> list[bool]:
    """For every query, with every choice of one other clip from each class as its support."""
    return [
        not Enrolment.of(matching, [own[same, None], other[None]])
        .compare(own[query, None])
        .closeness.argmax()
        for own, others in ((first, second), (second, first))
        for query, same, other in product(range(len(own)), range(len(own)), others)
        if query != same
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, nargs="+")
    for name in ("--first", "--second"):
        parser.add_argument(name, type=Path, nargs="+", required=True)
    given = parser.parse_args()
    classes = [list(map(read_recording, paths)) for paths in (given.first, given.second)]

    rows: list[list[object]] = []
    for folder in given.runs:
        checkpoint = read_checkpoint(Run(folder).best)
        model, saved = build_model(model_state(checkpoint)), checkpoint[KEY]
        prepare = Preprocessing.from_dict(saved["preprocessing"])
        frames = (
            torch.stack([torch.from_numpy(prepare(clip, saved["time_bins"])) for clip in clips])
            for clips in classes
        )
        hits = one_shot_hits(*map(model.embed, frames), model.readout.matching)
        rows.append([folder.name, sum(hits), len(hits)])
    show("Two ways, one shot", ["run", "right", "trials"], rows)


if __name__ == "__main__":
    main()
