"""What happens before, and when, the Triton kernels first serve."""

import sysconfig

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from datamodules.errors import InputError
from lightning_modules.spiking import Pool, SpikingConv, backend_name, backends, self_check
from lightning_modules.spiking.neurons import NEURONS
from tests.devices.precision import float32_convolutions

triton = pytest.importorskip("triton")
from lightning_modules.spiking.gpu import backend, firing  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def _triton(monkeypatch):
    """No kernel has served yet. Without a GPU, Triton is interpreted."""
    monkeypatch.setattr(self_check, "_passed", set())
    monkeypatch.setitem(backends.FUSED, DEVICE, backends.FUSED["cuda"])


def block_and_frames(in_channels=2, neuron="plif", pool=Pool.AFTER_NEURON, batch_norm=True):
    torch.manual_seed(0)
    block = SpikingConv(in_channels, 8, neuron, pool, batch_norm).to(DEVICE)
    return block, torch.poisson(torch.ones(1, 2, in_channels, 4, 4)).to(DEVICE)


def test_the_back_end_is_named_with_its_reason(monkeypatch):
    assert [backend_name("cpu"), backend_name(torch.device("cuda", 1))] == ["Numba", "Triton"]
    assert backend_name("cpu", "snntorch") == "snnTorch, step by step (as asked)"
    assert backend_name("mps") == "snnTorch, step by step (mps devices have no fused kernels)"
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert backend_name("cuda") == "snnTorch, step by step (Triton is not installed)"


@pytest.mark.usefixtures("_triton")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    ("in_channels", "neuron", "pool", "batch_norm"),
    [
        (2, "plif", Pool.AFTER_NEURON, True),
        (1, "gaitspike", Pool.BEFORE_NEURON, False),
        (8, "liaf", Pool.AFTER_NEURON, True),
        (8, "relu", Pool.NONE, False),
    ],
)
def test_sound_kernels_pass_once(in_channels, neuron, pool, batch_norm, dtype, monkeypatch):
    block, frames = block_and_frames(in_channels, neuron, pool, batch_norm)
    with torch.autocast(DEVICE, torch.float16, enabled=dtype == torch.float16):
        block(frames)
        monkeypatch.setattr(self_check, "first_mismatch", None)
        block(frames[:, :1])
    assert [variant.dtype for variant in self_check._passed] == [dtype]


@pytest.mark.usefixtures("_triton")
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_the_check_leaves_no_trace(mode, monkeypatch):
    block, frames = block_and_frames(neuron="lif")
    random_state, reductions = torch.get_rng_state(), []
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "all_reduce", reductions.append)
    with mode():
        block(frames)
    assert self_check._passed
    assert torch.equal(torch.get_rng_state(), random_state)
    assert (block.norm.batches_seen, len(reductions), block.conv.weight.grad) == (1, 1, None)


@pytest.mark.usefixtures("_triton")
def test_the_check_may_fall_within_activation_checkpointing():
    block, frames = block_and_frames(batch_norm=False)
    checkpoint(block, frames, use_reentrant=False).sum().backward()
    assert block.conv.weight.grad.any()


def one_flipped_spike(result):
    output = result[0].output.view(-1)
    output[-1] = 1 - output[-1]
    return result


@pytest.mark.usefixtures("_triton")
@pytest.mark.parametrize(
    ("in_channels", "kernel", "damage", "culprit"),
    [
        (2, "forward", one_flipped_spike, "spikes"),
        (2, "backward", lambda found: (found[0].flip(3), found[1]), "gradients"),
        (2, "patch_gram", lambda gram: gram.roll(1, 0), "statistics"),
        (8, "backward", lambda found: (found[0] * 1.1, found[1]), "gradients"),
        (8, "channel_moments", lambda parts: parts.flip(2), "statistics"),
        (8, "normalize", lambda found: (found[0] * 1.1, *found[1:]), "spikes"),
        (8, "channel_gradients", lambda rows: rows._replace(neuron=rows.neuron / 0), "gradients"),
        (2, "channel_gradients", lambda rows: rows._replace(moments=rows.moments / 2), "gradients"),
        (8, "channel_gradients", lambda rows: rows._replace(moments=rows.moments / 2), "gradients"),
    ],
)
def test_a_wrong_kernel_never_serves(in_channels, kernel, damage, culprit, monkeypatch):
    sound = getattr(backend, kernel)
    monkeypatch.setattr(backend, kernel, lambda *args, **kwargs: damage(sound(*args, **kwargs)))
    block, frames = block_and_frames(in_channels)
    for _ in range(2):
        with pytest.raises(InputError, match=f"wrong {culprit}.*--model.backend snntorch"):
            block(frames)
    block.backend = "snntorch"
    assert block(frames).any()


@pytest.mark.usefixtures("_triton")
@pytest.mark.parametrize(
    ("has_compiler", "has_header", "remedy"),
    [
        (False, True, "install gcc"),
        (True, False, "install python3-dev"),
        (True, True, "ptxas fatal: no such GPU.*driver"),
    ],
)
def test_a_kernel_that_cannot_be_built_gives_one_line(
    has_compiler, has_header, remedy, tmp_path, monkeypatch
):
    def fail(*_, **__):
        raise RuntimeError("a quoted line of source\n" * 50 + "ptxas fatal: no such GPU")

    if has_compiler:
        (tmp_path / "gcc").touch(0o755)
    if has_header:
        (tmp_path / "Python.h").touch()
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setattr(firing.forward, "run", fail)
    block, frames = block_and_frames(batch_norm=False)
    with pytest.raises(InputError, match=f"{remedy}.*--model.backend snntorch") as refusal:
        block(frames)
    assert "\n" not in str(refusal.value)
    assert len(str(refusal.value)) < 400


@pytest.mark.usefixtures("_triton")
@pytest.mark.parametrize(("precision", "expected"), [("tf32", [4, 0, -4]), ("ieee", [3, 1, -3])])
def test_tf32_rounds_the_first_layers_weights(precision, expected):
    """TF32 keeps 10 bits after the point, so its step above 1 is four of these units."""
    unit = 2**-12
    block = SpikingConv(1, 3, NEURONS["relu"], Pool.NONE, batch_norm=False).to(DEVICE)
    block.conv.weight.data[:, 0, 1, 1] = torch.tensor([1 + 3 * unit, 1 + unit, -1 - 3 * unit])
    block.conv.bias.data[:] = torch.tensor([0, 0, 2])
    with float32_convolutions(precision):
        output = block(torch.ones(1, 1, 1, 1, 1, device=DEVICE))
    assert ((output.flatten() - 1) / unit).tolist() == expected
