"""How many trials run at a time, and which of the machine's GPUs and cores each one sees."""

import os
import re
from collections.abc import Sequence

from joblib import cpu_count

from kinespike.trials.arguments import trainer_setting

# Set by srun, torchrun, mpirun and jsrun. Lightning would take a trial for one rank of their job.
_LAUNCHER_VARIABLE = re.compile(
    r"SLURM_(NTASKS\w*|NPROCS|TASKS_PER_NODE|NNODES|PROCID|LOCALID|NODEID)"
    r"|((LOCAL|GROUP|NODE|ROLE)_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)"
    r"|(TORCHELASTIC|OMPI_COMM_WORLD|PMIX?|JSM_NAMESPACE)_\w+"
)


def trial_environments(arguments: Sequence[str], jobs: int | None) -> list[dict[str, str]]:
    """The whole environment of each trial that may run at one time, given their ``arguments``."""
    inherited = {
        name: value for name, value in os.environ.items() if not _LAUNCHER_VARIABLE.fullmatch(name)
    }
    gpus = [] if trainer_setting(arguments, "accelerator") == "cpu" else visible_gpus()
    groups = _gpu_groups(gpus, trainer_setting(arguments, "devices"))
    count = jobs or len(groups) or 1

    environments = [dict(inherited) for _ in range(count)]
    for slot, environment in enumerate(environments):
        if count > 1:
            environment.setdefault("OMP_NUM_THREADS", str(max(1, cpu_count() // count)))
        if groups:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(groups[slot % len(groups)])
    return environments


def visible_gpus() -> list[str]:
    import torch

    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return names.split(",")[:count] if names else [str(index) for index in range(count)]


def _gpu_groups(gpus: list[str], devices: object) -> list[list[str]]:
    """The GPUs in whole groups of ``devices``."""
    wanted = "1" if devices is None else str(devices)
    size = int(wanted) if wanted.isdecimal() else 0
    if not 0 < size <= len(gpus):
        # "auto", -1 and a list choose among all of them. Too many is for fit to refuse.
        return [gpus] if gpus else []
    return [gpus[first : first + size] for first in range(0, len(gpus) - size + 1, size)]
