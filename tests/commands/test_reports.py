import csv
import shutil
import sys
from html.parser import HTMLParser

import yaml

from kinespike.report import charts
from kinespike.report.parts import Table
from kinespike.report.tables import as_csv, as_latex, as_markdown
from tests.running import IDENTITY, PROGRAM, finish, fit, start

NAMES = ["<script>", "=1+1", r"$\frac{$", "[bold]x", "@所"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_whole_and_self_contained(few_shot_run):
    page = Page(few_shot_run.report)
    for title in (
        "Training",
        "Confusion",
        "Energy by layer",
        "Accuracy against energy",
        "Rasters",
        "The input at each stage",
        "no spatial filter",
        "no network",
        "preprocessing",
    ):
        assert title in page.text
    metrics = few_shot_run.metrics()
    assert (
        f"{100 * metrics['test/acc_1shot']:.1f} ± {100 * metrics['test/acc_1shot_ci95']:.1f}"
        in page.text
    )
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert (few_shot_run.folder / "charts/confusion.pdf").read_bytes().startswith(b"%PDF")
    assert r"\toprule" in (few_shot_run.folder / "tables.tex").read_text()


def test_charts_keep_to_percent():
    history = [{"step": step, "train/acc": step / 2, "val/acc": 1.0} for step in range(3)]
    assert charts.curves(history).axes[0].get_ylim() == (0, 100)
    figure = charts.accuracy_against_energy({"a": (1, 1.0), "b": (2, 0.5)}, "test/acc")
    assert figure.axes[0].get_ylim()[1] == 100
    cells, colour_bar = charts.confusion(["a", "b"], [[3, 1, 0], [0, 2, 0]]).axes
    assert [text.get_text() for text in cells.texts] == ["75", "25", "", "", "100", ""]
    assert colour_bar.get_ylim() == (0, 100)


def test_class_names_stay_text(walkers, tmp_path):
    for kind, name in enumerate(NAMES):
        shutil.copytree(walkers / "train" / f"c{kind}", tmp_path / "data" / name)
    run = fit(IDENTITY, tmp_path / "data", tmp_path / "run", "--report=true")
    page = Page(run.report)
    assert "script" not in page.tags
    assert all(name in page.text for name in NAMES)
    with (run.folder / "energy.csv").open(encoding="utf-8") as file:
        assert {row["class"] for row in csv.DictReader(file)} == {
            "<script>",
            "'=1+1",
            NAMES[2],
            "[bold]x",
            "'@所",
        }


def test_tables_escape_their_cells():
    table = Table("50% of_it", ["a|b", "c"], [["=1+1", r"\input{x} <b>"], ["-x", -1.5]])
    assert as_csv(table.header, table.rows) == "a|b,c\n'=1+1,\\input{x} <b>\n'-x,-1.5\n"
    assert r"| a\|b | c |" in as_markdown(table)
    assert r"\<b\>" in as_markdown(table)
    assert r"=1+1 & \textbackslash{}input\{x\} \textless{}b\textgreater{} \\" in as_latex(table)
    assert r"50\% of\_it" in as_latex(table)


def test_without_the_overlay_wandb_is_not_even_imported(walkers):
    output = finish(
        start(
            [
                sys.executable,
                "-X",
                "importtime",
                PROGRAM[1],
                "fit",
                *IDENTITY,
                f"--data.root={walkers}",
            ],
            WANDB_MODE="online",
        )
    )
    assert " lightning\n" in output
    assert " wandb\n" not in output


def wandb_records(folder):
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("*.wandb")
    # LevelDB's log format, in 32 KiB blocks, after a 7-byte file header.
    content, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if 32768 - at % 32768 < 7:
            at += 32768 - at % 32768
            continue
        size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        pending, at = pending + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def test_an_offline_wandb_run_holds_everything_and_is_resumed(walkers, tmp_path):
    command = [
        *PROGRAM,
        "fit",
        *IDENTITY,
        "--config=wandb",
        f"--data.root={walkers}",
        "--trainer.default_root_dir=run",
        "--report=true",
        "--ckpt_path=last",
    ]
    finish(start(command))
    (tmp_path / "run" / "metrics.json").unlink()  # as if killed before the end
    finish(start([*command, "--trainer.max_epochs=3"]))

    folders = sorted((tmp_path / "run" / "wandb").glob("offline-run-*"))
    assert [folder.name.rsplit("-", 1)[1] for folder in folders] == [
        (tmp_path / "run" / "wandb_id").read_text()
    ] * 2
    records = list(wandb_records(folders[0]))
    logged = {item.key or item.nested_key[0] for record in records for item in record.history.item}
    assert {
        "train/loss",
        "val/acc",
        "test/acc",
        "energy/total_mj",
        "spikes/train/conv1",
        "report/results",
        "report/confusion",
    } <= logged
    assert "Worst clips" in Page(tmp_path / "run" / "report.html").text
    assert not {"report/the_input_at_each_stage", "report/worst_clips"} & logged
    config = {
        item.key or item.nested_key[0]: yaml.safe_load(item.value_json)
        for record in records
        for item in record.config.update
    }
    assert (config["data.time_bins"], config["model.network.neuron"]) == (8, "gaitspike")
    assert "model" in {record.artifact.type for record in records}
