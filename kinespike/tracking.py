"""Weights & Biases. Nothing here runs, or imports wandb, unless a run is given its logger."""

import os
import secrets
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger

from datamodules.atomic import write_text
from datamodules.errors import InputError
from kinespike.internals import place_wandb_run
from kinespike.report.parts import Chart, Part, Table, file_name
from kinespike.runs import Run


class RunLogger(WandbLogger):
    """Keeps W&B's files in the run's folder, and one W&B run for one run, however often resumed."""

    def __init__(
        self,
        project: str = "kinespike",
        entity: str | None = None,
        name: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
        offline: bool = False,
        upload_checkpoint: bool = True,
    ) -> None:
        """Choose where the run goes.

        Args:
            project: The W&B project.
            entity: The W&B user or team.
            name: The run's name; by default its folder's.
            group: Groups runs in W&B.
            tags: The run's tags.
            offline: Keep everything in the run's folder, for `wandb sync`.
            upload_checkpoint: Store the best checkpoint as an artifact.
        """
        super().__init__(
            name=name, project=project, offline=offline, entity=entity, group=group, tags=tags
        )
        self.upload_checkpoint = upload_checkpoint

    def start(self, run: Run, settings: dict[str, Any]) -> None:
        id_file = run.folder / "wandb_id"
        if not id_file.exists():
            write_text(
                id_file, os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)
            )  # an agent chooses the id
        place_wandb_run(self, str(run.folder), id_file.read_text(), run.folder.name)
        import wandb

        try:
            # Named as on the command line, so that they are the very keys that a sweep sets.
            self.experiment.config.update(flatten(settings), allow_val_change=True)
        except wandb.errors.Error as error:
            raise InputError(
                f"W&B: {error} Or keep the run on this machine with --trainer.logger.offline true"
            ) from error

    def conclude(self, run: Run, metrics: dict[str, float], parts: list[Part]) -> None:
        """Pictures of the recordings are biometric, and stay out of it."""
        import wandb
        from PIL import Image

        for part in parts:
            key = f"report/{file_name(part)}"
            if isinstance(part, Table):
                rows = [[str(cell) for cell in row] for row in part.rows]  # one type a column
                self.experiment.log({key: wandb.Table(list(part.header), rows)})
            elif isinstance(part, Chart) and not part.private:
                self.experiment.log({key: wandb.Image(Image.open(part.png()))})
        self.experiment.summary.update(metrics)
        if self.upload_checkpoint and run.best.exists():
            self.experiment.log_artifact(
                str(run.best), f"model-{self.experiment.id}", "model", aliases=["best"]
            )
        self.experiment.finish()


def run_loggers(trainer: Trainer) -> list[RunLogger]:
    return [logger for logger in trainer.loggers if isinstance(logger, RunLogger)]


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= flatten(value, prefix if name == "init_args" else f"{prefix}{name}.")
        else:
            flat[prefix + name] = str(value) if isinstance(value, Path) else value
    return flat
