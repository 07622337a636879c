"""A Newton step for (coef, rates) that keeps rates[k] + coef'x >= 0 for every piece and row.

Only a few of those constraints bind, so they are added as they are found to be broken.
"""

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.solvers.newton import Evaluation, non_negative_solution, positive_root
from ..._typing import Array

# A piece or a group without events has a slope but no curvature. This bounds the step there.
_DAMPING_PER_SLOPE = 0.01
_SLACK = 1e-11
# An event's hazard that is dropped to zero by mistake only doubles its way back.
_CAUTIOUS_STEP = 0.9
_CAUTIOUS_ABOVE_GAIN = 0.5


def lift_rates(X: Array, params: Array, margin: float = 0.0) -> Array:
    """The parameters, with any rate that is too low for some row raised."""
    d = X.shape[1]
    return np.concatenate([params[:d], np.maximum(params[d:], margin - (X @ params[:d]).min())])


def hazard_step(X: Array, free: Array, params: Array, at: Evaluation) -> Array:
    """The step in the `free` parameters that maximises the quadratic model."""
    d, gradient = X.shape[1], at.gradient[free]
    damping = _DAMPING_PER_SLOPE * np.abs(gradient) / np.maximum(np.abs(params[free]), 1.0)
    information = np.diag(damping) - at.hessian[np.ix_(free, free)]
    scale = np.sqrt(np.diag(information) + 1e-14 * np.trace(information) + 1e-100)
    root = positive_root(information / np.outer(scale, scale)) * scale
    unbounded = params.copy()
    unbounded[free] += solve_triangular(root, solve_triangular(root, gradient, trans="T"))
    trial, found, units = unbounded.copy(), {}, np.eye(len(params) - d)
    while True:
        eta = X @ trial[:d]
        row = int(eta.argmin())
        broken = [
            k for k in np.flatnonzero(trial[d:] + eta[row] < -_SLACK) if (row, k) not in found
        ]
        if not broken:
            step = lift_rates(X, trial) - params
            return step * (_CAUTIOUS_STEP if at.gradient @ step > _CAUTIOUS_ABOVE_GAIN else 1.0)
        found.update({(row, k): np.concatenate([X[row], units[k]]) for k in broken})
        limits = np.array(list(found.values()))
        normals = solve_triangular(root, limits[:, free].T, trans="T")
        move = _shortest_vector(normals, -limits @ unbounded)
        trial[free] = unbounded[free] + solve_triangular(root, move, check_finite=False)


def _shortest_vector(normals: Array, least: Array) -> Array:
    """The shortest v with v @ normals >= least, through its dual."""
    lengths = np.linalg.norm(normals, axis=0)
    size = (least / lengths).max()
    matrix, target = np.vstack([normals, least / size]) / lengths, np.eye(len(normals) + 1)[-1]
    residual = matrix @ non_negative_solution(matrix, target) - target
    return -size * residual[:-1] / residual[-1]
