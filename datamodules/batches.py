"""What the data modules hand to the Lightning modules. Frames are ``[B, T, C, H, W]``."""

from typing import NamedTuple

from torch import Tensor

CONDITIONS = ("nm", "bg", "cl")  # normal, with a bag, in a coat
NONE = -1


class Clips(NamedTuple):
    """Recordings and what is known of each; `NONE` where nothing is.

    Attributes:
        labels: Positions in the data module's ``classes``.
        indices: Positions in the split, by which a clip that two ranks saw counts once.
        conditions: Positions in `CONDITIONS`.
        views: The angle between the walk and the camera, in degrees.
        gallery: Whether the clip enrols a person whom training never saw.
    """

    frames: Tensor
    labels: Tensor
    indices: Tensor
    conditions: Tensor
    views: Tensor
    gallery: Tensor


class Episode(NamedTuple):
    """``n_way`` classes one after another, each with ``n_shot`` support clips and then queries.

    ``slow`` shows the same windows as ``fast`` in half as many bins, rounded up. It is left out for
    a model whose ``reads_slow_stream`` is false.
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
