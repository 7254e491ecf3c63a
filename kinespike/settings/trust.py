"""Which classes a checkpoint or a recogniser may name. Building one runs its code."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from datamodules.errors import require
from datamodules.parts import locate

ALWAYS = "lightning_modules", "datamodules", "torch.optim", "tonic.transforms", "tonic.datasets"


@dataclass(frozen=True)
class Trust:
    """``packages`` may also be single modules or classes."""

    packages: tuple[str, ...] = ()

    @classmethod
    def of(cls, packages: str | Iterable[str]) -> Trust:
        given = packages if isinstance(packages, str) else ",".join(packages)
        return cls(tuple(re.findall(r"[\w.]+", given)))

    def check(self, settings: Any, is_users: bool = False) -> None:
        """Refuse parts that name other classes. jsonargparse takes some text for a class too."""
        if isinstance(settings, dict):
            if "class_path" in settings:
                is_users = self.check_class(settings["class_path"])
            for name, value in settings.items():
                if name != "class_path":
                    self.check(value, is_users)
        elif isinstance(settings, list | tuple):
            for value in settings:
                self.check(value, is_users)
        elif isinstance(settings, str):
            refuse_hidden_code(settings)
            if not is_users and (re.search(r"[^\w+ -]", settings) or os.path.isfile(settings)):
                self.check_class(settings)

    def check_class(self, path: Any) -> bool:
        """Whether it is allowed only because the user trusts it."""
        require(
            isinstance(path, str) and re.fullmatch(r"\w+(\.\w+)+", path),
            f"the file's settings name {path!r}, which is no class and is never loaded",
        )
        is_users = not _lies_in(path, ALWAYS)
        require(
            not is_users or _lies_in(path, self.packages),
            f"the file names {path}, whose code is never loaded unless you trust it: "
            f"add --trust {path.partition('.')[0]}",
        )
        find_modules_here()
        kind = locate(path)
        # A module's attributes lead to all that it imports.
        require(
            isinstance(kind, type) and (is_users or _lies_in(kind.__module__, ALWAYS)),
            f"the file's settings name {path}, which is no part and is never loaded",
        )
        return is_users


def refuse_hidden_code(text: str) -> None:
    """Such as a reference to the environment, or a config within a string."""
    require(
        "${" not in text and "class_path" not in text,
        "the file's settings name code to run, which is never loaded",
    )


def find_modules_here() -> None:
    """So that ``my_net.Net`` is found in the current folder, once all else has been tried."""
    if "" not in sys.path:
        sys.path.append("")


def _lies_in(path: str, packages: Iterable[str]) -> bool:
    return any(path == package or path.startswith(f"{package}.") for package in packages)
