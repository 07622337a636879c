"""Building and checking the target ``y``."""

from .builders import IntervalSurv
from .rules import read_target
from .sample import Sample

__all__ = ["IntervalSurv", "Sample", "read_target"]
