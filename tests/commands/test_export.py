import nir
import numpy as np
import pytest
import torch
from snntorch.import_nir import import_from_nir

from benchmarks.papers import gait_encoder, gesture_encoder
from kinespike.checkpoints import read_checkpoint
from kinespike.models import build_model, model_state
from kinespike.nir_graph import to_nir
from lightning_modules.spiking.folding import quantize
from tests.running import call, refusal


def run_in_snntorch(graph, clip):
    module = import_from_nir(graph)
    with torch.no_grad():
        return torch.stack([module(frame)[0] for frame in clip])


@pytest.mark.parametrize("neuron", ["if", "lif", "plif"])
def test_snntorch_gives_our_spikes_through_norm_and_pool(neuron):
    torch.manual_seed(0)
    network, frames = (
        gesture_encoder([8, 8, 8], neuron=neuron),
        torch.poisson(torch.full((1, 12, 2, 19, 26), 0.3)),
    )
    for name, parameter in network.named_parameters():
        parameter.data += 0.4 * ("leak" in name or "norm" in name) * torch.randn_like(parameter)
    network(frames)
    ours = network.eval().network(frames)[0]
    assert 0.02 < ours.mean() < 0.9
    assert torch.equal(run_in_snntorch(to_nir(network, (2, 19, 26), {}), frames[0]), ours)


def test_snntorch_gives_a_classifiers_spikes():
    torch.manual_seed(0)
    network, frames = (
        gait_encoder((12, 16), [8, 8], 5, neuron="lif", pool="spikes"),
        (torch.rand(1, 20, 1, 16, 12) < 0.3).float(),
    )
    network.readout.head.linear.weight.data *= 10
    ours = network(frames).output[0]
    assert 0.02 < ours.mean() < 0.9
    assert torch.equal(run_in_snntorch(to_nir(network, (1, 16, 12), {}), frames[0]), ours)


def test_export_writes_8_bit_weights_and_reports_their_accuracy(few_shot_run, capsys):
    call("export", "--ckpt_path", few_shot_run.best, "--out", "net.nir", "--weight_bits", 8)
    assert "8-bit weights" in (output := capsys.readouterr().out)
    assert f"{few_shot_run.metrics()['test/acc_1shot']:.1%}" in output

    graph = nir.read("net.nir")
    steps = graph.nodes["conv2"].weight / np.abs(graph.nodes["conv2"].weight).max() * 127
    assert np.abs(steps - steps.round()).max() < 1e-3
    network = build_model(model_state(read_checkpoint(few_shot_run.best)))
    quantize(network, 8)
    frames = torch.poisson(torch.full((1, 4, 2, 16, 16), 1.0), torch.Generator().manual_seed(0))
    assert torch.equal(run_in_snntorch(graph, frames[0]), network.network.blocks(frames)[0])


def test_what_nir_cannot_say_is_refused(identity_run, tmp_path, capsys):
    assert "--model.neuron lif --model.pool spikes" in refusal(
        capsys, "export", "--ckpt_path", identity_run.best, "--out", "net.nir"
    )
    assert not (tmp_path / "net.nir").exists()
