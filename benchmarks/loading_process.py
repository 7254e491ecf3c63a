"""What `benchmarks.loading` runs in each checkout. It uses only what every release has."""

import json
import logging
import statistics
import sys
import time
import zlib
from dataclasses import replace
from itertools import islice
from pathlib import Path
from pydoc import locate
from typing import Any

import torch
import yaml

import datamodules

BATCHES, MOST_IN_AN_EPOCH = 12, 8


def data_module(config: str, root: str, real_clips: int) -> Any:
    spec = yaml.safe_load(Path(f"configs/{config}.yaml").read_text())["data"]
    preprocessing = spec["init_args"].pop("preprocessing")
    data = locate(spec["class_path"])(root=root, val_fraction=0, **spec["init_args"])
    data.preprocessing = replace(data.preprocessing, **preprocessing)
    if data.keep_gib:  # a fixed limit must not hold these few clips unless it holds the real ones
        data.keep_gib *= len(data.splits["train"]) / real_clips
    return data


def measure(data: Any) -> dict[str, float]:
    """The median CPU time until a batch's frames are ready for the network, and their checksum."""
    next(iter(data.train_dataloader()))  # loads the kernels
    loader, epochs, checksum = data.train_dataloader(), [], 0
    while sum(map(len, epochs[1:])) < BATCHES:
        loader.sampler.set_epoch(len(epochs))
        epochs.append([])
        start = time.process_time()
        for batch in islice(loader, MOST_IN_AN_EPOCH):
            batch = data.transfer_batch_to_device(batch, torch.device("cpu"), 0)
            batch = data.on_after_batch_transfer(batch, 0)
            epochs[-1].append(1e3 * (time.process_time() - start))
            for frames in batch[:2]:  # both streams, or the frames and the labels
                checksum = zlib.crc32(f"{frames.dtype} {frames.shape}".encode(), checksum)
                checksum = zlib.crc32(frames.numpy(), checksum)
            start = time.process_time()
    later = [each for epoch in epochs[1:] for each in epoch]
    return {
        "first": statistics.mean(epochs[0]),
        "later": statistics.median(later),
        "frames": checksum,
    }


if __name__ == "__main__":
    assert Path(datamodules.__file__).is_relative_to(Path.cwd())
    logging.disable(logging.WARNING)  # about the walks that the small dataset lacks
    jobs = json.loads(sys.argv[1])
    print(json.dumps({name: measure(data_module(name, *job)) for name, job in jobs.items()}))
