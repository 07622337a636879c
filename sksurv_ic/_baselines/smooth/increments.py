"""The two baseline probabilities that a row's likelihood depends on, with their derivatives.

They are the probability beyond the row's last end (its tail) and inside its interval (its mass;
the density for an exact time). Both are linear in the Bernstein weights.
"""

from dataclasses import dataclass, field

import numpy as np

from ..._core.terms import Block, Kind
from ..._typing import Array
from .baseline import SmoothModel
from .basis import Basis, interval_mass

# From u = 1e-4 on, the tail holds the cumulative hazard to twelve digits.
_LOG_EARLY = np.log(1e-4)


@dataclass(frozen=True)
class Piece:
    """The probability exp(log_factor)·(p @ matrix), plus 1 in the `early` rows.

    `ends` holds the points at which it gains (+1) or loses (-1) probability as z grows.
    """

    matrix: Array
    log_factor: Array
    ends: tuple[tuple[float, Basis], ...] = ()
    is_density: bool = False
    early: Array | slice = field(default_factory=lambda: slice(0))

    def at(self, weights: Array) -> tuple[Array, Array]:
        """The probability without its factor, and the log of the whole."""
        total = weights @ self.matrix
        lost = total[self.early].copy()
        total[self.early] += 1
        logs = self.log_factor + np.log(total)
        logs[self.early] = np.log1p(lost)
        return total, logs


def _tail(basis: Basis) -> Piece:
    """Near time 0 it is 1 less the head. A huge hazard ratio would magnify its own round-off."""
    matrix, log_factor = basis.tail, basis.at.log_survival
    early = np.flatnonzero(basis.at.log_cdf < _LOG_EARLY) if basis.degree else np.zeros(0, int)
    if early.size:
        matrix, log_factor = matrix.copy(), log_factor.copy()
        head = Basis(basis.family, basis.z[early], basis.degree).head
        matrix[:, early], log_factor[early] = -head * np.exp(basis.at.log_cdf[early]), 0.0
    return Piece(matrix, log_factor, ((-1.0, basis),), early=early)


def build_pieces(model: SmoothModel, block: Block, eta: Array) -> list[Piece]:
    """The block's tail and, unless it is right-censored, its mass."""
    last = model.basis(block.log_time, eta)
    tail = _tail(last)
    if block.kind is Kind.AFTER:
        return [tail]
    if block.kind is Kind.AT:
        log_density = last.at.log_hazard + last.at.log_survival + np.log(model.slope)
        return [tail, Piece(last.density, log_density + block.log_factor, ((1.0, last),), True)]
    if block.log_left is None:
        return [tail, Piece(last.head, last.at.log_cdf, ((1.0, last),))]
    first = model.basis(block.log_left, eta)
    return [tail, Piece(*interval_mass(first, last), ((1.0, last), (-1.0, first)))]


class ClockDerivatives:
    """A piece's derivatives, over its value, in the parameters that move z.

    Those are (mu, kappa), with gamma in front in an accelerated model. `jacobian` has a row for
    each of them and then for each weight.
    """

    def __init__(self, model: SmoothModel, block: Block, piece: Piece, total: Array) -> None:
        self._model, self._X, self._is_density = model, block.X, piece.is_density
        self._ends = []
        for sign, basis in piece.ends:
            slope, bend = basis.log_density_slopes()
            if piece.is_density:
                first = piece.matrix * slope / total
                second = piece.matrix * (slope**2 + bend) / total
            else:
                log_density = basis.at.log_hazard + (basis.at.log_survival - piece.log_factor)
                first = basis.density * (sign * np.exp(log_density) / total)
                second = first * slope
            self._ends.append(
                (self._z_jacobian(basis.z), first, model.weights @ first, model.weights @ second)
            )
        clock = sum(moves * first for moves, _, first, _ in self._ends)
        self._n_clock = len(self._ends[0][0])
        self._through_z = np.vstack([clock, piece.matrix / total])
        self.jacobian = self._through_z
        if piece.is_density:  # a density also has the factor dz / d log t = exp(kappa)
            self.jacobian = self._through_z.copy()
            self.jacobian[self._n_clock - 1] += 1

    def _z_jacobian(self, z: Array) -> Array:
        own = np.stack([np.full_like(z, -1.0), z + self._model.mu])
        return np.vstack([-self._model.slope * self._X, own]) if self._model.accelerated else own

    def curvature(self, multiplier: Array) -> Array:
        """The sum over rows of `multiplier` times the piece's Hessian over its value."""
        n, kappa = self._n_clock, self._n_clock - 1
        total = np.zeros((len(self.jacobian),) * 2)
        for moves, by_weight, first, second in self._ends:
            total[:n, :n] += (moves * (multiplier * second)) @ moves.T
            total[:n, n:] += (moves * multiplier) @ by_weight.T
            # z is exp(kappa) times something linear in gamma; mu stands apart.
            bend = moves @ (multiplier * first)
            total[kappa, kappa] += bend[kappa]
            total[kappa, : n - 2] += bend[: n - 2]
            total[: n - 2, kappa] += bend[: n - 2]
        total[n:, :n] = total[:n, n:].T
        if self._is_density:
            cross = self._through_z @ multiplier
            total[kappa] += cross
            total[:, kappa] += cross
            total[kappa, kappa] += multiplier.sum()
        return total
