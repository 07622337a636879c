"""Fitted curves: what every estimator predicts and scores with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._typing import Array
from .loss import log1mexp
from .origins import Spread
from .sample import Sample

# No row scores below this. For an exact time it bounds the density of log time, so that the
# floor does not depend on the time unit.
LOG_LIKELIHOOD_FLOOR = -50.0
_CELLS_AT_ONCE = 2**15


class Curves(Protocol):
    """A model's curves from time 0. `times` has shape (1, T), or (rows, T) for times per row."""

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        """Shape (rows, T)."""

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Shape (rows, T)."""

    def smoothed(self) -> "Curves":
        """Curves that give every interval a probability and every time a density."""


def row_slices(n_rows: int, n_times: int, cells: int = _CELLS_AT_ONCE) -> Iterator[slice]:
    """Runs of rows that keep the work arrays small."""
    step = max(1, cells // max(n_times, 1))
    return (slice(start, start + step) for start in range(0, n_rows, step))


@dataclass(frozen=True)
class Conditional:
    """Curves for subjects who are still free of the event at `start`."""

    curves: Curves
    start: float

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        total = self.curves.cumulative_hazard(X, times)
        if self.start > 0:
            total = total - self.curves.cumulative_hazard(X, np.array([[self.start]]))
        total = np.where(times > self.start, np.maximum(total, 0.0), 0.0)
        if len(times) == 1:  # rounding must not make a plateau dip
            order = np.argsort(times[0])
            total[:, order] = np.maximum.accumulate(total[:, order], axis=1)
        return total

    def hazard(self, X: Array, times: Array) -> Array:
        log_hazard = np.minimum(self.curves.log_hazard(X, times), 700.0)
        return np.where(times >= self.start, np.exp(log_hazard), 0.0)

    def density(self, X: Array, times: Array) -> Array:
        return self.hazard(X, times) * self.survival(X, times)

    def survival(self, X: Array, times: Array) -> Array:
        return np.exp(-self.cumulative_hazard(X, times))

    def row_log_likelihood(self, sample: Sample) -> Array:
        """Each row's floored log-likelihood. Before `start`, the hazard there is carried back.

        Unknown origins are uniform in their windows, unless the curves have their own `spread`.
        A rounded time has its cell's probability over its width, which tends to the density.
        """
        if sample.windows is not None:
            spread = getattr(self.curves, "spread", Spread.of)(sample)
            values = spread.combine(self.row_log_likelihood(spread.nodes))[0]
        else:
            parts = row_slices(len(sample.left), 3)
            values = np.concatenate([[], *(self._floored(sample.take(rows)) for rows in parts)])
        return values - sample.log_resolution

    def _floored(self, rows: Sample) -> Array:
        curves, start, point = self.curves.smoothed(), self.start, rows.pointlike
        ends = np.column_stack([rows.entry, rows.left, rows.last_seen])
        gathered = curves.cumulative_hazard(rows.X, np.maximum(ends, start))
        if (ends < start).any():
            first_hazard = Conditional(curves, start).hazard(rows.X, np.array([[start]]))
            gathered = gathered + first_hazard * np.minimum(ends - start, 0.0)
        survived, within = np.maximum(np.diff(gathered), 0.0).T
        with np.errstate(divide="ignore"):
            event = np.where(rows.event, log1mexp(within), 0.0)
        middle, width = ends[point, 1:].mean(axis=1), (rows.right - rows.left)[point]
        log_hazard = curves.log_hazard(rows.X[point], np.maximum(middle, start)[:, None])[:, 0]
        event[point] = log_hazard + np.log(middle)
        value = np.fmax(event - survived, LOG_LIKELIHOOD_FLOOR)
        value[point] += np.log(np.where(width > 0, width, 1.0) / middle)
        return value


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
