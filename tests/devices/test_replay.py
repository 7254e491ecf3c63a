"""Replayed blocks against the same blocks run in Python. Without a GPU, on a tape."""

import copy
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch

from kinespike.checkpoints import read_checkpoint
from lightning_modules.networks import GaitStack, NormedStack
from lightning_modules.spiking.gpu import replay
from lightning_modules.spiking.gpu.replay import PLAIN_STEPS, Graphs, Replay
from tests.devices.taped import taped_graphs
from tests.running import IDENTITY, fit

pytest.importorskip("triton")

# Triton's interpreter cannot multiply in bf16.
DEVICE, HALF = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float16)
STACKS = {
    "gait": lambda: GaitStack(2, (16, 32), threshold=0.125),
    "gesture": lambda: NormedStack(2, (16, 32), "plif"),
}


@pytest.fixture(autouse=True)
def _graphs():
    with taped_graphs() if DEVICE == "cpu" else nullcontext():
        yield


def frames(seed, clips=2):
    generator = torch.Generator().manual_seed(seed)
    return (torch.rand(clips, 2, 2, 4, 4, generator=generator) < 0.3).to(DEVICE)


def loss(output):
    return (output.float() * torch.arange(output.numel()).to(DEVICE).view(output.shape).cos()).sum()


def batches_seen(stack):
    return [block.norm.batches_seen for block in stack.blocks if block.norm]


def twins(kind, halves=False):
    """The first has been captured."""
    torch.manual_seed(0)
    stack = STACKS[kind]().to(DEVICE)
    stack.replay = Replay(stack.blocks)
    for seed in range(PLAIN_STEPS + 1):
        with torch.autocast(DEVICE, HALF, enabled=halves):
            stack(frames(seed))
    assert stack.replay.graphs.forward_passes == 1
    assert all(count == PLAIN_STEPS + 1 for count in batches_seen(stack))
    plain = copy.deepcopy(stack)
    plain.replay = None
    return stack, plain


def assert_alike(work, stack, plain, slack=1e-4):
    """Atomic additions come in any order, so gradients differ by rounding."""
    torch.testing.assert_close(work(stack), work(plain), rtol=0, atol=0)
    torch.testing.assert_close(stack.state_dict(), plain.state_dict())
    for found, expected in zip(stack.parameters(), plain.parameters(), strict=True):
        if expected.requires_grad:
            largest = expected.grad.abs().max().item()
            assert largest > 0
            torch.testing.assert_close(found.grad, expected.grad, rtol=0, atol=slack * largest)
        else:
            assert found.grad is None


def one_step(stack, clips=2):
    output = stack(frames(9, clips))
    loss(output).backward()
    return output


@pytest.mark.parametrize(("kind", "halves"), [("gait", True), ("gesture", False)])
def test_steps_follow_new_frames_and_weights_and_keep_what_they_gave(kind, halves):
    def accumulate(stack):
        kept = []
        for seed in (10, 11):
            with torch.autocast(DEVICE, HALF, enabled=halves):
                output = stack(frames(seed))
            loss(output).backward()
            kept += [output, [(block.spike_counts, block.updates) for block in stack.blocks]]
            with torch.no_grad():
                stack.blocks[0].conv.weight.add_(0.01)
                stack(frames(seed)[:, :2])
        return kept

    stack, plain = twins(kind, halves)
    assert_alike(accumulate, stack, plain, 1e-2 if halves else 1e-4)
    assert stack.replay.graphs.forward_passes == 3


def test_two_passes_either_way_before_a_step():
    def twice(stack):
        outputs = [stack(frames(seed)) for seed in (7, 8)]
        total = sum(map(loss, outputs))
        total.backward(retain_graph=True)
        total.backward()
        return outputs

    assert_alike(twice, *twins("gesture"))


def freeze(stack):
    stack.blocks[0].conv.weight.requires_grad_(False)


def move_a_weight(stack):
    stack.blocks[1].conv.weight.data = 2 * stack.blocks[1].conv.weight.data


def fix_a_norm(stack):
    stack.blocks[1].norm.eval()


def add_a_hook(stack):
    stack.blocks[0].register_forward_hook(lambda block, inputs, output: 2 * output)


@pytest.mark.parametrize("change", [freeze, move_a_weight, fix_a_norm, add_a_hook])
def test_a_change_that_a_graph_cannot_see_is_followed(change):
    stack, plain = twins("gesture")
    change(stack), change(plain)
    assert_alike(one_step, stack, plain)


def test_another_batch_size_is_captured_only_once_it_stays():
    stack, plain = twins("gait")
    first = stack.replay.graphs
    sizes = 1, 2, *[1] * (PLAIN_STEPS + 1)
    assert_alike(lambda each: [one_step(each, clips) for clips in sizes], stack, plain)
    assert (first.forward_passes, stack.replay.graphs.forward_passes) == (2, 1)


def test_a_copy_replays_its_own_blocks():
    stack, plain = twins("gait")
    twin = copy.deepcopy(stack)
    assert twin.replay.blocks is twin.blocks
    assert_alike(one_step, twin, plain)


def test_a_step_that_needs_much_of_the_memory_is_not_captured(monkeypatch):
    monkeypatch.setattr(replay, "_free_bytes", lambda _: 0)
    blocks = Replay(STACKS["gait"]().to(DEVICE).blocks)
    for seed in range(PLAIN_STEPS + 2):
        blocks(frames(seed))
    assert blocks.graphs is None


def test_a_fit_with_graphs_goes_as_one_without(walkers, tmp_path):
    options = [
        "--seed_everything=0",
        "--model.threshold=0.25",
        "--data.time_bins=2",
        "--data.preprocessing.frame_size=[8,8]",
        f"--trainer.accelerator={DEVICE}",
        "--trainer.max_epochs=1",
        f"--trainer.limit_train_batches={PLAIN_STEPS + 2}",
        "--trainer.limit_val_batches=0",
    ]
    with patch.object(
        Graphs, "run_backward", autospec=True, side_effect=Graphs.run_backward
    ) as spy:
        with_graphs = fit(IDENTITY, walkers, tmp_path / "a", *options, "--cuda_graphs.enabled=true")
        without = fit(IDENTITY, walkers, tmp_path / "b", *options, "--cuda_graphs.enabled=false")
    assert spy.call_count == 2
    found, expected = (
        read_checkpoint(run.last)["callbacks"]["Recorder"]["history"][0]
        for run in (with_graphs, without)
    )
    assert expected["spikes/train/conv2"] > 0
    assert found == pytest.approx(expected, rel=0.01)
