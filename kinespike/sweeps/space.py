"""The ``parameters`` of a W&B sweep file, as distributions to draw from or to lay a grid over."""

import inspect
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import stats

from datamodules.errors import InputError, listed, require

MOST_GRID_VALUES = 100_000


@dataclass(frozen=True)
class Choice:
    """One of ``values``, which are equally likely unless they have ``probabilities``."""

    values: list[Any]
    probabilities: list[float] | None = None

    @property
    def grid(self) -> list[Any] | None:
        if self.probabilities:
            return None
        return [value for at, value in enumerate(self.values) if value not in self.values[:at]]

    def at(self, quantile: float) -> Any:
        cumulative = np.cumsum(self.probabilities or [1] * len(self.values))
        return self.values[np.searchsorted(cumulative, quantile * cumulative[-1], side="right")]


@dataclass(frozen=True)
class Number:
    """A draw from one of scipy's distributions, rounded to a multiple of ``step`` if it has one."""

    distribution: Any
    step: float | None = None
    grid: Sequence[float] | None = None

    def at(self, quantile: float) -> float:
        # The very ends of a normal distribution are infinite.
        value = float(self.distribution.ppf(np.clip(quantile, 1e-9, 1 - 1e-9)))
        require(math.isfinite(value), "a parameter's distribution gives numbers that are too large")
        if self.step is None:
            return value
        return _plain(round(value / self.step) * _exact(self.step))

    def quantile(self, value: float) -> float:
        return float(self.distribution.cdf(value))


Space = dict[str, Choice | Number]


def read_space(parameters: Any, prefix: str = "") -> Space:
    """By name in alphabetical order, with nested parameters under dotted names."""
    require(
        parameters and isinstance(parameters, dict),
        f"{prefix}parameters must name at least one option of fit, such as data.time_bins",
    )
    space: Space = {}
    for key in sorted(parameters, key=str):
        name, settings = f"{prefix}{key}", parameters[key]
        if isinstance(settings, dict) and settings.keys() == {"parameters"}:
            found = read_space(settings["parameters"], f"{name}.")
        else:
            try:
                found = {name: _parameter(settings)}
            except InputError as error:
                raise InputError(f"parameter {name}: {error}") from None
        twice = sorted(found.keys() & space.keys())
        require(not twice, f"parameter {listed(twice)} is given twice")
        space |= found
    return space


def _parameter(settings: Any) -> Choice | Number:
    require(
        isinstance(settings, dict),
        "write {value: 1}, {values: [1, 2]}, {min: 1, max: 2} or a distribution",
    )
    settings = dict(settings)
    kind = str(settings.pop("distribution", None) or _inferred_distribution(settings))
    require(
        kind in _CHOICES or kind in _NUMBERS,
        f"there is no distribution {kind!r}; choose from {listed([*_CHOICES, *_NUMBERS], 30)}",
    )
    build = _CHOICES.get(kind) or _NUMBERS[kind]
    _check_keys(kind, settings, build)
    if kind in _CHOICES:
        return build(**settings)

    numbers = {key: _number(key, value) for key, value in settings.items()}
    require(numbers.get("min", 0) < numbers.get("max", 1), "min must be less than max")
    for key in ("q", "sigma", "a", "b"):
        require(numbers.get(key, 1) > 0, f"{key} must be above 0")
    try:
        return build(**numbers)
    except OverflowError:
        raise InputError(f"{kind} takes natural logarithms, and these are too large") from None


def _inferred_distribution(settings: dict[str, Any]) -> str:
    if "value" in settings:
        return "constant"
    if "values" in settings:
        return "categorical"
    require(
        "min" in settings or "max" in settings,
        "it needs value, values, min and max, a distribution, or nested parameters",
    )
    whole = all(isinstance(settings.get(bound), int) for bound in ("min", "max"))
    return "int_uniform" if whole else "uniform"


def _check_keys(kind: str, settings: dict[str, Any], build: Callable[..., Any]) -> None:
    keys = inspect.signature(build).parameters
    unknown = [key for key in settings if key not in keys]
    require(not unknown, f"{kind} takes {listed(keys)}, not {listed(unknown)}")
    needed = [name for name, key in keys.items() if key.default is key.empty]
    require(settings.keys() >= set(needed), f"{kind} needs {' and '.join(needed)}")


