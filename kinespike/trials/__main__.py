"""A trial's process: ``python -m kinespike.trials SWEEP_PID [FINGERPRINT FOLDER options...]``.

Given the sweep alone, it gets ready and then waits to be told its trial. Lightning starts a
trial's other ranks with the whole command line, so they end with the sweep too.
"""

import json
import os
import sys
from contextlib import suppress
from importlib import import_module

from datamodules.errors import InputError
from datamodules.workers import end_with
from kinespike import cli
from kinespike.starting import import_training, importing
from kinespike.trials.arguments import fingerprint

# PyTorch imports its compiler with the first optimiser.
SLOW_IMPORTS = "kinespike.report.run", "torch._dynamo"


def get_ready() -> None:
    # Nothing is logged yet. Whatever fails here fails again in the trial, which says so.
    with suppress(Exception), importing():
        import_training()
        for module in SLOW_IMPORTS:
            import_module(module)


def wait_for_trial() -> list[str]:
    """Its arguments. From now on, the output goes to its log."""
    log, *arguments = json.load(sys.stdin)
    with open(log, "ab") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())
    return arguments


def run(planned: str, folder: str, *arguments: str) -> None:
    try:
        found = fingerprint(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    if found != planned:
        sys.exit("error: the data or a config changed while the trials ran; run the command again")
    resuming = [f"--trainer.default_root_dir={folder}", "--ckpt_path=last"]
    cli.main(["fit", *arguments, *resuming, "--trainer.enable_progress_bar=false"])


if __name__ == "__main__":
    end_with(int(sys.argv[1]))
    get_ready()
    if not sys.argv[2:]:
        sys.argv += wait_for_trial()
    run(*sys.argv[2:])
