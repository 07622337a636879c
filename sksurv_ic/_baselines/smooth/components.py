"""The Beta densities of one degree, constant·u**j·(1 - u)**(degree - j), at many points.

An exponential for each would be the main cost of a high degree. In runs of consecutive j, each is
a factor of its run times one of its place in the run, so about twice the degree's root will do.
"""

from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ..._typing import Array
from .families import Position

# Densities are floored here, so that ratios of them can be squared without overflow.
LOG_SMALLEST = -230.0
SMALLEST = np.exp(LOG_SMALLEST)
# Times a run's factor, a place's smallest is below that floor, and yet does not underflow.
_LOG_SMALLEST_BY_PLACE = -380.0
# Runs pay from this degree on, and from this product of the degree and the points.
_LOWEST_IN_RUNS, _FEWEST_CELLS_IN_RUNS = 11, 25_000


@lru_cache(maxsize=64)
def log_coefficients(degree: int) -> Array:
    """Each log density is its row times (log u, log(1 - u), 1)."""
    j = np.arange(degree + 1.0)
    log_constant = gammaln(degree + 2) - gammaln(j + 1) - gammaln(degree - j + 1)
    return np.column_stack([j, degree - j, log_constant])


class _Runs(NamedTuple):
    """`members` (runs, places) are the j. The last run overlaps, so that no power is negative."""

    members: Array
    constants: Array
    by_run: Array
    by_place: Array


@lru_cache(maxsize=64)
def _runs(degree: int) -> _Runs:
    places = np.arange(isqrt(degree + 1))
    last = degree - places[-1]
    starts = np.minimum(np.arange(0, degree + 1, len(places)), last)
    members = starts[:, None] + places
    logs = log_coefficients(degree)[members, 2]
    largest = logs.max(axis=1)
    by_run = np.column_stack([starts, last - starts, largest])
    by_place = np.column_stack([places, places[::-1], np.zeros(len(places))])
    return _Runs(members, np.exp(logs - largest[:, None]), by_run, by_place)


class Components:
    """At the values of u that a position holds."""

    def __init__(self, at: Position, degree: int) -> None:
        self._degree, n_points = degree, len(at.log_cdf)
        self._logs = np.stack([at.log_cdf, at.log_survival, np.ones(n_points)])
        self._in_runs = degree >= _LOWEST_IN_RUNS and degree * n_points >= _FEWEST_CELLS_IN_RUNS

    def densities(self) -> Array:
        """With a row per component."""
        if not self._in_runs:
            return self._powers(log_coefficients(self._degree), LOG_SMALLEST)
        runs, (by_run, by_place) = _runs(self._degree), self._factors()
        densities = np.empty((self._degree + 1, by_run.shape[1]))
        for members, constants, factor in zip(runs.members, runs.constants, by_run, strict=True):
            own = np.multiply(by_place, factor, out=densities[members[0] : members[-1] + 1])
            own *= constants[:, None]
            np.maximum(own, SMALLEST, out=own)
        return densities

    def sums(self, weights: Array) -> Array:
        """`weights @ densities()`, for several rows of weights."""
        if not self._in_runs:
            return weights @ self.densities()
        runs, (by_run, by_place) = _runs(self._degree), self._factors()
        shared = (weights / np.bincount(runs.members.ravel()))[:, runs.members] * runs.constants
        sums = np.einsum("wrn,rn->wn", shared @ by_place, by_run)
        return sums + SMALLEST * weights.sum(axis=1, keepdims=True)

    def _factors(self) -> tuple[Array, Array]:
        runs = _runs(self._degree)
        by_place = self._powers(runs.by_place, _LOG_SMALLEST_BY_PLACE)
        return self._powers(runs.by_run, LOG_SMALLEST), by_place

    def _powers(self, coefficients: Array, log_floor: float) -> Array:
        logs = coefficients @ self._logs
        return np.exp(np.maximum(logs, log_floor, out=logs), out=logs)
