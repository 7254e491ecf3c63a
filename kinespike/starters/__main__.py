"""Train the starters on the simulator, and write them into the package.

python -m kinespike.starters [NAME...]
"""

import argparse
from pathlib import Path

import torch

from datamodules.record import TrainingRecord
from kinespike import checkpoints, starters
from kinespike.training import train


def write_starter(trained: Path, out: Path) -> None:
    """Without what only resuming needs, and with the weights in half precision."""
    checkpoint = checkpoints.read_checkpoint(trained)
    own = checkpoint[checkpoints.KEY]
    own["config"]["trainer"] = {}
    own["record"] = TrainingRecord().as_dict()
    weights = {
        name: tensor.half() if tensor.dtype == torch.float32 and tensor.dim() > 1 else tensor
        for name, tensor in checkpoint["state_dict"].items()
    }
    checkpoints.save({"state_dict": weights, checkpoints.KEY: own}, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=starters.NAMES)
    for name in parser.parse_args().names:
        out = starters.file_of(name)
        write_starter(train("fit", [f"--config=starter_{name}"]).best, out)
        print(f"Wrote {out}")


if __name__ == "__main__":
    main()
