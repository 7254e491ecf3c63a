"""Settings as YAML, such that a name which looks like a number, or is not UTF-8, stays itself."""

import re
from collections.abc import Callable
from typing import Any

import yaml

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        """PyYAML leaves 1e3 bare, which jsonargparse reads as a number."""
        style = '"' if re.fullmatch(r"[-+\d._]+[eE][-+\d]+", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(settings: dict[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def load(text: str) -> Any:
    """As jsonargparse reads it, for which 1e-3 is a number."""
    from jsonargparse import get_loader

    return tolerant(get_loader("yaml"))(text)


def tolerant(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """libyaml refuses the surrogates in which Python keeps bytes that are not UTF-8."""

    def read_any(text: str) -> Any:
        if _ESCAPED_SURROGATE.search(text):
            return yaml.load(text, yaml.SafeLoader)
        return text if re.search(r"[\ud800-\udfff]", text) else read(text)

    return read_any
