"""The search space against W&B's own engine, and the searches on functions known on paper."""

import json
import math
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml

from datamodules.errors import InputError
from kinespike.commands.sweep import _validate
from kinespike.sweeps.search import SEARCHES, Outcome
from kinespike.sweeps.space import read_space
from kinespike.trials.arguments import as_options

QUANTILES = np.random.default_rng(0).random(60)


@pytest.fixture(scope="module")
def wandb_engine():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("sweeps")


def search(method, parameters, count, loss=lambda values: None):
    space, so_far = read_space(yaml.safe_load(parameters)), []
    while len(so_far) < count and (values := SEARCHES[method](space, so_far)):
        so_far.append(Outcome(json.loads(json.dumps(values)), loss(values)))
    return [values for values, _ in so_far]


@pytest.mark.parametrize(
    "text",
    [
        "value: 3",
        "distribution: constant, value: [1, 2]",
        "values: [a, 2, null, false]",
        "distribution: categorical, values: [0.5, 1.5]",
        "values: [a, b, c, d], probabilities: [0.1, 0, 0.6, 0.3]",
        "min: -2, max: 5",
        "min: 0.0, max: 1.0",
        "min: 0.5, max: 2.5",
        "distribution: int_uniform, min: 4, max: 16",
        "distribution: uniform, min: 1, max: 3",
        "distribution: q_uniform, min: 3, max: 17, q: 4",
        "distribution: q_uniform, min: 0, max: 1, q: 0.1",
        "distribution: q_uniform, min: 0, max: 9",
        "distribution: log_uniform, min: -6, max: 1",
        "distribution: log_uniform_values, min: 0.001, max: 3",
        "distribution: inv_log_uniform, min: -1, max: 4",
        "distribution: inv_log_uniform_values, min: 0.01, max: 5",
        "distribution: q_log_uniform, min: 1, max: 5, q: 2",
        "distribution: q_log_uniform_values, min: 8, max: 256, q: 8",
        "distribution: normal",
        "distribution: normal, mu: 3, sigma: 0.2",
        "distribution: q_normal, mu: 10, sigma: 4, q: 2",
        "distribution: log_normal, mu: -2, sigma: 0.5",
        "distribution: q_log_normal, mu: 2, sigma: 0.7, q: 0.5",
        "distribution: beta",
        "distribution: beta, a: 2, b: 5",
        "distribution: q_beta, a: 0.5, b: 3, q: 0.05",
    ],
)
def test_each_distribution_has_wandbs_quantiles(text, wandb_engine):
    settings = yaml.safe_load(f"{{{text}}}")
    ours = read_space({"x": settings})["x"]
    theirs = import_module("sweeps.params").HyperParameter("x", settings)
    for quantile in QUANTILES:
        assert ours.at(quantile) == pytest.approx(theirs.ppf(quantile))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "parameters",
    [
        "{b: {values: [1, 2, 2]}, a: {values: [x, null, [8, 8]]}, c: {value: 5}}",
        "{n: {min: 2, max: 4}, q: {distribution: q_uniform, min: 3, max: 15, q: 4}}",
        "{q: {distribution: q_uniform, min: 0.25, max: 1.0, q: 0.5}}",
        "{m: {parameters: {y: {values: [1, 2]}, x: {parameters: {z: {values: [3, 4]}}}}}}",
    ],
)
def test_grids_are_wandbs_in_its_order(parameters, wandb_engine):
    definition, runs = {"method": "grid", "parameters": yaml.safe_load(parameters)}, []
    while run := wandb_engine.next_run(definition, runs):
        runs.append(run)
    theirs = [{name: each["value"] for name, each in run.config.items()} for run in runs]
    ours = search("grid", parameters, 100)
    assert [sorted(as_options(each)) for each in ours] == [
        sorted(as_options(each)) for each in theirs
    ]


