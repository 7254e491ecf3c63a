"""The charts of runs and sweeps."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from kinespike.report.drawing import STYLE, panels

MOST_NAMED_CLASSES = 40
MOST_NUMBERED_CLASSES = 12


@mpl.rc_context(STYLE)
def curves(history: list[dict[str, float]]) -> Figure:
    names = list({name: None for row in history for name in row})
    groups = {
        "loss": [name for name in names if name.split("/")[-1] in ("loss", "ld", "lc", "ls")],
        "accuracy": [name for name in names if name.endswith("/acc")],
        "firing rate": [
            name for name in names if name.startswith("spikes/") and not name.endswith("channels")
        ],
    }
    figure, axes = panels(1, len(groups), 2.4)
    for axis, (title, shown) in zip(axes[0], groups.items(), strict=True):
        for name in shown:
            steps, values = zip(
                *((row["step"], row[name]) for row in history if name in row), strict=True
            )
            axis.plot(
                steps,
                values,
                marker="." if len(steps) < 20 else None,
                label=name.removeprefix("spikes/train/"),
            )
        axis.set(title=title, xlabel="step")
        if shown:
            axis.legend()
    return figure


@mpl.rc_context(STYLE)
def confusion(classes: list[str], counts: list[list[int]]) -> Figure:
    shares = np.array(counts) / np.maximum(np.sum(counts, 1, keepdims=True), 1)
    figure, ((axis,),) = panels(1, 1, min(7.0, 3.2 + 0.12 * len(classes)))
    figure.colorbar(axis.imshow(shares, cmap="Blues", vmin=0, vmax=1), shrink=0.7)
    if len(classes) <= MOST_NAMED_CLASSES:
        names = [name[:30] for name in classes]
        axis.set_xticks(range(len(names) + 1), [*names, "no answer"], rotation=40, ha="right")
        axis.set_yticks(range(len(names)), names)
    if len(classes) <= MOST_NUMBERED_CLASSES:
        for (row, column), share in np.ndenumerate(shares):
            axis.text(
                column,
                row,
                f"{100 * share:.0f}" if share else "",
                ha="center",
                va="center",
                color="white" if share > 0.6 else "black",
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
            label=name[:50] if number < 14 else None,
        )
    axis.set(
        xlabel="total mJ for one recording",
        ylabel=f"{accuracy_name} (%)",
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
        axis.scatter(settings if numeric else list(map(str, settings)), values)
        axis.set_xlabel(name)
    axes[0, 0].set_ylabel(metric)
    return figure
