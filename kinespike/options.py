"""The training commands' options before LightningCLI sees them, and its complaints after."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence

from datamodules.errors import InputError
from kinespike.configs import find_config

CONFIG = "--config="

_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text, in quotes",
}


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


def one_line(error: BaseException, option_names: Iterable[str] = ()) -> str:
    """jsonargparse buries what is wrong in a tree of every type that it tried."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, InputError):
            return str(cause)
        cause = cause.__cause__ or cause.__context__

    text = " ".join(str(error).split())
    path = re.findall(r'Parser key "([\w.]+)"', text)
    if unknown := re.search(
        r"Option '([\w.]+)' is not accepted|unrecognized arguments: -*([^=\s]+)", text
    ):
        name = ".".join([*path, unknown[1] or unknown[2]]).replace("init_args.", "")
        endings = {option.rsplit(".", 1)[-1]: option for option in option_names}
        similar = map(
            endings.get, difflib.get_close_matches(name.rsplit(".", 1)[-1], endings, 1, 0.75)
        )
        return f"there is no option --{name}" + "".join(
            f"; did you mean --{near}?" for near in similar
        )
    if re.search(r"Not a valid subclass|required: \w+\.(data|model)", text):
        return "name an experiment first, such as --config gesture or --config folder_identity"
    if missing := re.search(r"arguments are required: (\w+)", text):
        return f"--{'.'.join([*path, missing[1]])} is needed"
    expected = re.search(r"Expected an? (?:<class '(\w+)'>|typing.Literal\[(.*?)\]|([^.]*))", text)
    given = re.search(r"(?:Got|Given) value: (.*?)(?: - Expected| Given value|$)", text)
    if path and expected and given:
        wanted = (
            f"one of {expected[2]}" if expected[2] else _TYPE_WORDS.get(expected[1], expected[3])
        )
        return f"--{'.'.join(path)} must be {wanted or expected[1]}, not {given[1][:80]}"
    return re.split(
        r" - Expected a <class 'NoneType'>| Given value type", text.split("Errors: - ")[-1]
    )[0][:400]
