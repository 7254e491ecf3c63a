"""The training commands' options, before LightningCLI sees them."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from datamodules.errors import printable
from kinespike.configs import find_config
from kinespike.settings import yaml_text

CONFIG = "--config="

_IN_A_GROUP = re.compile(r"--data\.(preprocessing|augmentation|reader)\.\w+")
_SWEPT = re.compile(r"--(data|model|optimizer|lr_scheduler|seed_everything|trainer\.(max_|accum))")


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
    return [_as_meant(argument) for argument in joined]


def _as_meant(argument: str) -> str:
    name, has_value, value = argument.partition("=")
    option = name.replace("init_args.", "")
    if not has_value:
        return argument
    if option == "--config":
        return f"{CONFIG}{find_config(value)}"
    if option in ("--data.novel_classes", "--data.held_out_people"):
        return f"{name}={_names_as_text(value)}"
    if option == "--data.root":
        return _root_as_text(value)
    if _IN_A_GROUP.fullmatch(option) and value in ("null", "None"):
        # jsonargparse turns this deep a null into the text "None", unless it is in a mapping.
        group, _, member = option.rpartition(".")
        return f"{group}={json.dumps({member: None})}"
    return f"{name}={_from_python(value)}" if _SWEPT.match(name) else argument


def _root_as_text(root: str) -> str:
    """Unless it is quoted, YAML takes ``day 1: indoors`` for a mapping, and ``null`` for none."""
    if re.fullmatch(r"null|~", root, re.IGNORECASE):
        return f"--data.root=./{root}"
    if re.search(r": |:$|^[-\[{]|[\ud800-\udfff]", root):
        return f"--data={yaml_text.dump({'init_args': {'root': root}})}"
    return f"--data.root={root}"


def _from_python(value: str) -> str:
    """W&B's agent writes Python: ``None`` for null, and ``8.0`` for a whole number that it drew."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: plain(each) for name, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        return int(item) if isinstance(item, float) and item.is_integer() else item

    if not re.search(r"\bNone\b|\d\.0\b", value):
        return value
    try:
        return json.dumps(plain(ast.literal_eval(value)))
    except ValueError, SyntaxError, TypeError:
        return value


def _names_as_text(value: str) -> str:
    """YAML would read the class 010 as the number 8, and the class ``no`` as false."""
    inner = value.strip().removeprefix("[").removesuffix("]")
    if inner in ("null", "None"):
        return "null"
    cells = re.findall(r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,]+)""", inner)
    names = [
        json.loads(cell) if re.fullmatch(r'".*"', cell) else cell.strip().strip("'")
        for cell in cells
    ]
    return json.dumps([printable(name) for name in names], ensure_ascii=False)


def last_value(arguments: Sequence[str], name: str) -> str | None:
    values = [
        argument.split("=", 1)[1] for argument in arguments if argument.startswith(f"--{name}=")
    ]
    return values[-1] if values else None
