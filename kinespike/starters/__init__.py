"""The weights that come with kinespike. ``starter:NAME`` serves wherever a checkpoint does."""

from pathlib import Path

from datamodules.errors import listed, require

NAMES = "gestures", "walkers"
PREFIX = "starter:"


def file_of(name: str) -> Path:
    require(name in NAMES, f"there is no starter {name!r}; there are {listed(NAMES)}")
    return Path(__file__).with_name(f"{name}.ckpt")


def is_named(path: str | Path) -> bool:
    return str(path).startswith(PREFIX)


def resolved(path: str | Path) -> str | Path:
    return file_of(str(path).removeprefix(PREFIX)) if is_named(path) else path
