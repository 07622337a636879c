"""Predict and score with fitted curves, conditional on the span of time that the data cover.

If every subject entered late, the data say nothing of the hazard before the first entry, `start`.
If every subject is truncated on the right, they say nothing of how many events come after the last
cutoff, `end`. So an estimator reports the survival given start < T <= end:

    S(t | start < T <= end) = (S(t) - S(end)) / (S(start) - S(end)),

where S is the model's survival function and S(end) counts as 0 if there is no end. Without
truncation, start is 0 and this is S itself. All of it is computed from the cumulative hazard
H = -log S, to stay accurate in the tails.

As in `Curves`, X has shape (n_rows, n_features), `times` has shape (1, n_times) or
(n_rows, n_times), and a curve's values have shape (n_rows, n_times).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from .._data.sample import Sample
from .._likelihood.curves import Curves, View
from .._likelihood.terms import Terms
from .._typing import Array
from .._utils.slices import CELLS_AT_ONCE, in_slices
from .._utils.special import bounded_exp, log1mexp
from .crossings import CumulativeHazard, invert_by_bisection, invert_by_secants

# No row scores below this, so that one impossible row cannot make a mean score infinite. For an
# exact time it bounds the density of log time, so that the floor does not depend on the time unit.
LOG_LIKELIHOOD_FLOOR = -50.0

# The search for a quantile keeps about this many temporary values for each row and level.
_CELLS_PER_QUANTILE = 16

# This stands for an infinite cumulative hazard in a difference, where inf - inf would give NaN.
HUGE_CUMULATIVE_HAZARD = 1e290


@dataclass(frozen=True)
class ConditionalCurves(Curves):
    """The curves of subjects who are free of the event at `start`, and have it by any `end`.

    Attributes
    ----------
    curves : Curves
        The model's curves from time 0.
    start : float
        The time until which the survival is 1.
    end : float
        The time from which the survival is 0, or inf if there is no such condition.
    moved_from : float or None
        If `start` was moved up to a landmark that a user asked for, the model's own start.
    """

    curves: Curves
    start: float
    end: float = np.inf
    moved_from: float | None = None

    @property
    def model_start(self) -> float:
        """The time at which the model's own curves begin."""
        return self.start if self.moved_from is None else self.moved_from

    @property
    def landmark(self) -> float:
        """The time to which `start` was moved, or 0 if it is the model's own."""
        return 0.0 if self.moved_from is None else self.start

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        """Return the conditional cumulative hazard: 0 until `start`, and inf from any `end`."""
        values = self.curves.cumulative_hazard(X, times)
        has_start = self.start > 0
        has_end = self.end < np.inf
        if has_start or has_end:
            at_start = _cumulative_at(self.curves, X, self.start) if has_start else np.zeros(())
            at_start = np.minimum(at_start, HUGE_CUMULATIVE_HAZARD)
            values = conditional_cumulative_hazard(at_start, values, self._cumulative_at_end(X))
        if has_end:
            values = np.where(times < self.end, values, np.inf)
        values = np.maximum(values, 0.0)
        is_by_start = times <= self.start
        if is_by_start.any():
            values = np.where(is_by_start, 0.0, values)
        rows_share_times = len(times) == 1
        return _without_dips(values, times[0]) if rows_share_times else values

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Return the log of the conditional hazard, which is -inf outside [start, end].

        An `end` divides the hazard at t by the chance that a survivor at t has the event by then.
        """
        log_hazard = self.curves.log_hazard(X, times)
        at_end = self._cumulative_at_end(X)
        if at_end is not None:
            at_times = self.curves.cumulative_hazard(X, times)
            log_hazard = log_hazard - _log_chance_between(at_times, at_end)
        return np.where((self.start <= times) & (times <= self.end), log_hazard, -np.inf)

    def _cumulative_at_end(self, X: Array) -> Array | None:
        """Return the model's cumulative hazard at `end` as a column; None if there is no end."""
        return _cumulative_at(self.curves, X, self.end) if self.end < np.inf else None

    def survival(self, X: Array, times: Array) -> Array:
        """Return the conditional survival function."""
        values = self.cumulative_hazard(X, times)
        np.negative(values, out=values)
        return np.exp(values, out=values)

    def hazard(self, X: Array, times: Array) -> Array:
        """Return the conditional hazard, capped just short of overflow."""
        return np.exp(np.minimum(self.log_hazard(X, times), 700.0))

    def density(self, X: Array, times: Array) -> Array:
        """Return the conditional density of the event time."""
        return self.hazard(X, times) * self.survival(X, times)

    def is_estimated_at(self, times: Array) -> Array:
        """Return a mask of the times at which the condition does not fix the survival at 1 or 0."""
        is_before_end = (times < self.end) | (self.end == np.inf)
        return (self.start < times) & is_before_end

    def smoothed(self) -> Curves:
        """Return curves that can score new rows, whenever they enter and whatever their cutoff.

        They are not conditional, since each row is conditioned on its own entry and cutoff. Before
        `start`, where nothing was observed, they have the hazard at `start`.
        """
        smoothed = self.curves.smoothed()
        return _ExtrapolatedToZero(smoothed, self.start) if self.start > 0 else smoothed

    def quantiles(self, X: Array, levels: Array, grid: Array) -> Array:
        """Return the first time at which each row's cumulative hazard reaches each level.

        The level of the quantile q is -log(1 - q). The result has shape (n_rows, n_levels), with
        inf for a level that is never reached. The search is quickest if the curves are smooth
        between the sorted times in `grid`, but it is right for any curves.
        """

        def search_rows(search: Callable[[CumulativeHazard, Array], Array], rows: Array) -> Array:
            """Apply one of the two searches to some rows of X."""
            cumulative_hazard = partial(self._for_rows(rows).cumulative_hazard, rows)
            return search(cumulative_hazard, np.tile(levels, (len(rows), 1)))

        by_secants = partial(search_rows, partial(invert_by_secants, grid))
        by_bisection = partial(search_rows, invert_by_bisection)
        cells_per_row = _CELLS_PER_QUANTILE * len(levels)

        times = in_slices(by_secants, X, cells_per_row)
        has_failed = np.isnan(times).any(axis=1)
        if has_failed.any():
            bisected = in_slices(by_bisection, X[has_failed], cells_per_row)
            times[has_failed] = np.where(np.isnan(times[has_failed]), bisected, times[has_failed])
        return times

    def strata(self, X: Array) -> Array | None:
        """Return each row's stratum, or None. Rows of one stratum are quickest to read together."""
        return X[:, -1] if self.curves._is_stratified else None

    def _for_rows(self, X: Array) -> Self:
        return replace(self, curves=self.curves._for_rows(X))

    def viewed(self, view: View | None) -> Self:
        """Return the curves with any `view` applied to the model's, under the same condition.

        A view turns a model's curves into others, as by following a path of features or by
        averaging over a frailty. With strata, it is applied to each stratum's curves.
        """
        if view is None:
            return self
        return replace(self, curves=self.curves._viewed(view, self.model_start))

    def row_log_likelihood(self, sample: Sample) -> Array:
        """Return each row's log-likelihood under these curves, as `floored` counts it.

        An unknown origin is uniform in its window, unless the curves have a quadrature of their
        own. The result has shape (n_rows,), and is not multiplied by the rows' weights.
        """
        terms = Terms(sample, quadrature=self.curves._origin_quadrature)
        has_earlier_entry = (sample.entry < self.start).any()
        curves = self.smoothed() if has_earlier_entry else self.curves.smoothed()
        # A term takes two cells, one for each end. The terms for entries come after those of the
        # rows and need no second end, so a batch is started there.
        batch_starts = range(0, terms.size, CELLS_AT_ONCE // 2)
        batch_edges = sorted({*batch_starts, len(sample), terms.size})
        with np.errstate(divide="ignore", invalid="ignore"):
            term_values = np.empty(terms.size)
            for first, stop in pairwise(batch_edges):
                batch = slice(first, stop)
                term_values[batch] = log_probability(curves, terms.nodes.take(batch))
            return floored(terms.by_row(term_values), sample)


@dataclass(frozen=True)
class _ExtrapolatedToZero(Curves):
    """Curves whose hazard before `start` is constant, at its value there.

    Attributes
    ----------
    curves : Curves
        The curves that hold from `start` on.
    start : float
        The first entry in the training data.
    """

    curves: Curves
    start: float

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        start = np.array([[self.start]])
        since_start = self.curves.cumulative_hazard(X, np.maximum(times, self.start))
        since_start = since_start - self.curves.cumulative_hazard(X, start)
        hazard_at_start = bounded_exp(self.curves.log_hazard(X, start))
        return since_start + hazard_at_start * np.minimum(times, self.start)

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self.curves.log_hazard(X, np.maximum(times, self.start))


def floored(values: Array, sample: Sample) -> Array:
    """Return the rows' log-likelihoods `values` as the score counts them.

    A value that is below the floor, infinite or NaN becomes the floor. A rounded time then has its
    cell's probability divided by the cell's width, which tends to the density.
    """
    floor = np.full(len(sample), LOG_LIKELIHOOD_FLOOR)
    # An exact time t scores log f(t), and the floor applies to log(t * f(t)). The score of a very
    # narrow interval has the log of its width added, and so its floor has too.
    is_point = sample.pointlike
    width = (sample.right - sample.left)[is_point]
    with np.errstate(divide="ignore"):
        floor[is_point] += np.log(np.where(width > 0, width, 1.0) / sample.right[is_point])
    is_usable = (floor < values) & (values < np.inf)
    return np.where(is_usable, values, floor) - sample.log_resolution


def log_probability(curves: Curves, terms: Sample) -> Array:
    """Return log(S(left) - S(right)) for each row of `terms`, ignoring entries and cutoffs.

    An exact time gives its log density. A very narrow interval, for which the difference would
    cancel, gives the log of the density times the width.
    """
    has_event = terms.event
    if not has_event.any():
        return -curves.cumulative_hazard(terms.X, terms.left[:, None])[:, 0]
    ends = np.column_stack([terms.left, terms.last_seen])
    at_left, at_right = curves.cumulative_hazard(terms.X, ends).T
    # This is the log probability of the outcome given survival to the left end.
    given_survival = np.where(has_event, log1mexp(np.maximum(at_right - at_left, 0.0)), 0.0)

    is_point = terms.pointlike
    left, right = ends[is_point].T
    midpoints = (left + right)[:, None] / 2
    log_width = np.log(np.where(left < right, right - left, 1.0))
    given_survival[is_point] = curves.log_hazard(terms.X[is_point], midpoints)[:, 0] + log_width
    return given_survival - at_left


def conditional_cumulative_hazard(at_start: Array, total: Array, at_end: Array | None) -> Array:
    """Return the cumulative hazard at t given start < T <= end.

    The arguments are the unconditional cumulative hazards at the start, at t and at the end. They
    broadcast against each other. `at_end` is None if there is no end.
    """
    if at_end is None:
        return total - at_start
    log_chance_from_start = _log_chance_between(at_start, at_end)
    return total - at_start + log_chance_from_start - _log_chance_between(total, at_end)


def _cumulative_at(curves: Curves, X: Array, time: float) -> Array:
    """Return each row's cumulative hazard at one time, of shape (n_rows, 1)."""
    return curves.cumulative_hazard(X, np.array([[time]]))


def _log_chance_between(earlier: Array, later: Array) -> Array:
    """Return the log probability that a survivor at one time has the event by a later time.

    The arguments are the cumulative hazards at those times. The result is finite even if they are
    equal or infinite.
    """
    return log1mexp(np.maximum(later - np.minimum(earlier, 1e300), 1e-300))


def _without_dips(values: Array, times: Array) -> Array:
    """Make each row of cumulative hazards nondecreasing in the flat `times`, in place.

    Round-off can make a plateau dip. That is rare, and far quicker to detect than to repair.
    """
    is_sorted = (times[:-1] <= times[1:]).all()
    order = slice(None) if is_sorted else np.argsort(times)
    flattened = values[:, order].ravel()
    is_dip = flattened[1:] < flattened[:-1]
    # The step from the end of one row to the start of the next is no dip.
    is_dip[len(times) - 1 :: max(len(times), 1)] = False
    if is_dip.any():
        values[:, order] = np.maximum.accumulate(values[:, order], axis=1)
    return values
