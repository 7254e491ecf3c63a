"""The configs that come with kinespike, by name."""

from pathlib import Path
from typing import Any

import yaml

from datamodules.errors import InputError, listed, require

_PACKAGED = Path(__file__).with_name("bundled")  # where a wheel carries the clone's configs/
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "configs"


def find_config(name: str, group: str = "") -> Path:
    """A YAML file by its path, or by its name within one of our config folders."""
    folder = FOLDER / group
    for path in (
        Path(name).expanduser(),
        folder / name,
        folder / f"{name}.yaml",
        FOLDER.parent / name,
    ):
        if path.is_file():
            return path
    raise InputError(
        f"{name!r} is neither a file nor one of: "
        f"{listed(sorted(path.stem for path in folder.glob('*.yaml')), 30)}"
    )


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    require(isinstance(content, dict), f"{path} holds no settings")
    return dict(content)
