import sys
from pathlib import Path

import pytest

from tests.running import finish, start


@pytest.mark.parametrize("architecture", [80, 90])
def test_kernels_compile(architecture):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_kernels.py")
    output = finish(start([sys.executable, script, architecture], TRITON_INTERPRET="0"))
    assert set(output.split()) >= {
        "forward",
        "backward",
        "patch_gram",
        "channel_moments",
        "add_affine",
        "filter_moments",
        "normalize",
        "channel_gradients",
    }