def _number(key: str, value: Any) -> float:
    """YAML reads 1e-4 as text, for want of a decimal point."""
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    require(math.isfinite(number), f"{key} must be a number, not {value!r}")
    return number


def _exact(number: float) -> Decimal:
    """As it was written, so that three steps of 0.1 make 0.3."""
    return Decimal(repr(number))


def _plain(number: Decimal) -> float:
    """An int where it can be, since an option for a whole number takes no 8.0."""
    return int(number) if number == int(number) else float(number)


def _constant(value: Any) -> Choice:
    return _categorical([value])


def _categorical(values: Any, probabilities: Any = None) -> Choice:
    require(values and isinstance(values, list), "values must be a list, such as [1, 2]")
    values = json.loads(json.dumps(values, default=str))  # as they will be saved: dates as text
    if probabilities is None:
        return Choice(values)
    require(
        isinstance(probabilities, list) and len(probabilities) == len(values),
        "probabilities must list one number for each of the values",
    )
    shares = [_number("each probability", share) for share in probabilities]
    require(
        min(shares) >= 0 and math.isclose(sum(shares), 1, abs_tol=1e-5),
        "probabilities must be 0 or more, and add up to 1",
    )
    return Choice(values, shares)


# The arguments below are the sweep file's keys, so min and max are not Python's functions there.


def _int_uniform(min: float, max: float) -> Number:
    require(min.is_integer() and max.is_integer(), "int_uniform's min and max are whole numbers")
    grid = range(int(min), int(max) + 1) if max - min < MOST_GRID_VALUES else None
    return Number(stats.uniform(min - 0.5, max - min + 1), 1, grid)


def _q_uniform(min: float, max: float, q: float = 1) -> Number:
    """W&B's grid starts at min and stops short of max."""
    count = math.ceil((_exact(max) - _exact(min)) / _exact(q))
    grid = None
    if count <= MOST_GRID_VALUES:
        grid = [_plain(_exact(min) + steps * _exact(q)) for steps in range(count)]
    return Number(stats.uniform(min, max - min), q, grid)


def _log_uniform(min: float, max: float) -> Any:
    require(min > 0, "a logarithmic scale needs bounds above 0")
    return stats.loguniform(min, max)


def _between_logarithms(min: float, max: float) -> Any:
    return _log_uniform(math.exp(min), math.exp(max))


def _log_normal(mu: float, sigma: float) -> Any:
    return stats.lognorm(sigma, scale=math.exp(mu))


_CHOICES: dict[str, Callable[..., Choice]] = {
    "constant": _constant,
    "categorical": _categorical,
    "categorical_w_probabilities": _categorical,
}
_NUMBERS: dict[str, Any] = {
    "int_uniform": _int_uniform,
    "uniform": lambda min, max: Number(stats.uniform(min, max - min)),
    "q_uniform": _q_uniform,
    "log_uniform": lambda min, max: Number(_between_logarithms(min, max)),
    "q_log_uniform": lambda min, max, q=1: Number(_between_logarithms(min, max), q),
    "inv_log_uniform": lambda min, max: Number(_between_logarithms(-max, -min)),
    "log_uniform_values": lambda min, max: Number(_log_uniform(min, max)),
    "q_log_uniform_values": lambda min, max, q=1: Number(_log_uniform(min, max), q),
    # A number is log-uniform exactly when its inverse is.
    "inv_log_uniform_values": lambda min, max: Number(_log_uniform(min, max)),
    "normal": lambda mu=0, sigma=1: Number(stats.norm(mu, sigma)),
    "q_normal": lambda mu=0, sigma=1, q=1: Number(stats.norm(mu, sigma), q),
    "log_normal": lambda mu=0, sigma=1: Number(_log_normal(mu, sigma)),
    "q_log_normal": lambda mu=0, sigma=1, q=1: Number(_log_normal(mu, sigma), q),
    "beta": lambda a=1, b=1: Number(stats.beta(a, b)),
    "q_beta": lambda a=1, b=1, q=1: Number(stats.beta(a, b), q),
}
