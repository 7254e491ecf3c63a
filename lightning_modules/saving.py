"""kinespike's own part of a checkpoint, which lets ``test`` and ``enroll`` open it."""

import logging
from contextlib import suppress
from typing import Any

import torch

from datamodules import parts
from datamodules.errors import InputError
from lightning_modules.encoder import Encoder, evaluating
from lightning_modules.matching.strangers import Calibration, calibrate

KEY = "kinespike"
FORMAT_VERSION = 3

log = logging.getLogger(__name__)


def own_part(config: dict[str, Any], data: Any) -> dict[str, Any]:
    facts = {"frame_shape": list(data.frame_shape), **data.state_dict()}
    return {"format_version": FORMAT_VERSION, "config": config, **facts}


def calibration(encoder: Encoder, data: Any) -> Calibration:
    """What `enroll` needs to tell unknown input, so that it needs no data itself."""
    clips, device = data.clips("train"), _device(encoder)
    with evaluating(encoder):
        return calibrate(
            lambda frames: encoder.embed(frames.to(device)), encoder.readout.matching, clips
        )


def described(task: type, encoder: Encoder, training: dict[str, Any], data: Any) -> dict[str, Any]:
    """The config of a task that was put together in Python, less what cannot be described."""
    network = None if _rebuilding_fault(encoder, data) else encoder.network
    arguments = _specs({"network": network, "readout": encoder.readout, **training})
    model = {"class_path": parts.class_path(task), "init_args": arguments}
    return {"model": model, "trainer": {}, **_specs({"data": data})}


def warn_if_not_rebuildable(encoder: Encoder, data: Any) -> None:
    if fault := _rebuilding_fault(encoder, data):
        log.warning(
            "enroll will not be able to open this run's checkpoints: %s. "
            "Make the network as datamodules.parts.make(%s, ...), which remembers its arguments",
            fault,
            type(encoder.network).__name__,
        )


def _specs(given: dict[str, Any]) -> dict[str, Any]:
    specs = {}
    for name, part in given.items():
        with suppress(InputError):
            if part is not None:
                specs[name] = _specs(part) if isinstance(part, dict) else parts.describe(part)
    return specs


def _rebuilding_fault(encoder: Encoder, data: Any) -> str | None:
    """Why the network's description and weights do not give the same network, if they do not."""
    try:
        with torch.random.fork_rng(devices=[]), evaluating(encoder):
            network = parts.build(parts.describe(encoder.network))
            network.load_state_dict(encoder.network.state_dict())
            twin = Encoder(network.to(_device(encoder)), encoder.readout).eval()
            frames = torch.poisson(torch.ones(2, data.time_bins, *data.frame_shape))
            activities = [each.activity(frames.to(_device(encoder))) for each in (encoder, twin)]
    except (InputError, RuntimeError) as error:
        return " ".join(str(error).split())[:200]
    ours, theirs = activities
    same = ours.shape == theirs.shape and torch.allclose(ours, theirs, atol=1e-5)
    return None if same else "built again from its attributes, the network gives other activity"


def _device(encoder: Encoder) -> torch.device:
    return next(encoder.parameters()).device
