"""Model the end of follow-up, given the features, at each of a few times.

A subject who is still followed at the k-th time is seen for the last time then with the chance

    p[k](z) = expit(a[k] + z @ b[k]),

where z holds the whitened features. Each time has its own slopes b[k], because follow-up ends for
different reasons at different times. Early dropout may depend on a feature, while the close of the
study does not, and a single hazard ratio for both would be right for neither.

One time seldom has enough subjects to fix its slopes, so a random walk ties them to those of its
neighbours. The parameters form an array of shape (times, 1 + features), with a[k] first in row k.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import expit, logit

from ..._optimize.solvers.newton import StepRule, StoppingRule, maximize
from ..._typing import Array

# The prior standard deviation of the change in a typical subject's z @ b, from a time to the next.
_STEP_SD = 0.5
# The same for z @ b itself, averaged over the times. It only keeps the slopes finite.
_LEVEL_SD = 3.0
# The search starts at chances that are at least this far from 0 and 1, so its logits are finite.
_LEAST_CHANCE = 1e-12


class _Point(NamedTuple):
    """The penalised log-likelihood, with its gradient and minus its Hessian."""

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
    precision = _prior_precision(n_times, Z.shape[1])
    leaving_totals = (leaving @ design.T).ravel()

    def objective(params: Array) -> _Point:
        """Evaluate the penalised log-likelihood."""
        logits = params.reshape(n_times, -1) @ design
        chances = expit(logits)
        expected = followed * chances
        variances = expected * (1 - chances)
        blocks = [(design * variance) @ design.T for variance in variances]
        pull = precision @ params
        value = (leaving_totals - pull / 2) @ params - np.vdot(followed, np.logaddexp(0, logits))
        gradient = leaving_totals - (expected @ design.T).ravel() - pull
        return _Point(float(value), gradient, sparse.block_diag(blocks, "csc") + precision)

    start = np.zeros((n_times, len(design)))
    start[:, 0] = logit(np.clip(crude_chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    rule = _SparseNewton(free=np.arange(start.size))
    stopping = StoppingRule().for_total(followed[0].sum())
    params = maximize(objective, start.ravel(), rule, stopping).params
    return np.asarray(expit(params.reshape(n_times, -1) @ design))


def _prior_precision(n_times: int, n_features: int) -> sparse.csc_array:
    """Return the precision of the flattened parameters, in which the intercepts are left free.

    The features share the prior variance of z @ b, so more of them are each shrunk more.
    """
    steps = np.diff(np.eye(n_times), axis=0)
    over_times = steps.T @ steps / _STEP_SD**2 + np.eye(n_times) / (n_times * _LEVEL_SD**2)
    over_columns = sparse.diags_array(np.append(0.0, np.full(n_features, n_features)))
    return sparse.kron(over_times, over_columns, format="csc")
