"""Train and test all that the results page's tables hold, and write them into that page.

python -m benchmarks.results DATA OUT

DATA holds signs/, actions/, walks/ and views/, laid out as docs/results.md says. Run it again to
resume; several copies at once share the work. It takes about an hour of one core.
"""

import argparse
import contextlib
import io
import os
import statistics
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from kinespike.comparing import compare
from kinespike.runs import Run
from kinespike.training import train
from lightning_modules.scoring.significance import Estimate

PAGE = Path(__file__).resolve().parents[1] / "docs" / "results.md"
SEEDS = range(3)
METHODS = {"the paper": [], "our recipe": ["tuned_{}"]}
FOLDERS = {"the paper": "paper", "our recipe": "recipe"}
EVEN_PEOPLE = [r"--data.person_pattern=(s\d+)_", "--data.held_out_people=[s02,s04,s06,s08,s10]"]
QUIET = ["--report=false", "--trainer.enable_progress_bar=false"]


class Experiment(NamedTuple):
    data: str
    task: str
    name: str
    options: list[str]


def experiments(seed: int) -> Iterator[Experiment]:
    signs = ",".join(f"sign{number:02}" for number in range(seed, 15, 3))
    yield Experiment(
        "signs", "few_shot", f"fold{seed}-seed{seed}", [f"--data.novel_classes={signs}"]
    )
    for fold in range(2):
        actions = ",".join(f"action{number:02}" for number in range(1 + fold, 21, 2))
        options = [f"--data.novel_classes={actions}", "--data.test_way=10", *EVEN_PEOPLE]
        yield Experiment("actions", "few_shot", f"fold{fold}-seed{seed}", options)
    yield Experiment("all_actions", "classes", f"seed{seed}", EVEN_PEOPLE)
    for data in ("walks", "views"):
        yield Experiment(data, "identity", f"seed{seed}", [])


def methods(data: str) -> list[str]:
    """Neither paper has a method for gestures that are all trained."""
    return ["our recipe"] if data == "all_actions" else list(METHODS)


