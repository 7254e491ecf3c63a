"""What a training step asks of a GPU, counted on the pretend device."""

import sys

import pytest

from tests.running import finish, start


def test_steps_launch_little_never_wait_and_keep_their_shapes():
    pytest.importorskip("triton")
    output = finish(start([sys.executable, "-m", "benchmarks.launches"]))
    _, _, *rows = (line.strip("| ").split(" | ") for line in output.splitlines() if "|" in line)
    assert len(rows) == 5
    for _, operations, target, _, waits, has_fixed_shapes in rows:
        assert 0 < int(operations) <= int(target), output
        assert (waits, has_fixed_shapes) == ("0", "yes"), output
