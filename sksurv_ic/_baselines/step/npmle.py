"""The NPMLE as a recipe: the fit, what the data leave undetermined, and its uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._core.covariance import triangular_root
from ..._core.curves import Curves
from ..._core.effects import LINKS
from ..._core.intervals import NUDGE, CurveIntervals
from ..._core.result import Result
from ..._core.sample import Sample
from ..._core.solvers.chain import covering_sums
from ..._typing import Array
from ..smooth.parametric import STILL_MOVING
from ..smooth.problem import COEF_PRIOR_SD
from .curves import StepCurves, drops
from .intervals import LikelihoodRatioIntervals
from .late_entry import curve_start, early_entrants, pool_early_entries, trusted_from
from .problem import StepFit, StepProblem
from .smoothing import smooth_baseline

# The variance per row above which the likelihood is flat in a coefficient.
_FLAT_VARIANCE = 1e7
_RUNAWAY_COEF = 3.0
# In units of the sampling error among the early entrants.
_TOLERATED_FALL = 0.3


@dataclass(frozen=True)
class NpmleResult(Result):
    """`sensitivity` holds the coefficients' columns of the inverse information.

    The curves come from `drawn_fit` of `drawn`, which differ from the maximum under late entry.
    """

    curves: StepCurves
    problem: StepProblem
    fit: StepFit
    sensitivity: Array
    drawn: StepProblem
    drawn_fit: StepFit
    trusted_from: float
    start: float
    n_jobs: int | None

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        """The inverse information's block is the inverse curvature of the profile likelihood."""
        d = len(self.coef)
        values, vectors = np.linalg.eigh(self.sensitivity[:d])
        root = vectors * np.sqrt(np.abs(values))
        if sample.cluster is not None and d:
            slopes = (self.fit.at.row_slopes(each, len(sample.row)) for each in self.sensitivity.T)
            influence = np.column_stack([np.bincount(sample.cluster, each) for each in slopes])
            root = triangular_root(influence).T * np.sqrt(len(influence) / (len(influence) - 1))
        columns = self.sensitivity if self.drawn_fit is self.fit else _sensitivity(self.drawn_fit)
        moves = columns @ np.linalg.solve(columns[:d], root)
        nudged = [
            replace(self.curves, coef=params[:d], steps=self.drawn.steps(params[d:]))
            for params in self.drawn_fit.params + NUDGE * moves.T
        ]
        return root, LikelihoodRatioIntervals(
            pool_early_entries(sample),
            self.problem.kind,
            self.curves,
            nudged,
            self._regularity(),
            self.n_jobs,
        )

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        return self.uncertainty(sample)[1]

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        problem = StepProblem(replace(sample, X=sample.X[:, :0]), self.problem.kind)
        return partial(_refit_baseline, problem, sample.X, self.fit.jumps)

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        kind = self.problem.kind if len(start) else "ph"
        precision = self.fit.likelihood.precision
        return StepProblem(sample, kind).fit(precision=precision).at.log_likelihood

    def _regularity(self) -> float:
        """Near 1 if the jumps sit at exact times or at nearly every place where they could."""
        places, steps = self.problem.everywhere, self.curves.steps
        covered = covering_sums(places.low, places.high, np.ones(len(places.low)), len(places)) > 0
        return min(max(len(steps.jumps) / covered.sum(), np.mean(steps.left == steps.right)), 1.0)


def _refit_baseline(problem: StepProblem, X: Array, start: Array, coef: Array) -> Array:
    fit = problem.fit(start, offset=(X @ coef)[problem.likelihood.row])
    return fit.at.row_values(len(X))


