"""The tables and charts of what one recording costs."""

import re
from typing import Any

from kinespike.report.parts import Chart, Part, Table
from kinespike.report.wording import count, measure_name, percent, significant
from lightning_modules.headline import headline

_NETWORK = {
    "synops": ("synaptic operations", count, ""),
    "synaptic_mj": ("Loihi energy, synapses alone", significant, " mJ"),
    "total_mj": ("Loihi energy, with neuron updates", significant, " mJ"),
    "synaptic_latency_ms": ("Loihi time, synapses alone", significant, " ms"),
    "total_latency_ms": ("Loihi time, with neuron updates", significant, " ms"),
    "parameters": ("parameters", "{:,.0f}".format, ""),
    "dense_flops": ("dense FLOPs", count, ""),
    "cnn_mj": ("energy as a CNN, at 45 nm", significant, " mJ"),
}
_AROUND_IT = {
    "preprocessing_operations": ("preprocessing", "operations, at least", count, ""),
    "preprocessing_ms": ("preprocessing", "time on this CPU", significant, " ms"),
    "readout_operations": ("readout", "operations, at least", count, ""),
    "network_ms": ("network and readout", "time on this {device}", significant, " ms"),
    "matching_operations": ("matching", "multiply-adds for {names} names", count, ""),
    "matching_ms": ("matching", "time on this CPU", significant, " ms"),
}


def cost_table(metrics: dict[str, float], measured: dict[str, Any]) -> Table:
    """``measured`` is cost.json."""
    around = [
        (step, words.format(**measured), form(measured[name]) + unit)
        for name, (step, words, form, unit) in _AROUND_IT.items()
        if name in measured
    ]
    network = [
        ("network", words, form(metrics[f"energy/{name}"]) + unit)
        for name, (words, form, unit) in _NETWORK.items()
        if f"energy/{name}" in metrics
    ]
    note = (
        "For one recording. Operations are counted, Loihi's figures are simulated and cover the "
        "network alone, and the other times are measured."
    )
    return Table("Cost", ["step", "", "cost"], around[:2] + network + around[2:], note)


def layer_parts(metrics: dict[str, float]) -> list[Part]:
    from kinespike.report import charts  # Matplotlib is slow to import

    layers = [match[1] for name in metrics if (match := re.fullmatch(r"energy/(.+)/synops", name))]
    if len(layers) < 2:
        return [layer_table(metrics, layers)] if layers else []
    synaptic, total = (
        [metrics[f"energy/{layer}/{name}_mj"] for layer in layers] for name in ("synaptic", "total")
    )
    chart = Chart("Energy by layer", charts.energy_by_layer(layers, synaptic, total))
    return [chart, layer_table(metrics, layers)]


def layer_table(metrics: dict[str, float], layers: list[str]) -> Table:
    rows = [
        (
            layer,
            *_firing(metrics, layer),
            count(metrics[f"energy/{layer}/synops"]),
            significant(metrics[f"energy/{layer}/synaptic_mj"]),
            significant(metrics[f"energy/{layer}/total_mj"]),
        )
        for layer in layers
    ]
    firing = "firing rate", "silent channels", "saturated channels"
    return Table("Layers", ["layer", *firing, "operations", "synaptic mJ", "total mJ"], rows)


def _firing(metrics: dict[str, float], layer: str) -> tuple[str | int, ...]:
    key = f"spikes/test/{layer}"
    if key not in metrics:  # synapses without neurons
        return "", "", ""
    channels = (int(metrics[f"{key}_{state}_channels"]) for state in ("silent", "saturated"))
    return f"{metrics[key]:.2%}", *channels


def ablation_parts(metrics: dict[str, float]) -> list[Part]:
    from kinespike.report import charts

    variants = [
        match[1] for key in metrics if (match := re.fullmatch(r"ablation/(.+)/total_mj", key))
    ]
    name = headline(metrics)
    if name is None or not variants:
        return []
    points = {"as trained": (metrics["energy/total_mj"], metrics[name])}
    for variant in variants:
        accuracy = metrics[name.replace("test/", f"ablation/{variant}/")]
        points[variant.replace("_", " ")] = metrics[f"ablation/{variant}/total_mj"], accuracy
    rows = [
        (variant, percent(accuracy), significant(energy))
        for variant, (energy, accuracy) in points.items()
    ]
    note = "The same weights, on changed input."
    return [
        Chart("Accuracy against energy", charts.accuracy_against_energy(points, name), note),
        Table("Input ablations", ["input", f"{measure_name(name)} (%)", "total mJ"], rows, note),
    ]
