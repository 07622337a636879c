"""Building and checking the target ``y``."""

from .builders import IntervalSurv

__all__ = ["IntervalSurv"]
