"""The callbacks and the report, on networks that are not ours."""

import logging
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import snntorch
import torch
from lightning import LightningModule, Trainer
from torch import nn
from torch.utils.data import DataLoader

from kinespike.report.cost import layer_table
from lightning_modules.callbacks.energy import LoihiEnergy
from lightning_modules.callbacks.health import Health, TrainingFailed
from lightning_modules.callbacks.spike_rates import SpikeRates
from lightning_modules.spiking import NeuronLayer, OverTime

pytestmark = pytest.mark.filterwarnings("ignore")

FRAMES = torch.tensor([[[1.0, 0], [1, 1]], [[0, 0], [0, 3]]])  # two clips of two steps


class Batch(NamedTuple):
    frames: torch.Tensor
    indices: torch.Tensor


class Task(LightningModule):
    """All that the callbacks ask of a module."""

    def __init__(self, network):
        super().__init__()
        self.encoder, self.results, self.findings = network, {}, {}
        self.spare = nn.Parameter(torch.zeros(()))
        entry = SimpleNamespace(source=SimpleNamespace(name="clip"), label="wave")
        self.data = SimpleNamespace(splits={"test": [entry, entry]})

    def report(self, metrics):
        self.results |= metrics

    def training_step(self, batch):
        return self.encoder(batch.frames).sum() + self.spare

    def test_step(self, batch):
        self.encoder(batch.frames)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)


@pytest.fixture
def warnings(monkeypatch):
    lines = []
    logger = logging.getLogger("lightning_modules.callbacks.energy")
    monkeypatch.setattr(logger, "warning", lambda form, *values: lines.append(form % values))
    return lines


def fit_and_test(network, before_training=lambda: None):
    task = Task(network)
    task.on_train_start = before_training
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=2,
        callbacks=[SpikeRates(), LoihiEnergy(), Health(dead_steps=2)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    batches = DataLoader([Batch(FRAMES, torch.arange(2))], batch_size=None)
    trainer.fit(task, batches)
    trainer.test(task, batches, verbose=False)
    return task


def linear(before, after, weight):
    layer = nn.Linear(before, after, bias=False)
    layer.weight.data.fill_(weight)
    return layer


def test_a_snntorch_networks_energy_on_paper(warnings):
    neurons = snntorch.Leaky(0.0, init_hidden=True)
    neurons.register_forward_pre_hook(lambda *_: setattr(neurons, "mem", torch.zeros(0)))
    task = fit_and_test(nn.Sequential(OverTime(linear(2, 4, 0.75), neurons), linear(4, 3, 1)))
    # Each clip has 3 events. Its second step fires all 4 neurons, and its first none.
    assert task.results["spikes/test/0.1"] == 0.5
    assert task.findings["rasters"] == {"0.1": ["01"] * 4}
    synops = [task.results[f"energy/{name}/synops"] for name in ("0.0", "0.1", "1")]
    assert synops == [3 * 4, 0, 4 * 3]
    assert task.results["energy/total_mj"] == pytest.approx((24 * 23.6 + 4 * 81 + 4 * 52) * 1e-9)
    assert not warnings
    table = layer_table(task.results, ["0.0", "0.1"])
    assert [row[:5] for row in table.rows] == [
        ("0.0", "", "", "", "12"),
        ("0.1", "50.00%", 0, 0, "0"),
    ]


def test_a_network_without_spikes():
    task = fit_and_test(nn.Sequential(linear(2, 4, 0.3), nn.ReLU(), linear(4, 3, 1)))
    assert not [name for name in task.results if name.startswith("spikes/")]
    products = (8 + 4) * 3 / 2
    assert task.results["energy/total_mj"] == pytest.approx((12 + products * 4.6 / 0.9) * 23.6e-9)


def test_a_network_without_layers():
    assert fit_and_test(nn.Identity()).results["energy/total_mj"] == 0


def test_layers_that_are_left_out_are_named_once(warnings):
    class Unusual(nn.Module):
        def __init__(self):
            super().__init__()
            self.memory, self.borrowed = nn.GRU(2, 2, batch_first=True), nn.Linear(2, 2)

        def forward(self, frames):
            return self.memory(frames)[0] @ self.borrowed.weight

    before_training = []
    fit_and_test(Unusual(), lambda: before_training.extend(warnings))
    assert before_training == warnings[:1]
    assert [line.split(": ")[1] for line in warnings] == ["memory (GRU)", "borrowed"]


def test_a_silent_layer_stops_a_run_only_if_no_other_fires():
    alive = fit_and_test(nn.Sequential(NeuronLayer("if"), linear(2, 2, 0), NeuronLayer()))
    assert alive.results["spikes/train/0"] > alive.results["spikes/train/2"] == 0
    with pytest.raises(TrainingFailed, match="dead: 1 has not fired"):
        fit_and_test(nn.Sequential(linear(2, 2, 0), NeuronLayer()))
