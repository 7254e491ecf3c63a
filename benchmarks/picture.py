"""Draws the README's picture: python -m benchmarks.picture docs/picture.png"""

import sys

from datamodules.preprocessing import GaitPreprocessing, GesturePreprocessing
from datamodules.simulator.clips import SimulatedGesture, SimulatedWalk
from kinespike.report.drawing import filmstrips

if __name__ == "__main__":
    gesture = SimulatedGesture(gesture="right_arm_clockwise", person=4).read()
    walk = SimulatedWalk(person=1).read()
    strips = {
        "A simulated arm circle, as ON and OFF events": GesturePreprocessing(
            frame_difference=False
        )(gesture, 8),
        "A simulated walk": GaitPreprocessing(frame_size=(128, 128), lir=False)(walk, 64),
        "The same walk in GaitSpike's polar coordinates": GaitPreprocessing()(walk, 64),
    }
    filmstrips(strips).savefig(sys.argv[1], dpi=130, metadata={"Software": None})
