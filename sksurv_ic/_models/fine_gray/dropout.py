"""Model the end of follow-up, given the features, at each of a few times.

A subject who is still followed at the k-th time is seen for the last time then with the chance

    p[k](z) = expit(a[k] + z @ b[k]),

where z holds the whitened features. Each time has its own slopes b[k], because follow-up ends for
different reasons at different times. Early dropout may depend on a feature, while the close of the
study does not, and a single hazard ratio for both would be right for neither.

One time seldom has enough subjects to fix its slopes, so a random walk ties them to those of its
neighbours. The size of its steps is chosen by marginal likelihood, so the slopes change only as far
as the data show. The parameters form an array of shape (times, 1 + features), with a[k] first.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve
from scipy.special import expit, logit

from ..._optimize.solvers.newton import StepRule, StoppingRule, maximize
from ..._typing import Array

# The candidates for the standard deviation of the change in a typical subject's z @ b, from one
# time to the next. They run from nearly constant slopes to nearly unrelated ones.
_STEP_SDS = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
# The prior standard deviation of z @ b itself, averaged over the times. It only keeps it finite.
_LEVEL_SD = 3.0
# The search starts at chances that are at least this far from 0 and 1, so its logits are finite.
_LEAST_CHANCE = 1e-12
# This is added to the information, which is zero for the intercept of a time when all leave.
_LEAST_INFORMATION = 1e-9


class _Point(NamedTuple):
    """An objective's value, with its gradient and minus its Hessian."""

    value: float
    gradient: Array
    information: sparse.csc_array


@dataclass
class _SparseNewton(StepRule[_Point]):
    """Newton's step for a sparse Hessian."""

    free: Array

    def step(self, params: Array, point: _Point, damping: int, /) -> Array:
        return np.asarray(spsolve(point.information, point.gradient))


def chances_of_leaving(Z: Array, followed: Array, leaving: Array) -> Array:
    """Fit the model, and return p[k](z) for every time and row.

    Parameters
    ----------
    Z : ndarray of shape (n_rows, n_features)
        The whitened features.
    followed : ndarray of shape (n_times, n_rows)
        The weight of each row that is followed and free of any event at each time.
    leaving : ndarray of shape (n_times, n_rows)
        The part of that weight whose follow-up ends then.

    Returns
    -------
    ndarray of shape (n_times, n_rows)
        The chances.
    """
    n_times = len(followed)
    crude_chances = leaving.sum(axis=1) / followed.sum(axis=1)
    if Z.shape[1] == 0 or n_times == 0:
        return np.broadcast_to(crude_chances[:, None], followed.shape)

    design = np.vstack([np.ones(len(Z)), Z.T])
    leaving_totals = (leaving @ design.T).ravel()
    floor = _LEAST_INFORMATION * np.eye(len(design))

    def log_likelihood(params: Array) -> _Point:
        """Evaluate the binomial log-likelihood."""
        logits = params.reshape(n_times, -1) @ design
        chances = expit(logits)
        expected = followed * chances
        blocks = [(design * variance) @ design.T for variance in expected * (1 - chances)]
        return _Point(
            value=float(leaving_totals @ params - np.vdot(followed, np.logaddexp(0, logits))),
            gradient=leaving_totals - (expected @ design.T).ravel(),
            information=_block_diagonal(np.array(blocks) + floor),
        )

    start = np.zeros((n_times, len(design)))
    start[:, 0] = logit(np.clip(crude_chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    precision = _choose_prior(log_likelihood(start.ravel()), n_times, Z.shape[1])

    def objective(params: Array) -> _Point:
        """Evaluate the log-likelihood plus the log prior."""
        value, gradient, information = log_likelihood(params)
        pull = precision @ params
        return _Point(value - float(pull @ params) / 2, gradient - pull, information + precision)

    rule = _SparseNewton(free=np.arange(start.size))
    stopping = StoppingRule().for_total(followed[0].sum())
    params = maximize(objective, start.ravel(), rule, stopping).params
    return np.asarray(expit(params.reshape(n_times, -1) @ design))


def _block_diagonal(blocks: Array) -> sparse.csc_array:
    """Return the matrix with these blocks, of shape (blocks, size, size), on its diagonal."""
    positions = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, positions[:-1], positions)).tocsc()


def _choose_prior(at_zero_slopes: _Point, n_times: int, n_features: int) -> sparse.csc_array:
    """Return the precision P of the random walk that has the highest marginal likelihood.

    The log-likelihood is taken to be quadratic, with its gradient g and information I at slopes of
    zero. Twice the log marginal likelihood is then g'(I + P)⁻¹g - log|I + P| + log|P|, but for a
    constant. The intercepts have no prior, and do not count in |P|. The features share the prior
    variance of z @ b, so more of them are each shrunk more.
    """
    _, gradient, information = at_zero_slopes
    differences = np.diff(np.eye(n_times), axis=0)
    steps = differences.T @ differences
    level = np.eye(n_times) / (n_times * _LEVEL_SD**2)
    over_columns = sparse.diags_array(np.append(0.0, np.full(n_features, n_features)))
    of_steps = sparse.kron(steps, over_columns, format="csc")
    of_level = sparse.kron(level, over_columns, format="csc")

    precisions = []
    evidence = []
    for step_sd in _STEP_SDS:
        precision = of_steps / step_sd**2 + of_level
        factors = splu(information + precision)
        log_determinant = np.log(np.abs(factors.U.diagonal())).sum()
        prior_log_determinant = n_features * np.linalg.slogdet(steps / step_sd**2 + level).logabsdet
        gain = gradient @ factors.solve(gradient)
        evidence.append(gain - log_determinant + prior_log_determinant)
        precisions.append(precision)
    return precisions[np.argmax(evidence)]
