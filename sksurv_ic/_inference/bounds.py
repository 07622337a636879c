"""Confidence bounds on a survival curve, given its estimate and its sampling error.

The error comes as *deviations*: an array D of shape (rows, times, k), such that the error of an
estimate is about D[row, time] @ z for z ~ N(0, I_k). The norm of D over its last axis is the
standard error. The *margin* is that times a critical value: the normal quantile for a pointwise
interval, or the quantile of the largest standardised error over the times for a band.

Wald's bounds, the estimate plus or minus the margin, can leave [0, 1]. Two others are used instead.

- Wilson's bounds treat the survival S as a proportion among n subjects, where n is the sample size
  that would give it the same variance. They are the two solutions b of

      (b - S)² = c · b · (1 - b),    where c = critical² / n = margin² / (S · (1 - S)).

  The code calls c the *relative width*.
- The log-log bounds are Wald's for the log of the cumulative hazard. They serve parametric curves.

Estimates and bounds have the shape (rows, times), and `level` is the confidence level.
"""

import numpy as np
from scipy.special import ndtri

from .._typing import Array
from .._utils.special import bounded_exp

# With this many draws, the Monte Carlo error of a band's critical value is about 1%.
_N_BAND_DRAWS = 4000

# A bound lies at most this many times as far from 0, from 1 or from the estimate as Wald's does.
_MAX_RATIO_TO_WALD = 3.0

# A critical value that is stretched by this factor gives the bounds 0 and 1. Its square is finite.
_UNLIMITED_STRETCH = 1e90


def normal_critical(level: float) -> float:
    """Return the normal critical value of a two-sided interval, such as 1.96 for 0.95."""
    return float(ndtri((1 + level) / 2))


def wilson_bounds(
    survival: Array, deviations: Array, times: Array, level: float, band: bool
) -> tuple[Array, Array]:
    """Return Wilson's lower and upper bounds, given the deviations of the survival.

    They stay within [0, 1] and, unlike bounds on a log scale, stay narrow near either end. With
    `band` they hold at all of a row's times together.
    """
    margin = _margins(deviations, level, band=band)
    bernoulli_variance = survival * (1 - survival)
    relative_width = np.divide(
        margin**2, bernoulli_variance, out=np.zeros_like(margin), where=bernoulli_variance > 1e-100
    )
    lower, upper = _solve_wilson(survival, relative_width)

    # Next to 0 or 1, the equivalent sample size can be far too small if the error comes from the
    # model's parameters. So keep the bounds within a few margins of the estimate.
    lower = np.maximum(lower, survival - _MAX_RATIO_TO_WALD * margin)
    upper = np.minimum(upper, survival + _MAX_RATIO_TO_WALD * margin)

    # A smooth curve never reaches 0 or 1, though the truth may. So let the bounds reach 0 or 1
    # where Wald's do.
    lower = np.clip(_MAX_RATIO_TO_WALD * (survival - margin), 0.0, lower)
    upper = np.maximum(1 - _MAX_RATIO_TO_WALD * (1 - survival - margin), upper)

    lower = np.minimum(lower, survival)
    upper = np.clip(upper, survival, 1.0)
    if band:
        return never_rising(lower, upper, times)
    return lower, upper


def log_log_bounds(
    log_cumulative: Array, deviations: Array, times: Array, level: float, band: bool
) -> tuple[Array, Array]:
    """Return bounds on the survival, given the log cumulative hazard and its deviations.

    That log is nearly linear in a parametric model's parameters, so the delta method suits it.
    """
    margin = _margins(deviations, level, band=band)
    lower = np.exp(-bounded_exp(log_cumulative + margin))
    upper = np.exp(-bounded_exp(log_cumulative - margin))
    if band:
        return never_rising(lower, upper, times)
    return lower, upper


def never_rising(lower: Array, upper: Array, times: Array) -> tuple[Array, Array]:
    """Narrow a band in place until neither bound rises with time, and return it.

    No coverage is lost: a curve that never rises and stays inside the old band also stays inside
    the new one. The times need not be sorted.
    """
    forwards = np.argsort(times)
    backwards = forwards[::-1]
    upper[:, forwards] = np.minimum.accumulate(upper[:, forwards], axis=1)
    lower[:, backwards] = np.maximum.accumulate(lower[:, backwards], axis=1)
    return lower, upper


def widened(
    estimate: Array, bounds: tuple[Array, Array] | Array, stretch: Array
) -> tuple[Array, Array]:
    """Widen bounds on a probability, as if each row's critical value grew by the factor `stretch`.

    This applies the correction for few clusters to bounds from any method, by treating each bound
    as one of Wilson's. `bounds` holds the lower and the upper bound, each with the shape of
    `estimate`, whose first axis is for the rows. `stretch` has the shape (rows,). Where it is NaN
    nothing is known, and the bounds become 0 and 1.
    """
    stretch = np.nan_to_num(stretch, nan=_UNLIMITED_STRETCH)
    stretch = stretch.reshape(-1, *[1] * (estimate.ndim - 1))

    def stretched_interval(bound: Array) -> tuple[Array, Array]:
        """Find the Wilson interval that ends at this bound, and return it after stretching."""
        relative_width = (bound - estimate) ** 2 / np.maximum(bound * (1 - bound), 1e-100)
        stretched_width = np.minimum(np.sqrt(relative_width) * stretch, _UNLIMITED_STRETCH) ** 2
        return _solve_wilson(estimate, stretched_width)

    lower, upper = bounds
    wider_lower = stretched_interval(lower)[0]
    wider_upper = stretched_interval(upper)[1]
    return np.minimum(wider_lower, lower), np.clip(wider_upper, upper, 1.0)


def _solve_wilson(survival: Array, relative_width: Array) -> tuple[Array, Array]:
    """Return both solutions b of (b - survival)² = relative_width · b · (1 - b), in order."""
    width = np.minimum(relative_width, 1e20)
    discriminant = width * (survival * (1 - survival) + width / 4)
    upper_numerator = survival + width / 2 + np.sqrt(discriminant)
    # The solutions' product is survival² / (1 + width). That gives the lower one without the
    # cancellation of a difference.
    lower = survival**2 / np.maximum(upper_numerator, np.finfo(float).tiny)
    upper = upper_numerator / (1 + width)
    return lower, upper


def _margins(deviations: Array, level: float, *, band: bool) -> Array:
    """Return the standard errors times the critical value, with the shape (rows, times)."""
    standard_errors = np.linalg.norm(deviations, axis=-1)
    pointwise_critical = normal_critical(level)
    if not band:
        return pointwise_critical * standard_errors

    # The draws only integrate a normal distribution, so they are fixed like quadrature nodes.
    draws = np.random.default_rng(0).standard_normal((deviations.shape[-1], _N_BAND_DRAWS))
    standardised = deviations / np.where(standard_errors > 0, standard_errors, np.inf)[..., None]
    largest_errors = [np.abs(row @ draws).max(axis=0, initial=0.0) for row in standardised]
    band_critical = np.quantile(largest_errors, level, axis=1)[:, None]
    return np.maximum(pointwise_critical, band_critical) * standard_errors
