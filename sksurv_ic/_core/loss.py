"""The censored term."""

import numpy as np

from .._typing import Array


def log1mexp(x: Array) -> Array:
    """log(1 - exp(-x)) for x > 0, with a small absolute error."""
    return np.log(-np.expm1(-x))
