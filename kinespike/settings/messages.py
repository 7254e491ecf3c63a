"""jsonargparse's complaints as one line. It buries the cause in a tree of the types it tried."""

import difflib
import re
from collections.abc import Iterable

from datamodules.errors import InputError
from kinespike.settings.model import shortened

_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text, in quotes",
}


def one_line(error: BaseException, option_names: Iterable[str] = ()) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, InputError):
            return shortened(str(cause))
        cause = cause.__cause__ or cause.__context__

    text = " ".join(str(error).split())
    path = [key.replace("init_args.", "") for key in re.findall(r'Parser key "([\w.]+)"', text)]
    return shortened(
        _unknown_option(text, path, option_names)
        or _wrong_class(text, path)
        or _missing_option(text, path)
        or _wrong_value(text, path)
        or re.split(
            r" - Expected a <class 'NoneType'>| Given value type", text.split("Errors: - ")[-1]
        )[0][:400]
    )


def _unknown_option(text: str, path: list[str], option_names: Iterable[str]) -> str | None:
    unknown = re.search(
        r"(?:Option|does not accept option) '([\w.]+)'|unrecognized arguments: -*([^=\s]+)", text
    )
    if not unknown:
        return None
    groups = re.findall(r"Group '([\w.]+)' does not accept", text)
    name = ".".join([*path, *groups, unknown[1] or unknown[2]]).replace("init_args.", "")
    classes = re.findall(r"given class_path '(?:\w+\.)*(\w+)'", text)
    endings = {option.rsplit(".", 1)[-1]: option for option in option_names if option != name}
    similar = difflib.get_close_matches(name.rsplit(".", 1)[-1], endings, 1, 0.75)
    is_theirs = classes and path[-1:] not in (["optimizer"], ["lr_scheduler"])
    subject = f"{classes[-1]} has" if is_theirs else "there is"
    return f"{subject} no option --{name}" + "".join(
        f"; did you mean --{endings[near]}?" for near in similar
    )


def _wrong_class(text: str, path: list[str]) -> str | None:
    option = f"--{'.'.join(path)}"
    if missing := re.search(
        r"class_path '([\w.]+)': (No module named \S+|module \S+ has no attribute \S+)", text
    ):
        return f"{option}: {missing[1]} cannot be imported: {missing[2]}"
    if base := re.search(r"does not correspond to a subclass of (\w+)", text):
        given = re.search(r"Given value: (?:.*?(?:class_path'?[:=]|val=) ?')?([\w.]+)", text)
        return f"{option}: {given[1] if given else 'the class'} is not a kind of {base[1]}"
    if name := re.search(r"Expected a dot import path string: (\S+)", text):
        return (
            f"{option}: there is no class {name[1]}; give its whole path, as package.module.Class"
        )
    return None


def _missing_option(text: str, path: list[str]) -> str | None:
    if re.search(r"Not a valid subclass|required: \w+\.(data|model)", text):
        return "name an experiment first, such as --config gesture or --config folder_identity"
    if missing := re.search(r"arguments are required: (\w+)", text):
        return f"--{'.'.join([*path, missing[1]])} is needed"
    return None


def _wrong_value(text: str, path: list[str]) -> str | None:
    expected = re.search(
        r"Expected an? (?!<class 'NoneType|path but)"
        r"(?:<class '(\w+)'>|typing.Literal\[(.*?)\]|([^.]*))",
        text,
    )
    given = re.search(r"(?:Got|Given) value: (.*?)(?: - Expected| Given value|$)", text)
    if not (path and expected and given):
        return None
    wanted = f"one of {expected[2]}" if expected[2] else _TYPE_WORDS.get(expected[1], expected[3])
    return f"--{'.'.join(path)} must be {wanted or expected[1]}, not {given[1][:80]}"
