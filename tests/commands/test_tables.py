"""The ablation tables that come with kinespike, and tables as text."""

from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kinespike.configs import FOLDER
from kinespike.report.parts import Table
from kinespike.report.tables import as_csv, as_latex, as_markdown, print_table
from kinespike.sweeps.ablation import Ablation
from kinespike.training import train
from kinespike.trials.arguments import as_options, merged_arguments
from tests import trees
from tests.running import QUIET, setting

ONE_STEP = [*QUIET, "--trainer.max_epochs=1", "--trainer.limit_train_batches=1"]
VIEWS = list(range(0, 181, 18))


@pytest.fixture(scope="module")
def fit_once(tmp_path_factory):
    """Runs a row on tiny data, unless another table has the same row."""
    root = trees.class_folders(tmp_path_factory.mktemp("gestures"), classes=10, clips=11)
    walkers = ["--config=demo_identity", "--data.people=2", "--data.takes=2", "--data.test_takes=1"]
    tiny = {
        "gesture": ["--config=folder_few_shot", f"--data.root={root}", "--data.test_episodes=2"],
        "gait": walkers,
        "casia_b": [*walkers, f"--data.views={VIEWS}"],
    }
    papers = {
        "gesture": ["--model.channels=[8,8,8,8]", "--data.n_shot=1", "--data.n_query=1"],
        "gait": ["--data.time_bins=4", "--data.conditions=[nm,bg,cl]", "--ablation.enabled=false"],
    }

    @cache
    def fit(config, shared, own):
        smaller = papers["gesture" if config == "gesture" else "gait"]
        # A recipe's overlay is small already, and its rows need the sizes that it sets.
        smaller = [] if shared else [*smaller, "--data.preprocessing.frame_size=[16,16]"]
        arguments = merged_arguments([], [*tiny[config], *smaller, *ONE_STEP], shared)
        folder = f"--trainer.default_root_dir={tmp_path_factory.mktemp('row')}"
        return train("fit", [*arguments, *own, folder], quiet=True)

    return fit


@pytest.mark.parametrize(
    "path", sorted((FOLDER / "ablations").iterdir()), ids=lambda path: path.stem
)
def test_every_tables_options_and_metrics_exist(path, fit_once):
    ablation = Ablation.read(path)
    shared = tuple(as_options(ablation.options))
    for row in ablation.rows:
        run = fit_once(ablation.config, shared, tuple(sorted(as_options(row.options))))
        assert run.last.exists(), row.name
        assert {name: setting(run.config(), name) for name in row.options} == row.options
        assert set(map(row.metric, ablation.columns.values())) <= run.metrics().keys(), row.name
        for figures in row.paper.values():
            assert figures.keys() <= ablation.columns.keys(), row.name


@given(st.text("ab1 _*~$^#`|\\<>[]()!&;-", min_size=1).filter(str.strip))
@example("__bold__ ~~struck~~")
def test_markdown_shows_a_cell_as_it_is(text):
    reader = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = reader.parse(as_markdown(Table("title", ["name"], [[text]])))
    cell = [token for token in tokens if token.type == "inline"][-1]
    assert [(each.type, each.content) for each in cell.children] == [
        ("text", " ".join(text.split()))
    ]


def test_markdown_has_no_mathematics_or_subscripts():
    assert r"| \$x\$ H\~2\~O time_bins |" in as_markdown(Table("t", ["$x$ H~2~O time_bins"], []))


def test_every_format_spells_out_a_name_that_is_not_utf8(capsys):
    name = b"caf\xe9".decode(errors="surrogateescape")
    table = Table(name, [name], [[name]], name)
    print_table(table)
    formats = as_markdown(table), as_latex(table), as_csv(table.header, table.rows)
    for text in (*formats, capsys.readouterr().out):
        assert b"xe9" in text.encode()
