"""An ablation table's file: its rows' options, and its columns' metrics."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datamodules.errors import InputError, require
from kinespike.configs import read_yaml


@dataclass(frozen=True)
class Row:
    """``paper`` holds figures by data module and column; ``fill`` goes in the metrics' ``{}``."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    paper: dict[str, dict[str, Any]] = field(default_factory=dict)
    fill: str = ""

    def metric(self, pattern: str) -> str:
        return pattern.replace("{}", str(self.fill))


@dataclass(frozen=True)
class Ablation:
    """``options`` are for every row. They follow all configs, so one may be an overlay."""

    title: str
    config: str
    columns: dict[str, str]
    rows: list[Row]
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Ablation:
        content = read_yaml(path)
        try:
            rows = [Row(**{**row, "name": str(row["name"])}) for row in content["rows"]]
            columns = {str(name): str(metric) for name, metric in dict(content["columns"]).items()}
            ablation = cls(**{**content, "rows": rows, "columns": columns})
        except (TypeError, KeyError, ValueError) as error:
            raise InputError(
                f"{path} needs title, config, columns, and rows that each have a name ({error})"
            ) from None
        require(rows and columns, f"{path} needs at least one row and one column")
        require(
            _are_mappings(ablation.options, *(row.options for row in rows)),
            f"{path}: options are names with values, such as {{data.time_bins: 8}}",
        )
        require(
            all(_are_mappings(row.paper) and _are_mappings(*row.paper.values()) for row in rows),
            f"{path}: paper holds figures by data module and column",
        )
        return ablation


def _are_mappings(*values: Any) -> bool:
    return all(isinstance(value, dict) for value in values)
