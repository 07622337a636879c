"""The censored term that every model shares: -before + log(1 - exp(-within)).

`before` is the cumulative hazard at a term's left end, and `within` its increase up to the right
end. An exact time has the log hazard in place of the second part, and a right-censored term has no
second part. No probabilities are subtracted, so narrow intervals and far tails keep their digits.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .._typing import Array

# The variables that a term is differentiated in: the linear predictor, `before` and log `within`.
ETA, BEFORE, WITHIN = range(3)
# The square of an exponential must not overflow.
LARGEST_EXPONENT = 300.0


class Derivatives(NamedTuple):
    """The terms' values (n,), gradients (k, n) and Hessians (k, k, n), without their weights."""

    value: Array
    gradient: Array
    hessian: Array

    @classmethod
    def zeros(cls, n_variables: int, n_terms: int) -> Self:
        shape = n_variables, n_variables, n_terms
        return cls(np.zeros(n_terms), np.zeros(shape[1:]), np.zeros(shape))

    def change_variable(self, variable: int, slope: Array, curvature: Array | None = None) -> None:
        """Differentiate in u instead, given the first two derivatives of the variable in u."""
        self.hessian[variable] *= slope
        self.hessian[:, variable] *= slope
        if curvature is not None:
            self.hessian[variable, variable] += self.gradient[variable] * curvature
        self.gradient[variable] *= slope


def bounded(exponent: Any) -> Array:
    return np.minimum(np.maximum(exponent, -LARGEST_EXPONENT), LARGEST_EXPONENT)


def bounded_exp(exponent: Any) -> Array:
    return np.exp(bounded(exponent))


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), several times faster than by logaddexp or log_expit."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(x: Array) -> Array:
    """log(1 - exp(-x)) for x > 0, with a small absolute error."""
    return np.log(-np.expm1(-x))


def survival_and_cdf(cumulative_hazard: Array) -> tuple[Array, Array]:
    """Each to all its digits, down to 1e-304. Exponentials are costly, and one serves both."""
    odds = np.expm1(np.minimum(cumulative_hazard, 700.0))
    survival = 1 / (1 + odds)
    return survival, odds * survival


def event_term(within: Array) -> tuple[Array, Array, Array]:
    """log(1 - exp(-within)), and its first two derivatives."""
    survival, probability = survival_and_cdf(within)
    odds_against = survival / probability
    return np.log(probability), odds_against, -odds_against / probability


def log_event_term(
    log_within: Array, exact: bool, within: Array | None = None
) -> tuple[Array, Any, Any]:
    """The same, with derivatives in log `within`. For an exact time it is the log hazard itself."""
    if exact:
        return log_within, 1.0, 0.0
    within = bounded_exp(log_within) if within is None else within
    value, slope, curvature = event_term(within)
    slope *= within
    # Below exp(-40) the probability equals the hazard to all digits.
    return np.where(log_within < -40, log_within, value), slope, slope + curvature * within**2
