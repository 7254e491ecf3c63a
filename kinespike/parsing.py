"""LightningCLI's parsing: a checkpoint's settings, then configs, then options."""

import json
import re
from argparse import ArgumentError
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import ArgumentParser, Namespace, set_loader, set_parsing_settings
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from datamodules import casia_b, folder, gait, gesture, simulated, tonic_data  # noqa: F401 - for --help
from datamodules.base import EventDataModule
from datamodules.errors import InputError, require
from datamodules.record import TrainingRecord
from kinespike import checkpoints, internals
from kinespike.commands import TRAINING_COMMANDS
from kinespike.configs import FOLDER
from kinespike.options import CONFIG, last_value, with_config_paths
from kinespike.runs import Run, resuming
from kinespike.settings import yaml_text
from kinespike.settings.layering import with_one_model
from kinespike.settings.messages import one_line
from kinespike.settings.model import SHORT_NAMES
from kinespike.settings.trust import Trust, find_modules_here
from lightning_modules import classification, few_shot, networks  # noqa: F401 - for --help
from lightning_modules.callbacks.ablation import InputAblation
from lightning_modules.callbacks.energy import LoihiEnergy
from lightning_modules.callbacks.graphs import CudaGraphs
from lightning_modules.callbacks.health import Health
from lightning_modules.callbacks.spike_rates import SpikeRates
from lightning_modules.task import Task

