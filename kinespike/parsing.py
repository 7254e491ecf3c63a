"""LightningCLI's parsing: a checkpoint's settings, then configs, then options."""

import json
from argparse import ArgumentError
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import set_parsing_settings
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from omegaconf.errors import OmegaConfBaseException

from datamodules import casia_b, folder, gait, gesture, simulated  # noqa: F401 - for --help
from datamodules.base import EventDataModule
from datamodules.errors import InputError
from kinespike import checkpoints, models  # noqa: F401 - for --help
from kinespike.cli import TRAINING_COMMANDS
from kinespike.configs import FOLDER
from kinespike.options import CONFIG, last_value, one_line
from kinespike.resuming import named_checkpoint
from kinespike.runs import Run
from lightning_modules.base import SpikingModule
from lightning_modules.callbacks.ablation import InputAblation
from lightning_modules.callbacks.energy import LoihiEnergy
from lightning_modules.callbacks.health import Health
from lightning_modules.callbacks.spike_rates import SpikeRates

CALLBACKS = {
    "spike_rates": SpikeRates,
    "energy": LoihiEnergy,
    "ablation": InputAblation,
    "health": Health,
}
TRAINER_DEFAULTS = {"logger": False, "num_sanity_val_steps": 0, "enable_model_summary": False}


def _description(command: str) -> str:
    names = ", ".join(sorted(path.stem for path in FOLDER.glob("*.yaml")))
    return (
        f"{TRAINING_COMMANDS[command].capitalize()}. --config takes a file or one of: {names}. "
        "--data.help CLASS and --model.help CLASS list the options of the classes named below."
    )


class Parser(LightningArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # "omegaconf+" resolves references last, so that they follow the command line's values.
        set_parsing_settings(
            omegaconf_absolute_to_relative_paths=True, docstring_parse_attribute_docstrings=True
        )
        options |= {"parser_mode": "omegaconf+", "allow_abbrev": False}
        super().__init__(*arguments, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ArgumentError(None, message) from ex


class ParsingCLI(LightningCLI):
    """Turns one command's arguments into settings, and reads the checkpoint that they name."""

    def __init__(self, command: str, arguments: list[str]) -> None:
        self.command, self.arguments = command, arguments
        self.configs = [argument for argument in arguments if argument.startswith(CONFIG)]
        self.checkpoint: dict[str, Any] | None = None
        super().__init__(
            SpikingModule,
            EventDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={
                "prog": "kinespike",
                command: {
                    "description": _description(command),
                    "usage": f"kinespike {command} --config NAME [--config OVERLAY] [options]",
                },
            },
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            args=arguments,
        )

    @property
    def options(self) -> Any:
        return self.config[self.command]

    def settings(self) -> dict[str, Any]:
        """The options as plain data, as config.yaml holds them."""
        return self._plain(self.config)

    def _plain(self, config: Any) -> dict[str, Any]:
        dumped = yaml.safe_load(self.parser.dump(config, skip_none=False, format="yaml"))
        return {name: value for name, value in dumped[self.command].items() if name != "ckpt_path"}

    def restored(self, data: EventDataModule) -> EventDataModule:
        if self.checkpoint:
            data.load_state_dict(self.checkpoint[checkpoints.KEY])
        return data

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one in use, as each takes a while to set up."""
        fixed = {"weights_only", "verbose", "return_predictions"}
        return {self.command: LightningCLI.subcommands()[self.command] | fixed}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name, callback in CALLBACKS.items():
            parser.add_lightning_class_args(callback, name)
        parser.add_argument("--report", type=bool, default=True, help="Write report.html.")
        if self.command != "fit":
            rounding = "Round the weights to this many bits, with batch norm folded in."
            parser.add_argument("--weight_bits", type=int | None, default=None, help=rounding)
        for name, derive in {
            "n_classes": lambda data: self.restored(data).n_classes,
            "frame_size": lambda data: data.preprocessing.frame_size,
            "in_channels": lambda data: data.preprocessing.channels,
        }.items():
            parser.link_arguments("data", f"model.init_args.{name}", derive, apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.checkpoint_path = self._find_checkpoint()
        if self.checkpoint_path:
            self.checkpoint = checkpoints.read_checkpoint(self.checkpoint_path)
            saved = CONFIG + json.dumps(checkpoints.trusted_config(self.checkpoint))
            self._parse([saved, *self.arguments])
        elif not hasattr(self, "config"):
            self._parse(self.arguments)

    def _parse_ckpt_path(self) -> None:
        """LightningCLI would let the checkpoint's hyperparameters silently beat the options."""

    def _find_checkpoint(self) -> Path | None:
        """A checkpoint may be all the settings there are, so parse the rest only if need be."""
        wanted = last_value(self.arguments, "ckpt_path")
        root = last_value(self.arguments, "trainer.default_root_dir")
        asks_for_help = any(word == "-h" or "help" in word for word in self.arguments)
        if wanted is None:
            must_parse = self.command == "fit" or bool(self.configs) or asks_for_help
        else:
            must_parse = wanted in ("last", "best") and root is None
        if must_parse:
            self._parse(self.arguments)
            wanted, root = self.options.ckpt_path, self.options.trainer.default_root_dir
        return named_checkpoint(self.command, wanted, root, self._latest_run)

    def _latest_run(self) -> Run | None:
        def with_defaults(saved: dict[str, Any]) -> dict[str, Any]:
            return self._plain(self.parser.parse_args([self.command, CONFIG + json.dumps(saved)]))

        return Run.latest_like(self.settings(), with_defaults)

    def _parse(self, arguments: list[str]) -> None:
        try:
            self.config = self.parser.parse_args([self.command, *arguments])
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0]) from None
        except ArgumentError as error:
            raise InputError(one_line(error, self._option_names())) from None

    def _option_names(self) -> list[str]:
        """Those of the experiment that the first config names, to suggest in place of a typo."""
        try:
            config = self.parser.parse_args(
                [self.command, *self.configs[:1]], _skip_validation=True
            )
        except ArgumentError:
            return []
        return [name.replace("init_args.", "") for name, _ in config[self.command].items()]
