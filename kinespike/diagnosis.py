"""The tables of ``kinespike doctor``. None of them holds a path or a name of the user's."""

import platform
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import psutil
import torch

from datamodules.errors import InputError
from kinespike.report.parts import Table
from kinespike.runs.devices import device_name
from kinespike.speed import loaders, steps
from kinespike.speed.timing import median_seconds
from lightning_modules.spiking import NEURONS, Pool, backends, dense, self_check

PACKAGES = (
    "kinespike", "torch", "triton", "numba", "numpy", "lightning", "snntorch", "spikingjelly",
    "tonic",
)  # fmt: skip
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Neuron, pool, whether it has a norm, the input's channels if it is a first block, and its own.
BLOCKS = {
    "gait, first block": (NEURONS["gaitspike"], Pool.BEFORE_NEURON, False, 1, 16),
    "gait, later blocks": (NEURONS["gaitspike"], Pool.BEFORE_NEURON, False, 0, 32),
    "gesture, first block": (NEURONS["lif"], Pool.AFTER_NEURON, True, 2, 64),
    "gesture, later blocks, PLIF": (NEURONS["plif"], Pool.AFTER_NEURON, True, 0, 64),
}
CASES = {
    "cuda": [steps.GAIT, steps.GESTURE],
    "cpu": [steps.GAIT._replace(clips=4), steps.GESTURE._replace(clips=2)],
}
REPEATS_AND_WARMUPS = {"cuda": (7, 3), "cpu": (3, 1)}
PASSED = "passed"


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def machine(device: str) -> Table:
    memory = psutil.virtual_memory().total / 2**30
    rows = [
        ("device", device_name(torch.device(device))),
        ("back end", backends.backend_name(device)),
        ("system", f"{platform.system()} {platform.machine()}, {memory:.0f} GiB"),
        ("processor", f"{_processor()}, {torch.backends.cpu.get_cpu_capability()}"),
        ("Python", platform.python_version()),
    ]
    if device == "cuda":
        card = torch.cuda.get_device_properties(device)
        kind = f"sm_{card.major}{card.minor}, {card.total_memory / 2**30:.0f} GiB"
        rows += [
            ("GPUs", f"{torch.cuda.device_count()}, the first {kind}"),
            ("CUDA", f"{torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"),
        ]
    rows += [(package, _version(package)) for package in PACKAGES]
    return Table("This machine", ["", ""], rows)


def kernel_checks(device: str) -> tuple[Table, bool]:
    """The table, and whether all is well."""
    precisions = dict(PRECISIONS)
    if device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        del precisions["bf16"]
    verdicts = {
        name: [_attempt(partial(_check, device, name, dtype)) for dtype in precisions.values()]
        for name in BLOCKS
    }
    table = Table(
        "The kernels against snnTorch: spikes, statistics and gradients",
        ["", *precisions],
        [[name, *row] for name, row in verdicts.items()],
        "Numba works in fp32 under any precision." if device == "cpu" else "",
    )
    return table, all(verdict == PASSED for row in verdicts.values() for verdict in row)


def step_times(device: str) -> Table:
    torch.backends.cudnn.benchmark = True  # as in fit
    rows = [
        [case, contender.name, _attempt(partial(_step_ms, contender, device))]
        for case in CASES[device]
        for contender in steps.contenders(case, device)
    ]
    return Table("A training step", ["", "", "ms"], rows)


def loader_times(device: str) -> Table:
    def batch_ms(loader: loaders.Loader) -> str:
        return f"{1e3 * loaders.batch_seconds(loader, root, device):.1f}"

    with loaders.simulated_dataset() as root:
        rows = [[each.name, _attempt(partial(batch_ms, each))] for each in loaders.LOADERS]
    note = f"Simulated clips of {loaders.EVENTS:,} events a second, binned anew for each batch."
    return Table("Loading a batch, with no workers", ["", "ms"], rows, note)


def _check(device: str, block: str, dtype: torch.dtype) -> str:
    place = torch.device(device)
    if (name := backends.backend_name(place)) != backends.FUSED[device][0]:
        return f"FAILED: only {name}"
    kernels = backends.fused_backend(place)
    with torch.autocast(device, dtype, enabled=dtype != torch.float32):
        dtype = kernels.compute_dtype(place)
        variant = self_check.Variant(place, dtype, dense.allows_tf32(), *BLOCKS[block])
        wrong = self_check.first_mismatch(kernels, variant)
    return f"FAILED: wrong {wrong}" if wrong else PASSED


def _step_ms(contender: steps.Contender, device: str) -> str:
    return f"{1e3 * median_seconds(contender.step(), *REPEATS_AND_WARMUPS[device]):.1f}"


def _attempt(work: Callable[[], str]) -> str:
    """A broken machine is what this command is for, so any error is an answer."""
    try:
        return work()
    except torch.OutOfMemoryError:
        return "out of memory"
    except InputError as error:
        return f"FAILED: {_without_paths(str(error))}"
    except Exception as error:
        return f"FAILED: {type(error).__name__}: {_without_paths(str(error))[:200]}"


def _without_paths(text: str) -> str:
    """A path may hold spaces, so all goes from the first slash's word to the last one's."""
    return re.sub(r"(?s)\S*[/\\](.*[/\\])?\S*", "PATH", text)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor()
