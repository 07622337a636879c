"""What an extended family supplies, and how its derivatives reach the likelihood.

For each term, a family gives `before` and log `within` (see `loss`) as `Derivatives`. Their
variables are the *shift* and then the baseline's own parameters. The shift is the linear predictor
of an accelerated model, which is subtracted from the log times. It is 0 under the other effects.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ..._likelihood.effects import AFT, Effect
from ..._likelihood.increments import Increments
from ..._likelihood.loss import Derivatives
from ..._likelihood.model import Baseline
from ..._likelihood.penalties import Prior
from ..._likelihood.terms import Block
from ..._typing import Array

# The position of the shift among the variables.
SHIFT = 0


class ExtendedBaseline(Baseline):
    """A parametric baseline with derivatives of its own, which serve under every effect."""

    @property
    @abstractmethod
    def slope(self) -> float:
        """About how fast the log cumulative hazard rises with log time, at a typical time."""

    @abstractmethod
    def weak_priors(self) -> dict[str, Prior | None]:
        """Return priors that keep the parameters finite. One of them has the role "shape"."""

    @abstractmethod
    def increment_derivatives(self, block: Block, shift: Array | float) -> list[Derivatives]:
        """Return `before` and, unless the terms are right-censored, log `within`."""

    def is_at_limit(self) -> bool:
        """Return whether the shape is so far out that a search need not follow it further."""
        return False

    def _increments(self, prepared: Block, effect: Effect, eta: Array) -> Increments:
        if effect == AFT:
            return ExtendedIncrements(self.increment_derivatives(prepared, eta), prepared.X)
        return ExtendedIncrements(self.increment_derivatives(prepared, 0.0), prepared.X[:0])


class ExtendedIncrements(Increments):
    """A block's increments, whose inner variables are `before` and log `within` themselves.

    Parameters
    ----------
    variables : sequence of Derivatives
        The inner variables, with their derivatives in the shift and the baseline's parameters.
    X : ndarray of shape (accelerated coefficients, terms)
        The derivatives of the shift in the coefficients. It has no rows under PH and PO.
    """

    def __init__(self, variables: Sequence[Derivatives], X: Array) -> None:
        self._variables = variables
        self._X = X
        self.before = variables[0].value
        self.log_within = variables[1].value if len(variables) > 1 else None
        self.jacobians = [
            np.vstack([X * variable.gradient[SHIFT], variable.gradient[SHIFT + 1 :]])
            for variable in variables
        ]

    def pull_back(self, derivatives: Derivatives, /) -> None:
        """Leave the derivatives as they are, since they are in the inner variables already."""

    def curvature(self, sums: Array, gradient: Array) -> Array:
        hessian = self._variables[0].hessian * gradient[0]
        if self.log_within is not None:
            hessian += self._variables[1].hessian * gradient[1]
        parameters = slice(SHIFT + 1, None)
        in_coef = (self._X * hessian[SHIFT, SHIFT]) @ self._X.T
        mixed = hessian[parameters, SHIFT] @ self._X.T
        in_parameters = hessian[parameters, parameters].sum(axis=-1)
        return np.block([[in_coef, mixed.T], [mixed, in_parameters]])


def exponential_of(logarithm: Derivatives, value: Array) -> Derivatives:
    """Return the derivatives of a function, given its `value` and those of its `logarithm`."""
    gradient = logarithm.gradient
    return Derivatives(value, value * gradient, value * (logarithm.hessian + outer(gradient)))


def outer(gradient: Array) -> Array:
    """Return each term's outer product of a gradient of shape (variables, terms) with itself."""
    return gradient[:, None] * gradient
