"""The standardised log time w of Prentice's generalized gamma distribution.

For Q other than 0, x = exp(Q·w) / Q² has a gamma distribution of shape 1 / Q². At Q = 0, w is
standard normal. With the *deviance* D = 2·(exp(Q·w) - 1 - Q·w) / Q², which tends to w², the density
of w for every Q is

    f(w) = exp(-D / 2 - stirling_error(1 / Q²)) / sqrt(2·pi).

The distribution function is an incomplete gamma function. SciPy's underflows in the far tails, and
loses its digits as Q nears 0, where x and the shape are huge and nearly equal. So each point takes
one of three routes, which agree to about twelve digits where they meet:

- in the far tails, a continued fraction for the density over the tail;
- elsewhere, for Q near 0, Temme's uniform expansion around the normal distribution;
- otherwise SciPy's function.

All arrays have the shape (points,).
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import exprel, factorial, gammainc, gammaincc, gammaln, ndtr

from ..._typing import Array

# Beyond these sizes of w and of Q·w, every curve is at its limit. The bounds prevent overflow.
_LARGEST_W = 1e5
_LARGEST_LOG_RATIO = 90.0
# From this deviance on, or below this Q·w, so many levels of a continued fraction give all digits.
_FAR_DEVIANCE = 200.0
_FAR_LOG_RATIO = -40.0
_N_LEVELS = 10
# Below this size of Q, Temme's expansion is used. Its variable eta then lies within 0.15 of zero.
_NEARLY_NORMAL = 0.01
# The Taylor series in eta of the first three coefficients of that expansion.
_TEMME_SERIES = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860),
    (25 / 6048, -139 / 51840, 1 / 1296),
)
# The Taylor series of 2·(exp(v) - 1 - v) / v², and the size of v up to which it gives all digits.
_DEVIANCE_SERIES = 2 / factorial(np.arange(2, 12))
_DEVIANCE_SERIES_RADIUS = 0.1
# The error of Stirling's formula as a series in Q², and the size of Q up to which it does so too.
_STIRLING_SERIES = (0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680)
_STIRLING_SERIES_RADIUS = 0.2
# Below exp(-40), the cumulative hazard equals the distribution function to all digits.
_LOG_NEGLIGIBLE = -40.0
# At this hazard, its derivatives lose as many digits by cancellation as by their limiting form.
_HUGE_HAZARD = 1e4
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class LogHazards(NamedTuple):
    """The hazards of w at some points.

    Attributes
    ----------
    cumulative : ndarray
        The log of the cumulative hazard.
    rate : ndarray
        The log of the hazard per unit of w.
    """

    cumulative: Array
    rate: Array


def log_hazards(w: Array, q: float) -> LogHazards:
    """Return the log cumulative hazard and the log hazard at each w, accurately in both tails."""
    w = _bounded(w, q)
    deviance = w**2 * _deviance_over_square(q * w)
    log_density = -deviance / 2 - _stirling_error(q) - _LOG_ROOT_TWO_PI

    # The tail is the probability beyond w, on the side away from 0.
    is_far = (deviance > _FAR_DEVIANCE) | (q * w < _FAR_LOG_RATIO)
    is_near = ~is_far
    log_tail = np.zeros_like(w)
    if abs(q) < _NEARLY_NORMAL:
        log_tail[is_near] = np.log(_tail_by_expansion(w[is_near], deviance[is_near], q))
    else:
        log_tail[is_near] = np.log(_tail_by_incomplete_gamma(w[is_near], q))
    log_density_over_tail = log_density - log_tail
    if is_far.any():
        log_density_over_tail[is_far] = np.log(_density_over_far_tail(w[is_far], q))
        log_tail[is_far] = log_density[is_far] - log_density_over_tail[is_far]

    is_upper = w > 0
    # Where the lower tail is negligible, any value keeps the logarithm below finite.
    lower_tail = np.exp(np.clip(log_tail, _LOG_NEGLIGIBLE, -1e-16))
    cumulative_hazard = -np.where(is_upper, log_tail, np.log1p(-lower_tail))
    is_negligible = ~is_upper & (log_tail < _LOG_NEGLIGIBLE)
    return LogHazards(
        cumulative=np.where(is_negligible, log_tail, np.log(cumulative_hazard)),
        rate=np.where(is_upper, log_density_over_tail, log_density + cumulative_hazard),
    )


def log_rate_derivatives(w: Array, q: float, hazards: LogHazards) -> tuple[Array, Array]:
    """Return the first two derivatives in w of the log hazard, given `log_hazards(w, q)`."""
    w = _bounded(w, q)
    rate = np.exp(hazards.rate)
    ratio = np.exp(q * w)
    first = rate - w * exprel(q * w)
    second = rate * first - ratio
    # Where the hazard is huge, those differences cancel. But its derivative then equals `ratio`.
    is_huge = rate > _HUGE_HAZARD
    first[is_huge] = ratio[is_huge] / rate[is_huge]
    second[is_huge] = first[is_huge] * (q - first[is_huge])
    return first, second


def log_cumulative_derivatives(w: Array, q: float, hazards: LogHazards) -> tuple[Array, Array]:
    """Return the same derivatives of the log cumulative hazard, given `log_hazards(w, q)`."""
    is_early = hazards.cumulative < _LOG_NEGLIGIBLE
    first = np.exp(np.where(is_early, 0.0, hazards.rate - hazards.cumulative))
    second = first * (log_rate_derivatives(w, q, hazards)[0] - first)
    if is_early.any():
        # There those differences cancel. But the first derivative is then the density over the
        # distribution function, which is the hazard of -w, and -w has the parameter -Q.
        mirrored = log_hazards(-w[is_early], -q)
        first[is_early] = np.exp(mirrored.rate)
        second[is_early] = -first[is_early] * log_rate_derivatives(-w[is_early], -q, mirrored)[0]
    return first, second


def _bounded(w: Array, q: float) -> Array:
    """Return w, with the points at which the curve is at its limit moved in to a finite one."""
    steep_side = _LARGEST_LOG_RATIO / max(abs(q), _LARGEST_LOG_RATIO / _LARGEST_W)
    if q > 0:
        return np.clip(w, -_LARGEST_W, steep_side)
    return np.clip(w, -steep_side, _LARGEST_W)


def _deviance_over_square(v: Array) -> Array:
    """Return 2·(exp(v) - 1 - v) / v², which is 1 at v = 0."""
    is_small = np.abs(v) < _DEVIANCE_SERIES_RADIUS
    large = np.where(is_small, 1.0, v)
    result = 2 * (np.expm1(large) - large) / large**2
    result[is_small] = polyval(v[is_small], _DEVIANCE_SERIES)
    return result


def _stirling_error(q: float) -> float:
    """Return the log of the gamma function at 1 / Q², less Stirling's approximation to it."""
    if abs(q) < _STIRLING_SERIES_RADIUS:
        return float(polyval(q**2, _STIRLING_SERIES))
    shape = q**-2
    return float(gammaln(shape) - (shape - 0.5) * np.log(shape) + shape - _LOG_ROOT_TWO_PI)


