"""``kinespike ablate``: a table whose rows are trained anew, defined in configs/ablations."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from filelock import FileLock

from datamodules.errors import require
from datamodules.events.sources import digest
from kinespike.commands.options import CommandParser
from kinespike.configs import FOLDER, find_config
from kinespike.options import CONFIG, last_value, with_config_paths
from kinespike.runs import RUNS
from kinespike.sweeps.ablation import Ablation, Row
from kinespike.trials.arguments import as_options, merged_arguments, planned_fingerprint
from kinespike.trials.environments import trial_environments
from kinespike.trials.pool import run_trials
from kinespike.trials.trial import Trial, require_no_failure


def main(arguments: Sequence[str]) -> None:
    given, passed_on = _parser().parse_known_args(arguments)
    out = given.out.expanduser()
    path = find_config(given.name, "ablations")
    ablation = Ablation.read(path)
    fixed = merged_arguments(
        [f"{CONFIG}{ablation.config}"], passed_on, as_options(ablation.options)
    )
    require(
        last_value(fixed, "seed_everything") is None,
        "give seeds with --seeds, not --seed_everything",
    )
    repeats = [
        [f"--seed_everything={seed}", *_split_options(split)]
        for seed, split in product(dict.fromkeys(given.seeds), dict.fromkeys(given.splits))
    ]
    by_row = [[_trial(out, row, fixed, repeat) for repeat in repeats] for row in ablation.rows]
    # Every row has its first run before any has its second.
    trials = [trial for repeat in zip(*by_row, strict=True) for trial in repeat]
    run_trials(lambda: trials, lambda: False, trial_environments(fixed, given.jobs))

    if any(trial.run.finished for trial in trials):
        key = digest([trial.folder.name for trial in trials])
        _report(out / f"{path.stem}-{key[:8]}", ablation, by_row)
    require_no_failure(trials)


def _parser() -> CommandParser:
    names = ", ".join(sorted(path.stem for path in (FOLDER / "ablations").glob("*.yaml")))
    parser = CommandParser(
        "ablate",
        "Other options go to every fit. Run it again to resume; "
        "tables share the runs that they have in common.",
    )
    parser.add_argument("name", help=f"a YAML file, or one of: {names}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="0 1 2 by default")
    parser.add_argument(
        "--splits",
        nargs="+",
        default=[None],
        help="each a --data.split_seed, or novel classes as a,b,c,d,e",
    )
    parser.add_argument(
        "--out",
        "--trainer.default_root_dir",
        type=Path,
        default=RUNS / "ablations",
        help="runs/ablations by default",
    )
    parser.add_jobs_option("runs")
    return parser


def _split_options(split: str | None) -> list[str]:
    if split is None:
        return []
    if split.isdecimal():
        return [f"--data.split_seed={split}"]
    return with_config_paths([f"--data.novel_classes={split}"])


def _trial(out: Path, row: Row, fixed: list[str], repeat: list[str]) -> Trial:
    """Its folder is named by its settings and its data, so tables share the runs they can."""
    arguments = (*fixed, *sorted(as_options(row.options)), *repeat)
    fingerprint = planned_fingerprint(arguments)
    folder = out / "runs" / (fingerprint or digest(arguments))[:12]
    return Trial(f"{row.name} {' '.join(repeat)}", folder, arguments, fingerprint)


def _report(folder: Path, ablation: Ablation, by_row: list[list[Trial]]) -> None:
    from kinespike.sweeps.ablation_table import write_ablation  # imports matplotlib

    folder.mkdir(exist_ok=True)
    with FileLock(folder / ".table.lock"):
        runs = [[trial.run for trial in trials if trial.run.finished] for trials in by_row]
        write_ablation(folder, ablation, runs)
