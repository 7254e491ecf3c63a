"""Stick figures as events, quick to make, and with every event's person and time known."""

import numpy as np

from datamodules.events.recording import Recording, make_events

SENSOR = (128, 128)
SECOND = 1_000_000
# Each arm's angle from hanging down, in degrees, as the gesture goes on.
GESTURES = {
    "right": ([0, 160, 0], [0]),
    "left": ([0], [0, 160, 0]),
    "both": ([0, 100, 0], [0, 100, 0]),
    "turns": ([0, 90, 0, 0, 0], [0, 0, 0, 90, 0]),
    "hold": ([0, 150, 150, 150, 150, 0], [0]),
}


def _events(limbs, seconds, start, seed):
    """``limbs(time)`` gives segments' ends. Their points fire as often as they move across."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, seconds, round(9000 * seconds)))
    parts = []
    for (a, b), (c, d) in zip(limbs(t), limbs(t + 0.01), strict=True):
        along = rng.random(len(t))
        now, soon = a + along * (b - a), c + along * (d - c)
        across = ((soon - now) * np.conj(b - a)).imag
        side = rng.choice([-1, 1], len(t))
        points = now + side * 1.5j * (b - a) / abs(b - a) + rng.normal(0, 0.3, len(t))
        fires = rng.uniform(0, 25, len(t)) < abs(across)
        fires &= (np.minimum(points.real, points.imag) >= 0) & (points.real < SENSOR[0])
        times = SECOND * (start + t)
        parts.append(make_events(times, points.real, points.imag, side * across > 0)[fires])
    return merged(*parts)


def gesture(name, x=64, start=0.0, seconds=1.5, seed=0):
    """The body is 80 pixels tall, and sways a little."""

    def limbs(t):
        middle = x + 0.6 * np.sin(14 * t)
        sides = [(middle + side * 5 + 36j, middle + side * 5 + 116j) for side in (1, -1)]
        arms = []
        for side, keys in zip((1, -1), GESTURES[name], strict=True):
            angle = np.radians(np.interp(t, np.linspace(0, seconds, len(keys)), keys))
            shoulder = middle + side * 7 + 48j
            arms.append((shoulder, shoulder + 28 * (side * np.sin(angle) + 1j * np.cos(angle))))
        return sides + arms

    return _events(limbs, seconds, start, seed)


def walk(speed, height=80, start=0.0, seed=0):
    """From one edge of the picture to the other, at this many pixels a second."""

    def limbs(t):
        hip = 64 - np.sign(speed) * 74 + speed * t + (112 - height / 2) * 1j
        trunk = [(hip + side, hip + side - height / 2 * 1j) for side in (-4, 4)]
        swings = (side * 0.4 * np.sin(6 * t) for side in (-1, 1))
        return trunk + [(hip, hip + height / 2 * (np.sin(a) + 1j * np.cos(a))) for a in swings]

    return _events(limbs, 148 / abs(speed), start, seed)


def merged(*parts):
    events = np.concatenate(parts)
    return events[np.argsort(events["t"], kind="stable")]


def whose(*parts):
    """For each of the merged events, the number of its part."""
    order = np.argsort(np.concatenate(parts)["t"], kind="stable")
    return np.repeat(np.arange(len(parts)), [len(part) for part in parts])[order]


def clip(*parts):
    events = merged(*parts)
    return Recording(events, SENSOR, int(events["t"][-1]) + 1)