def link_data(source: Path) -> None:
    """Walks 1 and 2 train or enrol. The two sets' people need names that differ."""

    def link(clips: Iterator[Path], place: Callable[[Path], str]) -> None:
        for clip in clips:
            path = Path("data", place(clip), clip.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_symlink():
                path.symlink_to(clip)

    def split(clip: Path) -> str:
        return "train" if clip.stem[-1] in "12" else "test"

    Path("data").mkdir(exist_ok=True)
    for name in ("signs", "actions", "all_actions", "walks"):
        if not Path("data", name).is_symlink():
            Path("data", name).symlink_to(source / name.removeprefix("all_"))
    link((source / "views").rglob("*.mp4"), lambda clip: f"views/{split(clip)}/{clip.parent.name}")
    for name in ("walks", "views"):
        clips = (source / name).rglob("*.mp4")
        link(
            clips, lambda clip, name=name: f"unseen_{name}/{split(clip)}/{name}_{clip.parent.name}"
        )


def run_all(experiment: Experiment, method: str, seed: int) -> None:
    """Fit, and for walkers also test on the other set, whose people it never saw."""
    run = Run(Path("runs", experiment.data, FOLDERS[method], experiment.name))
    small = ["small_{}"] * (experiment.task != "classes")
    configs = ["folder_{}", *small, *METHODS[method]]
    if not run.finished:
        arguments = [f"--config={config.format(experiment.task)}" for config in configs]
        arguments += [f"--data.root=data/{experiment.data}", *experiment.options, *QUIET]
        place = [f"--trainer.default_root_dir={run.folder}", "--ckpt_path=last"]
        train("fit", [*arguments, f"--seed_everything={seed}", *place], quiet=True)
    if experiment.task == "identity":
        other = f"unseen_{'views' if experiment.data == 'walks' else 'walks'}"
        tested = Run(Path("runs", other, FOLDERS[method], experiment.name))
        if not tested.finished:
            place = [f"--data.root=data/{other}", f"--trainer.default_root_dir={tested.folder}"]
            train("test", [f"--ckpt_path={run.best}", *place, *QUIET], quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    source = given.data.resolve()
    (given.out / "locks").mkdir(parents=True, exist_ok=True)
    os.chdir(given.out)
    with FileLock("locks/data"):
        link_data(source)

    jobs = {
        f"{each.data}-{FOLDERS[method]}-{each.name}": partial(run_all, each, method, seed)
        for seed in SEEDS
        for each in experiments(seed)
        for method in methods(each.data)
    }
    if share_out(jobs, Path("locks")):
        write_tables()


def share_out(jobs: Mapping[str, Callable[[], None]], locks: Path) -> bool:
    """Do the jobs that no other process is at, and say whether that was all of them."""
    is_complete = True
    for name, job in jobs.items():
        try:
            with FileLock(locks / name, timeout=0):
                job()
        except Timeout:
            is_complete = False
    return is_complete


def runs_of(data: str, method: str) -> list[Run]:
    return [Run(folder) for folder in sorted(Path("runs", data, FOLDERS[method]).iterdir())]


def mean(runs: list[Run], metric: str) -> float:
    return statistics.fmean(run.metrics()[metric] for run in runs)


def percent(estimate: Estimate, sign: str = "") -> str:
    return f"{100 * estimate.mean:{sign}z.1f} ± {100 * estimate.ci95:.1f}"


def accuracy_rows(data: str, title: str, metrics: list[str]) -> Iterator[list[str]]:
    groups = {method: runs_of(data, method) for method in methods(data)}
    with contextlib.redirect_stdout(io.StringIO()):
        lines = compare(groups, Path("comparisons", data), title)
    for method, runs in groups.items():
        own = {line.metric: line for line in lines if line.group == method}
        cells = []
        for line in map(own.__getitem__, metrics):
            assert line.baseline
            assert line.gain
            p = "p < 0.001" if line.gain.p < 0.001 else f"p = {line.gain.p:.2g}"
            baseline = f"{100 * line.baseline.mean:.1f}"
            cells += [percent(line.network), baseline, f"{percent(line.gain, '+')}, {p}"]
        energy = f"{mean(runs, 'energy/total_mj'):.2g}"
        yield [title * (method == methods(data)[0]), method, *cells, energy]


def stranger_rows(data: str, title: str) -> Iterator[list[str]]:
    for method in METHODS:
        runs = runs_of(data, method)
        # The papers' baseline has no threshold on data that holds none of the training classes.
        scored = [who for who in ("test", "baseline") if f"{who}/known_named" in runs[0].metrics()]
        cells = [
            " / ".join(f"{100 * mean(runs, f'{who}/{name}'):.0f}" for who in scored)
            for name in ("known_named", "strangers_accepted", "open_set_auroc")
        ]
        yield [title * (method == "the paper"), method, *cells]


def tables() -> dict[str, list[list[str]]]:
    shots = ["acc_1shot", "acc_5shot"]
    beside = ["no network", "gain"]
    unseen = {"unseen_walks": "walks, trained on views", "unseen_views": "views, trained on walks"}
    open_sets = {"actions": "actions", "signs": "signs", **unseen}
    return {
        "gestures": [
            ["", "", "1-shot", *beside, "5-shot", *beside, "mJ"],
            *accuracy_rows(
                "actions", "actions, 10 ways, new people", [f"{name}_new_person" for name in shots]
            ),
            *accuracy_rows("signs", "signs, 5 ways, any people", shots),
        ],
        "classes": [
            ["", "", "accuracy", *beside, "mJ"],
            *accuracy_rows("all_actions", "actions, 20 ways, new people", ["acc"]),
        ],
        "unseen walkers": [
            ["", "", "rank-1", *beside, "mJ"],
            *(
                row
                for data, title in unseen.items()
                for row in accuracy_rows(data, title, ["rank1"])
            ),
        ],
        "familiar walkers": [
            ["", "", "accuracy", *beside, "mJ"],
            *(row for data in ("walks", "views") for row in accuracy_rows(data, data, ["acc"])),
        ],
        "strangers": [
            ["", "", "known, named", "strangers, accepted", "AUROC"],
            *(row for data, title in open_sets.items() for row in stranger_rows(data, title)),
        ],
    }


def write_tables() -> None:
    page = PAGE.read_text(encoding="utf-8")
    for name, (header, *rows) in tables().items():
        lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
        before, mark, rest = page.partition(f"<!-- {name} -->\n")
        page = before + mark + "\n".join(lines) + "\n\n" + rest.partition("\n\n")[2]
    PAGE.write_text(page, encoding="utf-8")
    print(f"Rewrote the tables of {PAGE}")


if __name__ == "__main__":
    main()
