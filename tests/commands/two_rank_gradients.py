"""Under torchrun: each rank's DDP gradients against those of the joined batch in one process."""

import copy
import os
import sys
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from kinespike.speed.papers import gait_encoder, gesture_encoder
from lightning_modules.spiking import backends


def step(network, frames, weights):
    output = network(frames).output
    embeddings = output.mean(1) if output.dim() == 3 else output
    (embeddings.flatten(1)[:, :3] * weights).sum(1).mean().add(
        embeddings.square().mean()
    ).backward()
    return [*(parameter.grad for parameter in network.parameters()), *network.buffers()]


if __name__ == "__main__":
    if sys.argv[1] == "triton":  # in its interpreter
        backends.FUSED["cpu"] = backends.FUSED["cuda"]
        torch.backends.cudnn.conv.fp32_precision = "ieee"
    torch.manual_seed(0)
    cases = [
        (gesture_encoder([8, 16], neuron="plif", backend=backend), 2)
        for backend in ("auto", "snntorch")
    ]
    cases.append((gait_encoder((12, 12), [8, 16], 3), 1))
    batches = [
        ((torch.rand(4, 5, channels, 12, 12) < 0.3).float(), torch.randn(4, 3))
        for _, channels in cases
    ]
    joined = [
        step(copy.deepcopy(network), *batch)
        for (network, _), batch in zip(cases, batches, strict=True)
    ]

    dist.init_process_group("gloo")
    own = slice(int(os.environ["RANK"]), None, 2)
    for (network, _), (frames, weights), expected in zip(cases, batches, joined, strict=True):
        assert expected[0].any()
        torch.testing.assert_close(
            step(DistributedDataParallel(network), frames[own], weights[own]),
            expected,
            rtol=1e-3,
            atol=1e-6,
        )
    normed, (frames, weights) = cases[0][0], batches[0]
    with patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce:
        step(copy.deepcopy(normed), frames[own], weights[own])
    assert all_reduce.call_count == 4  # two norms, each way
    print("gradients agree", flush=True)
    dist.barrier()
    dist.destroy_process_group()
