"""A Newton step for (coef, rates) that keeps rates[k] + coef'x >= 0 for every piece and row.

Only a few of those constraints bind, so they are added as they are found to be broken.
"""

from functools import partial

import numpy as np

from ..._core.solvers.dense import DenseNewton, non_negative_solution, positive_root, solve_root
from ..._core.solvers.newton import Evaluation
from ..._typing import Array

# A piece or a group without events has a slope but no curvature. This bounds the step there.
_DAMPING_PER_SLOPE = 0.01
# In typical hazards: round-off, and how far from the constraints a search starts.
_SLACK, _STARTING_MARGIN = 1e-11, 0.05
# An event's hazard that is dropped to zero by mistake only doubles its way back.
_CAUTIOUS_ABOVE_GAIN, _CAUTIOUS_STEP = 0.5, 0.99


class NonNegativeHazards(DenseNewton):
    def __init__(self, X: Array, free: Array) -> None:
        super().__init__(free)
        self._X = X

    def feasible(self, start: Array) -> Array:
        """With any rate that is too low for some row raised."""
        coef, rates = np.split(start, [self._X.shape[1]])
        return np.concatenate([coef, np.maximum(rates, _STARTING_MARGIN - (self._X @ coef).min())])

    def first_length(self, params: Array, step: Array, gain: float) -> float:
        return _CAUTIOUS_STEP if gain > _CAUTIOUS_ABOVE_GAIN else 1.0

    def step(self, params: Array, at: Evaluation, damping: int) -> Array:
        X, free, d, gradient = self._X, self.free, self._X.shape[1], at.gradient[self.free]
        ridge = _DAMPING_PER_SLOPE * np.abs(gradient) / np.maximum(np.abs(params[free]), 1.0)
        information = np.diag(ridge) - at.hessian[np.ix_(free, free)]
        diagonal = np.abs(np.diag(information))
        scale = np.sqrt(diagonal + 1e-14 * diagonal.sum() + 1e-100)
        root = positive_root(information / np.outer(scale, scale)) * scale
        solve = partial(solve_root, root)
        unbounded = params.copy()
        unbounded[free] += solve(solve(gradient, transposed=True))
        trial, found, units = unbounded.copy(), {}, np.eye(len(params) - d)
        while True:
            eta = X @ trial[:d]
            row = int(eta.argmin())
            negative = np.flatnonzero(trial[d:] + eta[row] < -_SLACK)
            broken = [k for k in negative if (row, k) not in found]
            if not broken:
                return np.append(trial[:d], np.maximum(trial[d:], -eta[row])) - params
            found.update({(row, k): np.concatenate([X[row], units[k]]) for k in broken})
            limits = np.array(list(found.values()))
            normals = solve(limits[:, free].T, transposed=True)
            trial[free] = unbounded[free] + solve(_shortest_vector(normals, -limits @ unbounded))


def _shortest_vector(normals: Array, least: Array) -> Array:
    """The shortest v with v @ normals >= least, through its dual."""
    lengths = np.linalg.norm(normals, axis=0)
    size = (least / lengths).max()
    matrix, target = np.vstack([normals, least / size]) / lengths, np.eye(len(normals) + 1)[-1]
    residual = matrix @ non_negative_solution(matrix, target) - target
    return -size * residual[:-1] / residual[-1]
