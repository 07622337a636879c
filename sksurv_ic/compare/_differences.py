"""The difference between two standardised means, with its confidence interval and p-value.

Two means that share their baselines err together, and the delta method gives the standard error of
their difference. That will not do for different strata, or at a time of which the data say nothing.
There each mean's own interval holds more than the delta method knows of, such as the end of
follow-up. So the difference gets its interval from those two intervals, by the method of variance
estimates recovery (MOVER):

    margin of the difference = sqrt(a² + b² - 2 rho a b).

For the lower bound, a is the lower margin of the mean and b the upper margin of the reference; for
the upper bound it is the other way round. rho is the correlation of the two means. A *margin* is
the distance from an estimate to one of its bounds, as in `_means.py`.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._inference.bounds import normal_critical
from .._models.base.interval_estimator import IntervalEstimator
from .._typing import Array
from ._means import StandardizedMean, Standardizer

# A p-value must not depend on the level that the user chose, so it comes from the interval at this.
P_VALUE_LEVEL = 0.95

# This floor on a product of standard errors gives a mean without error the correlation 0.
_MIN_ERROR_PRODUCT = 1e-300


class SmallSampleCorrection(NamedTuple):
    """What few clusters or heavy sampling weights cost the interval of a difference.

    Attributes
    ----------
    factor : float
        The factor by which the standard error is multiplied.
    df : float
        Its degrees of freedom, for Student's t.
    """

    factor: float
    df: float

    def critical_value(self, level: float) -> float:
        """Return the quantile of Student's t for a two-sided interval at this level."""
        return stats.t.ppf((1 + level) / 2, self.df)


def difference_columns(
    standardizer: Standardizer, mean: StandardizedMean, reference: StandardizedMean, level: float
) -> dict[str, Array]:
    """Return the columns of the result that describe `mean` minus `reference`, by their names.

    Both means come from `standardizer`, whose levels must include `level` and `P_VALUE_LEVEL`.
    """
    difference = mean.estimate - reference.estimate
    correction = small_sample_correction(standardizer, mean, reference)
    margins = {
        confidence: difference_margins(
            mean, reference, confidence, correction, clustered=standardizer.clustered
        )
        for confidence in standardizer.levels
    }
    lower_margin, upper_margin = margins[level]

    # The interval may be asymmetric, so each side implies a standard error of its own. The test
    # uses the side that faces zero, and so agrees with the interval.
    error_below, error_above = margins[P_VALUE_LEVEL] / correction.critical_value(P_VALUE_LEVEL)
    error_towards_zero = np.asarray(np.where(difference > 0, error_below, error_above))
    statistic = difference / np.where(error_towards_zero > 0, error_towards_zero, np.nan)
    return {
        "difference": difference,
        "difference_se": (error_below + error_above) / 2,
        "difference_lower": difference - lower_margin,
        "difference_upper": difference + upper_margin,
        "p_value": 2 * stats.t.sf(np.abs(statistic), correction.df),
    }


def difference_margins(
    mean: StandardizedMean,
    reference: StandardizedMean,
    level: float,
    correction: SmallSampleCorrection,
    *,
    clustered: bool,
) -> Array:
    """Return the distances from the difference down and up to its bounds, as (2, n_columns)."""
    if mean.deviations is None or reference.deviations is None:
        return mean.margins[level]  # These are NaN, since the model has no intervals.

    deviations = mean.deviations.minus(reference.deviations)
    difference_error = deviations.standard_error(clustered=clustered)
    delta_margin = correction.critical_value(level) * correction.factor * difference_error

    mean_error = mean.deviations.standard_error(clustered=clustered)
    reference_error = reference.deviations.standard_error(clustered=clustered)
    # The difference is lowest where the mean is lowest and the reference highest.
    opposite_reference_margins = reference.margins[level][::-1]
    mover_margins = _mover_margins(
        np.array([mean.margins[level], opposite_reference_margins]),
        errors=np.array([mean_error, reference_error]),
        difference_error=difference_error,
        level=level,
    )

    # A mean that is compared with itself has the difference 0, even where nothing is seen.
    may_differ = (difference_error > 0) | (mean.estimate != reference.estimate)
    is_unseen = mean.is_unseen | reference.is_unseen
    needs_mover = mean.differs_in_strata(reference) | (may_differ & is_unseen)
    return np.where(needs_mover, mover_margins, delta_margin)


def _mover_margins(
    margins: Array, *, errors: Array, difference_error: Array, level: float
) -> Array:
    """Combine the margins of two means into those of their difference, by the module's formula.

    Parameters
    ----------
    margins : ndarray of shape (2 means, 2 sides, n_columns)
        The margins a and b that bear on each side of the difference.
    errors : ndarray of shape (2 means, n_columns)
        The means' standard errors by the delta method.
    difference_error : ndarray of shape (n_columns,)
        That of their difference. Together with `errors` it gives the correlation.
    level : float
        The confidence level of the margins.

    Returns
    -------
    ndarray of shape (2 sides, n_columns)
        The margins of the difference.
    """
    covariance = ((errors**2).sum(axis=0) - difference_error**2) / 2
    error_product = np.maximum(errors.prod(axis=0), _MIN_ERROR_PRODUCT)
    correlation = np.clip(covariance / error_product, -1.0, 1.0)

    # A positive correlation can cancel only as much of a margin as the delta method accounts for.
    explained_margins = np.minimum(margins, normal_critical(level) * errors[:, None])
    margin_product = np.where(correlation > 0, explained_margins, margins).prod(axis=0)
    squared_margins = (margins**2).sum(axis=0) - 2 * correlation * margin_product
    # On the log scale, a mean whose lower bound is zero has an infinite margin.
    return np.where(np.isinf(margins).any(axis=0), np.inf, np.sqrt(np.maximum(squared_margins, 0)))


def small_sample_correction(
    standardizer: Standardizer, mean: StandardizedMean, reference: StandardizedMean
) -> SmallSampleCorrection:
    """Return the correction of a difference for few clusters or heavy sampling weights.

    It is that of the contrast between the population's average rows under the two values. If those
    have the same features, as between strata, or if the model's coefficients have no correction, it
    is the worst of the corrections for the curves of those average rows.
    """
    model = standardizer.model
    if model._intervals is None or model._leverage is None:
        return SmallSampleCorrection(factor=1.0, df=np.inf)
    assert isinstance(model, IntervalEstimator)

    average_row = np.nan_to_num(mean.rows.X).T @ standardizer.share
    average_reference_row = np.nan_to_num(reference.rows.X).T @ standardizer.share
    contrast = average_row - average_reference_row
    if contrast.any() and model._correction is not None:
        factor, df = model._leverage.of_coefficients(contrast[None])
        return SmallSampleCorrection(factor.item(), df.item())

    corrections = [
        _curve_corrections(model, average_row, mean.rows.stratum),
        _curve_corrections(model, average_reference_row, reference.rows.stratum),
    ]
    factors, dfs = np.hstack(corrections)
    return SmallSampleCorrection(factors.max(), dfs.min())


def _curve_corrections(model: IntervalEstimator, row: Array, stratum: Array | None) -> Array:
    """Return the factor and the degrees of freedom of one coded row's curve, as (2, n_strata).

    The row is put into each stratum that occurs in `stratum`. Without strata there is one column.
    """
    strata = None if stratum is None else np.unique(stratum)
    n_curves = 1 if strata is None else len(strata)
    correction = model._curve_correction(np.tile(row, (n_curves, 1)), strata)
    assert correction is not None
    return np.array([correction.factor, correction.df])
