"""Trials run in the test's own process, where their processes are not what is tested."""

from unittest.mock import Mock

from datamodules.errors import InputError
from kinespike.training import train
from kinespike.trials.trial import Trial


def run_in_process(monkeypatch):
    """Returns the list of the trials that start."""
    started = []

    def start(trial, slot):
        started.append(trial)
        folder = f"--trainer.default_root_dir={trial.folder}"
        try:
            train("fit", [*trial.arguments, folder], quiet=True)
        except InputError as error:
            (trial.folder / "output.log").write_text(f"error: {error}")
            return Mock(returncode=2)
        return Mock(returncode=0)

    monkeypatch.setattr(Trial, "start", start)
    return started
