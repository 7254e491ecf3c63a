"""A trained network put to use: enrol names from a few examples, then recognise them."""

from kinespike.recognition.detection import Detection, Match
from kinespike.recognition.recognizer import Recognizer
from kinespike.recognition.review import Take
from kinespike.recognition.stream import Stream

__all__ = ["Detection", "Match", "Recognizer", "Stream", "Take"]
