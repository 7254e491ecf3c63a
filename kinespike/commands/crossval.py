"""``kinespike crossval``: a run for each fold and seed, and then their pooled table."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from filelock import FileLock

from datamodules.errors import printable, require
from kinespike.commands.options import CommandParser
from kinespike.options import last_value, with_config_paths
from kinespike.runs import RUNS
from kinespike.starting import import_training
from kinespike.trials.arguments import fingerprint
from kinespike.trials.environments import trial_environments
from kinespike.trials.pool import run_trials
from kinespike.trials.trial import Trial, require_no_failure


def main(arguments: Sequence[str]) -> None:
    given, passed_on = _parser().parse_known_args(arguments)
    options = with_config_paths(passed_on)
    for name, instead in (("seed_everything", "give --seeds"), ("data.fold", "all folds are run")):
        require(last_value(options, name) is None, f"leave out --{name}: {instead}")
    from kinespike.comparing import compare  # these import Lightning, which --help does not need

    import_training()
    from kinespike.parsing import data_module

    options.append(f"--data.folds={given.folds}")
    folds = range(data_module(options).fold_count())
    key = fingerprint(options)
    out = (given.out or RUNS / f"crossval-{key[:8]}").expanduser()
    trials = [
        _trial(out, key, options, fold, seed)
        for seed, fold in product(dict.fromkeys(given.seeds), folds)
    ]
    require(
        all(path.name.endswith(key[:8]) for path in out.glob("fold*-seed*")),
        f"{printable(out)} holds folds of other settings or data; choose another --out",
    )
    run_trials(lambda: trials, lambda: False, trial_environments(options, given.jobs))

    require_no_failure(trials)
    if all(trial.run.finished for trial in trials):  # or else another job has the last ones
        title = "Leave one person out" if given.folds == "each" else f"{given.folds} folds"
        with FileLock(out / ".table.lock"):
            compare({out.name: [trial.run for trial in trials]}, out, title)


def _parser() -> CommandParser:
    parser = CommandParser("crossval", "Other options go to every fit. Run it again to resume.")
    parser.add_argument(
        "--folds",
        "--data.folds",
        default="each",
        help="a number of folds, or each (the default) to leave out one person at a time",
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="0 by default")
    parser.add_argument(
        "--out",
        "--trainer.default_root_dir",
        type=Path,
        help="the folder for the runs and the table; by default one under runs/",
    )
    parser.add_jobs_option("runs")
    return parser


def _trial(out: Path, key: str, options: list[str], fold: int, seed: int) -> Trial:
    arguments = (*options, f"--data.fold={fold}", f"--seed_everything={seed}")
    folder = out / f"fold{fold}-seed{seed}-{key[:8]}"
    return Trial(f"fold {fold}, seed {seed}", folder, arguments, fingerprint(arguments))
