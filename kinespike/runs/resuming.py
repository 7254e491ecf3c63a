"""Which run ``--ckpt_path last`` means, and whether a run goes on in its old folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datamodules.atomic import replacing
from datamodules.errors import InputError, listed, require
from kinespike.cluster import is_first_rank
from kinespike.runs import Run
from kinespike.settings.model import shortened
from kinespike.tracking import flatten

Settings = dict[str, Any]

LIMITS = "max_epochs", "max_steps"
# These change how a run is computed, and not what it learns.
_PRACTICAL = "data.num_workers", "data.keep_gib", "model.network.backend"


class Finished(Exception):
    """The run that was to be resumed has nothing left to do."""

    def __init__(self, run: Run) -> None:
        self.run = run


def latest_run(settings: Settings) -> Run:
    for run in Run.recent():
        if not differences(run.config(), settings):
            return run
    raise InputError(
        "--ckpt_path: runs/ has no run with these settings; "
        "name its folder with --trainer.default_root_dir"
    )


def run_to_resume(
    folder: Path, settings: Settings | None, changes: Callable[[Run], list[str]]
) -> Run | None:
    """Among ``folder``, ``folder-2``, ...: the latest that this command started, if any.

    Args:
        settings: The command's, if it names a whole experiment.
        changes: The settings of a run's checkpoint that the command would change.
    """
    runs = Run.under_name(folder)
    same = [run for run in runs if settings and not differences(run.config(), settings)]
    if settings and same:
        return max(same, key=lambda run: _limits(run.config()) == _limits(settings))

    # A command may leave some settings to the checkpoint.
    for run in filter(lambda run: run.last.exists(), runs):
        is_over = run.finished and settings and not _trains_longer(settings, run)
        changed = [] if is_over else changes(run)
        if not is_over and not changed:
            return run
        require(
            run.finished,
            f"{run.folder} was started with another {listed(changed, 3)}. Leave out --ckpt_path "
            f"to start anew, or give it as {run.last} to go on with this change",
        )
    return next((run for run in runs if not run.last.exists() and not run.finished), None)


def differences(first: Settings, second: Settings) -> list[str]:
    """The options that make these two runs different experiments."""
    one, other = (
        flatten({name: each.get(name) for name in ("data", "model", "seed_everything")})
        for each in (first, second)
    )
    names = [name for name in one | other if name not in _PRACTICAL]
    # A switch that is off is the same as one that did not exist yet.
    changed = (name for name in names if one.get(name) != other.get(name))
    return [shortened(f"--{name}") for name in changed if not _is_off(one, other, name)]


def _is_off(one: Settings, other: Settings, name: str) -> bool:
    return one.get(name, False) is False and other.get(name, False) is False


def run_to_fit(
    settings: Settings, checkpoint: Path | None, resumed: Run | None, folder: Path
) -> Run:
    """An unfinished run goes on where it is. Anything else gets a new folder.

    Args:
        resumed: The run that ``--ckpt_path last`` found.
    """
    earlier = resumed or (Run.holding(checkpoint) if checkpoint else None)
    if earlier is None:
        return new_run(folder)
    if not earlier.finished:
        is_named = settings["trainer"]["default_root_dir"]
        if resumed or not is_named or folder.resolve() == earlier.folder.resolve():
            return earlier
    elif resumed and not _trains_longer(settings, earlier):
        raise Finished(earlier)
    run = new_run(folder)
    # With these, the new run can itself be resumed before it has saved an epoch.
    for source, target in ((earlier.best, run.best), (checkpoint, run.last)):
        if is_first_rank() and source and source.exists():
            with replacing(target) as file:
                file.write(source.read_bytes())
    return run


def new_run(folder: Path) -> Run:
    """Only the first rank writes, so only it needs a folder of its own."""
    return Run.claim(folder) if is_first_rank() else Run(folder)


def _limits(settings: Settings) -> list[int]:
    return [settings.get("trainer", {}).get(name) or 0 for name in LIMITS]


def _trains_longer(settings: Settings, earlier: Run) -> bool:
    pairs = zip(_limits(settings), _limits(earlier.config()), strict=True)
    return any(now > before for now, before in pairs)
