"""The next values to try: on a grid, at random, or by Bayesian search.

A search keeps no state. Its answer follows from the trials so far, whose number is its seed, so
any process can take a sweep up where another left it.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from datamodules.errors import import_extra, require
from kinespike.sweeps.space import MOST_GRID_VALUES, Choice, Space

RANDOM_TRIALS_FIRST = 5

Values = dict[str, Any]


class Outcome(NamedTuple):
    """Lower ``loss`` is better. It is infinite for a trial that failed, and None until one ends."""

    values: Values
    loss: float | None


def grid_search(space: Space, so_far: Sequence[Outcome]) -> Values | None:
    grids = []
    for name, parameter in space.items():
        grid = parameter.grid
        require(
            grid,
            f"parameter {name}: a grid takes value, values with no probabilities, or int_uniform "
            f"or q_uniform of up to {MOST_GRID_VALUES:,} steps; else use method: random",
        )
        grids.append(grid or [])
    point = next(itertools.islice(itertools.product(*grids), len(so_far), None), None)
    return None if point is None else dict(zip(space, point, strict=True))


def random_search(space: Space, so_far: Sequence[Outcome]) -> Values:
    generator = np.random.default_rng(len(so_far))
    return {name: parameter.at(generator.random()) for name, parameter in space.items()}


def bayesian_search(space: Space, so_far: Sequence[Outcome]) -> Values:
    """Optuna's tree-structured Parzen estimator, once a few random trials have given a score.

    It searches each number's quantile, so that the file's distribution is its prior.
    """
    optuna = import_extra("optuna", "sweeps", "method: bayes")
    ended = [(values, loss) for values, loss in so_far if loss is not None]
    if sum(math.isfinite(loss) for _, loss in ended) < RANDOM_TRIALS_FIRST:
        return random_search(space, so_far)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=len(so_far))
    study = optuna.create_study(sampler=sampler)
    axes = _axes(optuna, space)
    for values, loss in ended:
        point = _as_point(space, values)
        study.add_trial(optuna.trial.create_trial(params=point, distributions=axes, value=loss))
    return _as_values(space, study.ask(axes).params)


def _axes(optuna: ModuleType, space: Space) -> dict[str, Any]:
    axes = {}
    for name, parameter in space.items():
        if isinstance(parameter, Choice):
            shares = parameter.probabilities or [1] * len(parameter.values)
            possible = [index for index, share in enumerate(shares) if share]
            axes[name] = optuna.distributions.CategoricalDistribution(possible)
        else:
            axes[name] = optuna.distributions.FloatDistribution(0, 1)
    return axes


def _as_point(space: Space, values: Values) -> dict[str, float]:
    return {
        name: parameter.values.index(values[name])
        if isinstance(parameter, Choice)
        else parameter.quantile(values[name])
        for name, parameter in space.items()
    }


def _as_values(space: Space, point: dict[str, Any]) -> Values:
    return {
        name: parameter.values[point[name]]
        if isinstance(parameter, Choice)
        else parameter.at(point[name])
        for name, parameter in space.items()
    }


SEARCHES: dict[str, Callable[[Space, Sequence[Outcome]], Values | None]] = {
    "grid": grid_search,
    "random": random_search,
    "bayes": bayesian_search,
}
