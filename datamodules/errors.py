"""The one exception that is the user's to fix."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A wrong option or file. The command line prints it as one line, with no traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_positive(section: str, **options: float) -> None:
    for name, value in options.items():
        require(value > 0, f"--{section}.{name} must be above 0, not {value}")


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: ``a, b, c and 5 more``."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def printable(name: object) -> str:
    """A path or a name with the bytes that are not UTF-8, as old archives have them, spelt out."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """A library that only one of the package's extras installs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs {module.split('.')[0]}: "
            f'pip install ".[{extra}]" in kinespike\'s folder'
        ) from None
