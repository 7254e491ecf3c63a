"""The one exception that is the user's to fix."""

from collections.abc import Iterable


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
