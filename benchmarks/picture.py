"""Draws the README's picture: python -m benchmarks.picture docs/picture.gif

Two simulated people teach the starter four gestures, and then make them anew, side by side.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from datamodules.events.reader import Packet
from datamodules.events.recording import in_time_order, join
from datamodules.simulator.actions import FOOT, HAND, TAKE, TRUNK, Action, act, in_own_way
from datamodules.simulator.body import LEFT, RIGHT, Person
from datamodules.simulator.camera import Camera, Scene, film
from datamodules.simulator.clothes import Outfit, dress
from datamodules.simulator.sensor import record
from kinespike.live.drawing import drawing
from kinespike.live.lines import Printer, as_text_with_box
from kinespike.live.watching import watch
from kinespike.recognition import Recognizer, Stream

SENSOR, FRAME_US, TAKES_TAUGHT = (256, 128), 60_000, 2
LEFT_EDGES = {4: 0, 1: 128}  # by person
# Who does what, and from when, in seconds.
SCRIPT = [(4, "wave", 0), (1, "kick", 0.6), (4, "bow", 3.8), (1, "cheer", 3.6)]


def action(parts, seconds, repeats):
    """From each moving part's offsets from rest, key pose by key pose."""
    poses = np.zeros((2, 6, 3))
    for part, offsets in parts.items():
        poses[:, part] = offsets
    return Action(poses, np.full(2, seconds), 0, repeats, from_afar=True)


ACTIONS = {
    "wave": action({HAND[RIGHT]: [(0.6, 1.45, 0.1), (0.0, 1.7, 0.1)]}, 0.3, 3),
    "cheer": action(dict.fromkeys(HAND.values(), ((0.3, 1.8, 0), (0.5, 1.1, 0))), 0.35, 2),
    "kick": action({FOOT[LEFT]: [(0.7, 0.5, 0.1), (0.15, 0.1, 0)]}, 0.4, 2),
    "bow": action({TRUNK: [(0.9, 0.2, 0), (1.0, 0.2, 0)]}, 0.5, 1),
}


def recorded(number, name, take):
    rng = np.random.default_rng([number, take, *name.encode()])
    person = Person.numbered(number, 0)
    times, pose = act(in_own_way(ACTIONS[name], TAKE, rng), person, 30, rng)
    body = dress(person, pose, Outfit.drawn(np.random.default_rng(number)))
    camera = Camera(distance=3, height=1.15, offset=0, view=0, focal=150)
    return record(times, film(body, camera, rng, partial(Scene.silhouette, flat_share=0)), rng)


def staged(person, name, start):
    events = recorded(person, name, TAKES_TAUGHT).events
    events["x"] += LEFT_EDGES[person]
    events["t"] += round(1e6 * start)
    return events


if __name__ == "__main__":
    recognizer = Recognizer.starter("gestures")
    for name in ACTIONS:
        takes = [(person, take) for person in LEFT_EDGES for take in range(TAKES_TAUGHT)]
        recognizer.enroll(name, [recorded(person, name, take) for person, take in takes])
    events = in_time_order(join([staged(*line) for line in SCRIPT]))
    with drawing(Path(sys.argv[1]), SENSOR, frame_us=FRAME_US) as drawn:
        displays = [drawn, Printer("picture", as_text_with_box)]
        packets = map(Packet, np.array_split(events, 100))
        watch("picture", Stream(recognizer, SENSOR), packets, displays)
