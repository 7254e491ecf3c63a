"""Gathers all that a command's configs and options say of the model into one last config."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from yaml import YAMLError

from datamodules.errors import InputError, require
from kinespike.configs import find_config
from kinespike.options import CONFIG
from kinespike.runs import migration
from kinespike.settings import yaml_text
from kinespike.settings.model import Layer, resolve, under

# As in LightningCLI, the last two may stand beside the model, and not in it.
SECTIONS = "model", "optimizer", "lr_scheduler"
MAX_DEPTH = 10

_OPTION = re.compile(rf"--((?:{'|'.join(SECTIONS)})(?:\.\w+)*)(?<!\.help)=(.*)", re.DOTALL)


def with_one_model(arguments: Sequence[str], saved: dict[str, Any] | None = None) -> list[str]:
    """A checkpoint's ``saved`` settings and the arguments, for jsonargparse."""
    layers = list(_layers(saved or {}, Path()))
    rest = [_without_model(saved, Path())] if saved else []
    for argument in arguments:
        if argument.startswith(CONFIG):
            path = Path(argument.removeprefix(CONFIG))
            settings = _read(path)
            layers += _layers(settings, path.parent)
            rest.append(_without_model(settings, path.parent))
        elif option := _OPTION.fullmatch(argument):
            settings = under(option[1], _value(option[2]))
            layers += [layer._replace(is_option=True) for layer in _layers(settings, Path())]
        else:
            rest.append(argument)
    model = [CONFIG + yaml_text.dump({"model": each}) for each in [resolve(layers)] if each]
    return [*model, *rest]


def _layers(settings: dict[str, Any], folder: Path) -> Iterator[Layer]:
    if settings.get("model") is not None:
        yield from _model_layers(settings["model"], folder)
    if beside := {name: settings[name] for name in SECTIONS[1:] if name in settings}:
        yield Layer(beside)


def _model_layers(section: Any, folder: Path, depth: int = 0) -> Iterator[Layer]:
    """A section may be a class or a file, and may name a file that it ``extends``."""
    require(depth < MAX_DEPTH, "the model's configs extend each other in a circle")
    if isinstance(section, str):
        is_file = (folder / section).is_file() or not re.fullmatch(r"[\w.]+(?<!\.yaml)", section)
        section = {"extends" if is_file else "class_path": section}
    require(isinstance(section, dict), f"--model takes a class or settings, not {section}")
    if name := section.get("extends"):
        path = folder / str(name) if (folder / str(name)).is_file() else find_config(str(name))
        base = _read(path)
        yield from _model_layers(base.get("model", base), path.parent, depth + 1)
    own = {name: value for name, value in section.items() if name != "extends"}
    yield from migration.model_layers(own)


def _without_model(settings: dict[str, Any], folder: Path) -> str:
    """As text, in which a section that is a file no longer lies beside its config."""
    rest = {name: value for name, value in settings.items() if name not in SECTIONS}
    for name in ("data", "trainer"):
        if isinstance(rest.get(name), str) and (folder / rest[name]).is_file():
            rest[name] = str((folder / rest[name]).absolute())
    return CONFIG + yaml_text.dump(rest)


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = yaml_text.load(path.read_text(encoding="utf-8-sig"))
    except (YAMLError, UnicodeError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    require(isinstance(settings, dict), f"{path} holds no settings")
    return dict(settings)


def _value(text: str) -> Any:
    try:
        return yaml_text.load(text)
    except YAMLError:
        return text
