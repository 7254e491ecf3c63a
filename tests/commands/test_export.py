import json
from pathlib import Path
from unittest.mock import patch

import nir
import numpy as np
import onnx
import onnxruntime
import pytest
import snntorch
import torch
from snntorch.import_nir import import_from_nir
from torch import nn

from datamodules.errors import InputError
from kinespike.checkpoints import KEY, read_checkpoint
from kinespike.export import nir_graph, onnx_graph
from kinespike.models import build_model, model_state
from kinespike.speed.papers import gesture_encoder
from lightning_modules.encoder import Encoder
from lightning_modules.networks import GaitStack, NormedStack, SpikingResNet
from lightning_modules.readouts import Harmonics, MeanLogits, MeanOverTime, SpikeCounts
from lightning_modules.spiking import NeuronLayer, OverTime, SpikingConv
from lightning_modules.spiking.folding import quantize
from tests.running import ROOT, call, refusal

FRAME = (2, 19, 26)  # a pool drops the odd row


def run_in_snntorch(graph, clip):
    module = import_from_nir(graph)
    return torch.stack([module(frame)[0] for frame in clip]).detach()


def run_in_norse(graph, clip):
    # Norse still asks for TorchScript, which PyTorch has dropped. Its functions run as they are.
    with patch.object(torch.jit, "script", lambda function: function, create=True):
        from norse.torch import from_nir

    module, state, steps = from_nir(graph, dt=graph.metadata["dt"]), None, []
    for frame in clip:
        spikes, state = module(frame[None], state)
        steps.append(spikes.reshape(*graph.nodes["output"].output_type["output"]))
    return torch.stack(steps).detach()


def run_in_spikingjelly(graph, clip):
    from spikingjelly.activation_based import nir_exchange

    module = nir_exchange.import_from_nir(graph, dt=graph.metadata["dt"], step_mode="m")
    return module(clip[:, None])[0][:, 0].detach()


IMPORTERS = run_in_snntorch, run_in_norse, run_in_spikingjelly


