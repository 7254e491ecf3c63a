"""A trained network put to use: enrol names from a few examples, then recognise them."""

from kinespike.recognition.recognizer import Match, Recognizer
from kinespike.recognition.stream import Detection, Stream

__all__ = ["Detection", "Match", "Recognizer", "Stream"]
