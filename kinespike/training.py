"""``fit``, ``validate``, ``test`` and ``predict``: LightningCLI, with a folder for each run."""

import json
import logging
import os
import shutil
import warnings
from argparse import ArgumentError
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import set_parsing_settings
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.rank_zero import rank_zero_only
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from omegaconf.errors import OmegaConfBaseException

from datamodules.atomic import write_text
from datamodules.base import EventDataModule
from datamodules.errors import InputError, require
from datamodules.few_shot import FewShotDataModule
from kinespike import checkpoints, cluster, results, tracking
from kinespike.options import CONFIG, last_value, one_line, with_config_paths
from kinespike.recognition.matching import calibrate
from kinespike.recorder import Recorder
from kinespike.runs import Run, new_folder
from lightning_modules.base import SpikingModule
from lightning_modules.callbacks.ablation import InputAblation
from lightning_modules.callbacks.energy import LoihiEnergy
from lightning_modules.callbacks.health import Health
from lightning_modules.callbacks.spike_rates import SpikeRates
from lightning_modules.few_shot import FewShotGestures
from lightning_modules.spiking.folding import quantize

log = logging.getLogger(__name__)

TRAINER_DEFAULTS = {
    "logger": False,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}
_HARMLESS = (
    "does not have many workers", "args parameter is intended", "is smaller than the logging interval",
    "Total length of `list`", "LeafSpec", "TreeSpec", "instantiate_classes", "add_instantiator",
)  # fmt: skip


def _is_first_rank() -> bool:
    """Known from the launcher's variables, before the ranks have met."""
    return not (getattr(rank_zero_only, "rank", 0) or int(os.environ.get("NODE_RANK", "0")))


class Finished(Exception):
    """There is nothing left to do."""


