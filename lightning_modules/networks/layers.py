"""``nn.Sequential`` in a form that a config can name."""

from collections import OrderedDict

from torch import nn

from datamodules.parts import Spec, class_path, describe, describe_instance


class Layers(nn.Sequential):
    def __init__(self, layers: dict[str, nn.Module]) -> None:
        """Run layers one after another.

        Args:
            layers: In order, under the names by which their energy is reported.
        """
        super().__init__(OrderedDict(layers))


@describe.register
def _describe_sequential(part: nn.Sequential) -> Spec:
    if type(part) not in (nn.Sequential, Layers):
        return describe_instance(part)
    layers = {name: describe(layer) for name, layer in part.named_children()}
    return {"class_path": class_path(Layers), "init_args": {"layers": layers}}
