"""The gradient of a convolution's currents, which may be stored only where a pool's winner was."""

from typing import NamedTuple

from lightning_modules.spiking.cpu.lanes import (
    Array,
    Lanes,
    full,
    has_bit,
    inlined,
    load_first,
    load_flags,
    prefetch,
    where,
)


class CurrentGradient(NamedTuple):
    """``[B * T, H, W, C]``. With a `Trace`'s flags, it has the size of the pool's output."""

    values: Array
    flags: Array


@inlined
def side_of(gradient: CurrentGradient) -> int:
    return 2 if gradient.flags.size else 1


@inlined
def stored_pixel(
    gradient: CurrentGradient, frame: int, row: int, column: int, channel: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Its shares for the four currents under its pool, row by row, or itself and three zeros."""
    _, height, width, channels = gradient.values.shape
    none = full(0)
    if not 0 <= row < height:
        return none, none, none, none
    at = ((frame * height + row) * width + column) * channels + channel
    values = load_first(gradient.values, at, channels - channel)
    later = at + 4 * width * channels
    prefetch(gradient.values, later)
    if not gradient.flags.size:
        return values, none, none, none
    prefetch(gradient.flags, later)
    flags = load_flags(gradient.flags, at, channels - channel)
    a, b = where(has_bit(flags, 4), values, 0), where(has_bit(flags, 5), values, 0)
    return a, b, where(has_bit(flags, 6), values, 0), where(has_bit(flags, 7), values, 0)
