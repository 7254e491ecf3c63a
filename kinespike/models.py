"""A trained network out of a checkpoint or a recogniser, with no trainer and no data."""

from typing import Any

from datamodules import parts
from datamodules.errors import InputError, require
from kinespike.checkpoints import KEY
from kinespike.settings.trust import Trust
from lightning_modules.encoder import Encoder


def model_state(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """What inference needs: the network, the readout, their input's shape and their weights."""
    own = checkpoint[KEY]
    model = own["config"]["model"]["init_args"]
    require(
        model.get("network") and model.get("readout"),
        "the checkpoint does not say how its network and readout were made; "
        "train with parts that datamodules.parts.make has built",
    )
    arguments = model["network"].get("init_args", {})
    portable = arguments | ({"backend": "auto"} if arguments.get("backend") == "snntorch" else {})
    return {
        "network": model["network"] | {"init_args": portable},
        "readout": model["readout"],
        "frame_shape": [own["time_bins"], *own["frame_shape"]],
        "n_classes": len(own["classes"]),
        "weights": {
            name.removeprefix("encoder."): tensor
            for name, tensor in checkpoint["state_dict"].items()
            if name.startswith("encoder.")
        },
    }


def build_model(state: dict[str, Any], trust: Trust | None = None) -> Encoder:
    specs = state["network"], state["readout"]
    (trust or Trust()).check(specs)
    network, readout = map(parts.build, specs)
    encoder = Encoder(network, readout).build(state["frame_shape"], state["n_classes"])
    try:
        encoder.load_state_dict(state["weights"])
    except RuntimeError as error:
        raise InputError(
            f"the weights no longer fit {specs[0]['class_path']}; has its code changed? "
            + " ".join(str(error).split())[:200]
        ) from None
    return encoder.eval().requires_grad_(False)
