"""Fit the mixture cure model, by the integrated likelihood or by multiple imputation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from ..._baselines.piecewise.pieces import Pieces
from ..._baselines.piecewise.sieve import Choice, Sieve, rates_on
from ..._baselines.smooth.problem import COEF_PRIOR_SD, TOLERANCE_PER_ROW
from ..._core.covariance import flat_direction, inverse_root, sandwich_root, triangular_root
from ..._core.intervals import CurveIntervals, NudgedIntervals, replicate_deviations
from ..._core.origins import OriginLaw
from ..._core.result import Recipe, Result
from ..._core.sample import Sample
from ..._core.solvers.newton import Evaluation, maximize
from ..._core.tasks import in_parallel
from ..._typing import Array
from .model import CureCurves, CureLikelihood
from .origins import fit_origin_law, impute_origins
from .plateau import has_plateau

# The prior on the difference of two neighbouring log rates, and on each around the events' rate.
_STEP_PRIOR_SD = 3.0
_RATE_PRIOR_SD = 30.0
# Too few pieces shrink the latency coefficients long before a criterion asks for more.
_EVENTS_PER_PIECE = 40
_HIGHEST_LEAST_PIECES = 6


@dataclass(frozen=True)
class CureFit:
    """A maximum of the penalised likelihood, and the root of its parameters' covariance."""

    curves: CureCurves
    root: Array
    log_likelihood: float
    converged: bool
    n_iter: int

    @property
    def pieces(self) -> Pieces:
        return self.curves.pieces

    @property
    def params(self) -> Array:
        return self.curves.params

    def curves_at(self, params: Array) -> CureCurves:
        return replace(self.curves, params=params)


@dataclass(frozen=True)
class CureFitter:
    """`precision` is that of a prior on the latency coefficients."""

    n_latency: int
    end: float
    law: OriginLaw | None
    plateau: bool
    precision: float = 0.0

    def __call__(
        self, sample: Sample, pieces: Pieces, earlier: CureFit | None, held: Array | None = None
    ) -> CureFit:
        """`held` fixes the coefficients at these values, and needs an `earlier` fit."""
        form = CureCurves(pieces, self.n_latency, self.end, self.law, np.zeros(0))
        likelihood, n_coef = CureLikelihood(sample, form), sample.X.shape[1] + 1
        events, centre = sample.take(sample.event), np.zeros(n_coef + len(pieces))
        centre[n_coef:] = -np.log(np.average(events.left + events.right, weights=events.weight) / 2)
        cold = centre.copy()
        cold[self.n_latency] = logit(np.clip(events.weight.sum() / sample.weight.sum(), 0.01, 0.9))
        starts, free = [cold], np.arange(len(cold))
        if not self.plateau:  # then events that end abruptly, or never, may be maxima of their own
            unit = np.eye(len(cold))
            starts += [cold + 4 * unit[-1], cold + 2 * unit[self.n_latency]]
        if earlier is not None:
            coef, log_rates = np.split(earlier.params, [n_coef])
            log_rates = rates_on(pieces, earlier.pieces, log_rates)
            starts[0] = np.concatenate([coef if held is None else held, log_rates])
        if held is not None:
            starts, free = starts[:1], free[n_coef:]
        prior = self.prior(n_coef, len(pieces))

        def objective(params: Array) -> Evaluation:
            return likelihood(params).with_normal_prior(params - centre, prior)

        tolerance = TOLERANCE_PER_ROW * sample.weight.sum()
        found = (maximize(objective, start, free, free[:0], tolerance) for start in starts)
        params, at, converged, n_iter = max(found, key=lambda solution: solution.at.value)
        root = inverse_root(-at.hessian, 1e-12)
        value = at.value + (params - centre) @ prior @ (params - centre) / 2
        return CureFit(replace(form, params=params), root, value, converged, n_iter)

    def robust(self, fit: CureFit, sample: Sample) -> CureFit:
        """The fit with a cluster-robust root, if the sample has clusters."""
        if sample.cluster is None:
            return fit
        likelihood = CureLikelihood(sample, fit.curves)
        cluster = sample.cluster[likelihood.terms.row]
        return replace(
            fit, root=sandwich_root(fit.root, likelihood.term_scores(fit.params), cluster)
        )

    def prior(self, n_coef: int, n_pieces: int) -> Array:
        own = np.full(n_coef + n_pieces, _RATE_PRIOR_SD**-2)
        own[: self.n_latency], own[self.n_latency : n_coef] = self.precision, COEF_PRIOR_SD**-2
        steps = np.diff(np.eye(len(own))[n_coef:], axis=0) / _STEP_PRIOR_SD
        return np.diag(own) + steps.T @ steps