CALLBACKS = {
    "spike_rates": SpikeRates,
    "energy": LoihiEnergy,
    "ablation": InputAblation,
    "health": Health,
    "cuda_graphs": CudaGraphs,
}
TRAINER_DEFAULTS = {
    "devices": 1,
    "logger": False,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
TRUST = "--trust="
PARSER_MODE = "omegaconf+"  # resolves references last, so that they follow the command line

set_loader(PARSER_MODE, yaml_text.tolerant(internals.yaml_loader(PARSER_MODE)), (YAMLError,))


def _description(command: str) -> str:
    names = ", ".join(sorted(path.stem for path in FOLDER.glob("*.yaml")))
    return (
        f"{TRAINING_COMMANDS[command].capitalize()}. --config takes a file or one of: {names}. "
        "--data.help CLASS and --model.help CLASS list the options of the classes named below, "
        "and --model.network.help CLASS those of a network. Short names for the parts' options: "
        f"--optimizer, --lr_scheduler, --model.schedule, --model.{', --model.'.join(SHORT_NAMES)}."
    )


class Parser(LightningArgumentParser):
    reads_attribute_docs = False  # that parses each class's source, and only help shows them

    def __init__(self, *arguments: Any, **options: Any) -> None:
        set_parsing_settings(
            omegaconf_absolute_to_relative_paths=True,
            docstring_parse_attribute_docstrings=self.reads_attribute_docs,
        )
        options |= {"parser_mode": PARSER_MODE, "allow_abbrev": False}
        super().__init__(*arguments, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ArgumentError(None, message) from ex


class HelpParser(Parser):
    reads_attribute_docs = True


class ParsingCLI(internals.PlainCLI):
    """Turns one command's arguments into settings, and reads the checkpoint that they name."""

    def __init__(self, command: str, arguments: list[str]) -> None:
        find_modules_here()
        self.command, self.trust = command, _trust_of(arguments)
        self.arguments = [word for word in arguments if not word.startswith(TRUST)]
        self.configs = [argument for argument in arguments if argument.startswith(CONFIG)]
        self.checkpoint: dict[str, Any] | None = None
        self.resumed: Run | None = None
        super().__init__(
            Task,
            EventDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=HelpParser if _asks_for_help(arguments) else Parser,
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
        text = self.parser.dump(config, "json", skip_unset=False, skip_validation=True)
        dumped = json.loads(text)
        plain = _with_text(dumped[self.command], config[self.command])
        return {name: value for name, value in plain.items() if name not in ("ckpt_path", "trust")}

    @cached_property
    def origin(self) -> dict[str, Any] | None:
        """The checkpoint to fine-tune. A run that resumes has left it behind."""
        path = self.options.get("init_from")
        if path is None or self.checkpoint:
            return None
        return checkpoints.read_checkpoint(Path(path).expanduser())

    def restored(self, data: EventDataModule) -> EventDataModule:
        if self.checkpoint:
            data.load_state_dict(self.checkpoint[checkpoints.KEY])
        elif self.origin:
            data.respect(TrainingRecord.from_dict(self.origin[checkpoints.KEY]["record"]))
        return data

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one in use, as each takes a while to set up."""
        fixed = {"weights_only", "verbose", "return_predictions"}
        return {self.command: LightningCLI.subcommands()[self.command] | fixed}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name, callback in CALLBACKS.items():
            parser.add_lightning_class_args(callback, name)
        parser.add_argument("--report", type=bool, default=True, help="Write report.html.")
        trusting = "Let the checkpoint build classes from this package. May be repeated."
        parser.add_argument("--trust", type=str, metavar="PACKAGE", help=trusting)
        # The other commands take it too, so that they take the configs of fit.
        tuning = "For fit: start from this checkpoint's weights alone, or from starter:NAME."
        parser.add_argument("--init_from", type=str | None, default=None, help=tuning)
        if self.command != "fit":
            rounding = "Round the weights to this many bits, with batch norm folded in."
            parser.add_argument("--weight_bits", type=int | None, default=None, help=rounding)
        parser.link_arguments(
            "data",
            "model.init_args.network.init_args.in_channels",
            lambda data: self.restored(data).frame_shape[0],
            apply_on="instantiate",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.checkpoint_path = self._find_checkpoint()
        if self.checkpoint_path:
            self.checkpoint = checkpoints.read_checkpoint(self.checkpoint_path)
            self.config = self._parse(self.arguments, self.checkpoint)
        elif not hasattr(self, "config"):
            self.config = self._parse(self.arguments)

    def settings_of(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """Those that it was trained with, in the form of `settings`."""
        return self._plain(self._parse([], checkpoint, complete=False))

    def _find_checkpoint(self) -> Path | None:
        """A checkpoint may be all the settings there are, so parse the rest only if need be."""
        wanted = last_value(self.arguments, "ckpt_path")
        root = last_value(self.arguments, "trainer.default_root_dir")
        asks_for_help = _asks_for_help(self.arguments)
        settings = None
        if wanted in (None, "last", "best") and (
            self.configs or asks_for_help or (root is None and (wanted or self.command == "fit"))
        ):
            try:
                self.config = self._parse(self.arguments)
            except InputError:
                if not (wanted and root):
                    raise
            else:
                settings = self.settings()
                wanted, root = self.options.ckpt_path, self.options.trainer.default_root_dir
        if wanted not in ("last", "best"):
            require(wanted or self.command == "fit", f"{self.command} needs --ckpt_path")
            return Path(wanted).expanduser() if wanted else None

        run: Run | None
        if root is None:
            assert settings is not None
            run = resuming.latest_run(settings)
        elif self.command == "fit":
            run = resuming.run_to_resume(Path(root).expanduser(), settings, self._changes_to)
        else:
            run = Run(Path(root).expanduser())
        self.resumed = run if wanted == "last" else None
        path = run and (run.last if wanted == "last" else run.best)
        # A job that was killed in its first epoch, or has never run, starts from the beginning.
        return path if path and (self.command != "fit" or path.exists()) else None

    def _changes_to(self, run: Run) -> list[str]:
        checkpoint = checkpoints.read_checkpoint(run.last)
        now = self._plain(self._parse(self.arguments, checkpoint))
        return resuming.differences(self.settings_of(checkpoint), now)

    def _parse(
        self, arguments: list[str], checkpoint: dict[str, Any] | None = None, complete: bool = True
    ) -> Any:
        saved = checkpoint and checkpoints.trusted_config(checkpoint, self.trust)
        words = [self.command, *with_one_model(arguments, saved)]
        try:
            if complete:
                return self.parser.parse_args(words)
            return internals.parse_incomplete(self.parser, words)
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0]) from None
        except ArgumentError as error:
            line = one_line(error, self._option_names())
            raise InputError(f"{self._faulty_config(arguments)}{line}") from None

    def _try(self, arguments: list[str]) -> Any:
        """None if they cannot be parsed."""
        try:
            return internals.parse_incomplete(
                self.parser, [self.command, *with_one_model(arguments)]
            )
        except ArgumentError, InputError:
            return None

    def _faulty_config(self, arguments: list[str]) -> str:
        """The first of the user's configs that does not fit what comes before it, as a prefix."""
        for count, argument in enumerate(arguments, 1):
            if argument in self.configs and self._try(arguments[:count]) is None:
                is_at_fault = self._try(arguments[: count - 1]) is not None
                return f"{Path(argument.removeprefix(CONFIG)).name}: " * is_at_fault
        return ""

    def _option_names(self) -> list[str]:
        """Those of the experiment that the first config names, to suggest in place of a typo."""
        config = self._try(self.configs[:1])
        names = [name for name, _ in config[self.command].items()] if config else []
        short = [f"model.{name}" for name in [*SHORT_NAMES, "schedule"]]
        return [name.replace("init_args.", "") for name in names] + short


class _DataCLI(ParsingCLI):
    """Parses, and builds nothing."""

    def instantiate_classes(self) -> None:
        pass


def data_module(arguments: Sequence[str]) -> EventDataModule:
    """The one that ``fit`` would get with these arguments."""
    cli = _DataCLI("fit", [*with_config_paths(arguments), "--seed_everything=false"])
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--data", type=EventDataModule)
    try:
        data: EventDataModule = parser.instantiate(Namespace(data=cli.options.data)).data
    except ValueError as error:
        raise InputError(one_line(error)) from error
    return data


def _asks_for_help(arguments: list[str]) -> bool:
    return any(word == "-h" or re.search("help|--print_config=.*comm", word) for word in arguments)


def _with_text(dumped: Any, parsed: Any) -> Any:
    """jsonargparse dumps the text 1e3 as a number."""
    if isinstance(dumped, dict) and isinstance(parsed, dict | Namespace):
        return {name: _with_text(value, parsed.get(name)) for name, value in dumped.items()}
    if isinstance(dumped, list) and isinstance(parsed, list):
        return list(map(_with_text, dumped, parsed, strict=False))
    return parsed if type(parsed) is str else dumped


def _trust_of(arguments: list[str]) -> Trust:
    """The packages after --trust, and the classes that the command itself names anyway."""
    trusted = [word.removeprefix(TRUST) for word in arguments if word.startswith(TRUST)]
    for word in arguments:
        if word.startswith(CONFIG):
            text = Path(word.removeprefix(CONFIG)).read_text(encoding="utf-8", errors="replace")
        else:
            text = word.partition("=")[2]
        trusted += re.findall(r"\b(?:\w+\.)+_?[A-Z]\w*", text)
    return Trust.of(trusted)
