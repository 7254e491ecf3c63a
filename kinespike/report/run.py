"""The report of one run."""

import re
from typing import Any

from datamodules.clip_set import ClipSet
from kinespike.report.parts import Chart, Part, Table

CONDITIONS = ("nm", "bg", "cl")
ACCURACIES = {
    "acc_1shot": "1-shot accuracy",
    "acc": "accuracy",
    **{f"acc_{condition}": f"accuracy, {condition} walks" for condition in CONDITIONS},
    "rank1": "rank-1 on unseen people",
    "eer": "equal error rate on unseen people",
    **{
        f"rank1_cross_view_{condition}": f"rank-1 across views, {condition} walks"
        for condition in CONDITIONS
    },
    "silent": "silent clips, scored as wrong",
}
COSTS = {
    "synops": ("synaptic operations", "{:.3g}"),
    "synaptic_mj": ("Loihi energy, synapses alone", "{:.3g} mJ"),
    "total_mj": ("Loihi energy, with neuron updates", "{:.3g} mJ"),
    "synaptic_latency_ms": ("Loihi time, synapses alone", "{:.3g} ms"),
    "total_latency_ms": ("Loihi time, with neuron updates", "{:.3g} ms"),
    "parameters": ("parameters", "{:,.0f}"),
    "dense_flops": ("dense FLOPs", "{:.3g}"),
    "cnn_mj": ("the same network as a CNN, at 45 nm", "{:.3g} mJ"),
}


def summary_table(metrics: dict[str, float]) -> Table:
    stage = "test" if any(name.startswith("test/") for name in metrics) else "val"
    shots = {
        match[1]: f"{match[2]}-shot accuracy"
        for name in metrics
        if (match := re.fullmatch(rf"{stage}/(acc_(\d+)shot)", name))
    }
    rows = []
    for name, words in (shots | ACCURACIES).items():
        value, interval = metrics.get(f"{stage}/{name}"), metrics.get(f"{stage}/{name}_ci95")
        if value is not None and (value or name != "silent"):
            rows.append(
                (
                    f"{stage} {words}",
                    f"{100 * value:.1f}%"
                    if interval is None
                    else f"{100 * value:.1f} ± {100 * interval:.1f}%",
                )
            )
    rows += [
        (words, form.format(metrics[f"energy/{name}"]))
        for name, (words, form) in COSTS.items()
        if f"energy/{name}" in metrics
    ]
    return Table(
        "Results", ["", "value"], rows, "Intervals are 95%. Costs are simulated, for one recording."
    )


def run_parts(
    metrics: dict[str, float],
    findings: dict[str, Any],
    history: list[dict[str, float]],
    data: dict[str, Any],
    clips: ClipSet,
    settings: dict[str, Any],
) -> list[Part]:
    from kinespike.report import charts  # Matplotlib is slow to import
    from kinespike.report.input_stages import input_stages

    parts: list[Part] = [summary_table(metrics), *_views(metrics)]
    if history:
        parts.append(Chart("Training", charts.curves(history)))
    if matrix := findings.get("confusion"):
        parts.append(
            Chart(
                "Confusion",
                charts.confusion(matrix["classes"], matrix["counts"]),
                f"Shares of each true class's {matrix['title']}.",
            )
        )
    if layers := [
        match[1] for name in metrics if (match := re.fullmatch(r"energy/(.+)/synops", name))
    ]:
        energies = (
            [metrics[f"energy/{layer}/{name}_mj"] for layer in layers]
            for name in ("synaptic", "total")
        )
        parts += [
            Chart("Energy by layer", charts.energy_by_layer(layers, *energies)),
            _layers(metrics, layers),
            *_ablations(metrics),
        ]
    if findings.get("rasters"):
        parts.append(
            Chart(
                "Channel rates",
                charts.channel_rates(findings["channel_rates"]),
                "Over the test set, busiest first.",
            )
        )
        parts.append(
            Chart(
                "Rasters",
                charts.rasters(findings["rasters"]),
                "A sample of each layer's outputs, for the first test clip.",
            )
        )
    if len(clips):
        parts.append(input_stages(clips))
    facts = [
        (name, ", ".join(value) if isinstance(value, list) else str(value))
        for name, value in data.items()
        if value and name != "skipped"
    ]
    parts.append(Table("Data", ["", "value"], facts))
    if data["skipped"]:
        parts.append(
            Table("Skipped", ["recording"], [[line] for line in data["skipped"]], folded=True)
        )
    return [
        *parts,
        Table(
            "Settings",
            ["option", "value"],
            [(name, str(value)) for name, value in settings.items() if value is not None],
            folded=True,
        ),
    ]


def _views(metrics: dict[str, float]) -> list[Table]:
    views = sorted(
        {match[1] for name in metrics if (match := re.fullmatch(r"test/acc_[a-z]+_(\d{3})", name))}
    )
    keys = {
        condition: [*(f"test/acc_{condition}_{view}" for view in views), f"test/acc_{condition}"]
        for condition in CONDITIONS
        if f"test/acc_{condition}" in metrics
    }
    rows = [
        [condition, *(f"{100 * metrics[key]:.1f}" if key in metrics else "" for key in row)]
        for condition, row in keys.items()
    ]
    header = ["condition", *(f"{int(view)}°" for view in views), "mean"]
    return (
        [
            Table(
                "Accuracy by view", header, rows, "In percent: normal walks, with a bag, in a coat."
            )
        ]
        if len(views) * len(rows) > 1
        else []
    )


def _layers(metrics: dict[str, float], layers: list[str]) -> Table:
    rows = [
        (
            layer,
            *_firing(metrics, layer),
            *(
                f"{metrics[f'energy/{layer}/{name}']:.3g}"
                for name in ("synops", "synaptic_mj", "total_mj")
            ),
        )
        for layer in layers
    ]
    return Table(
        "Layers",
        [
            "layer",
            "firing rate",
            "silent channels",
            "saturated channels",
            "synaptic operations",
            "synaptic mJ",
            "total mJ",
        ],
        rows,
    )


def _firing(metrics: dict[str, float], layer: str) -> tuple[str | int, ...]:
    key = f"spikes/test/{layer}"
    if key not in metrics:  # synapses without neurons
        return "", "", ""
    channels = (int(metrics[f"{key}_{state}_channels"]) for state in ("silent", "saturated"))
    return f"{metrics[key]:.2%}", *channels


def _ablations(metrics: dict[str, float]) -> list[Part]:
    from kinespike.report import charts

    name = next(
        (name for name in ("acc_5shot", "acc_1shot", "acc", "rank1") if f"test/{name}" in metrics),
        None,
    )
    if name is None:
        return []
    variants = [
        match[1] for key in metrics if (match := re.fullmatch(r"ablation/(.+)/total_mj", key))
    ]
    points = {"as trained": (metrics["energy/total_mj"], metrics[f"test/{name}"])}
    points |= {
        variant.replace("_", " "): (
            metrics[f"ablation/{variant}/total_mj"],
            metrics[f"ablation/{variant}/{name}"],
        )
        for variant in variants
    }
    note = (
        "The same weights, on changed input."
        if variants
        else "--ablation.enabled true adds the same weights on changed input."
    )
    chart = Chart("Accuracy against energy", charts.accuracy_against_energy(points, name), note)
    rows = [
        (variant, f"{accuracy:.1%}", f"{energy:.3g}")
        for variant, (energy, accuracy) in points.items()
    ]
    return (
        [chart, Table("Input ablations", ["input", name, "total mJ"], rows)]
        if variants
        else [chart]
    )
