"""Every use of Lightning's and jsonargparse's private parts. None of them has a public way.

pyproject.toml pins the minor versions with which these were tested.
"""

from collections.abc import Callable
from typing import Any

from jsonargparse import ArgumentParser, Namespace
from jsonargparse._optionals import get_omegaconf_loader
from lightning import Trainer
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import WandbLogger


class PlainCLI(LightningCLI):
    """LightningCLI, with its last step left to `run_command`."""

    def run_command(self) -> None:
        """Called once all is parsed and built."""

    def _run_subcommand(self, subcommand: str) -> None:
        self.run_command()

    def _parse_ckpt_path(self) -> None:
        """LightningCLI would let the checkpoint's hyperparameters silently beat the options."""


def yaml_loader(mode: str) -> Callable[[str], Any]:
    """The loader of an OmegaConf mode, which jsonargparse registers only on first use."""
    loader: Callable[[str], Any] = get_omegaconf_loader(mode)
    return loader


def parse_incomplete(parser: ArgumentParser, arguments: list[str]) -> Namespace:
    """Without asking for the options that are required."""
    return parser.parse_args(arguments, _skip_validation=True)


def mark_epoch_complete(checkpoint: dict[str, Any]) -> None:
    """Lightning counts an epoch as complete only after the hook in which we save."""
    for progress in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
        progress["completed"] = progress["processed"]


def resume_between_epochs(trainer: Trainer) -> None:
    """With max_steps set, Lightning would spend an epoch on the no batches left of the last."""
    trainer.fit_loop.epoch_loop.restarting = False


def place_wandb_run(logger: WandbLogger, folder: str, run_id: str, name: str) -> None:
    """A logger is built before its run has a folder. A name that it was given stays."""
    logger._save_dir = folder
    logger._wandb_init |= {"dir": folder, "id": run_id, "name": logger._name or name}
