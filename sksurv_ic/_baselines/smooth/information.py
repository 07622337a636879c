"""The sampling error of a smooth model, from its information matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from ..._core.covariance import extend_root, sandwich_root
from ..._core.curves import Conditional
from ..._core.intervals import FlexibleIntervals
from ..._core.likelihood import smooth_likelihood
from ..._core.terms import Block, Kind
from ..._typing import Array
from .baseline import SmoothModel, finite_log
from .problem import SmoothProblem

# A weight lies in [0, 1], so its variance cannot exceed 1/4 however little the data say.
WEIGHT_PRECISION = 4.0
_PILOT_PRECISION = 1.0
_LOG_TAIL = np.log(0.01)


class SmoothInformation:
    """The information about every estimated parameter, the pilot's included.

    Above degree 0 the pilot is no maximum of the likelihood. Its parameters then enter as two
    more basis functions, the curve's derivatives in them, and their own curvature is left out,
    save for the rows far out in its tails.
    """

    def __init__(self, problem: SmoothProblem, model: SmoothModel, cluster: Array | None) -> None:
        likelihood = problem.likelihood(model, moving_clock=True)
        is_pilot = (problem.free >= model.n_features) & (
            model.degree > 0 and not problem.fits_slope
        )
        self._model, self._unit = model, np.eye(len(model.params))
        self._own, self._pilot = problem.free[~is_pilot], problem.free[is_pilot]
        linear, self._curvature = likelihood.split(model.params)
        if self._pilot.size and not model.accelerated:
            own = _tail_curvature(problem, model)
            linear, self._curvature = (
                linear._replace(hessian=linear.hessian + own),
                self._curvature - own,
            )
        self._at = problem.penalised(linear, model)
        if problem.firth and cluster is None:
            # A shrunken estimate varies as I / (I + P)², which is close to 1 / (I + 2P).
            own = np.arange(model.n_features)
            self._at.hessian[own, own] -= problem.firth.precision(model.coef)
        self._pilot_ridge = problem.weight_ridge
        self._scores = None
        if cluster is not None:
            self._scores = np.zeros((cluster.max() + 1, len(model.params)))
            for block, scores in likelihood.scores(model.params):
                np.add.at(self._scores, cluster[block.index], scores.T)

    def coefficient_root(self) -> Array:
        """From the coefficients, the positive weights and the pilot."""
        root = self._root(0.0, (self._unit[:, self._pilot], self._pilot_ridge))
        return root[: self._model.n_features]

    def curve_root(self) -> Array:
        """The same, and the weights at zero, which another sample could make positive."""
        model, gradient = self._model, self._at.gradient
        directions = self._unit[:, model.weight_positions[model.weights == 0]]
        directions[model.weight_positions] -= model.weights[:, None]
        # Held at zero by a slope g, a weight is exponential with variance 1 / g**2.
        precision = (gradient @ directions) ** 2 + max(model.degree + 1, WEIGHT_PRECISION)
        pilot = self._unit[:, self._pilot], _PILOT_PRECISION
        return self._root(WEIGHT_PRECISION, pilot, (directions, precision))

    def _root(self, weight_precision: float, *further: tuple[Array, Array | float]) -> Array:
        """The root for the maximised parameters, then for each (directions, least precision)."""
        support = self._model.weight_positions[self._model.weights > 0]
        contrasts = self._unit[:, support] @ null_space(np.ones((1, len(support))))
        maximised, none = np.hstack([self._unit[:, self._own], contrasts]), self._unit[:, :0]
        information = -self._at.hessian + weight_precision * contrasts @ contrasts.T
        root = extend_root(none, information, maximised, 0.0)
        for directions, precision in further:
            root = extend_root(root, information, directions, precision)
        root[:, : maximised.shape[1]] = extend_root(
            none, information - self._curvature, maximised, 0.0
        )
        return root if self._scores is None else sandwich_root(root, self._scores)


def _tail_curvature(problem: SmoothProblem, model: SmoothModel) -> Array:
    """Of the rows so far out in the pilot's tails that no weight can stand in for its slope.

    A skewed feature puts a few there, and each weighs too much for its curvature to average out.
    """
    blocks = []
    for block in problem.blocks:
        at = model.basis(block.log_time, model.coef @ block.X).at
        if (far := np.minimum(at.log_cdf, at.log_survival) < _LOG_TAIL).any():
            blocks.append(block.take(far))
    return smooth_likelihood(blocks, model).split(model.params)[1]


@dataclass(frozen=True)
class DeltaIntervals(FlexibleIntervals):
    """The delta method around `model`, whose curves are `flexible`."""

    model: SmoothModel
    root: Array

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        survival = curves.survival(X, times[None])[..., None]
        with np.errstate(all="ignore"):
            deviations = self._of_log_survival(X, times)
            if curves.start > 0:
                deviations -= self._of_log_survival(X, np.array([curves.start]))
            return np.where((survival > 0) & (survival < 1), survival * deviations, 0.0)

    def _of_log_survival(self, X: Array, times: Array) -> Array:
        # log S(t | x) is the log-likelihood of a row that is right-censored at t.
        row = np.repeat(np.arange(len(X)), len(times))
        log_times = np.tile(finite_log(times), len(X))
        block = Block(Kind.AFTER, row, X[row].T, np.ones(len(row)), log_times)
        _, scores = next(smooth_likelihood([block], self.model).scores(self.model.params))
        return (scores.T @ self.root).reshape(len(X), len(times), self.root.shape[1])
