"""The charts of runs and sweeps."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from kinespike.report.drawing import STYLE, panels
from kinespike.report.wording import measure_name

MOST_NAMED_CLASSES = 40
MOST_NUMBERED_CLASSES = 12
MOST_IN_LEGEND = 14


@mpl.rc_context(STYLE)
def curves(history: list[dict[str, float]]) -> Figure:
    """Each panel's legend is below it, where it hides no curve."""
    names = list({name: None for row in history for name in row})
    firing = [name for name in names if name.startswith("spikes/") and "_channels" not in name]
    accuracies = [name for name in names if name.endswith("/acc")]
    losses = [name for name in names if name.startswith("train/") or name == "val/loss"]
    groups = {
        "loss": [name for name in losses if name not in accuracies],
        "accuracy (%)": accuracies,
        "firing rate (%)": firing,
    }
    groups = {title: shown for title, shown in groups.items() if shown}
    legend_rows = -(-min(MOST_IN_LEGEND, max(map(len, groups.values()))) // 2)
    figure, axes = panels(1, len(groups), 2.4 + 0.17 * legend_rows)
    for axis, (title, shown) in zip(axes[0], groups.items(), strict=True):
        scale = 1 if title == "loss" else 100
        for name in shown:
            points = [(row["step"], scale * row[name]) for row in history if name in row]
            marker = "." if len(points) < 20 else None
            label = name.removeprefix("spikes/train/")
            axis.plot(*zip(*points, strict=True), marker=marker, label=label, clip_on=False)
        axis.set(title=title, xlabel="step")
        axis.locator_params("x", integer=True, nbins=4)
        if shown is accuracies:
            axis.set_ylim(_within_percent(axis.get_ylim()))
        if len(shown) <= MOST_IN_LEGEND:
            axis.legend(loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2, columnspacing=1)
    return figure


def _within_percent(limits: tuple[float, float]) -> tuple[float, float]:
    return max(0, limits[0]), min(100, limits[1])


@mpl.rc_context(STYLE)
def confusion(classes: list[str], counts: list[list[int]]) -> Figure:
    shares = 100 * np.array(counts) / np.maximum(np.sum(counts, 1, keepdims=True), 1)
    figure, ((axis,),) = panels(1, 1, min(7.0, 3.2 + 0.12 * len(classes)))
    figure.colorbar(axis.imshow(shares, cmap="Blues", vmin=0, vmax=100), shrink=0.7, label="%")
    if len(classes) <= MOST_NAMED_CLASSES:
        names = [name[:30] for name in classes]
        axis.set_xticks(range(len(names) + 1), [*names, "no answer"], rotation=40, ha="right")
        axis.set_yticks(range(len(names)), names)
    if len(classes) <= MOST_NUMBERED_CLASSES:
        for (row, column), share in np.ndenumerate(shares):
            axis.text(
                column,
                row,
                f"{share:.0f}" if share >= 0.5 else "",
                ha="center",
                va="center",
                color="white" if share > 60 else "black",
            )
    axis.set(xlabel="answer", ylabel="true class")
    return figure


@mpl.rc_context(STYLE)
def energy_by_layer(layers: list[str], synaptic: list[float], total: list[float]) -> Figure:
    figure, ((axis,),) = panels(1, 1, 1.1 + 0.28 * len(layers))
    axis.barh(layers, synaptic, label="synaptic operations")
    axis.barh(layers, np.subtract(total, synaptic), left=synaptic, label="neuron updates")
    axis.set(xlabel="mJ for one recording")
    axis.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@mpl.rc_context(STYLE)
def accuracy_against_energy(points: dict[str, tuple[float, float]], accuracy_name: str) -> Figure:
    """``points`` are (total mJ, accuracy)."""
    figure, ((axis,),) = panels(1, 1, 3.0)
    for number, (name, (energy, accuracy)) in enumerate(points.items()):
        axis.scatter(
            energy,
            100 * accuracy,
            marker="osD^v"[number % 5],
            label=name[:50] if number < MOST_IN_LEGEND else None,
            clip_on=False,
        )
    axis.set(
        xlabel="total mJ for one recording",
        ylabel=f"{measure_name(accuracy_name)} (%)",
        ylim=_within_percent(axis.get_ylim()),
        xlim=(0, 1.1 * max(energy for energy, _ in points.values()) or 1),
    )
    figure.legend(loc="outside right upper")
    return figure


@mpl.rc_context(STYLE)
def rasters(layers: dict[str, list[str]]) -> Figure:
    figure, axes = panels(1, len(layers), 2.6)
    for axis, (layer, trains) in zip(axes[0], layers.items(), strict=True):
        axis.imshow(
            [list(map(int, train)) for train in trains],
            cmap="gray_r",
            aspect="auto",
            vmin=0,
            vmax=1,
            interpolation="nearest",
        )
        axis.set(title=layer, xlabel="step", yticks=[])
    axes[0, 0].set_ylabel("output")
    return figure


@mpl.rc_context(STYLE)
def channel_rates(layers: dict[str, list[float]]) -> Figure:
    figure, axes = panels(1, len(layers), 1.7)
    for axis, (layer, rates) in zip(axes[0], layers.items(), strict=True):
        axis.stairs(100 * np.sort(rates)[::-1], fill=True)
        axis.set(title=layer, xlabel="channel")
    axes[0, 0].set_ylabel("firing rate (%)")
    return figure


@mpl.rc_context(STYLE)
def metric_by_parameter(
    parameters: dict[str, list[Any]], values: Sequence[float], metric: str
) -> Figure:
    figure, axes = panels(1, len(parameters), 2.4, sharey=True)
    for axis, (name, settings) in zip(axes[0], parameters.items(), strict=True):
        numeric = all(
            isinstance(setting, int | float) and not isinstance(setting, bool)
            for setting in settings
        )
        axis.scatter(settings if numeric else list(map(str, settings)), values, clip_on=False)
        axis.set_xlabel(name)
    axes[0, 0].set_ylabel(metric)
    if "/acc" in metric:
        low, high = axes[0, 0].get_ylim()
        axes[0, 0].set_ylim(max(0, low), min(1, high))
    return figure


@mpl.rc_context(STYLE)
def intervals(
    series: dict[str, dict[str, tuple[float, float]]], measure: str, chance: float | None
) -> Figure:
    """Each series has a mean and an interval's half-width, as fractions, for each of its rows."""
    names = list({name: None for rows in series.values() for name in rows})
    figure, ((axis,),) = panels(1, 1, 1.1 + 0.4 * len(names))
    for number, (label, rows) in enumerate(series.items()):
        if rows:
            places = [names.index(name) + 0.25 * (number - 0.5) for name in rows]
            means, widths = 100 * np.array(list(rows.values())).T
            axis.errorbar(means, places, xerr=widths, fmt="os"[number % 2], capsize=2, label=label)
    if chance is not None:
        axis.axvline(100 * chance, color="grey", linestyle=":", label="chance")
    axis.set_yticks(range(len(names)), [name[-40:] for name in names])
    axis.set(xlabel=f"{measure} (%)", xlim=_within_percent(axis.get_xlim()))
    axis.set_ylim(len(names) - 0.5, -0.5)
    figure.legend(loc="outside upper right", ncols=3)
    return figure
