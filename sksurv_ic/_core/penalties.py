"""Penalties on the coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array
from .solvers.newton import Evaluation

# How fast a row's mean information falls with the variance of the predictor; about pi / 8.
_FLATTENING = 0.4


@dataclass(frozen=True)
class ElasticNet:
    """l1 @ |coef| + l2 @ coef² / 2, against the sum of the rows' log-likelihoods."""

    l1: Array
    l2: Array

    def __call__(self, coef: Array) -> float:
        return float(self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def of_columns(self, columns: Array) -> Self:
        return type(self)(self.l1[columns], self.l2[columns])

    def subtract_from(self, at: Evaluation, coef: Array) -> Evaluation:
        """The coefficients come first in `at`. At zero, a slope is what the kink leaves of it."""
        d, gradient, hessian = len(coef), at.gradient.copy(), at.hessian.copy()
        kink = np.where(
            coef == 0, np.clip(gradient[:d], -self.l1, self.l1), self.l1 * np.sign(coef)
        )
        gradient[:d] -= kink + self.l2 * coef
        hessian[np.arange(d), np.arange(d)] -= self.l2
        return Evaluation(at.value - self(coef), gradient, hessian)


@dataclass(frozen=True)
class FirthPrior:
    """-strength·(d + 3)·log(1 + c·|coef|²) / (8c), on d whitened coefficients.

    At zero it bends as Jeffreys's prior does in a logistic regression on normal features, which is
    Firth's cure for the bias away from zero. Like that prior, it lets go of large effects.
    """

    strength: float

    def precision(self, coef: Array) -> float:
        return self.strength * (len(coef) + 3) / 4 / (1 + _FLATTENING * float(coef @ coef))

    def subtract_from(self, at: Evaluation, coef: Array) -> Evaluation:
        """The coefficients come first in `at`."""
        d, gradient, hessian = len(coef), at.gradient.copy(), at.hessian.copy()
        precision, growth = self.precision(coef), 1 + _FLATTENING * float(coef @ coef)
        gradient[:d] -= precision * coef
        hessian[:d, :d] -= precision * (np.eye(d) - 2 * _FLATTENING * np.outer(coef, coef) / growth)
        cost = precision * growth * np.log(growth) / (2 * _FLATTENING)
        return Evaluation(at.value - cost, gradient, hessian)
