"""The standardised mean of a quantity, and its confidence interval.

With the rows x_i of a population, in which one feature has been set to a value, the mean is

    mean = sum_i share_i * quantity(x_i).

The rows count as fixed, so all its error comes from the fitted model. That is held in two forms.

*Deviations* are the delta method's account of the error, as in `_inference/intervals.py`. They also
give the covariance of two means, which their difference needs.

*Margins* are the distances from the estimate down to its lower bound and up to its upper bound, in
an array of shape (2, n_columns). A column is one value of the quantity, such as the survival at one
time. The margins start from the model's own intervals for the single rows.
Those allow for more than the delta method knows of, such as the end of follow-up or few clusters.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._curves.restricted_mean import RestrictedMean
from .._inference.bounds import normal_critical
from .._inference.intervals import CurveIntervals, DeltaMethodPerturbations
from .._models.base.estimator import SurvivalEstimator
from .._models.base.interval_estimator import IntervalEstimator
from .._models.base.prediction_rows import CodedRows
from .._typing import Array, Features
from .._utils.groups import number_rows
from .._utils.slices import in_slices
from ._common_span import curves_by_stratum
from ._quantities import Evaluator, Quantity, RestrictedMeanTime, Survival

# The number of times at which a curve's bounds are read, to bound the area under it. It is small
# because the bounds at each time may take some refits.
_N_QUADRATURE_TIMES = 4


class Deviations(NamedTuple):
    """The error of a mean, as a linear function of independent standard normal variables.

    Each array has the shape (n_columns, k), and holds the slopes in k such variables.

    Attributes
    ----------
    shared : ndarray
        The slopes in the variables that move the coefficients, which all strata share. It is a
        scalar zero if there are none.
    by_baseline : dict of int to ndarray
        The slopes in the variables that move one stratum's baseline alone. The key is the `id` of
        that stratum's `CurveIntervals`.
    """

    shared: Array
    by_baseline: dict[int, Array]

    def minus(self, other: Deviations) -> Deviations:
        """Return the deviations of the difference between this mean and another."""
        by_baseline = {
            key: np.subtract(self.by_baseline.get(key, 0.0), other.by_baseline.get(key, 0.0))
            for key in self.by_baseline.keys() | other.by_baseline.keys()
        }
        return Deviations(self.shared - other.shared, by_baseline)

    def times(self, factor: Array) -> Deviations:
        """Return the deviations of the mean with each column multiplied by its `factor`."""
        by_baseline = {key: factor[:, None] * slopes for key, slopes in self.by_baseline.items()}
        return Deviations(factor[:, None] * self.shared, by_baseline)

    def standard_error(self, *, clustered: bool) -> Array:
        """Return the standard error of each column.

        With clusters, we assume that the errors of the strata's baselines are perfectly correlated,
        which is conservative. Their standard errors then add up, rather than their variances.
        """
        baseline_errors = [np.linalg.norm(slopes, axis=1) for slopes in self.by_baseline.values()]
        from_baselines = np.linalg.norm(baseline_errors, ord=1 if clustered else 2, axis=0)
        from_coefficients = np.linalg.norm(np.atleast_2d(self.shared), axis=1)
        return np.hypot(from_baselines, from_coefficients)


class StandardizedMean(NamedTuple):
    """The mean of a quantity over the population, under one value of the feature.

    Attributes
    ----------
    estimate : ndarray of shape (n_columns,)
        The mean.
    rows : CodedRows
        The population's coded features and strata under this value.
    deviations : Deviations or None
        The error by the delta method, or None if the model has no intervals.
    margins : dict of float to ndarray of shape (2, n_columns)
        The margins at each confidence level. They are NaN if the model has no intervals.
    is_unseen : ndarray of shape (n_columns,)
        A mask of the columns at whose times the data say nothing of the curves.
    """

    estimate: Array
    rows: CodedRows
    deviations: Deviations | None
    margins: dict[float, Array]
    is_unseen: Array

    def unknown_at(self, is_unknown: Array, highest: float) -> StandardizedMean:
        """Return the mean with intervals from 0 to `highest` in the columns of a mask.

        Margins that are NaN stay so.
        """
        widest_margins = np.array([self.estimate, highest - self.estimate])
        margins_by_level = {
            level: np.where(is_unknown & ~np.isnan(margins), widest_margins, margins)
            for level, margins in self.margins.items()
        }
        return self._replace(margins=margins_by_level, is_unseen=self.is_unseen | is_unknown)

    def differs_in_strata(self, other: StandardizedMean) -> bool:
        """Return whether some subject is in another stratum here than in the other mean."""
        if self.rows.stratum is None:
            return False
        return bool(np.any(self.rows.stratum != other.rows.stratum))


@dataclass(frozen=True)
class Standardizer:
    """Computes one quantity's mean over one population, under any value of the feature.

    Attributes
    ----------
    model : SurvivalEstimator
        The fitted estimator, without any pipeline or search around it.
    share : ndarray of shape (n_subjects,)
        Each subject's weight in the mean.
    quantity : Quantity
        What is averaged.
    levels : set of float
        The confidence levels at which margins are needed.
    perturbations : dict of int to DeltaMethodPerturbations
        Each stratum's perturbed curves, by the `id` of its intervals, stored as they are first
        needed. All values must use the same ones, or their deviations could not be subtracted.
    """

    model: SurvivalEstimator
    share: Array
    quantity: Quantity
    levels: set[float]
    perturbations: dict[int, DeltaMethodPerturbations] = field(default_factory=dict, init=False)

    @property
    def clustered(self) -> bool:
        """Whether the model's variance is cluster-robust."""
        leverage = self.model._leverage
        return leverage is not None and bool(leverage.clustered)

    def mean(self, X: Features) -> StandardizedMean:
        """Return the mean over X, which has a row for each subject, with the feature set."""
        model = self.model
        evaluator = self.quantity.evaluator(model)
        rows = model._read_rows(X)
        Z, share = self._distinct_rows(rows)
        estimate = share @ in_slices(partial(evaluator.exact, model._curves), Z)

        intervals = model._intervals
        if intervals is None:
            no_margins = np.full((2, len(estimate)), np.nan)
            return StandardizedMean(
                estimate,
                rows,
                deviations=None,
                margins=dict.fromkeys(self.levels, no_margins),
                is_unseen=np.zeros(len(estimate), dtype=bool),
            )

        deviations, mean_row_error = self._delta_method(intervals, evaluator, Z, share)
        error_of_mean = deviations.standard_error(clustered=self.clustered)
        margins = {}
        for level in self.levels:
            margins[level] = _narrow_for_averaging(
                self._mean_row_margins(X, estimate, level),
                mean_row_error=mean_row_error,
                error_of_mean=error_of_mean,
                level=level,
            )

        stratum_intervals = [part for _, part, _, _ in intervals.groups(model._curves, Z)]
        times = model._read_times(evaluator.times)
        is_unseen = np.any([part.unseen(times) for part in stratum_intervals], axis=0)
        last_visit = max(part.last_visit for part in stratum_intervals)
        if isinstance(self.quantity, RestrictedMeanTime) and last_visit < self.quantity.horizon:
            # The survival could drop to zero right after the last visit. So the lower bound is that
            # of the area up to then.
            seen_area = self._for_quantity(RestrictedMeanTime(last_visit)).mean(X)
            for level in self.levels:
                lower_bound = seen_area.estimate - seen_area.margins[level][0]
                margins[level][0] = estimate - lower_bound
        return StandardizedMean(estimate, rows, deviations, margins, is_unseen)

    def widen_to_curve_margins(self, area: StandardizedMean, X: Features) -> StandardizedMean:
        """Return a stratified model's restricted mean, with margins no less than its curve implies.

        Over a span as short as the gap between two visits, an area is as uncertain as the curve at
        one time, and the delta method says too little. So the curve's own margins are integrated
        over time, and reduced by the share that the delta method says cancels between times.

        `area` is the result of `mean` for the rows X.
        """
        if area.deviations is None:
            return area
        assert area.rows.stratum is not None
        horizon = self.quantity.evaluator(self.model).times[0]
        stratum_curves = curves_by_stratum(self.model)
        start = min(stratum_curves[number].start for number in np.unique(area.rows.stratum))
        edges = np.array([min(start, horizon), horizon])
        quadrature = RestrictedMean.between(edges, _N_QUADRATURE_TIMES)
        curve = self._for_quantity(Survival(quadrature.times)).mean(X)
        assert curve.deviations is not None

        # The integral of the curve's standard error is what the area's would be if nothing
        # cancelled between times.
        curve_error = curve.deviations.standard_error(clustered=self.clustered)
        integrated_error = curve_error @ quadrature.weights
        area_error = area.deviations.standard_error(clustered=self.clustered).item()
        uncancelled_share = area_error / integrated_error if integrated_error > area_error else 1.0

        margins = {}
        for level, area_margins in area.margins.items():
            implied_margins = uncancelled_share * curve.margins[level] @ quadrature.weights[:, None]
            margins[level] = np.maximum(area_margins, implied_margins)
        return area._replace(margins=margins)

    def _for_quantity(self, quantity: Quantity) -> Standardizer:
        """Return a standardizer of another quantity. It starts without perturbations."""
        return replace(self, quantity=quantity)

    def _distinct_rows(self, rows: CodedRows) -> tuple[Array, Array]:
        """Return the distinct rows as the curves take them, and the total share of each."""
        Z = self.model._as_curves_take(rows.X, rows.stratum)
        # Any stratum is in the last column. Reversing the columns sorts the rows by it first.
        first_occurrences, distinct_row_numbers = number_rows(Z[:, ::-1])
        return Z[first_occurrences], np.bincount(distinct_row_numbers, self.share)

    def _delta_method(
        self, intervals: CurveIntervals, evaluator: Evaluator, Z: Array, share: Array
    ) -> tuple[Deviations, Array]:
        """Return the deviations of the mean, and the mean of the single rows' standard errors.

        Z holds the rows as the curves take them, and `share` their weights in the mean.
        """
        shared = np.zeros(())
        by_baseline = {}
        mean_row_error = np.zeros(())
        for rows, stratum_intervals, curves, stratum_Z in intervals.groups(self.model._curves, Z):
            key = id(stratum_intervals)
            if key not in self.perturbations:
                times = evaluator.approximation_times
                self.perturbations[key] = stratum_intervals.perturbations_for_means(curves, times)
            perturbations = self.perturbations[key]
            slopes, row_errors = perturbations.errors(
                curves, evaluator.approximate, stratum_Z, share[rows]
            )
            n_shared = perturbations.n_shared
            if n_shared:
                shared = shared + slopes[:, :n_shared]
            by_baseline[key] = slopes[:, n_shared:]
            mean_row_error = mean_row_error + share[rows] @ row_errors
        return Deviations(shared, by_baseline), mean_row_error

    def _mean_row_margins(self, X: Features, estimate: Array, level: float) -> Array:
        """Return the distances from the estimate to the means of the single rows' bounds."""
        assert isinstance(self.model, IntervalEstimator)
        mean_bounds = self.share @ self.quantity.row_bounds(self.model, X, level)
        return np.abs(mean_bounds - estimate)


def _narrow_for_averaging(
    mean_row_margins: Array, *, mean_row_error: Array, error_of_mean: Array, level: float
) -> Array:
    """Turn the mean of the rows' margins into margins for their mean.

    The two would be equal if the rows' errors were perfectly correlated. But they partly cancel,
    so that the standard error of the mean is below the mean of the standard errors. The margins
    can be multiplied by error_of_mean / mean_row_error, or lessened by the normal critical value
    times (mean_row_error - error_of_mean). For plain Wald intervals both give the exact answer.
    For others this is an approximation, and the wider result is taken so that whatever else widens
    the rows' intervals is kept.
    """
    ratio = np.divide(
        error_of_mean,
        mean_row_error,
        out=np.ones_like(mean_row_error),
        where=mean_row_error > error_of_mean,
    )
    cancelled_margin = normal_critical(level) * mean_row_error * (1 - ratio)
    return np.maximum(mean_row_margins * ratio, mean_row_margins - cancelled_margin)
