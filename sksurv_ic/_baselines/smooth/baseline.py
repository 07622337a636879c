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

from ..._core.effects import LINKS, Link, OnOdds
from ..._core.terms import BLOCK_ROWS
from ..._typing import Array
from .basis import Basis, elevate
from .families import Family, Gamma, Position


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


# No row's clock is so fast that the stand-in for time 0 comes to matter.
_FASTEST = 300.0


def finite_log(times: Array) -> Array:
    """log t, with 0 and inf moved to where every curve has reached its limit."""
    return np.log(np.clip(times, 1e-300, 1e300))


@dataclass(frozen=True)
class SmoothCurves:
    """See `Curves`."""

    model: SmoothModel

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        eta, at = self._locate(X, times)
        return link_of(self.model).cumulative_hazard(eta, np.maximum(-at.log_survival, 0.0))

    def log_hazard(self, X: Array, times: Array) -> Array:
        eta, at = self._locate(X, times)
        ratio = link_of(self.model).log_hazard_ratio(eta, np.maximum(-at.log_survival, 0.0))
        return ratio + at.log_hazard + np.log(self.model.slope) - finite_log(times)

    def smoothed(self) -> Self:
        return self

    def _locate(self, X: Array, times: Array) -> tuple[Array, Position]:
        """The link's predictor, and the baseline at each row's own clock."""
        model, clock, eta = self.model, finite_log(times), (X @ self.model.coef)[:, None]
        if model.accelerated:
            clock, eta = clock - np.clip(eta, -_FASTEST, _FASTEST), np.zeros_like(eta)
        runs = np.array_split(clock.ravel(), 1 + clock.size // BLOCK_ROWS)
        at = np.concatenate([model.basis(run, 0.0).mix(model.weights) for run in runs], axis=1)
        return eta, Position(*at.reshape(3, *clock.shape))


def link_of(model: SmoothModel) -> Link:
    link = LINKS[model.kind]
    return link if model.hazard_scale is None else OnOdds(link, model.hazard_scale)
