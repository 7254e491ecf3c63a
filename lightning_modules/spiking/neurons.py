"""Every neuron is one recurrence with different constants.

With input current ``x``, membrane ``h`` and spike ``s``, starting from rest::

    h[t] = decay * h[t-1] * (1 - s[t-1]) + gain * x[t]            reset to zero
    h[t] = decay * h[t-1] + gain * x[t] - threshold * s[t-1]      reset by subtraction
    s[t] = h[t] > threshold

No gradient flows through the reset.
"""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal, get_args

from datamodules.errors import require

NeuronName = Literal["if", "lif", "plif", "liaf", "gaitspike", "relu"]
Surrogate = Literal["arctan", "sigmoid"]

SIGMOID_SLOPE = 4.0


class Pool(IntEnum):
    """Where a block's 2x2 max pool stands."""

    NONE = 0
    BEFORE_NEURON = 1
    AFTER_NEURON = 2

    @property
    def side(self) -> int:
        return 1 if self is Pool.NONE else 2


@dataclass(frozen=True)
class Neuron:
    """The constants of the recurrence. The defaults are those of ``lif``.

    Attributes:
        decay: The share of the membrane that is left after a step, from 0 to 1.
        gain: The factor on the input current.
        threshold: The membrane above which the neuron fires.
        subtracts: Reset by subtracting the threshold, not to zero.
        analog: Send ``relu(h - threshold)`` instead of the spike.
        learns_decay: Train ``decay``, and keep ``gain`` in proportion to ``1 - decay``.
        surrogate: Stands in for the spike's derivative at ``u = h - threshold``:
            ``1 / (1 + (pi u)^2)`` for arctan, that of ``sigmoid(4 u)`` for sigmoid.
    """

    decay: float = 0.5
    gain: float = 0.5
    threshold: float = 1.0
    subtracts: bool = False
    analog: bool = False
    learns_decay: bool = False
    surrogate: Surrogate = "arctan"

    def __post_init__(self) -> None:
        require(0 <= self.decay <= 1, f"a neuron's decay must be from 0 to 1, not {self.decay}")
        require(
            0 < self.decay < 1 or not self.learns_decay,
            f"a decay that is learnt must start above 0 and below 1, not at {self.decay}",
        )
        require(0 < self.gain < math.inf, f"a neuron's gain must be above 0, not {self.gain}")
        require(
            0 < self.threshold < math.inf or (self.analog and self.threshold == 0),
            f"a neuron's threshold must be above 0, not {self.threshold}",
        )
        require(
            self.surrogate in get_args(Surrogate),
            f"a neuron's surrogate must be arctan or sigmoid, not {self.surrogate!r}",
        )


# The first four are Eq. 7 of Jing et al. with tau = 2; the fifth is Eqs. 4-5 of Tao et al.
NEURONS: dict[NeuronName, Neuron] = {
    "if": Neuron(decay=1.0, gain=1.0),
    "lif": Neuron(decay=0.5, gain=0.5),
    "plif": Neuron(decay=0.5, gain=0.5, learns_decay=True),
    "liaf": Neuron(decay=0.5, gain=0.5, analog=True),
    "gaitspike": Neuron(decay=0.5, gain=1.0, subtracts=True, surrogate="sigmoid"),
    # No memory and no threshold leave relu(x), which makes any network its own CNN twin.
    "relu": Neuron(decay=0.0, gain=1.0, threshold=0.0, analog=True),
}


def as_neuron(neuron: Neuron | NeuronName, **changes: Any) -> Neuron:
    """The neuron of this name, with those of the changes that are not None."""
    if not isinstance(neuron, Neuron):
        require(neuron in NEURONS, f"neuron must be one of {', '.join(NEURONS)}, not {neuron!r}")
        neuron = NEURONS[neuron]
    return replace(neuron, **{name: value for name, value in changes.items() if value is not None})
