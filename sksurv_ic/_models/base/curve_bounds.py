"""Confidence bounds on everything that a model predicts for new rows.

A fit's `CurveIntervals` knows the sampling error of its curves. `CurveBounds` turns that into
bounds on survival curves, hazards, quantiles and restricted means. It computes them once for each
distinct row, and widens them where few clusters or heavy weights call for Student's t.

For rows that have reached a start of their own, the start of the curves is moved up to that time,
as under late entry. The fit's intervals then describe the error of H(t) - H(start), which allows
for the covariance of the two. Rows that share their start and their times are bounded together.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._curves.conditional import ConditionalCurves
from ..._curves.grids import bracketing_times, inversion_times, jump_times
from ..._curves.landmarks import at_landmark
from ..._curves.restricted_mean import AreaRules
from ..._curves.strata import by_stratum
from ..._inference.bounds import normal_critical, widened
from ..._inference.derived_bounds import (
    hazard_bounds,
    last_assured_times,
    mean_bounds,
    quantile_bounds,
    quantile_bounds_at_jumps,
)
from ..._inference.intervals import CurveIntervals
from ..._inference.leverage import Correction
from ..._typing import Array
from ..._utils.groups import number_rows
from ..._utils.slices import in_slices
from ...target.round_off import snap
from .prediction_rows import CodedRows, PredictionRows
from .predictions import quantiles

# The lower and the upper bounds, of equal shapes.
type Bounds = tuple[Array, Array]
# A method of `CurveBounds` for rows without starts, and a flat array of times or the like.
type BoundsMethod = Callable[[CurveBounds, PredictionRows, Array], Bounds]

# The bounds at each jump of a step curve take some refits, and rows with different features need
# different jumps. So with features, a quantile's bounds are exact only up to this many jumps.
_MAX_EXACT_JUMPS = 700
# With more, the bounds are interpolated between about this many of them.
_SEARCHED_JUMPS = 64


@dataclass(frozen=True)
class CurveBounds:
    """Makes the bounds of one fitted model at one confidence level.

    Attributes
    ----------
    curves : ConditionalCurves
        The fitted curves.
    intervals : CurveIntervals
        Their sampling error.
    training_times : ndarray
        The sorted times that the fit saw.
    correction : callable
        Gives the small-sample correction for coded features and strata, or None if none is needed.
    level : float
        The confidence level.
    """

    curves: ConditionalCurves
    intervals: CurveIntervals
    training_times: Array
    correction: Callable[[Array, Array | None], Correction | None]
    level: float

    def critical_values(self, coded: CodedRows) -> Array:
        """Return the number of standard errors by which each row's bounds lie from its estimate."""
        normal = normal_critical(self.level)
        correction = self.correction(*coded)
        if correction is None:
            return np.full(len(coded.X), normal)
        return normal * correction.critical_value_ratio(self.level, 1)

    def widened(
        self, coded: CodedRows, estimate: Array, bounds: Bounds, n_joint: int = 1
    ) -> Bounds:
        """Apply the small-sample correction to bounds on probabilities.

        `n_joint` is the number of times at which the bounds are to hold together.
        """
        correction = self.correction(*coded)
        if correction is None:
            return bounds
        return widened(estimate, bounds, correction.critical_value_ratio(self.level, n_joint))

    def _by_start(self, method: BoundsMethod, rows: PredictionRows, times: Array) -> Bounds:
        """Apply the method to each set of rows with the same start and times, from that start."""

        def from_start(chosen: PredictionRows, start: float, flat_times: Array) -> Array:
            """Return the bounds of such a set, of shape (rows, 2, times)."""
            moved = replace(self, curves=at_landmark(self.curves, start))
            moved_rows = chosen._replace(curves=at_landmark(chosen.curves, start))
            return np.stack(method(moved, moved_rows, flat_times), axis=1)

        bounds = rows.by_start(from_start, times)
        return bounds[:, 0], bounds[:, 1]

    def survival(self, rows: PredictionRows, times: Array, *, band: bool) -> Bounds:
        """Return bounds on the survival curves, of shape (rows, times)."""
        return self._by_start(partial(CurveBounds._distinct_survival, band=band), rows, times)

    def _distinct_survival(self, rows: PredictionRows, times: Array, *, band: bool) -> Bounds:
        """Return the same for rows without starts, at flat times."""
        return _for_distinct_rows(rows, lambda index: self._survival(rows.take(index), times, band))

    def _survival(self, rows: PredictionRows, times: Array, band: bool) -> Bounds:
        """Return the same for a few rows, without looking for equal ones."""
        if not times.size:
            return np.zeros((len(rows.Z), 0)), np.zeros((len(rows.Z), 0))
        intervals = self.intervals.for_view(rows.view, self.curves) if rows.view else self.intervals
        bounds = intervals.bounds(rows.curves, rows.Z, times, self.level, band)
        correction = self.correction(*rows.coded)
        if correction is None:
            return bounds
        estimate = rows.curves.survival(rows.Z, times[None])
        return widened(
            estimate, bounds, correction.critical_value_ratio(self.level, len(times) if band else 1)
        )

    def hazard(self, rows: PredictionRows, times: Array) -> Bounds:
        """Return pointwise bounds on the hazard, of shape (rows, times)."""
        return self._by_start(CurveBounds._hazard, rows, times)

    def _hazard(self, rows: PredictionRows, times: Array) -> Bounds:
        """Return the same for rows without starts, at flat times."""

        def bounds_of(index: Array) -> Bounds:
            chosen = rows.take(index)
            critical = self.critical_values(chosen.coded)
            return hazard_bounds(self.intervals, chosen.curves, chosen.Z, times, critical)

        return _for_distinct_rows(rows, bounds_of)

    def quantiles(
        self,
        rows: PredictionRows,
        shares: Array,
        *,
        has_steps: bool,
        is_flat: bool,
        has_features: bool,
    ) -> Bounds:
        """Return the times at which the bounds on each curve reach these shares.

        The result has the shape (rows, shares). A curve that `is_flat` between its drops has bounds
        that change only at the training times.
        """
        method = partial(
            CurveBounds._quantiles, has_steps=has_steps, is_flat=is_flat, has_features=has_features
        )
        return self._by_start(method, rows, shares)

    def _quantiles(
        self,
        rows: PredictionRows,
        shares: Array,
        *,
        has_steps: bool,
        is_flat: bool,
        has_features: bool,
    ) -> Bounds:
        """Return the same for rows without starts."""
        estimate = quantiles(rows, shares, bracketing_times(self.training_times, has_steps))
        start = self.curves.start
        grid = inversion_times(self.training_times, start, has_steps)
        jumps = jump_times(self.training_times, start)
        is_costly = has_features and len(jumps) > _MAX_EXACT_JUMPS
        stride = len(jumps) // _SEARCHED_JUMPS if is_costly else 1

        def survival_bounds(chosen: PredictionRows, index: Array | slice, times: Array) -> Bounds:
            return self._survival(chosen.take(index), times, band=False)

        def bounds_of(index: Array) -> Bounds:
            bounds_at = partial(survival_bounds, rows.take(index))
            if is_flat:
                return quantile_bounds_at_jumps(bounds_at, jumps, shares, len(index), stride)
            return quantile_bounds(
                bounds_at, grid, start, shares, estimate[index], origin=self.curves.landmark
            )

        bounds = _for_distinct_rows(rows, bounds_of, sort_by=estimate)
        lower, upper = snap(np.array(bounds), self.training_times)
        # A curve that is conditional on an event by a cutoff has no quantile after that time.
        ends = by_stratum(lambda curves, Z: np.full((len(Z), 1), curves.end), self.curves, rows.Z)
        upper = np.minimum(upper, ends)
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    def restricted_means(self, rows: PredictionRows, horizons: Array, rules: AreaRules) -> Bounds:
        """Return bounds on the restricted means, of shape (rows, horizons)."""
        return self._by_start(partial(CurveBounds._restricted_means, rules=rules), rows, horizons)

    def _restricted_means(self, rows: PredictionRows, horizons: Array, rules: AreaRules) -> Bounds:
        """Return the same for rows without starts, at flat horizons."""
        bounds = np.empty((2, len(rows.Z), len(horizons)))
        for column, horizon in enumerate(horizons):
            is_certain = horizon <= self.curves.landmark
            bounds[..., column] = horizon if is_certain else self._mean(rows, horizon, rules)
        return bounds[0], bounds[1]

    def _mean(self, rows: PredictionRows, horizon: float, rules: AreaRules) -> Array:
        """Return the lower and upper bounds on each row's restricted mean, of shape (2, rows).

        The lower bound stops rising once the curve may have reached zero, so that it never falls
        as the horizon grows.
        """
        X, stratum = rows.coded
        first, number = number_rows(X) if stratum is None else number_rows(stratum, X)
        distinct = rows.take(first)
        bounds = self._area(distinct, horizon, rules)

        critical = self.critical_values(distinct.coded)
        assured = last_assured_times(
            self.intervals, self.curves, distinct.Z, self.training_times, critical, horizon
        )
        for time in np.unique(assured[assured < horizon]):
            stops_here = assured == time
            if time <= self.curves.landmark:
                bounds[0, stops_here] = 0.0
            else:
                bounds[0, stops_here] = self._area(distinct.take(stops_here), time, rules)[0]
        return np.maximum(bounds[:, number], min(self.curves.start, horizon))

    def _area(self, rows: PredictionRows, horizon: float, rules: AreaRules) -> Array:
        """Return bounds on the area up to the horizon, of shape (2, rows)."""
        landmark = self.curves.landmark
        length = horizon - landmark
        accurate, quick = rules.up_to(horizon, landmark)
        shares = mean_bounds(self.intervals, self.curves, rows.Z, accurate, quick, self.level)
        correction = self.correction(*rows.coded)
        if correction is not None:
            estimate = np.clip((accurate(self.curves, rows.Z) - landmark) / length, 0.0, 1.0)
            shares = widened(estimate, shares, correction.critical_value_ratio(self.level, 1))
        return landmark + length * np.array(shares)[..., 0]


def _for_distinct_rows(
    rows: PredictionRows, bounds_of: Callable[[Array], Bounds], sort_by: Array | None = None
) -> Bounds:
    """Call `bounds_of` on the positions of the distinct rows, a slice of them at a time.

    The rows come in order of their strata and then of `sort_by`, which keeps each slice alike.
    """
    keys = [key for key in (rows.curves.strata(rows.Z), sort_by, rows.Z) if key is not None]
    first, number = number_rows(*keys)
    stacked = in_slices(lambda index: np.stack(bounds_of(index), axis=1), first[: len(number)])
    return stacked[number, 0], stacked[number, 1]
