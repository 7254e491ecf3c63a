"""Every neuron is one recurrence with different constants.

With input current ``x``, membrane ``h`` and spike ``s``, starting from rest::

    h[t] = decay * h[t-1] * (1 - s[t-1]) + gain * x[t]            reset to zero
    h[t] = decay * h[t-1] + gain * x[t] - threshold * s[t-1]      reset by subtraction
    s[t] = h[t] > threshold

No gradient flows through the reset.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

NeuronName = Literal["if", "lif", "plif", "liaf", "gaitspike"]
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
    """The constants of the recurrence.

    Attributes:
        subtracts: Reset by subtracting the threshold, not to zero.
        analog: Send ``relu(h - threshold)`` instead of the spike.
        learns_decay: Train ``decay``, with ``gain = 1 - decay``.
        surrogate: Stands in for the spike's derivative at ``u = h - threshold``:
            ``1 / (1 + (pi u)^2)`` for arctan, that of ``sigmoid(4 u)`` for sigmoid.
    """

    decay: float
    gain: float
    threshold: float = 1.0
    subtracts: bool = False
    analog: bool = False
    learns_decay: bool = False
    surrogate: Surrogate = "arctan"


# The first four are Eq. 7 of Jing et al. with tau = 2; the last is Eqs. 4-5 of Tao et al.
NEURONS: dict[NeuronName, Neuron] = {
    "if": Neuron(decay=1.0, gain=1.0),
    "lif": Neuron(decay=0.5, gain=0.5),
    "plif": Neuron(decay=0.5, gain=0.5, learns_decay=True),
    "liaf": Neuron(decay=0.5, gain=0.5, analog=True),
    "gaitspike": Neuron(decay=0.5, gain=1.0, subtracts=True, surrogate="sigmoid"),
}
