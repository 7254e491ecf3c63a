"""``kinespike sweep``: W&B's sweep files and its own search engine, without its server."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from datamodules.atomic import write_text
from datamodules.errors import InputError, require
from datamodules.events.sources import digest
from kinespike.commands.options import CommandParser, positive
from kinespike.configs import find_config, read_yaml
from kinespike.options import CONFIG, with_config_paths
from kinespike.report.comparison import write_comparison
from kinespike.report.parts import Chart, Part, Table
from kinespike.runs import RUNS
from kinespike.trials import Trial, as_options, identity, merged_arguments, run_trials


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "sweep", "Other options go to every trial's fit. Run it again to resume."
    )
    parser.add_argument("file", help="a sweep file, or the name of one in configs/sweeps")
    parser.add_argument(
        "--out",
        "--trainer.default_root_dir",
        type=Path,
        help="the sweep's folder; by default one under runs/",
    )
    parser.add_argument(
        "--count", type=positive, help="stop at this many trials; by default the file's run_cap"
    )
    parser.add_argument(
        "--jobs", type=positive, help="trials at a time; by default one for each GPU"
    )
    given, passed_on = parser.parse_known_args(arguments)

    path = find_config(given.file, "sweeps")
    definition = read_yaml(path)
    _validate(path, definition)
    count = given.count or definition.get("run_cap")
    require(
        count or definition["method"] == "grid",
        f"a {definition['method']} search never ends: give --count, or run_cap in {path}",
    )
    fixed = merged_arguments(_fit_arguments(definition), passed_on)
    key = digest([json.dumps({**definition, "run_cap": None}, sort_keys=True), *identity(fixed)])

    sweep = Sweep(definition, fixed, given.out or RUNS / f"sweep-{path.stem}-{key[:8]}", key, count)
    run_trials(sweep.trials, sweep.propose, given.jobs)
    with sweep.lock():
        sweep.report(path.stem)


def _engine() -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            import sweeps
    except ImportError:
        raise InputError(
            "sweep needs W&B's search engine: pip install \".[sweeps]\" in kinespike's folder"
        ) from None
    return sweeps


def _validate(path: Path, definition: dict[str, Any]) -> None:
    metric = definition.get("metric")
    name = str(metric.get("name")) if isinstance(metric, dict) else "nothing"
    require(
        name.startswith("val/"),
        f"{path} optimises {name}; name a validation metric, such as val/acc, "
        "so that test data chooses no setting",
    )
    violations = _engine().config.schema_violations_from_proposed_config(definition)
    require(not violations, f"{path}: {' '.join(''.join(violations[:1]).split())[:300]}")


def _fit_arguments(definition: dict[str, Any]) -> list[str]:
    """What the file's command gives to fit, less the overlay that would send the runs to W&B."""
    command = [str(word) for word in definition.get("command", [])]
    words = (
        [word for word in command[command.index("fit") + 1 :] if not word.startswith("${args")]
        if "fit" in command
        else []
    )
    return [
        argument
        for argument in with_config_paths(words)
        if argument != f"{CONFIG}{find_config('wandb')}"
    ]


