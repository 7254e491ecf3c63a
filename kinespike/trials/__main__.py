"""A trial's process: ``python -m kinespike.trials SWEEP_PID FINGERPRINT FOLDER [options]``.

Lightning starts a trial's other ranks with the same command line, so they end with the sweep too.
"""

import sys

from datamodules.errors import InputError
from datamodules.workers import end_with
from kinespike import cli
from kinespike.trials.arguments import fingerprint


def main(sweep_pid: str, planned: str, folder: str, *arguments: str) -> None:
    end_with(int(sweep_pid))
    try:
        found = fingerprint(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    if found != planned:
        sys.exit("error: the data or a config changed while the trials ran; run the command again")
    resuming = [f"--trainer.default_root_dir={folder}", "--ckpt_path=last"]
    cli.main(["fit", *arguments, *resuming, "--trainer.enable_progress_bar=false"])


if __name__ == "__main__":
    main(*sys.argv[1:])
