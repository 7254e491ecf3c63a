"""Checkpoints of format version 1, as today's. Nothing else knows of older versions."""

from dataclasses import asdict, replace
from typing import Any

from datamodules.events.presets import DVS128_GAIT
from datamodules.events.recording import MAX_SENSOR_SIDE
from datamodules.preprocessing import Preprocessing
from datamodules.record import TrainingRecord


def upgrade_checkpoint(own: dict[str, Any]) -> None:
    """Change kinespike's own part of a checkpoint in place."""
    data = own["config"]["data"]
    options = data["init_args"]
    unscaled = {"video_side": MAX_SENSOR_SIDE}
    if "reader" in options:
        options["reader"] |= unscaled
    read_options = options.get("reader", unscaled)
    if data["class_path"] == "datamodules.gait.DvsGait":
        read_options = asdict(replace(DVS128_GAIT, time_unit=None)) | unscaled
    for preprocessing in (own["preprocessing"], options["preprocessing"]):
        upgrade_preprocessing(preprocessing)
    own |= {
        "format_version": 2,
        "read_options": read_options,
        "camera_sensor": None,
        "record": TrainingRecord().as_dict(),
        "fingerprint": None,
    }


def upgrade_preprocessing(settings: dict[str, Any]) -> None:
    """Version 1 never zoomed, and ignored the settings of a switch that was off."""
    settings["zoom_to_person"] = False
    for kind in Preprocessing.__subclasses__():
        for name, switch in kind.NEEDS.items():
            if name in settings and not settings[switch]:
                settings[name] = getattr(kind, name)
    if "kind" in settings:
        settings["transforms"] = []
