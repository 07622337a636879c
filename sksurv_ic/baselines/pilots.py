"""Maps from z to u on which a Bernstein polynomial stands."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from .._typing import Array
from .bernstein import Basis
from .families import Family, Position


@dataclass(frozen=True)
class WeibullPilot:
    """u = H / (scale + H), where H = exp(z) + offset is a Weibull cumulative hazard.

    The Weibull's own distribution function would squeeze rare events towards 0 and long
    survivors towards 1, where no polynomial can tell them apart. The offset sets the hazard
    gathered before the first entry.
    """

    scale: float
    offset: float = 0.0

    def locate(self, z: Array) -> Position:
        log_odds = z = np.minimum(z, 300.0) - np.log(self.scale)
        if self.offset:
            odds = np.exp(z) + self.offset / self.scale
            log_odds = np.log(np.maximum(odds, 1e-300))
            z = np.where(odds > 0, z, log_odds)
        log_survival = log_expit(-log_odds)
        return Position(log_odds + log_survival, log_survival, z + log_survival)

    def hazard_slopes(self, z: Array, at: Position) -> tuple[Array, Array]:
        hazard = np.exp(at.log_hazard)
        return 1 - hazard, -hazard * (1 - hazard)


@dataclass(frozen=True)
class Reshaped:
    """A Bernstein mixture, as the family on which another one can stand."""

    inner: Family
    weights: Array

    def locate(self, z: Array) -> Position:
        return Basis(self.inner, z, len(self.weights) - 1).mix(self.weights)

    def hazard_slopes(self, z: Array, at: Position) -> tuple[Array, Array]:
        basis = Basis(self.inner, z, len(self.weights) - 1)
        share = self.weights[:, None] * basis.density / (self.weights @ basis.density)
        slopes, bends = basis.log_density_slopes()
        slope = (share * slopes).sum(axis=0)
        bend = (share * (bends + (slopes - slope) ** 2)).sum(axis=0)
        hazard = np.exp(at.log_hazard)
        return slope + hazard, bend + hazard * (slope + hazard)
