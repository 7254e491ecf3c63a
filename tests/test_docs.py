"""The docs' ``bash`` and ``python`` blocks run, on tiny data and with training cut short.

A block whose first line is a comment with a file's name is saved as that file.
"""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

from kinespike.commands import TRAINING_COMMANDS
from kinespike.runs import Run
from tests import trees
from tests.running import ROOT, call
from tests.trials import run_in_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEF = [
    "--trainer.max_epochs=1",
    "--trainer.limit_train_batches=2",
    "--report=false",
    "--trainer.enable_progress_bar=false",
]
NARROW = "--model.channels=[8,8]"
FEW_PEOPLE = {
    "demo_identity": ["--data.people=2", "--data.takes=2", "--data.test_takes=1"],
    "demo_few_shot": ["--data.people=6", "--data.test_people=6"],
}


def blocks(page):
    return re.findall(
        r"```(bash|python|yaml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.fixture
def _the_docs_files(walkers, few_shot_run, monkeypatch):
    trees.class_folders(Path("gestures"), classes=10, clips=8)
    Path("gestures/c0").rename("gestures/clap")
    shutil.copytree(walkers, "walks")
    shutil.copytree(few_shot_run.folder, "runs/signs")
    for kind, name in ((1, "examples/wave"), (3, "examples/clap"), (5, "more/salute")):
        trees.write_npz(Path(name, "1.npz"), trees.blob(kind, 0))
    trees.write_npz(Path("clip.npz"), trees.blob(1, 1))
    trees.write_aedat3(Path("long.aedat"), trees.blob(3, 1))
    run_in_process(monkeypatch)


@pytest.mark.usefixtures("_the_docs_files")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page):
    for language, code in blocks(page):
        if file := re.match(r"# (\w+\.(py|yaml))\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
            importlib.invalidate_caches()
            continue
        if language == "python":
            exec(code, {"__name__": __name__})
        if language != "bash":
            continue
        for program, *words in filter(
            None, (shlex.split(line, comments=True) for line in code.splitlines())
        ):
            if program == "kinespike":
                trains = words[0] in ("fit", "sweep", "ablate")
                call(
                    *words,
                    *(BRIEF if page.name == "extending.md" else [*BRIEF, NARROW]) * trains,
                    *(option for word in words for option in FEW_PEOPLE.get(word, [])),
                )
                assert words[0] not in TRAINING_COMMANDS or all(
                    Run(path.parent).finished for path in Path("runs").glob("*/config.yaml")
                )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target
        assert path.exists(), target
        assert (
            not anchor
            or f"# {anchor.replace('-', ' ')}\n" in path.read_text(encoding="utf-8").lower()
        )
