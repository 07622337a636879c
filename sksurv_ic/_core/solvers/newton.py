"""Newton's method for parameters that are free, fixed, kinked at zero or non-negative weights.

It needs one function that returns the value, the gradient and the Hessian at a point. Each step
maximises the quadratic model under the constraints, as a non-negative least-squares problem.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import lsq_linear, nnls

from ..._typing import Array

MAX_ITERATIONS = 200
MAX_HALVINGS = 40
_RIDGE = 1e-11
# While a step promises more than this, no weight may lose more than a set share of itself:
# a weight dropped to zero by mistake only doubles its way back.
_CAUTIOUS_ABOVE_GAIN = 5.0
_CAUTIOUS_STEP = 0.99
_TRUSTED_GAIN = 2.0


class Evaluation(NamedTuple):
    """An objective's value, gradient and Hessian at one point."""

    value: float
    gradient: Array
    hessian: Array

    def with_normal_prior(self, deviation: Array, precision: Array) -> "Evaluation":
        pull = precision @ deviation
        return Evaluation(
            self.value - deviation @ pull / 2, self.gradient - pull, self.hessian - precision
        )


Objective = Callable[[Array], Evaluation]


class Solution(NamedTuple):
    """Where the search ended, and the objective there."""

    params: Array
    at: Evaluation
    converged: bool
    n_iter: int


def maximize(
    objective: Objective,
    start: Array,
    free: Array,
    simplex: Array,
    tolerance: float,
    rule: Callable[[Array, Evaluation], Array] | None = None,
    kinked: Array | None = None,
    hopeless: Callable[[Array], bool] | None = None,
    trust_last: bool = False,
) -> Solution:
    """Maximise over the positions `free` (unbounded) and `simplex` (weights that sum to 1).

    The search ends with the first step that promises a gain below `tolerance`. A `rule` gives
    the steps under other convex constraints. No step takes a `kinked` position, one of the free
    ones, across zero. At zero its gradient must be the one-sided slope that gains, or 0.
    The search gives up at a `hopeless` point. With `trust_last`, a short last step is taken on its
    promise, and the derivatives are those from before it.
    """
    params, at = start, _evaluate(objective, start)
    if at is None:
        raise FloatingPointError("The log-likelihood is not finite at the starting values.")
    for n_iter in range(1, MAX_ITERATIONS + 1):
        step = rule(params, at) if rule else _newton_step(params, at, free, simplex, kinked)
        gain = float(at.gradient @ step)
        length = _CAUTIOUS_STEP if gain > _CAUTIOUS_ABOVE_GAIN and len(simplex) > 1 else 1.0
        reach = 2 + np.abs(params[free]).max(initial=0.0)
        length = min(length, reach / max(np.abs(step[free]).max(initial=0.0), reach))
        last = gain <= tolerance
        for _ in range(MAX_HALVINGS):
            trial = params + length * step
            trial[simplex] = np.maximum(trial[simplex], 0.0)
            if last and trust_last and length == 1 and gain < _TRUSTED_GAIN:
                value = at.value + gain + step @ at.hessian @ step / 2
                return Solution(trial, at._replace(value=value), True, n_iter)
            there = _evaluate(objective, trial)
            needed = -tolerance if last else 1e-4 * length * gain
            if there is not None and there.value - at.value >= needed:
                params, at = trial, there
                break
            if last:
                break
            length /= 2
        else:
            # Rounding hides gains this small; anything larger is a real stall.
            return Solution(params, at, gain <= 1e3 * tolerance, n_iter)
        if last or (hopeless and hopeless(params)):
            return Solution(params, at, last, n_iter)
    return Solution(params, at, False, MAX_ITERATIONS)


def _evaluate(objective: Objective, params: Array) -> Evaluation | None:
    with np.errstate(all="ignore"):  # a trial point may be far too bold
        at = objective(params)
    return at if all(np.isfinite(part).all() for part in at) else None


def _newton_step(
    params: Array, at: Evaluation, free: Array, simplex: Array, kinked: Array | None
) -> Array:
    step, side = np.zeros_like(params), np.ones_like(params)
    sided = free[:0]
    if kinked is not None:
        side[kinked] = np.sign(np.where(params[kinked] == 0, at.gradient[kinked], params[kinked]))
        sided = kinked[side[kinked] != 0]
        free = np.concatenate([np.setdiff1d(free, kinked), sided])
    weights, slopes = params[simplex], at.gradient[simplex]
    working = simplex[(weights > 0) | (slopes > weights @ slopes)]
    working = working if len(working) > 1 else working[:0]
    index, n_free = np.concatenate([free, working]), len(free)
    if index.size == 0:
        return step
    gradient, information = at.gradient[index], -at.hessian[np.ix_(index, index)]
    if sided.size:
        gradient, information = gradient * side[index], information * np.outer(*[side[index]] * 2)
    weights = params[working]
    if working.size:
        # Differentiate through p / sum(p), and hold the sum near 1 by a quadratic penalty.
        chain = np.eye(len(index))
        chain[n_free:, n_free:] -= weights[:, None]
        gradient, information = gradient @ chain, chain.T @ information @ chain
        block = information[n_free:, n_free:]
        block += weights @ np.abs(np.diag(block)) + np.abs(gradient[n_free:]) @ weights
    move = bounded_newton_step(gradient, information, np.append(np.abs(params[sided]), weights))
    step[free] = move[:n_free] * side[free]
    if working.size:
        moved = np.maximum(weights + move[n_free:], 0.0)
        if moved.sum() > 0:
            step[working] = moved / moved.sum() - weights
    return step


def bounded_newton_step(gradient: Array, information: Array, bounded: Array) -> Array:
    """The step that maximises the quadratic model while the last parameters stay non-negative.

    `bounded` holds their current values.
    """
    n_free = len(gradient) - len(bounded)
    diagonal = np.abs(np.diag(information))
    scale = np.sqrt(np.maximum(diagonal, 1e-14 * np.median(diagonal) + 1e-100))
    root = positive_root(information / np.outer(scale, scale))
    target = solve_triangular(root, gradient / scale, trans="T", check_finite=False)
    if len(bounded) == 0:
        return solve_triangular(root, target, check_finite=False) / scale
    corner, current = root[n_free:, n_free:], bounded * scale[n_free:]
    moved = non_negative_solution(corner, target[n_free:] + corner @ current)
    target[n_free:] = corner @ (moved - current)
    step = solve_triangular(root, target, check_finite=False) / scale
    step[n_free:] = moved / scale[n_free:] - bounded
    return step


def non_negative_solution(matrix: Array, target: Array) -> Array:
    """Least squares. The quick active-set method can cycle on nearly equal columns."""
    try:
        return nnls(matrix, target, maxiter=100 * matrix.shape[1])[0]
    except ValueError:  # an overflow; the search finds no gain along NaN, and reports its stall
        return np.full(matrix.shape[1], np.nan)
    except RuntimeError:
        return np.maximum(lsq_linear(matrix, target, (0, np.inf), "bvls", tol=1e-14).x, 0.0)


def positive_root(matrix: Array) -> Array:
    """An upper Cholesky factor, with any negative curvature turned around."""
    ridge = _RIDGE * np.eye(len(matrix))
    try:
        return cholesky(matrix + ridge, check_finite=False)
    except LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        values = np.abs(values)
        return cholesky((vectors * values) @ vectors.T + ridge * max(values.max(), 1.0))
