"""Invert a cumulative hazard."""

from collections.abc import Callable

import numpy as np

from .._typing import Array


def first_time_at(cumulative_hazard: Callable[[Array], Array], level: Array) -> Array:
    """The earliest times at which a non-decreasing function reaches `level`; inf if it never does.

    Positive floats sort as their bit patterns do, so bisecting those needs no bracket and lands
    exactly on the jump of a step function.
    """
    latest = np.full(level.shape, 1e300)
    low, high = np.full(level.shape, -1), latest.view(np.int64)
    while (high - low > 1).any():
        middle = high - (high - low) // 2
        reached = cumulative_hazard(middle.view(float)) >= level
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    times = high.view(float)
    return np.where(times < latest, times, np.inf)
