"""The elastic-net penalty on the coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array
from ..solvers.newton import Evaluation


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
