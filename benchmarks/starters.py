"""The starters on real people, beside the same pipeline with no network.

python -m benchmarks.starters DATA [--gestures CHECKPOINT...] [--walkers CHECKPOINT...]

DATA is laid out as docs/results.md says. Checkpoints, such as the starters' configs under other
seeds, take the place of the package's weights; cells are then means, with the range of the seeds.
"""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import show
from datamodules.batches import EpisodeProtocol
from datamodules.events.reader import read_recording
from datamodules.preprocessing import Preprocessing
from kinespike.checkpoints import KEY, read_checkpoint
from kinespike.models import build_model, model_state
from lightning_modules.matching.strangers import saved_judge
from lightning_modules.scoring.few_shot import score_few_shot
from lightning_modules.scoring.gallery import score_gallery

# The set, then what the names of the gallery's clips and of the probes contain.
GALLERIES = {
    "gestures": {"all 20 actions, odd to even people": ("actions", r"s\d[13579]", r"s\d[02468]")},
    "walkers": {
        "walks: passes 1-2, then 3-4": ("walks", "pass[12]", "pass[34]"),
        "walks: outdoors, then other clothes or indoors": ("walks", "d1", "d[34]"),
        "views: walks 1-2, then 3-4": ("views", "walk[12]", "walk[34]"),
        "views: from the side, then at 45°": ("views", "view00", "view45"),
    },
}


@cache
def clips_of(folder: Path, prepare: Preprocessing, steps: int) -> tuple[list[Path], torch.Tensor]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".mp4", ".npz"))
    return paths, torch.from_numpy(
        np.stack([prepare(read_recording(path), steps) for path in paths])
    )


def numbers(names: list[str]) -> torch.Tensor:
    return torch.tensor([int(re.search(r"\d+", name)[0]) for name in names])


def scores(data: Path, task: str, path: str) -> Iterator[tuple[str, str, dict[str, float]]]:
    """Each row's title, who answered, and the figures."""
    checkpoint = read_checkpoint(path)
    own, encoder = checkpoint[KEY], build_model(model_state(checkpoint))
    prepare, judge = Preprocessing.from_dict(own["preprocessing"]), saved_judge(own["calibration"])
    matching = encoder.readout.matching

    def rows_of(name: str, embed: Callable[[torch.Tensor], torch.Tensor]) -> tuple[list[str], dict]:
        paths, frames = clips_of(data / name, prepare, own["time_bins"])
        stems = [path.stem for path in paths]
        return stems, {
            "indices": torch.arange(len(paths)),
            "embeddings": torch.cat([embed(some) for some in frames.split(32)]),
            "labels": numbers([path.parent.name for path in paths]),
            "person": numbers(stems) if name == "actions" else torch.full((len(paths),), -1),
            "gallery": torch.zeros(len(paths), dtype=torch.bool),
        }

    for who, embed in (("network", encoder.embed), ("none", encoder.readout.without_network)):
        for name, folds, ways in (("actions", 2, 10), ("signs", 3, 5)) * (task == "gestures"):
            _, rows = rows_of(name, embed)
            is_tested = (rows["person"] % 2 == 0) | (name == "signs")
            found = defaultdict(list)
            for fold in range(folds):
                chosen = is_tested & (rows["labels"] % folds == fold)
                some = {key: values[chosen] for key, values in rows.items()}
                some["indices"] = torch.arange(int(chosen.sum()))
                metrics = score_few_shot(
                    some, EpisodeProtocol(ways, (1, 5), 15, 1000), matching
                ).metrics
                for shots in (1, 5):
                    key = f"acc_{shots}shot" + "_new_person" * (name == "actions")
                    found[shots].append(metrics[key])
            for shots, values in found.items():
                yield f"{name}, {ways} ways, {shots}-shot", who, {"rank1": statistics.fmean(values)}
        for title, (name, *patterns) in GALLERIES[task].items():
            stems, rows = rows_of(name, embed)
            gallery, probes = (
                torch.tensor([bool(re.search(pattern, stem)) for stem in stems])
                for pattern in patterns
            )
            rows["gallery"] = gallery
            metrics = score_gallery(rows, gallery | probes, {}, matching, judge).metrics
            if task == "walkers":  # their walks 3 and 4 chose no setting
                is_late = torch.tensor([stem[-1] in "34" for stem in stems])
                unseen = probes & is_late & (rows["labels"] % 2 == 0)
                metrics["even"] = score_gallery(rows, gallery | unseen, {}, matching).metrics[
                    "rank1"
                ]
            yield title, who, metrics


def cell(values: list[float]) -> str:
    if not values:
        return ""
    spread = f" ({100 * min(values):.1f}-{100 * max(values):.1f})" * (len(set(values)) > 1)
    return f"{100 * statistics.fmean(values):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    for task in GALLERIES:
        parser.add_argument(f"--{task}", nargs="*", default=[f"starter:{task}"])
    given = parser.parse_args()
    columns = {
        "right %": ("network", "rank1"),
        "no network": ("none", "rank1"),
        "even people's walks 3-4": ("network", "even"),
        "known, named": ("network", "known_named"),
        "strangers, accepted": ("network", "strangers_accepted"),
    }
    for task in filter(lambda task: getattr(given, task), GALLERIES):
        found: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for path in getattr(given, task):
            for title, who, metrics in scores(given.data, task, path):
                for name, value in metrics.items():
                    found[title][who, name].append(value)
        rows = [
            [title, *(cell(own[key]) for key in columns.values())] for title, own in found.items()
        ]
        header, *rows = zip(
            *(c for c in zip(["", *columns], *rows, strict=True) if any(c[1:])), strict=True
        )
        show(task, list(header), list(map(list, rows)))


if __name__ == "__main__":
    with torch.no_grad():
        main()
