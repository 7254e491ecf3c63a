"""The commands that a user waits for import no library that they do not need."""

import json
import sys
from pathlib import Path

from tests import trees
from tests.running import finish, start

UNNEEDED = {
    "lightning", "matplotlib", "snntorch", "torchmetrics", "tonic", "scipy.linalg", "scipy.stats",
    "torch._dynamo", "joblib", "h5py", "av", "wandb",
}  # fmt: skip
PROGRAM = """
import json, sys
from kinespike.cli import main
main(["enroll", "--ckpt_path", sys.argv[1], "--examples=examples", "--out=names.ksr"])
main(["recognize", "names.ksr", "examples/c1/0.npz", "--threshold=-1"])
print(json.dumps(list(sys.modules)))

import numba, numpy
assert numba.njit(lambda values: values @ values)(numpy.ones(3)) == 3  # with SciPy's BLAS
"""


def test_enroll_and_recognize(few_shot_run):
    trees.class_folders(Path("examples"), classes=2, clips=1)
    output = finish(start([sys.executable, "-c", PROGRAM, few_shot_run.best]))
    *_, answer, modules = output.splitlines()
    assert answer.split()[:2] == ["examples/c1/0.npz", "c1"]
    assert not UNNEEDED.intersection(json.loads(modules))


def test_training_starts_without_scipys_signals_and_leaves_them_whole():
    program = (
        "import sys; from kinespike.starting import import_training; import_training();"
        "assert 'scipy.signal' not in sys.modules; import scipy;"
        "assert scipy.signal.convolve([1, 2], [1, 1]).tolist() == [1, 3, 2]"
    )
    assert finish(start([sys.executable, "-c", program])) == ""
