"""``kinespike sweep``: W&B's sweep files, run without its server."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from datamodules.errors import InputError, listed, require
from datamodules.events.sources import digest
from kinespike.commands.options import CommandParser, positive
from kinespike.configs import find_config, read_yaml
from kinespike.options import CONFIG, with_config_paths
from kinespike.runs import RUNS
from kinespike.sweeps.search import SEARCHES
from kinespike.sweeps.space import read_space
from kinespike.sweeps.sweep import FolderTaken, Sweep
from kinespike.trials.arguments import merged_arguments, settings_of
from kinespike.trials.environments import trial_environments
from kinespike.trials.pool import run_trials

log = logging.getLogger(__name__)

_KEYS = ("method", "metric", "parameters", "run_cap", "command")
_KEYS_FOR_WANDB_ALONE = (
    *("program", "name", "description", "entity", "project", "early_terminate", "metrics"),
    *("controller", "scheduler", "job", "image_uri", "apiVersion", "kind"),
)
_METRIC_KEYS = ("name", "goal", "target", "impute", "impute_while_running")


def main(arguments: Sequence[str]) -> None:
    given, passed_on = _parser().parse_known_args(arguments)
    path = find_config(given.file, "sweeps")
    definition = read_yaml(path)
    _validate(path, definition)
    count = given.count or definition.get("run_cap")
    require(
        count or definition["method"] == "grid",
        f"a {definition['method']} search never ends: give --count, or run_cap in {path}",
    )
    fixed = merged_arguments(_fit_arguments(definition), passed_on)
    key = digest([yaml.safe_dump({**definition, "run_cap": None}), *settings_of(fixed)])

    if given.out:
        sweep = Sweep(definition, fixed, given.out.expanduser(), key, count)
        sweep.open()
    else:
        folder = RUNS / f"sweep-{path.stem}-{key[:8]}"
        sweep = _open_or_beside(Sweep(definition, fixed, folder, key, count))
    run_trials(sweep.trials, sweep.propose, trial_environments(fixed, given.jobs))

    from kinespike.sweeps.ranking import write_ranking  # imports matplotlib

    with sweep.lock():
        write_ranking(sweep, path.stem)


def _parser() -> CommandParser:
    parser = CommandParser(
        "sweep", "Other options go to every trial's fit. Run it again to resume."
    )
    parser.add_argument("file", help="a sweep file, or the name of one in configs/sweeps")
    parser.add_argument(
        "--out",
        "--trainer.default_root_dir",
        type=Path,
        help="the sweep's folder; by default one under runs/",
    )
    parser.add_argument(
        "--count", type=positive, help="stop at this many trials; by default the file's run_cap"
    )
    parser.add_jobs_option("trials")
    return parser


def _open_or_beside(wanted: Sweep) -> Sweep:
    """In its folder, or the first of ``folder-2``, ``folder-3``... that no other data has taken."""
    sweep = wanted
    for number in itertools.count(2):
        try:
            sweep.open()
            break
        except FolderTaken:
            log.info("%s holds trials on other data", sweep.folder)
            sweep = replace(wanted, folder=Path(f"{wanted.folder}-{number}"))
    return sweep


def _validate(path: Path, definition: dict[str, Any]) -> None:
    try:
        _check_keys(definition)
        _check_metric(definition.get("metric"))
        # The first proposal shows whether the method can search these parameters.
        SEARCHES[definition["method"]](read_space(definition.get("parameters")), [])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_keys(definition: dict[str, Any]) -> None:
    unknown = [key for key in definition if key not in _KEYS + _KEYS_FOR_WANDB_ALONE]
    require(not unknown, f"a sweep file has {listed(_KEYS)}, but no {listed(unknown)}")
    method = definition.get("method")
    require(str(method) in SEARCHES, f"method must be one of {listed(SEARCHES)}, not {method}")
    cap = definition.get("run_cap", 1)
    require(type(cap) is int and cap > 0, f"run_cap must be a whole number above 0, not {cap}")
    require(isinstance(definition.get("command", []), list), "command must be a list of words")


def _check_metric(metric: Any) -> None:
    require(isinstance(metric, dict), "it needs a metric, such as {name: val/acc, goal: maximize}")
    require(
        str(metric.get("name")).startswith("val/"),
        f"it optimises {metric.get('name')}; name a validation metric, such as val/acc, "
        "so that test data chooses no setting",
    )
    unknown = [key for key in metric if key not in _METRIC_KEYS]
    require(not unknown, f"metric has a name and a goal, but no {listed(unknown)}")
    goal = metric.get("goal", "minimize")
    require(goal in ("maximize", "minimize"), f"goal must be maximize or minimize, not {goal}")


def _fit_arguments(definition: dict[str, Any]) -> list[str]:
    """What the file's command gives to fit, less the overlay that would send the runs to W&B."""
    command = [str(word) for word in definition.get("command", [])]
    if "fit" not in command:
        return []
    words = [word for word in command[command.index("fit") + 1 :] if not word.startswith("${args")]
    overlay = f"{CONFIG}{find_config('wandb')}"
    return [argument for argument in with_config_paths(words) if argument != overlay]
