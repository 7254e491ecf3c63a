"""Whether a command's settings suit the checkpoint that it starts from."""

import logging
from typing import Any

import torch

from datamodules.errors import listed, require
from kinespike.checkpoints import KEY
from kinespike.settings.model import shortened
from kinespike.tracking import flatten

Settings = dict[str, Any]

log = logging.getLogger(__name__)


def changed_options(before: Settings, now: Settings, section: str, *parts: str) -> dict[str, Any]:
    """The options of these parts of a section that differ, with their old and new values."""
    old, new = (
        flatten(
            {
                section: {
                    part: each.get(section, {}).get("init_args", {}).get(part) for part in parts
                }
            }
        )
        for each in (before, now)
    )
    return {
        shortened(f"--{name.removesuffix('.class_path')}"): (old.get(name), new.get(name))
        for name in old | new
        if old.get(name) != new.get(name)
    }


def check_weights_fit(
    checkpoint: dict[str, Any], model: torch.nn.Module, before: Settings, now: Settings
) -> None:
    """Refuse, by name, the options under which the saved weights mean nothing."""
    changes = changed_options(before, now, "model", "network", "readout", "losses")
    changes |= changed_options(before, now, "data", "preprocessing", "transforms", "time_bins")
    for option in ("--model.network", "--model.readout"):
        old, new = changes.get(option, (None, None))
        require(old is None, f"{option}: the checkpoint is of {old}, not of {new}")
    saved, current = (
        {name: tensor.shape for name, tensor in state.items()}
        for state in (checkpoint["state_dict"], model.state_dict())
    )
    causes = [f"{option}={new} (trained with {old})" for option, (old, new) in changes.items()]
    require(
        saved == current, f"the checkpoint's weights do not fit {listed(causes, 3) or 'this model'}"
    )


def check_optimizer_fits(before: Settings, now: Settings) -> None:
    """The saved optimiser would silently win over these options."""
    changes = changed_options(before, now, "model", "optimizer", "lr_scheduler")
    earlier = [f"{option} (it was {old})" for option, (old, _) in changes.items()]
    require(not changes, f"{listed(earlier, 2)} cannot change on resuming; see --init_from")


def check_split_is_known(checkpoint: dict[str, Any], config: Settings) -> None:
    """Without a record of its clips, only the same options keep a checkpoint's split."""
    if checkpoint[KEY]["record"]["clips"]:
        return
    before, now = checkpoint[KEY]["config"]["data"]["init_args"], config["data"]["init_args"]
    for name in ("split_seed", "test_fraction") if "test_fraction" in before else ():
        require(
            now.get(name) == before[name] or now.get("root") != before.get("root"),
            f"--data.{name} must stay {before[name]}, or clips that trained would be tested",
        )
    log.warning(
        "This checkpoint does not record which clips trained it. "
        "If the data has changed since, some may now be tested"
    )


def take_weights(
    checkpoint: dict[str, Any],
    model: torch.nn.Module,
    classes: list[str],
    is_optional: bool = False,
) -> None:
    """For fine-tuning. The output layer stays new unless the classes are the same.

    A recipe's starter ``is_optional``, so that the recipe still takes any network.
    """
    saved, current = checkpoint["state_dict"], model.state_dict()
    if checkpoint[KEY]["classes"] != classes:
        saved = {name: tensor for name, tensor in saved.items() if ".readout.head." not in name}
    # One task's readout may be another's embedder.
    saved = {name.replace(".embedder.", "."): tensor for name, tensor in saved.items()}
    offered = {name: saved.get(name.replace(".embedder.", ".")) for name in current}
    fitting = {
        name: tensor
        for name, tensor in offered.items()
        if tensor is not None and tensor.shape == current[name].shape
    }
    require(
        is_optional
        or any(
            tensor.dim() > 1 and name.startswith("encoder.network.")
            for name, tensor in fitting.items()
        ),
        "--init_from: none of the checkpoint's weights fit this network; give the configs and "
        "--model options that trained it",
    )
    model.load_state_dict(fitting, strict=False)
    new = {name.rsplit(".", 1)[0] for name in current.keys() - fitting.keys()}
    if new:
        log.info("--init_from: these layers start anew: %s", listed(sorted(new)))
