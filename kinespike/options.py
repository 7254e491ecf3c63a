"""The training commands' options before LightningCLI sees them, and its complaints after."""

import json
import re
from collections.abc import Sequence

from kinespike.configs import find_config

CONFIG = "--config="


def with_config_paths(arguments: Sequence[str]) -> list[str]:
    """Each option as ``--name=value``, with ``--config gesture`` turned into that file's path."""
    joined: list[str] = []
    for argument in arguments:
        if (
            joined
            and re.fullmatch(r"-c|--[\w.+]+", joined[-1])
            and not re.match(r"--|-[ch]$", argument)
        ):
            joined[-1] = f"{'--config' if joined[-1] == '-c' else joined[-1]}={argument}"
        else:
            joined.append(argument)
    return [
        f"{CONFIG}{find_config(argument.removeprefix(CONFIG))}"
        if argument.startswith(CONFIG)
        else _names_as_text(argument)
        for argument in joined
    ]


def _names_as_text(argument: str) -> str:
    """YAML would read the class 010 as the number 8, and the class ``no`` as false."""
    option = re.fullmatch(r"(--data\.(?:init_args\.)?novel_classes=)\s*\[?(.*?)\]?\s*", argument)
    if option is None or option[2] in ("null", "None"):
        return argument
    cells = re.findall(r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,]+)""", option[2])
    names = [
        json.loads(cell) if re.fullmatch(r'".*"', cell) else cell.strip().strip("'")
        for cell in cells
    ]
    return option[1] + json.dumps(names, ensure_ascii=False)


def last_value(arguments: Sequence[str], name: str) -> str | None:
    values = [
        argument.split("=", 1)[1] for argument in arguments if argument.startswith(f"--{name}=")
    ]
    return values[-1] if values else None


def one_line(complaint: str) -> str:
    """jsonargparse explains a wrong value with a tree of every type that it tried."""
    return " ".join(complaint.split())
