import csv

import pytest
import torch
from torch import nn

from kinespike.checkpoints import read_checkpoint
from kinespike.models import build_model, model_state
from kinespike.speed.papers import gait_encoder, gesture_encoder
from lightning_modules.callbacks.energy import LoihiEnergy
from lightning_modules.spiking import OperationCounter, Operations


def count(network, frames):
    counter = OperationCounter(network)
    network(frames)
    counter.close()
    return {layer: Operations(*counts.sum(0).tolist()) for layer, counts in counter.counts.items()}


@pytest.mark.parametrize("backend", ["auto", "snntorch"])
@pytest.mark.parametrize(
    ("y", "x", "reached"), [(0, 0, 4), (5, 7, 4), (0, 3, 6), (2, 7, 6), (3, 3, 9)]
)
@pytest.mark.parametrize("events", [1, 3])
def test_one_event_in_a_corner_on_an_edge_and_in_the_middle(y, x, reached, events, backend):
    frames = torch.zeros(1, 5, 2, 6, 8)
    frames[0, 2, 1, y, x] = events
    first = count(gesture_encoder([7], neuron="lif", backend=backend).eval(), frames)["conv1"]
    assert (first.additions, first.multiplications) == (events * reached * 7, 0)
    assert first.active_updates + first.inactive_updates == 5 * 6 * 8 * 7
    assert first.dense_macs == 5 * 6 * 8 * 7 * 2 * 9


def test_pooling_and_the_dense_layer_on_paper():
    network = gait_encoder((4, 4), [2], 3)
    network.network.blocks[0].conv.weight.data.fill_(1.5)
    network.network.blocks[0].conv.bias.data.fill_(0)
    frames = torch.zeros(1, 1, 1, 4, 4)
    frames[..., 0, 1] = 1  # reaches two of the four pools, in both channels
    counts = count(network, frames)
    assert counts["conv1"][:4] == (6 * 2, 0, 4, 4)
    assert (counts["dense"].additions, counts["dense"].dense_macs) == (4 * 3, 8 * 3)


def test_liafs_outputs_are_multiplications():
    torch.manual_seed(0)
    network, frames = (
        gesture_encoder([8, 8], neuron="liaf"),
        (torch.rand(2, 4, 2, 8, 8) < 0.2).float(),
    )
    first, second = count(network, frames).values()
    sent = (network.network.blocks[0](frames) > 0).flatten(0, 1).float()
    reached = nn.functional.conv2d(sent, torch.ones(8, 8, 3, 3), padding=1).sum()
    assert (first.multiplications, second.additions, second.multiplications) == (0, 0, reached)


def test_prices():
    def price(**counts):
        filled = {**dict.fromkeys(Operations._fields, 0.0), **counts}
        return LoihiEnergy().price(Operations(**filled))

    papers = price(additions=8.23e6)  # the last row of Jing et al.'s Table 2
    assert (round(papers["synaptic_mj"], 2), round(papers["synaptic_latency_ms"], 1)) == (
        0.19,
        28.8,
    )
    assert price(additions=10, active_updates=2, inactive_updates=3)["total_mj"] == pytest.approx(
        (236 + 162 + 156) * 1e-9
    )
    assert price(multiplications=9)["synaptic_mj"] == pytest.approx(23.6 * 46 * 1e-9)


def test_counts_agree_with_neurobench():
    from neurobench.metrics.workload import SynapticOperations
    from neurobench.models import TorchModel

    torch.manual_seed(0)
    network, frames = (
        gait_encoder((13, 10), [8, 8], 5),
        (torch.rand(3, 6, 1, 10, 13) < 0.3).float(),
    )
    ours = count(network, frames)
    layers, activity = [*network.network.blocks, network.readout.head], frames
    for block, counts in zip(layers, ours.values(), strict=True):
        is_conv = hasattr(block, "conv")
        inputs = activity.flatten(0, 1) if is_conv else activity.flatten(0, 1).flatten(1)
        model, metric = (
            TorchModel(nn.Sequential(block.conv if is_conv else block.linear)),
            SynapticOperations(),
        )
        model.register_hooks()
        metric(model, model(inputs.detach()), (inputs, inputs))
        assert metric.compute()["Effective_ACs"] * len(inputs) == pytest.approx(counts.additions)
        assert counts.additions > 0
        activity = block(activity)


def test_a_runs_rates_and_energy_are_the_references(identity_run, walkers):
    from datamodules.folder import FolderIdentity
    from datamodules.preprocessing import GaitPreprocessing

    data = FolderIdentity(
        root=str(walkers), time_bins=8, preprocessing=GaitPreprocessing(frame_size=(16, 16))
    )
    frames, metrics = next(iter(data.test_dataloader())).frames, identity_run.metrics()
    state = model_state(read_checkpoint(identity_run.best))
    state["network"]["init_args"]["backend"] = "snntorch"
    first = build_model(state).network.blocks[0](frames)
    assert metrics["spikes/test/conv1"] == pytest.approx(first.mean().item(), rel=1e-3)
    assert metrics["spikes/test/conv1_silent_channels"] == (first.sum((0, 1, 3, 4)) == 0).sum()
    reached = nn.functional.conv2d(frames.flatten(0, 1).float(), torch.ones(8, 1, 3, 3), padding=1)
    assert metrics["energy/conv1/synops"] == pytest.approx(reached.sum().item() / 15)
    assert metrics["energy/neuron_updates"] == 8 * (8 * 8 * 8 + 4 * 4 * 16 + 5)

    with (identity_run.folder / "energy.csv").open() as file:
        energies = [float(row["total_mj"]) for row in csv.DictReader(file)]
    assert (len(energies), sum(energies) / 15) == pytest.approx((15, metrics["energy/total_mj"]))


def test_input_ablations_equal_tests_with_that_input(few_shot_run):
    from kinespike.training import train
    from tests.running import QUIET

    metrics = few_shot_run.metrics()
    direct = train(
        "test",
        [f"--ckpt_path={few_shot_run.best}", "--data.preprocessing.frame_difference=false", *QUIET],
    ).metrics()
    assert metrics["ablation/no_frame_difference/acc_1shot"] == direct["test/acc_1shot"]
    assert (
        metrics["ablation/no_frame_difference/total_mj"]
        == direct["energy/total_mj"]
        != metrics["energy/total_mj"]
    )
    assert metrics["ablation/first_2_steps/total_mj"] == pytest.approx(
        metrics["energy/total_mj"] / 2, rel=0.2
    )
    assert metrics["ablation/noise_1_hz/synaptic_mj"] > metrics["energy/synaptic_mj"]


def test_the_cnn_twin_learns_and_multiplies(walkers, tmp_path):
    from tests.running import IDENTITY, fit

    options = "--model.neuron=relu", "--trainer.max_epochs=12"
    metrics = fit(IDENTITY, walkers, tmp_path / "twin", *options).metrics()
    assert metrics["test/acc"] > 0.8
    for layer, pj in (("conv1", 23.6), ("conv2", 23.6 * 4.6 / 0.9), ("dense", 23.6 * 4.6 / 0.9)):
        synops = metrics[f"energy/{layer}/synops"]
        assert metrics[f"energy/{layer}/synaptic_mj"] == pytest.approx(synops * pj * 1e-9)
        assert synops > 0