@dataclass(frozen=True)
class Sweep:
    definition: dict[str, Any]
    fixed_arguments: list[str]
    folder: Path
    key: str
    count: int | None

    @property
    def metric(self) -> str:
        return str(self.definition["metric"]["name"])

    def lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def proposals(self) -> list[dict[str, Any]]:
        """Each trial's parameters, in W&B's form: ``{name: {"value": ...}}``."""
        path = self.folder / "trials.json"
        saved: Any = (
            json.loads(path.read_text()) if path.exists() else {"key": self.key, "trials": []}
        )
        require(
            saved["key"] == self.key,
            f"{self.folder} holds a sweep with other settings; choose another --out",
        )
        return list(saved["trials"])

    def trials(self) -> list[Trial]:
        options = [as_options(_values(proposal)) for proposal in self.proposals()]
        return [
            Trial(" ".join(own), self.folder / f"trial-{number:03}", (*self.fixed_arguments, *own))
            for number, own in enumerate(options, 1)
        ]

    def propose(self) -> bool:
        engine = _engine()
        with self.lock():
            proposals = self.proposals()
            so_far = list(map(self._outcome, proposals, self.trials()))
            if self.count and len(proposals) >= self.count:
                return False
            np.random.seed(len(proposals))  # the engine draws from the global generator
            try:
                with warnings.catch_warnings(action="ignore"):
                    suggestion = engine.next_run(self.definition, so_far)
            except ValueError as error:
                raise InputError(f"the sweep cannot be searched: {error}") from error
            if suggestion is not None:
                write_text(
                    self.folder / "trials.json",
                    json.dumps(
                        {"key": self.key, "trials": [*proposals, suggestion.config]}, indent=1
                    ),
                )
        return suggestion is not None

    def _outcome(self, proposal: dict[str, Any], trial: Trial) -> Any:
        """A trial as the search engine takes it."""
        if not trial.run.finished:
            state = "failed" if trial.failure else "running"
            return _engine().SweepRun(config=proposal, state=state)
        metrics = trial.run.metrics()
        require(
            self.metric in metrics,
            f"the trials log no {self.metric}; is --data.val_fraction above 0?",
        )
        return _engine().SweepRun(
            config=proposal, state="finished", summaryMetrics=metrics, history=[metrics]
        )

    def report(self, name: str) -> None:
        from kinespike.report import charts

        trials = list(zip(self.trials(), map(_values, self.proposals()), strict=True))
        scored = [
            (trial, values, trial.run.metrics())
            for trial, values in trials
            if trial.run.finished and self.metric in trial.run.metrics()
        ]
        scored.sort(
            key=lambda item: item[2][self.metric],
            reverse=self.definition["metric"].get("goal") == "maximize",
        )
        unscored = [
            (trial, values) for trial, values in trials if trial not in [item[0] for item in scored]
        ]
        if not scored and all(trial.failure or trial.run.finished for trial, _ in trials):
            raise InputError(
                f"no trial gave {self.metric}. The first: "
                f"{trials[0][0].failure or 'it logs no such metric'}"
            )

        names = list(trials[0][1])
        rows = [
            [
                rank,
                *map(values.get, names),
                round(metrics[self.metric], 4),
                f"{metrics['energy/total_mj']:.3g}",
                trial.folder.name,
            ]
            for rank, (trial, values, metrics) in enumerate(scored, 1)
        ]
        rows += [
            [
                "",
                *map(values.get, names),
                f"failed: {trial.failure}" if trial.failure else "running",
                "",
                trial.folder.name,
            ]
            for trial, values in unscored
        ]
        tested = [
            f"{key} {value:.4f}"
            for _, _, best in scored[:1]
            for key, value in best.items()
            if key.startswith("test/acc")
        ][:4]
        note = (
            f"Ranked on validation data. The winner's test: {', '.join(tested)}." if tested else ""
        )
        parts: list[Part] = []
        if scored:
            settings = {key: [values[key] for _, values, _ in scored] for key in names}
            points = {
                trial.name.replace("--", ""): (metrics["energy/total_mj"], metrics["val/acc"])
                for trial, _, metrics in scored
                if "val/acc" in metrics
            }
            parts.append(
                Chart(
                    "By parameter",
                    charts.metric_by_parameter(
                        settings, [metrics[self.metric] for *_, metrics in scored], self.metric
                    ),
                )
            )
            parts += (
                [
                    Chart(
                        "Accuracy against energy", charts.accuracy_against_energy(points, "val/acc")
                    )
                ]
                if points
                else []
            )
        write_comparison(
            self.folder,
            Table(f"Sweep {name}", ["rank", *names, self.metric, "total mJ", "folder"], rows, note),
            parts,
        )


def _values(proposal: dict[str, Any]) -> dict[str, Any]:
    return {name: setting["value"] for name, setting in proposal.items()}
