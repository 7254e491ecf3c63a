"""Train both papers' full configs in float32 and in bf16, and compare their accuracy.

python -m benchmarks.precision DATA OUT

It needs a GPU. DATA holds signs/ and walks/, laid out as docs/results.md says. Run it again to
resume; several copies at once share the work.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.results import QUIET, SEEDS, Experiment, experiments, share_out
from kinespike.comparing import compare
from kinespike.runs import Run
from kinespike.training import train

SETS = "signs", "walks"
PRECISIONS = "32-true", "bf16-mixed"


def fit(run: Run, source: Path, experiment: Experiment, precision: str, seed: int) -> None:
    arguments = [
        f"--config=folder_{experiment.task}",
        f"--data.root={source / experiment.data}",
        *experiment.options,
        f"--seed_everything={seed}",
        "--trainer.accelerator=cuda",
        f"--trainer.precision={precision}",
        f"--trainer.default_root_dir={run.folder}",
        "--ckpt_path=last",
    ]
    if not run.finished:
        train("fit", [*arguments, *QUIET], quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    runs = {data: {precision: [] for precision in PRECISIONS} for data in SETS}
    jobs = {}
    for seed, precision in product(SEEDS, PRECISIONS):
        for experiment in experiments(seed):
            if experiment.data in SETS:
                run = Run(given.out / f"{experiment.data}-{precision}-{experiment.name}")
                runs[experiment.data][precision].append(run)
                jobs[run.folder.name] = partial(fit, run, given.data, experiment, precision, seed)
    if share_out(jobs, given.out / "locks"):
        for data, groups in runs.items():
            compare(groups, given.out / data, data)


if __name__ == "__main__":
    main()
