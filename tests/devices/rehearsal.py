"""Runs, on the pretend device, the fits that a JSON file names: ``{name: [option, ...]}``.

It writes the file again with each fit's Triton launches, or with its traceback.
"""

import json
import sys
import traceback
from pathlib import Path

import pytest
import torch

from kinespike.training import train
from tests.devices import ledger, pretend
from tests.devices.precision import float32_convolutions


def check_that_it_is_another_device(device):
    there = torch.ones(2, device=device)
    assert (there + torch.tensor(1)).tolist() == [2, 2]
    for mistake in (
        lambda: there + torch.ones(2),
        lambda: torch.cat([there, torch.ones(2)]),
        lambda: torch.ones(2)[there.long()],
        lambda: torch.tensor(0.0).add_(there.sum()),
    ):
        with pytest.raises(RuntimeError, match="both pretend and cpu"):
            mistake()
    with pytest.raises(TypeError):
        there.numpy()


def check_that_waits_are_seen(device):
    there = torch.ones(2, device=device)
    for wait in (
        lambda: there.sum().item(),
        lambda: there.tolist(),
        lambda: there[there > 0],
        lambda: there[torch.tensor([0])],
        lambda: there.nonzero(),
        lambda: torch.ones(2).to(device),
    ):
        with ledger.one_step() as step:
            wait()
        assert step.waits
    with ledger.one_step() as step:
        (torch.ones(2).to(device, non_blocking=True) + there).view(2, 1)
    assert (len(step.operations), step.waits) == (2, [])


def rehearse(options):
    pretend.launches.clear()
    try:
        train("fit", options)
    except Exception:
        return {"error": traceback.format_exc()}
    return {"launches": dict(pretend.launches)}


if __name__ == "__main__":
    path = Path(sys.argv[1])
    fits = json.loads(path.read_text())
    with pretend.pretend_gpu() as device, float32_convolutions("ieee"):
        check_that_it_is_another_device(device)
        check_that_waits_are_seen(device)
        path.write_text(json.dumps({name: rehearse(options) for name, options in fits.items()}))
