"""``fit``, ``validate``, ``test`` and ``predict``, each in a run's folder."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException

from datamodules import parts
from datamodules.atomic import write_text
from datamodules.base import EventDataModule
from datamodules.errors import InputError, printable, require
from datamodules.few_shot import FewShotDataModule
from datamodules.parts import signature
from kinespike import checkpoints, cluster, starters, tracking
from kinespike.options import with_config_paths
from kinespike.parsing import ParsingCLI
from kinespike.runs import Run, compatibility, devices, new_folder, results, resuming
from kinespike.runs.recorder import Recorder
from kinespike.settings import yaml_text
from kinespike.settings.messages import one_line
from kinespike.stopping import Stopped
from lightning_modules import saving
from lightning_modules.few_shot import FewShot
from lightning_modules.matching.strangers import saved_judge
from lightning_modules.spiking.folding import quantize
from lightning_modules.task import Task

log = logging.getLogger(__name__)

# Warnings about choices that are ours, on which a user cannot act.
_HARMLESS = (
    "does not have many workers",
    "args parameter is intended",
    "is smaller than the logging interval",
    "Total length of `list`",
    "`srun` command is available",
    "LeafSpec",
)


def train(command: str, arguments: Sequence[str], quiet: bool = False) -> Run:
    """Run one of LightningCLI's commands, as from the command line."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings(), ExitStack() as locks, devices.advising_on_memory():
        warnings.filterwarnings("ignore", f"(?s).*({'|'.join(_HARMLESS)})")
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        try:
            cli = TrainingCLI(command, with_config_paths(arguments), locks)
        except resuming.Finished as finished:
            log.info("%s is finished already", printable(finished.run.folder))
            return finished.run
    if cli.trainer.is_global_zero and not quiet:
        results.print_summary(cli.run)
    return cli.run


