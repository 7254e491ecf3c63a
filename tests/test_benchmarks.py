"""The benchmarks are too slow to run here, but a moved name must not break them unseen."""

import os
import runpy
from unittest.mock import patch

import pytest

from tests.running import ROOT

SCRIPTS = [path for path in ROOT.glob("benchmarks/*.py") if '"__main__"' in path.read_text("utf-8")]


@pytest.mark.parametrize("script", sorted(SCRIPTS), ids=lambda path: path.stem)
def test_a_benchmark_imports_and_says_what_it_does(script):
    with patch.dict(os.environ):  # some set variables as they start
        assert runpy.run_path(str(script))["__doc__"]
