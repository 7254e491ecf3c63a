"""A trained model out of a checkpoint, with no trainer and no data."""

from typing import Any

from datamodules.errors import require
from kinespike.checkpoints import KEY
from lightning_modules.base import SpikingModule
from lightning_modules.few_shot import FewShotGestures
from lightning_modules.gait import GaitSpike
from lightning_modules.gesture import GestureClassifier
from lightning_modules.tuned_few_shot import TunedFewShot
from lightning_modules.tuned_identity import TunedIdentity

_MODELS: dict[str, Any] = {
    model.__name__: model
    for model in (FewShotGestures, GaitSpike, GestureClassifier, TunedFewShot, TunedIdentity)
}


def model_state(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """What inference needs: the model's kind and settings, and the main network's weights."""
    model = checkpoint[KEY]["config"]["model"]
    weights = {
        name.removeprefix("network."): tensor
        for name, tensor in checkpoint["state_dict"].items()
        if name.startswith("network.")
    }
    return {
        "kind": model["class_path"].rsplit(".", 1)[-1],
        "settings": {**model["init_args"], "backend": "auto"},
        "weights": weights,
    }


def build_model(state: dict[str, Any]) -> SpikingModule:
    require(state["kind"] in _MODELS, f"{state['kind']} is not one of kinespike's own models")
    model: SpikingModule = _MODELS[state["kind"]](**state["settings"])
    model.network.load_state_dict(state["weights"])
    return model.eval().requires_grad_(False)
