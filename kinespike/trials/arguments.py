"""A trial's arguments for ``fit``, and what makes two trials the same."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from datamodules.errors import require
from datamodules.events.sources import digest
from kinespike.configs import find_config, read_yaml
from kinespike.options import CONFIG, with_config_paths
from kinespike.starting import import_training

UNREADABLE = ""

# Data is known by its content, wherever it lies.
_DATA_ROOT = ("--data.root=", "--data.init_args.root=")


def as_options(values: Mapping[str, Any], prefix: str = "") -> list[str]:
    """``--name=value``, with nested parameters under dotted names."""
    options = []
    for name, value in values.items():
        if isinstance(value, dict):
            options += as_options(value, f"{prefix}{name}.")
        elif value is None or isinstance(value, bool | list):
            options.append(f"--{prefix}{name}={json.dumps(value, ensure_ascii=False, default=str)}")
        else:
            options.append(f"--{prefix}{name}={value}")
    require("\0" not in "".join(options), "an option cannot hold a null character")
    return options


def merged_arguments(
    own: Sequence[str], given: Sequence[str], overlay: Sequence[str] = ()
) -> list[str]:
    """A file's arguments, then the user's, whose experiment replaces the file's.

    ``overlay`` follows the last config of either.
    """
    given = with_config_paths(given)
    if any(map(_is_experiment, given)):
        own = [argument for argument in own if not argument.startswith(CONFIG)]
    merged = [*with_config_paths(own), *given]
    at = max((at + 1 for at, word in enumerate(merged) if word.startswith(CONFIG)), default=0)
    return [*merged[:at], *with_config_paths(overlay), *merged[at:]]


def trainer_setting(arguments: Sequence[str], name: str) -> Any:
    """What the last option or config to state it says, or None."""
    value = None
    for argument in arguments:
        if argument.startswith(f"--trainer.{name}="):
            value = argument.split("=", 1)[1]
        elif argument.startswith(CONFIG):
            value = _section(argument, "trainer").get(name, value)
    return value


def settings_of(arguments: Sequence[str]) -> list[str]:
    """The arguments with each config's content for its path, so that an edit makes new trials."""
    return [
        yaml.safe_dump(_read(argument)) if argument.startswith(CONFIG) else argument
        for argument in arguments
        if not argument.startswith(_DATA_ROOT)
    ]


def fingerprint(arguments: Sequence[str]) -> str:
    """A digest of a trial's settings and of its data's content, the same on every machine."""
    import_training()  # only now, since --help does not need Lightning
    from kinespike.parsing import data_module

    return digest([*settings_of(arguments), data_module(arguments).fingerprint])


def planned_fingerprint(arguments: Sequence[str]) -> str:
    """One bad trial ends nothing: it will meet the same error in its own process, and say so."""
    try:
        return fingerprint(arguments)
    except Exception:
        return UNREADABLE


def _read(config_argument: str) -> dict[str, Any]:
    return read_yaml(find_config(config_argument.removeprefix(CONFIG)))


def _section(config_argument: str, name: str) -> dict[str, Any]:
    section = _read(config_argument).get(name)
    return section if isinstance(section, dict) else {}


def _is_experiment(argument: str) -> bool:
    return argument.startswith(CONFIG) and "class_path" in _section(argument, "data")
