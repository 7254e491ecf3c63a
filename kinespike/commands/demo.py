"""``kinespike demo``."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from kinespike.commands.options import CommandParser
from kinespike.runs import new_folder
from kinespike.starting import import_training

DEMOS = {"demo_few_shot": "Few-shot gestures", "demo_identity": "GaitSpike"}
ROWS = {
    "test/acc_1shot": "1-shot",
    "test/acc_5shot": "5-shot",
    "test/acc": "identity",
}


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("demo", "Other options go to both runs of fit.")
    parser.add_argument(
        "--out",
        "--trainer.default_root_dir",
        type=Path,
        help="the folder for both runs; by default a new one under runs/",
    )
    given, passed_on = parser.parse_known_args(arguments)
    import_training()
    from kinespike.cluster import is_first_rank
    from kinespike.training import train

    console, folder = Console(highlight=False), given.out or new_folder("demo")
    table = Table(
        "model",
        "task",
        "accuracy",
        "chance",
        "synaptic",
        "total",
        title="Results on simulated data",
        caption="The people are simulated, and so is Loihi's energy for one recording.",
    )
    reports = []
    for config, title in DEMOS.items():
        if is_first_rank():
            console.rule(f"{title}, on simulated people")
        run = train(
            "fit",
            [
                "--config",
                config,
                "--trainer.default_root_dir",
                str(folder / config.removeprefix("demo_")),
                *passed_on,
            ],
            quiet=True,
        )
        if not is_first_rank():
            continue
        metrics, data = run.metrics(), run.config()["data"]["init_args"]
        chance = 1 / data.get("test_way", data["people"])
        for key, task in ROWS.items():
            if key in metrics:
                energies = (
                    f"{metrics[f'energy/{name}_mj']:.3f} mJ" for name in ("synaptic", "total")
                )
                table.add_row(
                    title,
                    task,
                    f"{100 * metrics[key]:.1f} ± {100 * metrics[f'{key}_ci95']:.1f}%",
                    f"{chance:.0%}",
                    *energies,
                )
        reports.append(run.report)
    if is_first_rank():
        print("Reports:", *reports, sep="\n  ")
        console.print(table)
