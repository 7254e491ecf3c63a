"""The model's settings, laid over each other: a checkpoint's, then the configs' and the options'.

jsonargparse would hand one class's defaults on to the next, so that AdamW in place of Adam had no
weight decay, and would replace all loss terms to change one.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from datamodules.errors import require

Settings = dict[str, Any]

# --model.NAME is short for --model.PLACE.
SHORT_NAMES = {
    **{
        name: f"network.{name}"
        for name in ("neuron", "decay", "threshold", "surrogate", "channels", "pool", "backend")
    },
    "harmonics": "readout.harmonics",
    "blur": "readout.blur",
    "alpha": "losses.ld.weight",
    "beta": "losses.lc.weight",
    "gamma": "losses.ls.weight",
    "step_weight": "losses.steps.weight",
    "energy_weight": "losses.energy.weight",
    "learning_rate": "optimizer.lr",
}
SCHEDULES = {"constant": None, "cosine": "lightning_modules.schedules.Cosine"}
PARTS = "network", "readout", "optimizer", "lr_scheduler"

_CLASS = "class_path"


class Layer(NamedTuple):
    """A model's section, with or without ``init_args`` and with short names or long ones."""

    section: Settings
    is_option: bool = False


def resolve(layers: Iterable[Layer]) -> Settings:
    """One section in jsonargparse's form.

    A part that changes its class starts from that class's defaults. It keeps only the learning
    rate, and what the command line's options say.
    """
    model: Settings = {}
    options: list[Settings] = []
    for layer in layers:
        section, before = _spelt_out(layer.section), _classes(model)
        model = _merged(model, section)
        if _classes(model) != before:
            for each in [*options, section]:
                model = _merged(model, each)
        if layer.is_option:
            options.append(section)
    if _CLASS not in model:
        return {}
    if model.get("optimizer"):
        model["optimizer"].setdefault(_CLASS, "torch.optim.Adam")
    if model.get("losses"):
        model["losses"] = {name: term for name, term in model["losses"].items() if term is not None}
        for name, term in model["losses"].items():
            require(
                _CLASS in term,
                shortened(f"--model.losses.{name}.{next(iter(term), 'weight')}: ")
                + f"the model has no loss named {name}; add it with --model.losses.{name} CLASS",
            )
    for name in ("readout", "lr_scheduler"):
        require(
            _CLASS in (model.get(name) or [_CLASS]),
            f"name a class with --model.{name} before setting its options",
        )
    return dict(_nested(model))


def shortened(message: str) -> str:
    """With each option under the short name that the manual gives it."""
    for name, place in SHORT_NAMES.items():
        message = re.sub(rf"--model\.{re.escape(place)}\b", f"--model.{name}", message)
    return message


def under(dotted: str, value: Any) -> Any:
    for name in reversed(dotted.split(".")):
        value = {name: value}
    return value


def _spelt_out(section: Settings) -> Settings:
    """With long names, and each part as its class beside its arguments."""
    flat = _flat(section)
    short = {name: flat.pop(name) for name in list(flat) if name in SHORT_NAMES}
    if isinstance(short.get("neuron"), dict):  # as in --model.neuron.decay
        short |= short.pop("neuron")
    if "schedule" in flat:
        schedule = flat.pop("schedule")
        require(
            str(schedule) in SCHEDULES,
            f"--model.schedule must be constant or cosine, not {schedule}",
        )
        flat["lr_scheduler"] = SCHEDULES[schedule]
    flat |= {name: _as_part(flat[name], name) for name in PARTS if name in flat}
    if flat.get("losses") is not None:
        require(isinstance(flat["losses"], dict), "--model.losses takes terms by name: NAME: CLASS")
        flat["losses"] = {name: _as_part(term, "losses") for name, term in flat["losses"].items()}
    for name, value in short.items():
        flat = _merged(flat, under(SHORT_NAMES.get(name, f"network.{name}"), value))
    return flat


def _as_part(value: Any, name: str) -> Settings | None:
    require(isinstance(value, str | dict | None), f"--model.{name} takes a class, not {value}")
    return {_CLASS: value} if isinstance(value, str) else value


def _flat(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    arguments = value.get("init_args") or {}
    require(isinstance(arguments, dict), f"init_args must hold settings, not {arguments}")
    return {name: _flat(each) for name, each in (value | arguments).items() if name != "init_args"}


def _nested(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    arguments = {name: _nested(each) for name, each in value.items()}
    if _CLASS not in value:
        return arguments
    beside = {name: arguments.pop(name) for name in (_CLASS, "dict_kwargs") if name in arguments}
    return beside | {"init_args": arguments}


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, str) and "." in old and isinstance(new, dict):
        old = {_CLASS: old}  # a layer within a network, named by one option and set by the next
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if _CLASS in old and not _is_same_class(old[_CLASS], new.get(_CLASS, old[_CLASS])):
        old = {name: value for name, value in old.items() if name == "lr"}
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}


def _is_same_class(one: object, other: object) -> bool:
    """As are AdamW, torch.optim.AdamW and torch.optim.adamw.AdamW."""
    first, second = str(one).split("."), str(other).split(".")
    is_bare = 1 in (len(first), len(second))
    return first[-1] == second[-1] and (is_bare or first[0] == second[0])


def _classes(model: Settings) -> list[str | None]:
    return [(part or {}).get(_CLASS) for part in (model, *map(model.get, PARTS))]