@pytest.mark.parametrize("method", ["random", "bayes"])
def test_draws_are_seeded_plain_and_within_bounds(method):
    parameters = """
        rate: {distribution: log_uniform_values, min: 1e-4, max: 1e-2}
        bins: {distribution: q_uniform, min: 4, max: 16, q: 4.0}
        tenths: {distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1}
        window: {values: [null, 300, 7], probabilities: [0.5, 0.5, 0]}
        day: {value: 2024-01-31}
    """
    drawn = search(method, parameters, 30, lambda values: values["rate"])
    assert drawn == search(method, parameters, 30, lambda values: values["rate"])
    assert len({values["rate"] for values in drawn}) == 30
    assert all(1e-4 <= values["rate"] <= 1e-2 for values in drawn)
    assert {word for values in drawn for word in as_options(values) if "rate" not in word} == {
        *(f"--bins={bins}" for bins in (4, 8, 12, 16)),
        *(f"--tenths=0.{tenths}" for tenths in (1, 2, 3)),
        *("--window=null", "--window=300", "--day=2024-01-31"),
    }


def test_bayesian_search_closes_in_and_shuns_failures():
    def loss(values):
        return math.inf if values["kind"] == "fails" else abs(math.log10(values["rate"]) + 4)

    parameters = """
        rate: {distribution: log_uniform_values, min: 1e-5, max: 1}
        kind: {values: [works, fails]}
    """
    # At random, half fail, and a fifth of the rest are within half a decade of the best.
    late = [loss(values) for values in search("bayes", parameters, 60, loss)[30:]]
    assert sum(each < 0.5 for each in late) >= 12


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("method: halving", "method must be one of grid, random, bayes"),
        ("methods: grid", "but no methods"),
        ("run_cap: many", "run_cap must be a whole number"),
        ("command: fit", "command must be a list"),
        ("metric: val/acc", "needs a metric"),
        ("metric: {name: val/acc, goal: maximise}", "maximize or minimize, not maximise"),
        ("parameters: null", "at least one option"),
        ("parameters: {x: [1, 2]}", "parameter x: write {value: 1}"),
        ("parameters: {x: {values: 3}}", "values must be a list"),
        ("parameters: {x: {values: []}}", "values must be a list"),
        ("parameters: {x: {min: 1}}", "needs min and max"),
        ("parameters: {x: {min: 2, max: 1}}", "min must be less than max"),
        ("parameters: {x: {min: low, max: 1}}", "min must be a number, not 'low'"),
        ("parameters: {x: {min: 0, max: .inf}}", "max must be a number"),
        ("parameters: {x: {min: 0, max: 4, q: 2}}", "takes min, max, not q"),
        ("parameters: {x: {distribution: gauss}}", "no distribution 'gauss'"),
        ("parameters: {x: {distribution: normal, sigma: 0}}", "sigma must be above 0"),
        ("parameters: {x: {distribution: log_uniform_values, min: 0, max: 1}}", "above 0"),
        ("parameters: {x: {distribution: log_uniform, min: 1, max: 1000}}", "logarithms"),
        ("parameters: {x: {values: [1, 2], probabilities: [0.5, 0.6]}}", "add up to 1"),
        ("parameters: {x: {values: [1, 2], probabilities: [1]}}", "one number for each"),
        ("parameters: {m: {parameters: {x: {min: 0.1, max: 1}}}}", "parameter m.x: a grid takes"),
        ("parameters: {x: {min: 0, max: 100000000000}}", "up to 100,000 steps"),
        ("parameters: {m.x: {value: 1}, m: {parameters: {x: {value: 2}}}}", "m.x is given twice"),
    ],
)
def test_a_wrong_file_is_refused_by_its_cause(text, cause):
    good = {"method": "grid", "metric": {"name": "val/acc"}, "parameters": {"x": {"value": 1}}}
    with pytest.raises(InputError, match=r"^s\.yaml: ") as refused:
        _validate(Path("s.yaml"), good | yaml.safe_load(text))
    assert cause in str(refused.value)


def test_only_bayesian_search_needs_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.setitem(sys.modules, "sweeps", None)
    for method in ("grid", "random"):
        assert search(method, "x: {value: 1}", 1) == [{"x": 1}]
    with pytest.raises(InputError, match=r"needs optuna: pip install"):
        search("bayes", "x: {value: 1}", 1)
