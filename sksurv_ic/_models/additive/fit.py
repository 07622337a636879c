"""Fit the additive hazards model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._baselines.piecewise.pieces import Pieces
from ..._baselines.piecewise.sieve import Choice, Sieve, rates_on
from ..._baselines.smooth.problem import COEF_PRIOR_SD, TOLERANCE_PER_ROW
from ..._core.covariance import flat_direction, inverse_root, sandwich_root
from ..._core.intervals import CurveIntervals, NudgedIntervals
from ..._core.result import Recipe, Result
from ..._core.sample import Sample
from ..._core.solvers.newton import Evaluation, Solution, maximize
from ..._typing import Array
from .constraints import hazard_step, lift_rates
from .model import AdditiveCurves, AdditiveLikelihood

_STARTING_MARGIN = 0.05


@dataclass(frozen=True)
class AdditiveFit:
    """A maximum. `params` and `information` are in units of `unit`, a typical hazard."""

    pieces: Pieces
    unit: float
    params: Array
    information: Array
    log_likelihood: float
    converged: bool
    n_iter: int

    @property
    def curves(self) -> AdditiveCurves:
        return self.curves_at(self.params)

    def curves_at(self, params: Array) -> AdditiveCurves:
        return AdditiveCurves(self.pieces, *np.split(self.unit * params, [-len(self.pieces)]))

    def root(self, sample: Sample) -> Array:
        """Of the covariance, without regard to the constraints."""
        # A piece without events has no curvature. Its rate is not far above the others.
        floor = np.zeros(len(self.params))
        floor[-len(self.pieces) :] = 1e-2 / max(self.params[-len(self.pieces) :].max(), 1) ** 2
        root = inverse_root(self.information, floor)
        if sample.cluster is None:
            return root
        scores = AdditiveLikelihood(sample, self.pieces).row_scores(self.params)
        return sandwich_root(root, scores, sample.cluster)


def fit_additive(
    precision: float, sample: Sample, pieces: Pieces, earlier: AdditiveFit | None
) -> AdditiveFit:
    """`precision` is that of a prior on the coefficients."""
    likelihood, d = AdditiveLikelihood(sample, pieces), sample.X.shape[1]
    start = np.concatenate([np.zeros(d), np.ones(len(pieces))])
    if earlier is not None:
        start = np.append(earlier.params[:d], rates_on(pieces, earlier.pieces, earlier.params[d:]))
    params, at, converged, n_iter = _maximize(likelihood, start, np.arange(len(start)), precision)
    value = at.value + precision * (params[:d] @ params[:d]) / 2
    return AdditiveFit(pieces, likelihood.unit, params, -at.hessian, value, converged, n_iter)


def _maximize(
    likelihood: AdditiveLikelihood, start: Array, free: Array, precision: float = 0.0
) -> Solution:
    X = likelihood.sample.X
    prior = precision * (np.arange(len(start)) < X.shape[1])

    def objective(params: Array) -> Evaluation:
        return likelihood(params).with_normal_prior(params, np.diag(prior))

    tolerance = TOLERANCE_PER_ROW * likelihood.sample.weight.sum()
    start, rule = lift_rates(X, start, _STARTING_MARGIN), partial(hazard_step, X, free)
    return maximize(objective, start, free[:0], free[:0], tolerance, rule)


@dataclass(frozen=True)
class AdditiveResult(Result):
    choice: Choice[AdditiveFit]
    precision: float

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        fit = self.choice.fit
        wide = self.choice.flexible(partial(fit_additive, self.precision), sample)
        intervals = NudgedIntervals.of(wide.curves_at, wide.params, wide.root(sample), sample)
        return fit.unit * fit.root(sample)[: len(self.coef)], intervals

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        fit = self.choice.fit
        return partial(_refit_rates, AdditiveLikelihood(sample, fit.pieces), fit.params)

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        return fit_additive(self.precision, sample, self.choice.fit.pieces, None).log_likelihood

    def for_resamples(self, recipe: Any) -> Recipe:
        return self.choice.keep_pieces(recipe)


def _refit_rates(likelihood: AdditiveLikelihood, start: Array, coef: Array) -> Array:
    start = np.concatenate([coef / likelihood.unit, start[len(coef) :]])
    return likelihood.row_values(_maximize(likelihood, start, np.arange(len(coef), len(start)))[0])


@dataclass(frozen=True)
class AdditiveRecipe:
    sieve: Sieve

    def __call__(self, sample: Sample) -> AdditiveResult:
        plain = fit_additive(0.0, sample, Pieces(np.zeros(0)), None)
        runaway = flat_direction(inverse_root(plain.information, 1e-12)[:-1], sample.X)
        precision = COEF_PRIOR_SD**-2 * runaway.any()
        choice = self.sieve.choose(partial(fit_additive, precision), sample)
        fit = choice.fit
        common = fit.log_likelihood, fit.converged, fit.n_iter, runaway, ""
        return AdditiveResult(fit.curves.coef, fit.curves, *common, choice, precision)
