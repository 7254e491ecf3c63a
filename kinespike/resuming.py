"""Which checkpoint ``--ckpt_path`` means, and whether a run goes on in its old folder."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datamodules.errors import InputError, require
from kinespike.cluster import is_first_rank
from kinespike.runs import Run


class Finished(Exception):
    """The run that was to be resumed has nothing left to do."""

    def __init__(self, run: Run) -> None:
        self.run = run


def named_checkpoint(
    command: str,
    wanted: str | Path | None,
    folder: str | Path | None,
    latest_run: Callable[[], Run | None],
) -> Path | None:
    """``wanted`` is a path, or ``last`` or ``best`` of the run in ``folder``."""
    if wanted not in ("last", "best"):
        require(wanted or command == "fit", f"{command} needs --ckpt_path")
        return Path(wanted).expanduser() if wanted else None
    run = Run(Path(folder).expanduser()) if folder else latest_run()
    if run is None:
        raise InputError(
            f"--ckpt_path {wanted}: runs/ has no run with these settings; "
            "name its folder with --trainer.default_root_dir"
        )
    path = run.last if wanted == "last" else run.best
    # A job that was killed in its first epoch, or has never run, starts from the beginning.
    return None if command == "fit" and not path.exists() else path


def run_to_fit(options: Any, checkpoint: Path | None, folder: Path) -> Run:
    """An unfinished run goes on where it is. Anything else gets a new folder."""
    earlier = Run.holding(checkpoint) if checkpoint else None
    if earlier is None:
        restarts = options.ckpt_path == "last" and not checkpoint and not Run(folder).finished
        return Run(folder) if restarts else new_run(folder)

    if not earlier.finished:
        if not options.trainer.default_root_dir or folder.resolve() == earlier.folder.resolve():
            return earlier
    elif options.ckpt_path == "last" and not _trains_longer(options, earlier):
        raise Finished(earlier)
    run = new_run(folder)
    if is_first_rank() and earlier.best.exists():
        run.best.parent.mkdir(exist_ok=True)
        shutil.copyfile(earlier.best, run.best)
    return run


def new_run(folder: Path) -> Run:
    """Only the first rank writes, so only it needs a folder of its own."""
    return Run.claim(folder) if is_first_rank() else Run(folder)


def _trains_longer(options: Any, earlier: Run) -> bool:
    before = earlier.config()["trainer"]
    limits = "max_epochs", "max_steps"
    return any((options.trainer[name] or 0) > (before[name] or 0) for name in limits)