def _tail_by_incomplete_gamma(w: Array, q: float) -> Array:
    """Return the tails from those of the gamma variable x, which falls with w if Q is negative."""
    shape = q**-2
    x = shape * np.exp(q * w)
    is_above_mean = (w > 0) == (q > 0)
    tail = np.empty_like(w)
    tail[is_above_mean] = gammaincc(shape, x[is_above_mean])
    tail[~is_above_mean] = gammainc(shape, x[~is_above_mean])
    return tail


def _tail_by_expansion(w: Array, deviance: Array, q: float) -> Array:
    """Return the tails by Temme's expansion, which is exact at Q = 0.

    With r for the signed root of the deviance, and eta = Q·r, the survival function is

        Phi(-r) + Q·phi(r)·(c0(eta) + c1(eta)·Q² + c2(eta)·Q⁴ + ...).
    """
    side = np.where(w > 0, 1.0, -1.0)
    root = np.sqrt(deviance)
    eta = q * side * root
    series = sum(polyval(eta, c) * q ** (2 * order) for order, c in enumerate(_TEMME_SERIES))
    return ndtr(-root) + side * q * np.exp(-deviance / 2 - _LOG_ROOT_TWO_PI) * series


def _density_over_far_tail(w: Array, q: float) -> Array:
    """Return the density over the tail, by the continued fractions of the incomplete gamma.

    With d = |exp(Q·w) - 1| / |Q|, which tends to |w|, level k of the fraction is

        d + (2k - 1)·|Q| + k·(1 - k·Q²) / level(k + 1)     where x is above its mean,
        d + (k - 1)·|Q| + k·exp(Q·w) / level(k + 1)        where it is below.

    The result is level 1. At Q = 0 both are the fraction for the normal distribution's hazard.
    """
    log_ratio = q * w
    ratio = np.exp(log_ratio)
    distance = np.abs(w) * exprel(log_ratio)
    is_above_mean = log_ratio > 0
    level = np.full_like(w, np.inf)
    for k in range(_N_LEVELS, 0, -1):
        offset = abs(q) * np.where(is_above_mean, 2 * k - 1, k - 1)
        numerator = k * np.where(is_above_mean, 1 - k * q**2, ratio)
        level = distance + offset + numerator / level
    return level
