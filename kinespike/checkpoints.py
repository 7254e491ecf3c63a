"""Checkpoints that are whole or absent, say what they hold, and never run code when loaded."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from datamodules.atomic import replacing
from datamodules.errors import InputError, require
from kinespike import starters
from kinespike.runs import migration
from kinespike.settings.trust import Trust
from lightning_modules.saving import FORMAT_VERSION, KEY

_PORTABLE_SECTIONS = "seed_everything", "model", "data", "energy", "spike_rates", "health"
_PORTABLE_TRAINER_OPTIONS = {
    "max_epochs", "max_steps", "check_val_every_n_epoch", "accumulate_grad_batches",
    "gradient_clip_val", "gradient_clip_algorithm", "limit_train_batches",
}  # fmt: skip
_DATA_PARTS = "preprocessing", "augmentation", "transforms", "train_transforms", "dataset"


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
    checkpoint: dict[str, Any] = load(starters.resolved(path), "checkpoint")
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
        migration.upgrade_checkpoint(checkpoint, checkpoint[KEY])
    return checkpoint


def trusted_config(checkpoint: dict[str, Any], trust: Trust) -> dict[str, Any]:
    """The saved settings that carry over to another command, if all their classes are trusted."""
    saved = checkpoint[KEY]["config"]
    config = {name: saved[name] for name in _PORTABLE_SECTIONS if name in saved}
    config["trainer"] = {
        name: value for name, value in saved["trainer"].items() if name in _PORTABLE_TRAINER_OPTIONS
    }
    trust.check(
        [checkpoint[KEY]["preprocessing"], *(config[name] for name in config if name != "data")]
    )
    if data := config.get("data"):
        is_users = trust.check_class(data["class_path"])
        config["data"] = {name: data[name] for name in ("class_path", "init_args")}
        for name, value in data["init_args"].items():
            # The other options hold the user's own text, such as paths and names.
            trust.check(value, is_users or name not in _DATA_PARTS)
    return config
