"""The smooth regression model: a parametric distribution, reshaped by Bernstein weights.

    G(t) = sum_j p_j·B_mj(u),    u = F(z),    z = exp(kappa)·(log t - origin) - mu

G is the baseline distribution function or, with a `hazard_scale`, the baseline cumulative hazard
is that times G / (1 - G).

Degree 0 is the parametric distribution itself. The parameter vector is (gamma, mu, kappa, p).
An accelerated model subtracts gamma'x from log t; the others hand it to their link.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._typing import Array
from .bernstein import Basis, elevate
from .families import Family, Gamma


@dataclass(frozen=True)
class SmoothModel:
    """The form of the model, and its parameters."""

    kind: str
    family: Family
    origin: float
    n_features: int
    params: Array
    hazard_scale: float | None = None

    @property
    def accelerated(self) -> bool:
        return self.kind == "aft"

    @property
    def coef(self) -> Array:
        return self.params[: self.n_features]

    @property
    def mu(self) -> float:
        return float(self.params[self.n_features])

    @property
    def kappa(self) -> float:
        return float(self.params[self.n_features + 1])

    @property
    def slope(self) -> float:
        """dz / d log t."""
        return float(np.exp(self.kappa))

    @property
    def weights(self) -> Array:
        return self.params[self.n_features + 2 :]

    @property
    def weight_positions(self) -> Array:
        return np.arange(self.n_features + 2, len(self.params))

    @property
    def degree(self) -> int:
        return len(self.weights) - 1

    def at(self, params: Array) -> Self:
        """The same form with other parameters."""
        return replace(self, params=params)

    def with_coef(self, coef: Array) -> Self:
        """The same baseline with these coefficients, of any number."""
        params = np.concatenate([coef, self.params[self.n_features :]])
        return replace(self, n_features=len(coef), params=params)

    def pilot(self) -> Self:
        """The same coefficients and pilot, at degree 0."""
        return self.at(np.append(self.params[: self.n_features + 2], 1.0))

    def elevated(self, degree: int) -> Self:
        """The same curves, written at a higher degree."""
        head = self.params[: self.n_features + 2]
        return self.at(np.concatenate([head, elevate(self.weights, degree)]))

    def basis(self, log_time: Array, eta: Array | float) -> Basis:
        """The components at these times, for rows with the linear predictor `eta`."""
        clock = log_time - self.origin - (eta if self.accelerated else 0.0)
        family = self.family
        if isinstance(family, Gamma):
            family = Gamma(family.log_slope + self.kappa)
        return Basis(family, self.slope * clock - self.mu, self.degree)