def fit_npmle(kind: str, n_jobs: int | None, sample: Sample) -> NpmleResult:
    d = sample.X.shape[1]
    problem = StepProblem(sample, kind if d else "ph")  # without covariates the links agree
    fit = problem.fit()
    sensitivity = _sensitivity(fit)
    runaway, flat = _diagnose(fit, sensitivity[:d], sample)
    caveats = []
    if runaway.any() or flat:
        fit = problem.fit(precision=COEF_PRIOR_SD**-2)
        sensitivity = _sensitivity(fit)
        if not runaway.any():
            caveats.append("The times do not determine the coefficients. A weak prior settles it.")
    drawn, drawn_fit = _steady_start(problem, fit)
    trusted, fall_ends = trusted_from(drawn, drawn_fit.jumps), trusted_from(problem, fit.jumps)
    start, caveat = curve_start(sample, trusted)
    if caveat:
        caveats.append(caveat)
    elif fall_ends > start:
        caveats.append(
            f"The NPMLE falls steeply up to time {fall_ends:g}, while few subjects have entered, "
            "and can be trusted only from then on. Predicted curves avoid that fall by pooling "
            "the earliest entries."
        )
    steps, smooth = drawn.steps(drawn_fit.jumps), smooth_baseline(drawn, drawn_fit.jumps)
    curves = StepCurves(LINKS[problem.kind], fit.coef, steps, smooth)
    common = fit.at.log_likelihood, fit.converged, fit.n_iter, runaway, " ".join(caveats)
    return NpmleResult(
        fit.coef,
        curves,
        *common,
        problem,
        fit,
        sensitivity,
        drawn,
        drawn_fit,
        trusted,
        start,
        n_jobs,
    )


def _steady_start(problem: StepProblem, fit: StepFit) -> tuple[StepProblem, StepFit]:
    """The fit itself or, if that makes a real difference, a baseline with early entries pooled."""
    sample, steps = problem.sample, problem.steps(fit.jumps)
    pooled = pool_early_entries(sample)
    if pooled is sample:
        return problem, fit
    held = StepProblem(replace(pooled, X=pooled.X[:, :0]), problem.kind, pooled.X @ fit.coef)
    jumps = held.fit(held.jumps_near(steps)).jumps
    ends = np.array([sample.entry.min(), np.median(steps.right)])
    survival, steadier = (np.exp(-np.diff(each(ends))[0]) for each in (steps, held.steps(jumps)))
    if survival >= steadier * (1 - _TOLERATED_FALL / np.sqrt(early_entrants(sample))):
        return problem, fit
    steady = StepProblem(pooled, problem.kind)
    likelihood = replace(steady.likelihood, precision=fit.likelihood.precision)
    return steady, replace(fit, likelihood=likelihood, params=np.concatenate([fit.coef, jumps]))


def _sensitivity(fit: StepFit) -> Array:
    columns = [fit.solve(unit) for unit in np.eye(len(fit.coef), len(fit.params))]
    return np.reshape(columns, (len(fit.coef), len(fit.params))).T


def _diagnose(fit: StepFit, covariance: Array, sample: Sample) -> tuple[Array, bool]:
    """The coefficients' runaway direction, and whether the likelihood is flat in them."""
    step = fit.last_step[: len(fit.coef)]
    if not step.size:
        return step, False
    if fit.converged and np.ptp(sample.X @ step) > STILL_MOVING:
        return step, True
    variances, directions = np.linalg.eigh(covariance)
    directions = directions[:, np.abs(variances) * sample.weight.sum() > _FLAT_VARIANCE]
    drift = directions @ (directions.T @ fit.coef) if fit.converged else fit.coef
    return drift * (np.linalg.norm(drift) > _RUNAWAY_COEF), directions.size > 0


class StepResultsMixin:
    start_time_: float
    support_: Array
    _has_steps = True

    def _report_steps(self, result: NpmleResult) -> None:
        steps, self.start_time_ = result.curves.steps, result.start
        seen = steps.right > self.start_time_
        self.support_ = np.column_stack([steps.left[seen], steps.right[seen]])
        self.probabilities_ = drops(steps.jumps[seen])
        self.trusted_from_ = result.trusted_from
