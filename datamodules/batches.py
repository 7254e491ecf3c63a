"""What the data modules hand to the Lightning modules. Frames are ``[B, T, C, H, W]``."""

from typing import NamedTuple

from torch import Tensor

NONE = -1


class Clips(NamedTuple):
    """Recordings and what is known of each; `NONE` where nothing is.

    Attributes:
        labels: Positions in the data module's ``classes``.
        indices: Positions in the split, by which a clip that two ranks saw counts once.
        gallery: Whether the clip enrols a person whom training never saw.
        groups: Under a name such as ``person`` or ``view``, positions in the list that the data
            module's ``groups`` has under that name.
    """

    frames: Tensor
    labels: Tensor
    indices: Tensor
    gallery: Tensor
    groups: dict[str, Tensor]


class Episode(NamedTuple):
    """``n_way`` classes one after another, each with ``n_shot`` support clips and then queries.

    ``slow`` shows the same windows as ``fast`` in half as many bins, rounded up. It is left out if
    the data module's ``with_slow_stream`` is false.
    """

    fast: Tensor
    slow: Tensor | None
    n_way: int
    n_shot: int


class EpisodeProtocol(NamedTuple):
    """How a split's embeddings are scored. Queries are fewer if a class has too few clips."""

    n_way: int
    shots: tuple[int, ...]
    n_query: int
    episodes: int