@dataclass(frozen=True)
class CureResult(Result):
    """The coefficients are (theta, alpha, beta). With `imputed`, `fit` pools the imputations."""

    curves: CureCurves
    fitter: CureFitter
    choice: Choice[CureFit]
    fit: CureFit
    imputed: bool

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        fit = wide = self.fit
        if not self.imputed:
            wide = self.choice.flexible(self.fitter, sample)
            fit, wide = (self.fitter.robust(each, sample) for each in (fit, wide))
        intervals = NudgedIntervals.of(wide.curves_at, wide.params, wide.root, sample)
        return fit.root[: len(self.coef)], intervals

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        return partial(_refit_rates, self.fitter, sample, self.fit)

    def for_resamples(self, recipe: Any) -> Recipe:
        return self.choice.keep_pieces(recipe)


def _refit_rates(fitter: CureFitter, sample: Sample, fit: CureFit, coef: Array) -> Array:
    """The rows share the prior, whose curvature counts as information."""
    refit = fitter(sample, fit.pieces, fit, coef)
    prior = coef @ fitter.prior(len(coef), 0) @ coef / 2 / sample.weight.sum()
    return CureLikelihood(sample, fit.curves).row_values(refit.params) - prior


@dataclass(frozen=True)
class CureRecipe:
    """`n_imputations` is 0 for the integrated likelihood."""

    sieve: Sieve
    n_latency: int
    n_imputations: int

    def __call__(self, sample: Sample) -> CureResult:
        d, law = self.n_latency, fit_origin_law(sample)
        latest = sample.right if sample.windows is None else np.subtract(*sample.windows.T[[3, 0]])
        fitter = CureFitter(d, latest[sample.event].max(), law, has_plateau(sample))
        least = min(sample.weight[sample.event].sum() // _EVENTS_PER_PIECE, _HIGHEST_LEAST_PIECES)
        runaway = np.zeros(sample.X.shape[1])
        choice = self.sieve.choose(fitter, sample, least)
        runaway[:d] = flat_direction(choice.fit.root[:d], sample.X[:, :d])
        if runaway.any():
            fitter = replace(fitter, precision=COEF_PRIOR_SD**-2)
            choice = self.sieve.choose(fitter, sample, least)
        runaway[d:] = _incidence_separation(sample.X[:, d:], sample)
        imputed = bool(self.n_imputations and law)
        fit = self._pool_imputations(fitter, sample, choice.fit) if imputed else choice.fit
        common = fit.log_likelihood, fit.converged, fit.n_iter, runaway, ""
        coef = fit.params[: -len(fit.pieces)]
        return CureResult(coef, fit.curves, *common, fitter, choice, fit, imputed)

    def _pool_imputations(self, fitter: CureFitter, sample: Sample, start: CureFit) -> CureFit:
        """Rubin's rules: the mean, with the variance within + (1 + 1 / D)·between."""
        n = self.n_imputations
        impute = partial(_fit_imputation, fitter, sample, start)
        rngs = np.random.default_rng(self.sieve.seed).spawn(n)
        fits = in_parallel("imputation", impute, rngs, self.sieve.n_jobs)
        estimates = np.column_stack([fit.params for fit in fits])
        between = np.sqrt(1 + 1 / n) * replicate_deviations(estimates)
        root = triangular_root(np.hstack([between, *(fit.root / np.sqrt(n) for fit in fits)]).T).T
        params = estimates.mean(axis=1)
        value = CureLikelihood(sample, start.curves)(params).value
        ending = all(fit.converged for fit in fits), max(fit.n_iter for fit in fits)
        return CureFit(start.curves_at(params), root, value, *ending)


def _incidence_separation(X: Array, sample: Sample) -> Array:
    """A direction that parts the events from the other rows, or zeros. Only the prior bounds it."""
    if sample.event.all():
        return np.zeros(X.shape[1])
    signed = np.column_stack([np.ones(len(X)), X]) * np.where(sample.event, 1.0, -1.0)[:, None]

    def logistic(coef: Array) -> Evaluation:
        miss, value = expit(-signed @ coef), sample.weight @ log_expit(signed @ coef)
        weight = sample.weight * miss
        return Evaluation(value, weight @ signed, -(signed.T * (weight * (1 - miss))) @ signed)

    free = np.arange(signed.shape[1])
    at = maximize(logistic, 0.0 * free, free, free[:0], TOLERANCE_PER_ROW * sample.weight.sum()).at
    return flat_direction(inverse_root(-at.hessian, 1e-12), signed)[1:]


def _fit_imputation(
    fitter: CureFitter, sample: Sample, start: CureFit, rng: np.random.Generator
) -> CureFit:
    assert fitter.law is not None
    sample = impute_origins(sample, fitter.law, rng)
    return fitter.robust(fitter(sample, start.pieces, start), sample)
