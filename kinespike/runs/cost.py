"""cost.json: the work around the network, which its energy leaves out.

It is apart from metrics.json, since no two runs take the same time.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from datamodules.base import EventDataModule
from datamodules.clip_set import View
from lightning_modules.encoder import evaluating
from lightning_modules.matching import Enrolment
from lightning_modules.task import Task

SAMPLE_CLIPS = 8


def measure_cost(task: Task, data: EventDataModule, device: torch.device) -> dict[str, Any]:
    """One recording at a time, on a sample of the test clips: mean counts and median times.

    A transform can be any code, so its operations are a lower bound: one for each event that is
    read, and one for each value of the frames. The readout's are one for each value that it sums.
    """
    clips, encoder, names = data.clips("test"), task.encoder.to(device), task.names_to_match()
    counts: dict[str, list[int]] = defaultdict(list)
    times: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        times[f"{step}_ms"].append(1000 * (time.perf_counter() - start))

    for index in np.linspace(0, len(clips) - 1, SAMPLE_CLIPS).round().astype(int).tolist():
        with timed("preprocessing"):
            (frames,) = clips.frames([View(index)])
        events = len(clips.preprocessing.select(clips.store[clips.rows[index]]).events)
        counts["events"].append(events)
        counts["preprocessing_operations"].append(events + frames.numel())
        with evaluating(encoder), timed("network"):
            frames = frames.to(device)
            activity, _ = encoding = encoder(frames)
            embedding = encoder.embed(frames, encoding).float().cpu()
        if names:
            enrolment = Enrolment.of(task.matching, [embedding] * names)
            with timed("matching"):
                enrolment.compare(embedding).closeness.argmax()
            counts["readout_operations"].append(activity.numel())
            counts["matching_operations"].append(
                names * task.matching.operations(embedding.numel())
            )
    return {
        "device": "CPU" if device.type == "cpu" else "GPU",
        "names": names,
        **{name: statistics.fmean(values) for name, values in counts.items()},
        **{name: statistics.median(values) for name, values in times.items()},
    }
