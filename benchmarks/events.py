"""Preprocessing and inference on one core, on recordings of 128x128, beside the peers.

python -m benchmarks.events RECORDINGS
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tonic
import torch

from benchmarks.timing import median_seconds, show
from datamodules.events.files import survey
from datamodules.events.reader import read_recording
from datamodules.events.recording import Array, Recording
from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing, Preprocessing
from datamodules.transforms import TemporalDensityFilter, ToCountFrames, ToLIR
from kinespike.configs import find_config, read_yaml
from kinespike.speed.papers import gait_encoder, gesture_encoder
from kinespike.speed.peers import SnnTorchNetwork

SENSOR = (128, 128, 2)
ROUNDS = 7


def recipe(kind: type[Preprocessing], overlay: str) -> Callable[[Recording], Array]:
    options = read_yaml(find_config(overlay))["data"]["init_args"]
    return partial(kind(**options["preprocessing"]), time_bins=options["time_bins"])


def preprocessing(clips: list[Recording]) -> None:
    def timer(transform: Any, inputs: list[Any], repeats: int = 5) -> Callable[[], float]:
        return partial(median_seconds, lambda: [len(transform(item)) for item in inputs], repeats)

    events, compose = [clip.events for clip in clips], tonic.transforms.Compose
    both = GesturePreprocessing(frame_difference=False)
    timers = {
        "tonic Denoise + ToFrame": timer(
            compose(
                [tonic.transforms.Denoise(20_000), tonic.transforms.ToFrame(SENSOR, n_time_bins=8)]
            ),
            events,
            1,
        ),
        "temporal filter + frames": timer(
            compose([TemporalDensityFilter(SENSOR), ToCountFrames(SENSOR, 8)]), events
        ),
        "both filters + frames": timer(lambda clip: both(clip, 8), clips),
        "temporal filter alone": timer(TemporalDensityFilter(SENSOR), events),
        "LIR, T=128": timer(ToLIR(SENSOR), events),
        "tuned_few_shot, to frames": timer(recipe(GesturePreprocessing, "tuned_few_shot"), clips),
        "tuned_identity, to frames": timer(recipe(GaitPreprocessing, "tuned_identity"), clips),
    }
    if find_spec("dv_processing"):
        import dv_processing as dv

        def background_filter(store: Any) -> Any:
            noise_filter = dv.noise.BackgroundActivityNoiseFilter(SENSOR[:2])
            noise_filter.accept(store)
            return noise_filter.generateEvents()

        stores = [dv.EventStore() for _ in clips]
        for store, clip in zip(stores, events, strict=True):
            for x, y, t, p in clip.tolist():
                store.push_back(t, x, y, bool(p))
        timers["dv-processing's background filter alone"] = timer(background_filter, stores)
    # In rounds, so that a busy spell of the machine slows all alike.
    seconds = np.median([[timer() for timer in timers.values()] for _ in range(ROUNDS)], axis=0)
    rates = dict(zip(timers, sum(map(len, events)) / seconds / 1e6, strict=True))
    slowest = rates["tonic Denoise + ToFrame"]
    show(
        "Preprocessing",
        ["", "million events a second", "over tonic"],
        [[name, f"{value:.3g}", f"{value / slowest:.0f}x"] for name, value in rates.items()],
    )


def seconds_for_each(network: torch.nn.Module, inputs: torch.Tensor) -> float:
    return median_seconds(lambda: list(map(network, inputs)), 3) / len(inputs)


@torch.no_grad()
def inference(clips: list[Recording]) -> None:
    """Untrained networks, with the norms' statistics taken from the clips."""
    torch.manual_seed(0)
    rows: list[list[object]] = []
    for name, network, prepare, steps in (
        (
            "gesture, T=8, 300 ms",
            gesture_encoder([64] * 4, neuron="lif"),
            GesturePreprocessing(window_ms=300),
            8,
        ),
        (
            "gait, T=128",
            gait_encoder((64, 64), (16, 32, 64), 20),
            GaitPreprocessing(),
            128,
        ),
    ):
        frames = torch.from_numpy(np.stack([prepare(clip, steps) for clip in clips[:8]])).float()
        network(frames)
        ours = seconds_for_each(network.eval(), frames[:, None])
        peers = [
            SnnTorchNetwork(copy.deepcopy(network)).eval().to(memory_format=layout)
            for layout in (torch.contiguous_format, torch.channels_last)
        ]
        theirs = min(seconds_for_each(peer, frames[:, :, None]) for peer in peers)
        rows.append([name, f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.1f}x"])
    show("Inference on one recording", ["", "ours, ms", "snnTorch, ms", "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recordings", type=Path)
    clips = [read_recording(path) for path in survey(parser.parse_args().recordings).recordings]
    torch.set_num_threads(1)
    # As after any batch, glibc then reuses freed memory instead of faulting in new pages.
    np.ones(16 << 20, np.uint8)
    preprocessing(clips)
    inference(clips)


if __name__ == "__main__":
    main()
