"""Parts, such as a transform or a network, as plain data: ``{"class_path", "init_args"}``."""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable, Collection
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np

from datamodules.errors import InputError

Spec = dict[str, Any]

_REMEMBERED = "_made_with"


def signature(kind: Callable[..., Any]) -> inspect.Signature:
    """The parser cannot read the arguments of a class that fails this, and would not say why."""
    try:
        return inspect.signature(kind)
    except NameError as error:
        raise InputError(
            f"{kind.__name__} has an annotation with {error.name}, which is not imported when "
            "it runs: import that, or put the annotation in quotes"
        ) from error


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@functools.singledispatch
def describe(part: object) -> Spec:
    """What would build ``part`` again, if it keeps its arguments as attributes of the same names.

    An argument that it does not keep is left to its default. ``part`` may be a class, or a
    `functools.partial` of one.

    Raises:
        InputError: An argument is neither plain data nor a part, or is needed and was not kept.
    """
    if isinstance(part, type):
        return {"class_path": class_path(part), "init_args": {}}
    if isinstance(part, functools.partial) and isinstance(part.func, type) and not part.args:
        return {"class_path": class_path(part.func), "init_args": _plain(part.keywords)}
    if inspect.isroutine(part) or isinstance(part, functools.partial):
        raise InputError(f"{part!r} is a function, and only a class can be saved")
    return describe_instance(part)


def describe_instance(part: object) -> Spec:
    return {"class_path": class_path(type(part)), "init_args": _plain(_arguments(part))}


def make[Part](kind: Callable[..., Part], **arguments: Any) -> Part:
    """``kind(**arguments)``, which remembers them, for a class that does not keep them itself."""
    part = kind(**arguments)
    object.__setattr__(part, _REMEMBERED, arguments)
    return part


def remembers_arguments[Part](kind: type[Part]) -> type[Part]:
    """A class decorator that does for every instance what `make` does for one."""
    initialise = kind.__init__

    @functools.wraps(initialise)
    def remembering(self: Part, *positional: Any, **named: Any) -> None:
        initialise(self, *positional, **named)
        if type(self) is kind:
            bound = signature(kind).bind(*positional, **named)
            bound.apply_defaults()
            object.__setattr__(self, _REMEMBERED, bound.arguments)

    kind.__init__ = remembering  # type: ignore[method-assign,assignment]
    return kind


def build(spec: Spec) -> Any:
    """This imports and runs what ``spec`` names, so first check that it can be trusted."""
    from jsonargparse import ArgumentError, ArgumentParser

    kind, parser = locate(spec["class_path"]), ArgumentParser(exit_on_error=False)
    try:
        # The parser turns plain data into what the arguments' annotations ask for.
        parser.add_class_arguments(kind, fail_untyped=False)
        arguments = parser.instantiate(parser.parse_object(spec.get("init_args") or {}))
        return kind(**vars(arguments), **spec.get("dict_kwargs", {}))
    except (ArgumentError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{spec['class_path']} cannot be built: {cause}") from error


def as_spec(named: Any) -> Spec:
    """From a class's path, or from a spec that may have arguments beside its ``class_path``."""
    given = {"class_path": named} if isinstance(named, str) else named
    if not isinstance(given, dict) or not isinstance(given.get("class_path"), str):
        raise InputError(f"expected a class_path, such as tonic.transforms.Denoise, not {named!r}")
    beside = {name: given[name] for name in given if name not in ("class_path", "init_args")}
    arguments = dict(given.get("init_args") or {}) | beside
    return {"class_path": given["class_path"], "init_args": _plain(arguments)}


def checked_arguments(spec: Spec, left_out: Collection[str] = ()) -> dict[str, Any]:
    """What `build` would pass to the class, for a caller that adds the ``left_out`` arguments."""
    from jsonargparse import ArgumentError, ArgumentParser

    kind, parser = locate(spec["class_path"]), ArgumentParser(exit_on_error=False)
    given = {name: value for name, value in spec["init_args"].items() if name not in left_out}
    try:
        parser.add_method_arguments(kind, "__init__", skip=set(left_out), fail_untyped=False)
        parsed = parser.instantiate(parser.parse_object(given))
    except (ArgumentError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{spec['class_path']} cannot be built: {cause}") from error
    return {name: parsed[name] for name in given}


def locate(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{path} cannot be imported: {error}") from None


def _arguments(part: Any) -> dict[str, Any]:
    if hasattr(part, _REMEMBERED):
        return dict(getattr(part, _REMEMBERED))
    arguments = {}
    for name, parameter in signature(type(part)).parameters.items():
        is_open = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_open or name.startswith("_"):
            continue
        if not hasattr(part, name):
            if parameter.default is parameter.empty:
                raise InputError(f"{type(part).__name__} does not keep its argument {name}")
            continue
        value = getattr(part, name)
        # As torch's layers keep bias=True.
        is_switch = isinstance(parameter.default, bool) and not isinstance(value, bool)
        arguments[name] = value is not None if is_switch else value
    return arguments


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, np.generic) or getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if dataclasses.is_dataclass(value) and not callable(value):  # a group of settings
        return _plain(_arguments(value))
    return describe(value)
