"""A weighted mean of several models' curves, as an ensemble or multiple imputation makes it.

With the weight w_m, the survival S_m and the hazard h_m of member m,

    S(t | x) = sum over m of w_m * S_m(t | x),
    h(t | x) = sum over m of w_m * S_m(t | x) * h_m(t | x) / S(t | x).

Each member reads the features in its own way. So the matrix X of these curves holds the members'
matrices side by side. The sums are taken on the log scale, to stay accurate in the tails.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from .._likelihood.curves import Curves
from .._typing import Array

# This stands in for the log of zero, so that the hazard is defined where every curve has reached 0.
_LOG_OF_ZERO = -1e300


@dataclass(frozen=True)
class AveragedCurves(Curves):
    """A weighted mean of several models' survival curves.

    Attributes
    ----------
    members : list of Curves
        The curves of each member.
    columns : list of slice
        For each member, the columns of X that its curves take.
    weights : ndarray of shape (n_members,)
        The members' weights, which sum to 1.
    """

    members: list[Curves]
    columns: list[slice]
    weights: Array

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        log_survival = logsumexp(self._log_weighted_survival(X, times), axis=0)
        return np.maximum(-log_survival, 0.0)

    def log_hazard(self, X: Array, times: Array) -> Array:
        log_weighted_survival = np.maximum(self._log_weighted_survival(X, times), _LOG_OF_ZERO)
        share_of_survivors = softmax(log_weighted_survival, axis=0)
        log_hazards = [
            member.log_hazard(X[:, columns], times)
            for member, columns in zip(self.members, self.columns, strict=True)
        ]
        return logsumexp(np.array(log_hazards), axis=0, b=share_of_survivors)

    def smoothed(self) -> Curves:
        return replace(self, members=[member.smoothed() for member in self.members])

    def _log_weighted_survival(self, X: Array, times: Array) -> Array:
        """Return log(w_m * S_m), of shape (n_members, n_rows, n_times)."""
        cumulative_hazards = [
            member.cumulative_hazard(X[:, columns], times)
            for member, columns in zip(self.members, self.columns, strict=True)
        ]
        return np.log(self.weights)[:, None, None] - np.array(cumulative_hazards)