class TrainingCLI(ParsingCLI):
    """Checks all that can be checked, then claims a folder, and only then starts."""

    model: Task
    datamodule: EventDataModule

    def __init__(self, command: str, arguments: list[str], locks: ExitStack) -> None:
        self._locks = locks
        super().__init__(command, arguments)

    def instantiate_classes(self) -> None:
        self._make_model_and_data()
        settings = self._settings_to_save()
        if self.checkpoint:
            before, now = self.settings_of(self.checkpoint), self.settings()
            compatibility.check_weights_fit(self.checkpoint, self.model, before, now)
            if self.command != "predict":
                compatibility.check_split_is_known(self.checkpoint, now)
            if self.command == "fit":
                compatibility.check_optimizer_fits(before, now)
        elif self.origin:
            classes = self.datamodule.classes[: self.datamodule.n_classes]
            compatibility.take_weights(
                self.origin, self.model, classes, starters.is_named(self.options.init_from)
            )

        self.run = self._choose_run(settings)
        self.recorder = Recorder(self.run, settings)
        try:
            self.trainer = self._make_trainer()
        except (ValueError, MisconfigurationException) as error:
            self.run.release()
            cause = error if isinstance(error, InputError) else f"--trainer: {one_line(error)}"
            raise InputError(str(cause)) from error
        if cluster.is_first_rank():
            self._locks.callback(self.run.hold().release)
            self.options.trainer.default_root_dir = str(self.run.folder)
            write_text(self.run.config_path, yaml_text.dump(self.settings()))
            log.info("Writing to %s", printable(self.run.folder))
            log.info(devices.describe(self.trainer, self.model.encoder))
            for logger in tracking.run_loggers(self.trainer):
                logger.start(self.run, settings)

    def _make_model_and_data(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:
            raise InputError(one_line(error)) from error
        built = self.config_init[self.command]
        self.model, self.datamodule = model, data = built.model, self.restored(built.data)
        require(
            isinstance(model, FewShot) == isinstance(data, FewShotDataModule),
            f"{type(model).__name__} cannot learn from {type(data).__name__}",
        )
        data.setup(self.command)
        model.build((data.time_bins, *data.frame_shape), data.n_classes)

    def _settings_to_save(self) -> dict[str, Any]:
        """With what the data and the task decided, so that the model can be built without them."""
        settings, encoder = self.settings(), self.model.encoder
        model = settings["model"]["init_args"]
        if "network" in model and "in_channels" in signature(type(encoder.network)).parameters:
            model["network"].setdefault("init_args", {})["in_channels"] = (
                self.datamodule.frame_shape[0]
            )
        model["readout"] = model.get("readout") or parts.describe(encoder.readout)
        return settings

    def _choose_run(self, settings: dict[str, Any]) -> Run:
        name = (
            Path(self.configs[0]).stem if self.command == "fit" and self.configs else self.command
        )
        folder = Path(self.options.trainer.default_root_dir or new_folder(name)).expanduser()
        if self.command != "fit":
            return resuming.new_run(folder)
        try:
            return resuming.run_to_fit(settings, self.checkpoint_path, self.resumed, folder)
        except resuming.Finished as finished:
            trained_on = self.checkpoint and self.checkpoint[checkpoints.KEY]["fingerprint"]
            require(
                trained_on in (None, self.datamodule.fingerprint),
                f"{finished.run.folder} is finished, but the data has changed since; "
                "leave out --ckpt_path to train anew",
            )
            raise

    def _make_trainer(self) -> Trainer:
        options = self.config_init[self.command].trainer
        callbacks = [*cluster.as_list(options.callbacks), cluster.KeepSigterm()]
        if options.enable_checkpointing is not False and not options.fast_dev_run:
            callbacks.append(self.recorder)
        fixed = cluster.trainer_options(options)
        trainer = self.instantiate_trainer(
            default_root_dir=self.run.folder, callbacks=callbacks, **fixed
        )
        cluster.check_trainer(trainer)
        return trainer

    def run_command(self) -> None:
        getattr(self, self.command)()

    def fit(self) -> None:
        try:
            self.trainer.fit(self.model, self.datamodule, ckpt_path=self.checkpoint_path)
        except Stopped as stopped:
            stopped.add_note("; the same command with --ckpt_path last goes on from here")
            raise
        chosen: Any = None
        if self.trainer.is_global_zero and self.recorder.history:
            validated = self.recorder.best and self.run.best.exists()
            chosen = checkpoints.read_checkpoint(self.run.best if validated else self.run.last)
        if weights := self.trainer.strategy.broadcast(chosen and chosen["state_dict"]):
            self.model.load_state_dict(weights)

        best = self.recorder.best.items()
        self.model.results = {
            key: value for key, value in best if key.startswith(("val/", "spikes/"))
        }
        self.trainer.test(self.model, self.datamodule, verbose=False)
        if chosen:
            encoder = self.model.encoder.to(self.trainer.strategy.root_device)
            known = self.model.calibration  # a test of strangers has worked it out
            chosen[checkpoints.KEY]["calibration"] = asdict(
                known or saving.calibration(encoder, self.datamodule)
            )
            checkpoints.save(chosen, self.run.best)
        self._conclude(self.recorder.history)

    def validate(self) -> None:
        self.trainer.validate(self._trained_model(), self.datamodule, verbose=False)
        self._conclude([])

    def test(self) -> None:
        self.trainer.test(self._trained_model(), self.datamodule, verbose=False)
        self._conclude([])

    def predict(self) -> None:
        model = self._trained_model()
        batches: Any = self.trainer.predict(model, self.datamodule, return_predictions=True)
        results.write_predictions(self.run, self.trainer, self.datamodule, batches)

    def _trained_model(self) -> Task:
        assert self.checkpoint is not None
        self.model.load_state_dict(self.checkpoint["state_dict"])
        if calibration := self.checkpoint[checkpoints.KEY].get("calibration"):
            self.model.calibration = saved_judge(calibration)
        if (bits := self.options.weight_bits) is not None:
            require(bits >= 2, "--weight_bits must be at least 2")
            quantize(self.model.encoder, bits)
        return self.model

    def _conclude(self, history: list[dict[str, float]]) -> None:
        if self.trainer.is_global_zero:
            results.write_results(
                self.run,
                self.trainer,
                self.model,
                self.datamodule,
                history,
                draw=self.options.report,
            )
