"""Runs, on the pretend device, the fits that a JSON file names: ``{name: [option, ...]}``.

It writes the file again with each fit's Triton launches, or with its traceback.
"""

import json
import sys
import tempfile
import traceback
from itertools import product
from pathlib import Path

import pytest
import torch

from kinespike.training import train
from tests import trees
from tests.devices import ledger, loaders, pretend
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


def check_that_frames_arrive_unchanged(device):
    with tempfile.TemporaryDirectory() as folder:
        root = trees.class_folders(Path(folder), classes=4, clips=4)
        for make, keep_gib in product(loaders.MODULES, (0, None)):
            expected = loaders.two_epochs(make(root, keep_gib=0))
            with ledger.one_step() as step:
                found = loaders.two_epochs(loaders.bound(make(root, keep_gib=keep_gib), device))
            assert not step.waits
            assert all(frames.device == device for frames in found)
            torch.testing.assert_close([each.cpu() for each in found], expected, rtol=0, atol=0)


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
        check_that_frames_arrive_unchanged(device)
        path.write_text(json.dumps({name: rehearse(options) for name, options in fits.items()}))
