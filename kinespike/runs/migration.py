"""Files of format version 1, as today's: checkpoints, and the models in recognisers and configs."""

from dataclasses import asdict, replace
from typing import Any

from datamodules.errors import require
from datamodules.events.presets import DVS128_GAIT
from datamodules.events.recording import MAX_SENSOR_SIDE
from datamodules.preprocessing import Preprocessing
from datamodules.record import TrainingRecord
from kinespike.settings.model import Layer, resolve

_FEW_SHOT = {
    "class_path": "lightning_modules.few_shot.FewShot",
    "network": "lightning_modules.networks.NormedStack",
    "readout": "lightning_modules.readouts.MeanOverTime",
    "losses": {
        "ld": "lightning_modules.losses.PrototypeCrossEntropy",
        "ls": "lightning_modules.losses.ChannelSparsity",
        "lc": "lightning_modules.losses.StreamAgreement",
    },
    "learning_rate": 1e-3,
    "schedule": "cosine",
}
_CLASSIFIER = _FEW_SHOT | {
    "class_path": "lightning_modules.classification.Classification",
    "readout": "lightning_modules.readouts.SpikeCounts",
    "losses": {"counts": "lightning_modules.losses.CountCrossEntropy"},
}
# Each model was a class of its own, whose arguments are today's short names.
_MODELS: dict[str, dict[str, Any]] = {
    "FewShotGestures": _FEW_SHOT,
    "TunedFewShot": _FEW_SHOT
    | {
        "channels": [64],
        "readout": "lightning_modules.readouts.Harmonics",
        "losses": {"pairs": "lightning_modules.losses.PairContrast"},
    },
    "GestureClassifier": _CLASSIFIER | {"channels": [64] * 5},
    "GaitSpike": _CLASSIFIER
    | {
        "network": "lightning_modules.networks.GaitStack",
        "learning_rate": 1e-4,
        "schedule": "constant",
    },
    "TunedIdentity": _CLASSIFIER
    | {
        "channels": [32, 32, 64],
        "learning_rate": 3e-3,
        "losses": {
            "rates": {"class_path": "lightning_modules.losses.RateCrossEntropy", "smoothing": 0.1},
            "steps": {"class_path": "lightning_modules.losses.StepCrossEntropy", "smoothing": 0.1},
            "energy": {"class_path": "lightning_modules.losses.SynapticEnergy", "weight": 0.15},
        },
    },
}
_FROM_THE_DATA = "n_classes", "frame_size", "in_channels"
_WEIGHT_NAMES = {
    "network.head.": "encoder.readout.head.",
    "network.readout_logits": "encoder.readout.logits",
    "network.": "encoder.network.",
    "auxiliary.": "auxiliary.network.",
}


def model_layers(section: dict[str, Any]) -> list[Layer]:
    """A config's model section, which a run of version 1 may have written."""
    package, _, kind = str(section.get("class_path")).rpartition(".")
    if kind not in _MODELS or not package.startswith("lightning_modules."):
        return [Layer(section)]
    arguments = section.get("init_args") or {}
    own = {name: value for name, value in arguments.items() if name not in _FROM_THE_DATA}
    return [Layer(_MODELS[kind]), Layer(own)]


def upgrade_checkpoint(checkpoint: dict[str, Any], own: dict[str, Any]) -> None:
    """Change a checkpoint, and kinespike's own part of it, in place."""
    model = own["config"]["model"]
    own["config"]["model"], own["frame_shape"] = _model_and_frame_shape(model)
    checkpoint["state_dict"] = _renamed(checkpoint["state_dict"])
    checkpoint.pop("hyper_parameters", None)
    for state in checkpoint.get("lr_schedulers", ()):
        state.pop("lr_lambdas", None)
    if model["class_path"].endswith("TunedFewShot"):
        # The readout's weights were the first parameter, and are now the last.
        for optimizer in checkpoint.get("optimizer_states", ()):
            count = len(optimizer["param_groups"][0]["params"])
            optimizer["state"] = {(at - 1) % count: each for at, each in optimizer["state"].items()}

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
    checkpoint.get(data["class_path"].rpartition(".")[2], {}).update(
        preprocessing=own["preprocessing"]
    )


def upgrade_recognizer_model(state: dict[str, Any], time_bins: int) -> dict[str, Any]:
    section = {
        "class_path": f"lightning_modules.v1.{state['kind']}",
        "init_args": state["settings"],
    }
    require(state["kind"] in _MODELS, f"{state['kind']} is not one of kinespike's own models")
    model, frame_shape = _model_and_frame_shape(section)
    weights = _renamed({f"network.{name}": tensor for name, tensor in state["weights"].items()})
    return {
        **{name: model["init_args"][name] for name in ("network", "readout")},
        "frame_shape": [time_bins, *frame_shape],
        "n_classes": state["settings"].get("n_classes", 0),
        "weights": {name.removeprefix("encoder."): tensor for name, tensor in weights.items()},
    }


def _model_and_frame_shape(section: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
    arguments = section["init_args"]
    channels = arguments.get("in_channels", 1 if "pool" in arguments else 2)
    width, height = arguments["frame_size"]
    layers = [*model_layers(section), Layer({"network": {"in_channels": channels}})]
    return resolve(layers), [channels, height, width]


def _renamed(weights: dict[str, Any]) -> dict[str, Any]:
    def renamed(name: str) -> str:
        old = next((old for old in _WEIGHT_NAMES if name.startswith(old)), "")
        return _WEIGHT_NAMES.get(old, "") + name.removeprefix(old)

    return {renamed(name): tensor for name, tensor in weights.items()}


def upgrade_preprocessing(settings: dict[str, Any]) -> None:
    """Version 1 never zoomed, and ignored the settings of a switch that was off."""
    settings["zoom_to_person"] = False
    for kind in Preprocessing.__subclasses__():
        for name, switch in kind.NEEDS.items():
            if name in settings and not settings[switch]:
                settings[name] = getattr(kind, name)
    if "kind" in settings:
        settings["transforms"] = []