def run_in_onnxruntime(model, clips):
    """Each output but the membranes, ``[B, T, ...]``."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [each.name for each in session.get_outputs()]
    state = {
        each.name: np.zeros((len(clips), *each.shape[1:]), np.float32)
        for each in session.get_inputs()[1:]
    }
    steps = []
    for frame in clips.unbind(1):
        outputs = dict(
            zip(names, session.run(None, {"frame": frame.numpy(), **state}), strict=True)
        )
        state = {name: outputs.pop(f"next_{name}") for name in state}
        steps.append(outputs)
    return {name: torch.tensor(np.stack([step[name] for step in steps], 1)) for name in steps[0]}


def noise(clips, frame=FRAME):
    return torch.poisson(torch.full((clips, 12, *frame), 0.5))


def as_if_trained(encoder, frames):
    """With norms and decays that are not the initial ones, and weights that make it fire."""
    for name, parameter in encoder.named_parameters():
        parameter.data += 0.4 * ("leak" in name or "norm" in name) * torch.randn_like(parameter)
        parameter.data *= 10 if name.endswith("linear.weight") else 1
    encoder(frames)
    return encoder.eval().requires_grad_(False)


def as_read_from_nir(encoder):
    Path("net.nir").write_bytes(nir_graph.serialize(encoder, FRAME, {}))
    return nir.read("net.nir")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("run", IMPORTERS)
@pytest.mark.parametrize(
    "neuron",
    [{"neuron": "if"}, {"neuron": "lif"}, {"neuron": "plif"}, {"decay": 0.0, "threshold": 0.4}],
    ids=["if", "lif", "plif", "no memory"],
)
def test_nir_importers_give_our_spikes_through_norm_and_pool(run, neuron):
    frames = noise(1)
    encoder = as_if_trained(gesture_encoder([8, 8, 8], **neuron), frames)
    ours = encoder(frames).activity[0]
    assert 0.02 < ours.mean() < 0.9
    assert torch.equal(run(as_read_from_nir(encoder), frames[0]), ours)


@pytest.mark.parametrize("run", IMPORTERS)
def test_nir_importers_give_a_classifiers_spikes(run):
    frames = noise(1)
    encoder = Encoder(GaitStack(2, [8, 8], "spikes", "lif"), SpikeCounts()).build((1, *FRAME), 5)
    ours = as_if_trained(encoder, frames)(frames).output[0]
    assert 0.02 < ours.mean() < 0.9
    assert torch.equal(run(as_read_from_nir(encoder), frames[0]), ours)


NETWORKS = {
    "if": lambda: NormedStack(2, [8, 8], "if"),
    "lif": lambda: GaitStack(2, [8, 8], "spikes", "lif"),
    "plif": lambda: NormedStack(2, [8, 8], "plif"),
    "liaf": lambda: NormedStack(2, [8, 8], "liaf", threshold=0.3),
    "gaitspike": lambda: GaitStack(2, [8, 8]),
    "relu": lambda: GaitStack(2, [8, 8], neuron="relu"),
    "resnet": lambda: SpikingResNet(2, [4, 8]),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_onnxruntime_gives_our_spikes(name):
    frames = noise(3)
    encoder = as_if_trained(Encoder(NETWORKS[name](), SpikeCounts()).build((1, *FRAME), 5), frames)
    model = onnx_graph.serialize(encoder, FRAME, {})
    tolerance = 1e-4 if name in ("liaf", "relu") else 0
    for clips in frames, frames[:1]:
        theirs = run_in_onnxruntime(model, clips)
        for output, ours in zip(("activity", "evidence"), encoder(clips), strict=True):
            assert 0.02 < (ours > 0).float().mean() < 0.98
            torch.testing.assert_close(theirs[output], ours, rtol=tolerance, atol=tolerance)


def test_onnx_takes_a_users_network_and_plain_logits():
    network = nn.Sequential(
        OverTime(nn.Conv2d(2, 4, 5), nn.BatchNorm2d(4), nn.AvgPool2d(2)), NeuronLayer("if")
    )
    frames = noise(3)
    encoder = as_if_trained(Encoder(network, MeanLogits()).build((1, *FRAME), 5), frames)
    theirs = run_in_onnxruntime(onnx_graph.serialize(encoder, FRAME, {}), frames)
    activity, output = encoder(frames)
    assert activity.any()
    assert torch.equal(theirs["activity"], activity)
    torch.testing.assert_close(theirs["evidence"].mean(1), output.sum(1))


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


class OwnBlock(NeuronLayer):
    pass


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([Applies(lambda x: x.cumsum(1))], "one step at a time"),
        ([Applies(lambda x: x[:, 1:] - x[:, :-1])], "one step at a time"),
        ([Applies(lambda x: x.flip(1)), NeuronLayer(), Applies(torch.zeros_like)], "one step at"),
        ([OverTime(snntorch.Leaky(0.5, init_hidden=True))], "snnTorch's neurons"),
        ([NeuronLayer()] * 2, "more than once"),
        ([OwnBlock()], "a block of your own"),
        ([Applies(lambda x: torch.from_numpy(np.sqrt(x.numpy())))], "cannot write.*numpy"),
    ],
)
def test_what_onnx_cannot_say_is_refused(layers, cause):
    network = nn.Sequential(SpikingConv(2, 4, "gaitspike", batch_norm=False), *layers)
    with pytest.raises(InputError, match=cause):
        onnx_graph.serialize(Encoder(network, MeanOverTime()), FRAME, {})


def test_export_writes_onnx_with_its_metadata_and_no_paths(identity_run):
    call("export", "--ckpt_path", identity_run.best, "--out", "net.onnx", "--skip_test")
    checkpoint = read_checkpoint(identity_run.best)
    frames = noise(3, checkpoint[KEY]["frame_shape"])
    ours = build_model(model_state(checkpoint))(frames).output
    assert ours.any()
    assert torch.equal(run_in_onnxruntime("net.onnx", frames)["evidence"], ours)

    model = onnx.load("net.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [each.name for each in model.graph.input] == [
        "frame", "membrane.conv1", "membrane.conv2", "membrane.dense",
    ]  # fmt: skip
    metadata = {each.key: each.value for each in model.metadata_props}
    assert (metadata["format_version"], metadata["time_bins"]) == ("1", "8")
    assert json.loads(metadata["classes"]) == ["c0", "c1", "c2", "c3", "c4"]
    assert json.loads(metadata["preprocessing"])["frame_size"] == [16, 16]
    assert json.loads(metadata["read_options"])["contrast"] == 0.2
    assert str(ROOT).encode() not in Path("net.onnx").read_bytes()


def test_the_manuals_steps_give_the_harmonics_embedding():
    readout, activity = Harmonics(), (torch.rand(1, 6, 3, 10, 20) < 0.3).float()
    readout.logits.data.normal_(0, 0.02)
    weights = readout.weights().detach().numpy()
    embedding = np.zeros((3, 8, 16, 3))
    for t, c, y, x in activity[0].nonzero().tolist():
        for k, row, column in np.ndindex(3, 8, 16):
            cosine = np.cos(np.pi * k * (t + 0.5) / 6) * np.sqrt((2 if k else 1) / 6)
            gaps = abs(y * 8 // 10 - row), abs(x * 16 // 20 - column)
            if max(gaps) <= 1:
                share = readout.blur ** sum(gaps)
                embedding[k, row, column, c] += cosine * weights[k, 2 * x // 20] * share
    embedding /= max(np.linalg.norm(embedding), 0.1)
    assert np.allclose(readout(activity)[0].detach(), embedding, atol=1e-6)


def save_with_a_note(path):
    """As a user's script might: all of the metadata stays."""
    if path.suffix == ".nir":
        graph = nir.read(path)
        graph.metadata["note"] = "tuned for the chip"
        nir.write(path, graph)
    else:
        model = onnx.load(path)
        model.doc_string = "tuned for the chip"
        onnx.save(model, path)


@pytest.mark.parametrize("out", [Path("net.nir"), Path("net.onnx")], ids=str)
def test_export_replaces_only_what_it_wrote(few_shot_run, capsys, out):
    export = "export", "--ckpt_path", few_shot_run.best, "--out", out, "--skip_test"
    call(*export)
    first = out.read_bytes()
    call(*export, "--weight_bits", 4)
    assert out.read_bytes() != first

    save_with_a_note(out)
    for content in out.read_bytes(), b"someone else's", b"":
        out.write_bytes(content)
        assert "not overwritten" in refusal(capsys, *export)
        assert out.read_bytes() == content


def test_the_suffix_must_name_a_format(capsys):
    assert ".nir or .onnx" in refusal(capsys, "export", "--ckpt_path=a.ckpt", "--out=net.onxx")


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
