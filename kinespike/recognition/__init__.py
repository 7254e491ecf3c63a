"""A trained network put to use: enrol names from a few examples, then recognise them."""

from kinespike.recognition.detection import Detection
from kinespike.recognition.recognizer import Match, Recognizer
from kinespike.recognition.stream import Stream

__all__ = ["Detection", "Match", "Recognizer", "Stream"]
