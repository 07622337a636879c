"""The ratio of two standardised means, with its confidence interval.

The log of a ratio is the difference of two logs. So both means are put on the log scale, where

    deviations of log(mean) = deviations of the mean / mean,

and where each bound is the log of the mean's own. Their difference then gets its interval as in
`_differences.py`, with the same allowance for strata, few clusters and the end of follow-up.
"""

import numpy as np

from .._typing import Array
from ._differences import difference_margins, small_sample_correction
from ._means import StandardizedMean, Standardizer

# A mean below this share of its highest value is round-off, as is one minus a survival of 1.
_ROUND_OFF = 1e-14


def ratio_columns(
    name: str,
    standardizer: Standardizer,
    mean: StandardizedMean,
    reference: StandardizedMean,
    level: float,
) -> dict[str, Array]:
    """Return the columns `name`, `name`_lower and `name`_upper, for `mean` over `reference`.

    A ratio of two zeros is NaN, as are its bounds.
    """
    least = _ROUND_OFF * standardizer.quantity.highest
    numerator = _estimate_and_bounds(mean, level, least)
    denominator = _estimate_and_bounds(reference, level, least)
    is_positive = (numerator[0] > 0) & (denominator[0] > 0)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = numerator[0] / denominator[0]
        log_margins = difference_margins(
            _on_log_scale(mean, numerator, level),
            _on_log_scale(reference, denominator, level),
            level,
            small_sample_correction(standardizer, mean, reference),
            clustered=standardizer.clustered,
        )
        bounds = ratio * np.exp([[-1], [1]] * log_margins)
        # A mean of zero has no log. The ratios of the two means' opposite bounds serve instead.
        outer_bounds = numerator[[1, 2]] / denominator[[2, 1]]
    chosen_bounds = np.where(is_positive, bounds, outer_bounds)
    lower, upper = np.where(np.isnan(ratio), np.nan, chosen_bounds)
    return {name: ratio, f"{name}_lower": lower, f"{name}_upper": upper}


def as_risk(survival: StandardizedMean) -> StandardizedMean:
    """Return one minus a mean survival: the mean chance of having had the event."""
    # The deviations keep their sign, which cancels in the covariance of two risks.
    swapped_margins = {level: margins[::-1] for level, margins in survival.margins.items()}
    return survival._replace(estimate=1 - survival.estimate, margins=swapped_margins)


def _estimate_and_bounds(mean: StandardizedMean, level: float, least: float) -> Array:
    """Return the estimate, its lower bound and its upper bound. Values below `least` become 0."""
    lower_margin, upper_margin = mean.margins[level]
    values = np.array([mean.estimate, mean.estimate - lower_margin, mean.estimate + upper_margin])
    return np.where(values < least, 0.0, values)


def _on_log_scale(mean: StandardizedMean, values: Array, level: float) -> StandardizedMean:
    """Return the log of a mean, given the result of `_estimate_and_bounds` as `values`."""
    estimate, lower, upper = np.log(values)
    return mean._replace(
        estimate=estimate,
        deviations=mean.deviations and mean.deviations.times(1 / values[0]),
        margins={level: np.array([estimate - lower, upper - estimate])},
    )