def train(command: str, arguments: Sequence[str], quiet: bool = False) -> Run:
    """Run one of LightningCLI's commands, as from the command line."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings(), ExitStack() as locks:
        warnings.filterwarnings("ignore", f"(?s).*({'|'.join(_HARMLESS)})")
        try:
            cli = KinespikeCLI(command, with_config_paths(arguments), locks)
        except Finished as finished:
            log.info("%s is finished already", finished.args[0].folder)
            return finished.args[0]
    if cli.trainer.is_global_zero and not quiet:
        results.print_summary(cli.run_folder)
    return cli.run_folder


class Parser(LightningArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # "omegaconf+" resolves references last, so that they follow the command line's values.
        set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
        super().__init__(
            *arguments, **{"parser_mode": "omegaconf+", "allow_abbrev": False, **options}
        )

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ArgumentError(None, message) from ex


class KinespikeCLI(LightningCLI):
    model: SpikingModule
    datamodule: EventDataModule

    def __init__(self, command: str, arguments: list[str], locks: ExitStack) -> None:
        self.command, self._locks = command, locks
        configs = [
            Path(argument.removeprefix(CONFIG)).stem
            for argument in arguments
            if argument.startswith(CONFIG)
        ]
        self.name = configs[0] if command == "fit" and configs else command
        super().__init__(
            SpikingModule,
            EventDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": "kinespike"},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            args=arguments,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one in use, as each takes a while to set up."""
        return {
            self.command: LightningCLI.subcommands()[self.command]
            | {"weights_only", "verbose", "return_predictions"}
        }

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for callback, name in (
            (SpikeRates, "spike_rates"),
            (LoihiEnergy, "energy"),
            (InputAblation, "ablation"),
            (Health, "health"),
        ):
            parser.add_lightning_class_args(callback, name)
        parser.add_argument("--report", type=bool, default=True, help="Write report.html.")
        if self.command != "fit":
            parser.add_argument(
                "--weight_bits",
                type=int | None,
                default=None,
                help="Round the weights to this many bits, with batch norm folded in.",
            )
        parser.link_arguments(
            "data",
            "model.init_args.n_classes",
            lambda data: self._ready(data).n_classes,
            apply_on="instantiate",
        )
        parser.link_arguments(
            "data",
            "model.init_args.frame_size",
            lambda data: data.preprocessing.frame_size,
            apply_on="instantiate",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """A checkpoint's settings come first, so that configs and options win over them."""
        self.checkpoint_path = self._find_checkpoint(parser, args)
        self.checkpoint = (
            checkpoints.read_checkpoint(self.checkpoint_path) if self.checkpoint_path else None
        )
        saved = (
            [f"--config={json.dumps(checkpoints.trusted_config(self.checkpoint))}"]
            if self.checkpoint
            else []
        )
        self.config = self._parse(parser, [*saved, *args])

    def _parse(self, parser: LightningArgumentParser, arguments: list[str]) -> Any:
        try:
            return parser.parse_args([self.command, *arguments])
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0]) from None
        except ArgumentError as error:
            raise InputError(one_line(error, self._option_names(parser, arguments))) from None

    def _option_names(self, parser: LightningArgumentParser, arguments: list[str]) -> list[str]:
        """The options of the experiment that the configs name, to suggest in place of a typo."""
        configs = [argument for argument in arguments if argument.startswith(CONFIG)][:1]
        try:
            config = parser.parse_args([self.command, *configs], _skip_validation=True)
        except ArgumentError:
            return []
        return [name.replace("init_args.", "") for name in config[self.command].keys()]  # noqa: SIM118

    def _parse_ckpt_path(self) -> None:
        """LightningCLI would let the checkpoint's hyperparameters silently beat the options."""

    def _find_checkpoint(
        self, parser: LightningArgumentParser, arguments: list[str]
    ) -> Path | None:
        wanted, folder = (
            last_value(arguments, "ckpt_path"),
            last_value(arguments, "trainer.default_root_dir"),
        )
        if wanted not in (None, "last", "best"):
            return Path(str(wanted)).expanduser()
        if (
            self.command != "fit"
            and wanted is None
            and not any(
                word.startswith(("-h", "--help", CONFIG, "--print")) or ".help" in word
                for word in arguments
            )
        ):
            raise InputError(f"{self.command} needs --ckpt_path")
        if wanted is None or folder is None:
            self.config = self._parse(parser, arguments)
            wanted, folder = self._options.ckpt_path, self._options.trainer.default_root_dir
        if wanted not in ("last", "best"):
            require(
                wanted or self.command == "fit",
                f"{self.command} needs --ckpt_path: a checkpoint, or best or last with --trainer.default_root_dir",
            )
            return Path(wanted) if wanted else None
        run = Run(Path(folder)) if folder else Run.latest_like(self._settings())
        if run is None:
            raise InputError(
                f"--ckpt_path {wanted}: runs/ has no run with these settings; name its folder with --trainer.default_root_dir"
            )
        path = run.last if wanted == "last" else run.best
        # A job that was killed in its first epoch, or has never run, starts from the beginning.
        return None if self.command == "fit" and not path.exists() else path

    @property
    def _options(self) -> Any:
        return self.config[self.command]

    def _settings(self) -> dict[str, Any]:
        settings = yaml.safe_load(self.parser.dump(self.config, skip_none=False, format="yaml"))[
            self.command
        ]
        settings.pop("ckpt_path", None)
        return dict(settings)

    def _ready(self, data: EventDataModule) -> EventDataModule:
        if self.checkpoint:
            data.load_state_dict(self.checkpoint[checkpoints.KEY])
        return data

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate_classes(self.config)
        except ValueError as error:
            raise InputError(one_line(error)) from error
        self.datamodule, self.model = (
            self._ready(self._get(self.config_init, "data")),
            self._get(self.config_init, "model"),
        )
        require(
            isinstance(self.model, FewShotGestures)
            == isinstance(self.datamodule, FewShotDataModule),
            f"{type(self.model).__name__} cannot learn from {type(self.datamodule).__name__}",
        )
        self.datamodule.setup(self.command)

        settings = self._settings()
        settings["model"]["init_args"] = json.loads(
            json.dumps({**settings["model"]["init_args"], **self.model.hparams})
        )
        if self.checkpoint:
            checkpoints.check_weights_fit(self.checkpoint, self.model, settings)
        self.run_folder = self._choose_run()
        self.recorder = Recorder(self.run_folder, settings)
        try:
            self.trainer = self._make_trainer()
        except (ValueError, MisconfigurationException) as error:
            self.run_folder.release()
            raise InputError(f"--trainer: {one_line(error)}") from error
        if _is_first_rank():
            self._locks.callback(self.run_folder.hold().release)
            self._options.trainer.default_root_dir = str(self.run_folder.folder)
            write_text(
                self.run_folder.config_path, yaml.safe_dump(self._settings(), sort_keys=False)
            )
            log.info("Writing to %s", self.run_folder.folder)
            for logger in tracking.run_loggers(self.trainer):
                logger.start(self.run_folder, settings)

    def _choose_run(self) -> Run:
        """Only the first rank writes, so only it needs a folder of its own."""
        given = self._options.trainer.default_root_dir
        wanted = Path(given).expanduser() if given else new_folder(self.name)
        if self.command == "fit":
            earlier = Run.holding(self.checkpoint_path) if self.checkpoint_path else None
            if (
                earlier
                and self._options.ckpt_path == "last"
                and earlier.finished
                and not self._extends(earlier)
            ):
                raise Finished(earlier)
            if (
                earlier
                and not earlier.finished
                and (not given or wanted.resolve() == earlier.folder.resolve())
            ):
                return earlier
            if (
                self._options.ckpt_path == "last"
                and not self.checkpoint
                and not Run(wanted).finished
            ):
                return Run(wanted)
        if not _is_first_rank():
            return Run(wanted)
        run = Run.claim(wanted)
        if self.command == "fit" and earlier and earlier.best.exists():
            run.best.parent.mkdir()
            shutil.copyfile(earlier.best, run.best)
        return run

    def _extends(self, earlier: Run) -> bool:
        before = earlier.config()["trainer"]
        return any(
            (self._options.trainer[name] or 0) > (before[name] or 0)
            for name in ("max_epochs", "max_steps")
        )

    def _make_trainer(self) -> Trainer:
        options = self._get(self.config_init, "trainer")
        saves = options.enable_checkpointing is not False and not options.fast_dev_run
        callbacks = [*cluster.as_list(options.callbacks), *([self.recorder] if saves else [])]
        return self.instantiate_trainer(
            default_root_dir=self.run_folder.folder,
            callbacks=callbacks,
            **cluster.trainer_options(options),
        )

    def fit(self, **_: Any) -> None:
        self.trainer.fit(self.model, self.datamodule, ckpt_path=self.checkpoint_path)
        best = self.run_folder.best
        chosen = self.trainer.strategy.broadcast(
            best if self.recorder.best and best.exists() else None
        )
        if chosen:
            weights: Any = (
                checkpoints.read_checkpoint(chosen)["state_dict"]
                if self.trainer.is_global_zero
                else None
            )
            self.model.load_state_dict(self.trainer.strategy.broadcast(weights))
        self.model.results = {
            name: value
            for name, value in self.recorder.best.items()
            if name.startswith(("val/", "spikes/"))
        }
        self.trainer.test(self.model, self.datamodule, verbose=False)
        if self.trainer.is_global_zero and self.recorder.history:
            self._calibrate(best if chosen else self.run_folder.last)
        self._conclude(self.recorder.history)

    def _calibrate(self, tested: Path) -> None:
        """Store what `enroll` needs to tell unknown input, so that it needs no data itself."""
        model = self.model.to(self.trainer.strategy.root_device).eval()
        calibration = calibrate(
            lambda frames: model.embed(frames.to(model.device)),
            self.datamodule.clips("train"),
            self.datamodule.clips("val"),
        )
        checkpoint = checkpoints.read_checkpoint(tested)
        checkpoint[checkpoints.KEY]["calibration"] = asdict(calibration)
        checkpoints.save(checkpoint, self.run_folder.best)

    def validate(self, **_: Any) -> None:
        self.trainer.validate(self._trained_model(), self.datamodule, verbose=False)
        self._conclude([])

    def test(self, **_: Any) -> None:
        self.trainer.test(self._trained_model(), self.datamodule, verbose=False)
        self._conclude([])

    def predict(self, **_: Any) -> None:
        batches: Any = self.trainer.predict(
            self._trained_model(), self.datamodule, return_predictions=True
        )
        results.write_predictions(self.run_folder, self.trainer, self.datamodule, batches or [])

    def _trained_model(self) -> SpikingModule:
        assert self.checkpoint is not None
        self.model.load_state_dict(self.checkpoint["state_dict"])
        if (bits := self._options.weight_bits) is not None:
            require(bits >= 2, "--weight_bits must be at least 2")
            quantize(self.model.network, bits)
        return self.model

    def _conclude(self, history: list[dict[str, float]]) -> None:
        if self.trainer.is_global_zero:
            results.write_results(
                self.run_folder,
                self.trainer,
                self.model,
                self.datamodule,
                history,
                self._options.report,
            )
