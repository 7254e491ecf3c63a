"""``kinespike doctor``, with sizes that take no time."""

import os
from pathlib import Path

import pytest

from kinespike import diagnosis
from kinespike.speed import loaders, steps
from lightning_modules.spiking.cpu import backend, convolution
from tests.running import call


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr(diagnosis, "best_device", lambda: "cpu")


def rows(output, first_cell):
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]
    return [row[1:] for row in cells if row and row[0].startswith(first_cell)]


def test_a_sound_machine_passes_and_is_timed(monkeypatch, capsys):
    small = [case._replace(clips=1, steps=2, size=(16, 16)) for case in diagnosis.CASES["cpu"]]
    monkeypatch.setitem(diagnosis.CASES, "cpu", small)
    monkeypatch.setattr(loaders, "EVENTS", 300)
    monkeypatch.setattr(loaders, "BATCHES", 2)
    cache = Path(os.environ["KINESPIKE_CACHE"])
    stored = set(cache.rglob("*"))
    call("doctor")
    output, errors = capsys.readouterr()
    assert rows(output, "back end") == [["Numba"]]
    assert rows(output, "gesture, first block") == [["passed"] * 3]
    for network in ("gait, batch", "gesture lif"):
        times = dict(rows(output, network))
        assert min(float(times[name]) for name in (f"{steps.OURS} fp32", "snnTorch")) > 0
    assert all(float(rows(output, loader.name)[0][0]) > 0 for loader in loaders.LOADERS)
    assert output.endswith("All checks passed.\n")
    assert not errors
    assert str(Path.home()) not in output
    assert not list(Path().iterdir())
    assert set(cache.rglob("*")) == stored


def test_a_wrong_kernel_fails(monkeypatch, capsys):
    sound = convolution.patch_gram
    monkeypatch.setattr(convolution, "patch_gram", lambda packed: sound(packed).roll(1, 0))
    with pytest.raises(SystemExit) as stop:
        call("doctor", "--no_timing")
    output = capsys.readouterr().out
    assert stop.value.code == 1
    assert rows(output, "gesture, first block") == [["FAILED: wrong statistics"] * 3]
    assert rows(output, "gait, first block") == [["passed"] * 3]


@pytest.mark.parametrize("path", ["/home/my user/cache/x.so", r"C:\Users\my user\x.dll"])
def test_an_error_is_an_answer_and_shows_no_path(path, monkeypatch, capsys):
    def fail(*_):
        raise OSError(f"cannot open '{path}': denied")

    monkeypatch.setattr(backend, "forward", fail)
    with pytest.raises(SystemExit):
        call("doctor", "--no_timing")
    verdicts = rows(capsys.readouterr().out, "gait, first block")
    assert verdicts == [["FAILED: OSError: cannot open PATH denied"] * 3]
