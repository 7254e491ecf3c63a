"""Checkpoints that are whole or absent, say what they hold, and never run code when loaded."""

import io
import logging
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from datamodules.atomic import replacing
from datamodules.errors import InputError, listed, require
from kinespike import migration

FORMAT_VERSION = 2
KEY = "kinespike"
OWN_PACKAGES = {"model": "lightning_modules.", "data": "datamodules."}

log = logging.getLogger(__name__)


def save(content: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch's own writer reports a full disk obscurely
    torch.save(content, buffer)
    try:
        with replacing(path) as file:
            file.write(buffer.getbuffer())
    except OSError as error:
        raise InputError(
            f"could not write {path}: {error.strerror}. Whatever was there before is intact"
        ) from error


def load(path: str | Path, what: str) -> Any:
    """Tensors and plain data alone, on the CPU."""
    require(Path(path).is_file(), f"there is no {what} at {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            damaged = archive.testzip()  # torch itself ignores the checksums
        if not damaged:
            return torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is not a kinespike {what}: it is damaged, or holds Python objects, "
            "which are never loaded"
        ) from None
    except Exception as error:
        raise InputError(f"{path} is not a kinespike {what}, or is truncated or damaged") from error
    raise InputError(f"{path} is damaged: its checksums are wrong")


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Lightning's checkpoint, with our version, settings and data's state under `KEY`."""
    checkpoint: dict[str, Any] = load(path, "checkpoint")
    require(
        isinstance(checkpoint, dict) and KEY in checkpoint and "state_dict" in checkpoint,
        f"{path} is not a kinespike checkpoint",
    )
    version = checkpoint[KEY]["format_version"]
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version}, which needs a newer kinespike",
    )
    if version == 1:
        migration.upgrade_checkpoint(checkpoint[KEY])
    return checkpoint


def trusted_config(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The saved settings, without any class that is not ours: naming a class imports it."""
    saved = checkpoint[KEY]["config"]
    config = {
        name: saved[name]
        for name in ("seed_everything", "energy", "spike_rates", "health")
        if name in saved
    }
    for name, package in OWN_PACKAGES.items():
        if saved[name]["class_path"].startswith(package):
            config[name] = {
                "class_path": saved[name]["class_path"],
                "init_args": saved[name]["init_args"],
            }
    config["trainer"] = {
        name: value for name, value in saved["trainer"].items() if name in _PORTABLE_TRAINER_OPTIONS
    }
    require(
        not _names_code(
            [
                part.get("init_args", part) if isinstance(part, dict) else part
                for part in config.values()
            ]
        ),
        "the checkpoint's settings name code to run, which is never loaded",
    )
    return config


_PORTABLE_TRAINER_OPTIONS = {
    "max_epochs", "max_steps", "check_val_every_n_epoch", "accumulate_grad_batches",
    "gradient_clip_val", "gradient_clip_algorithm", "limit_train_batches",
}  # fmt: skip


def _names_code(value: Any) -> bool:
    if isinstance(value, dict):
        return "class_path" in value or _names_code(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_names_code, value))
    return isinstance(value, str) and ("${" in value or "class_path" in value)


_SHAPING_OPTIONS = "neuron", "channels", "beta", "harmonics", "frame_size"


def check_weights_fit(
    checkpoint: dict[str, Any], model: torch.nn.Module, config: dict[str, Any]
) -> None:
    """Refuse, by name, the options under which the saved weights mean nothing."""
    saved, current = (
        {name: tensor.shape for name, tensor in state.items()}
        for state in (checkpoint["state_dict"], model.state_dict())
    )
    before = checkpoint[KEY]["config"]["model"]
    require(
        before["class_path"] == config["model"]["class_path"],
        f"the checkpoint is of {before['class_path']}, not of {config['model']['class_path']}",
    )
    now = config["model"]["init_args"]
    changed = [
        f"--{'data.preprocessing' if name == 'frame_size' else 'model'}.{name}={now[name]} "
        f"(trained with {value})"
        for name, value in before["init_args"].items()
        if name in _SHAPING_OPTIONS and now.get(name, value) != value
    ]
    had_directions = checkpoint[KEY]["preprocessing"].get("directions", False)
    if config["data"]["init_args"]["preprocessing"].get("directions", False) != had_directions:
        changed.append(f"--data.preprocessing.directions (trained with {had_directions})")
    require(
        saved == current, f"the checkpoint's weights do not fit {listed(changed) or 'this model'}"
    )


def take_weights(checkpoint: dict[str, Any], model: torch.nn.Module, classes: list[str]) -> None:
    """For fine-tuning. The output layer stays new unless the classes are the same."""
    saved, current = checkpoint["state_dict"], model.state_dict()
    trained = checkpoint[KEY]["classes"]
    if trained != classes[: len(trained)]:
        saved = {name: tensor for name, tensor in saved.items() if ".head." not in name}
    fitting = {
        name: saved[name]
        for name, tensor in current.items()
        if name in saved and saved[name].shape == tensor.shape
    }
    require(fitting, "--init_from: none of the checkpoint's weights fit this model")
    model.load_state_dict(fitting, strict=False)
    if new := sorted({name.rsplit(".", 1)[0] for name in current.keys() - fitting.keys()}):
        log.info("--init_from: these layers start anew: %s", listed(new))


def check_split_is_known(checkpoint: dict[str, Any], config: dict[str, Any]) -> None:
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


def check_optimizer_fits(checkpoint: dict[str, Any], config: dict[str, Any]) -> None:
    """The saved optimiser would silently win over these options."""
    before = checkpoint[KEY]["config"]["model"]["init_args"]
    for name in ("learning_rate", "schedule"):
        same = config["model"]["init_args"].get(name) == before.get(name)
        require(same, f"--model.{name} cannot change on resuming; it was {before.get(name)}")


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        save(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(path)
