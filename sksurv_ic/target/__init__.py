"""Building and checking the target ``y``."""

from .builders import IntervalSurv
from .recording import Recording, read_sample
from .rules import read_target
from .sample import Sample

__all__ = ["IntervalSurv", "Recording", "Sample", "read_sample", "read_target"]
