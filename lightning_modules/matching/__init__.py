"""From embeddings to names. Tests, baselines and recognisers all answer through this."""

from lightning_modules.matching.enrolment import Enrolment
from lightning_modules.matching.rules import Matching, NearestMean, WeighedExamples

__all__ = ["Enrolment", "Matching", "NearestMean", "WeighedExamples"]
