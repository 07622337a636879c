"""The NPMLE as a fitter: the fit, what the data leave undetermined, and its uncertainty.

`NpmleFitter` is what `Turnbull` and `SemiparametricSurvival` call. It works in two stages.

1. `maximize` solves the `StepProblem`. If the coefficients have no finite or no unique maximum, it
   solves it again under a weak prior.
2. `result` chooses the curves to predict with, which under late entry may come from a refit, and
   the span of time in which they can be trusted.

The coefficients' covariance is their block of the inverse information about the coefficients and
the positive jumps, which is the inverse curvature of the profile likelihood. Only the coefficients'
columns of that inverse are computed. We call them the *sensitivity*, of shape (n_params, n_coef),
since they also say how the jumps follow a change in the coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._data.sample import Sample
from ..._inference.covariance import sandwich_root
from ..._inference.intervals import DIFFERENCE_STEP, CurveIntervals
from ..._inference.profile import ConstrainedMaximum
from ..._inference.result import Result
from ..._likelihood.curves import Curves
from ..._likelihood.effects import PH, Effect
from ..._likelihood.latent.frailty import Posterior
from ..._likelihood.model import Model
from ..._likelihood.penalties import COEF_PRIOR_SD, ElasticNet
from ..._optimize.separation import find_separation
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from ..._utils.linalg import covariance_root, triangular_root
from .curves import Smoothing, StepBaseline
from .intervals import LikelihoodRatioIntervals
from .late_entry import curve_start, n_early_entrants, pool_early_entries, trusted_from
from .problem import StepFit, StepProblem, StratumLink, allows_cox_form
from .smoothing import smooth_baseline

# The NPMLE's curve is kept unless it lies further than this below the curve with pooled entries,
# in units of the relative sampling error among the early entrants.
_TOLERATED_SHORTFALL = 0.3
# A gain in log-likelihood below this comes from where the search stopped.
_NEGLIGIBLE_GAIN = 1e-6
# A curve from the first few entries on has an uncertain step at its start, too. In simulations,
# this regularity makes up for it.
_MIN_REGULARITY_OF_THIN_START = 0.7

_UNDETERMINED_CAVEAT = "The times do not determine the coefficients. A weak prior settles it."
_POOLED_FALL_CAVEAT = (
    "The NPMLE falls steeply up to time {:g}, while few subjects have entered, and can be trusted "
    "only from then on. Predicted curves avoid that fall by pooling the earliest entries."
)
_POOLED_ENTRIES_NOTE = (
    "Predicted curves come from a refit in which the earliest entries are pooled."
)
_COMPLETE_CURVE_NOTE = "The coefficients assume that no event comes after the last cutoff."


@dataclass(frozen=True)
class DiagnosedFit:
    """A maximum of the likelihood, with what the data leave undetermined about its coefficients.

    Attributes
    ----------
    fit : StepFit
        The maximum.
    separation : ndarray of shape (n_coef,)
        The direction in which the coefficients would grow without end, or zeros.
    caveat : str
        A sentence if the likelihood is flat in the coefficients, and otherwise empty.
    sensitivity : ndarray of shape (n_params, n_coef)
        The coefficients' columns of the inverse information. A penalised fit has no columns.
    """

    fit: StepFit
    separation: Array
    caveat: str
    sensitivity: Array


@dataclass(frozen=True)
class NpmleResult(Result[Model]):
    """The result of an `NpmleFitter`. Its other fields are as in any `Result`.

    Attributes
    ----------
    curves : Model
        The model that predictions use.
    fit : StepFit
        The maximum, which gives the coefficients and the log-likelihood.
    fitter : NpmleFitter
        The fitter, whose settings refits use.
    sensitivity : ndarray of shape (n_params, n_coef)
        The coefficients' columns of the inverse information at `fit`.
    curve_fit : StepFit
        The fit that the curves come from: `fit` itself, or a refit with early entries pooled.
    trusted_from : float
        The end of a steep fall of those curves on few survivors, or else the earliest entry.
    link : StratumLink or None
        For a stratum that shares frailties with others, what adds those to a refit.
    """

    curves: Model[StepBaseline]
    fit: StepFit
    fitter: NpmleFitter
    sensitivity: Array
    curve_fit: StepFit
    trusted_from: float
    link: StratumLink | None = None

    @property
    def adjustments(self) -> list[str]:
        problem = self.fit.problem
        sentences = super().adjustments
        if self.curve_fit is not self.fit:
            sentences.append(_POOLED_ENTRIES_NOTE)
        if self.coef.size and problem.complete and problem.sample.cutoffs.max() < np.inf:
            sentences.append(_COMPLETE_CURVE_NOTE)
        return sentences

    def uncertainty(self, sample: Sample) -> tuple[Array, LikelihoodRatioIntervals]:
        root = coef_covariance_root(self.fit, self.sensitivity)
        return root, self.intervals(root, sample)

    def intervals(self, root: Array, sample: Sample) -> LikelihoodRatioIntervals:
        """Return the curves' intervals, given a `root` of the coefficients' covariance."""
        rows = sample.take(sample.cutoffs <= self.conditional(sample).end)
        return LikelihoodRatioIntervals(
            sample=pool_early_entries(rows),
            true_entry=rows.entry,
            fitted=self.curves,
            perturbed=self._perturbed_models(root),
            regularity=self._regularity(),
            n_jobs=self.fitter.n_jobs,
            link=self.link,
        )

    def _perturbed_models(self, root: Array) -> list[Model[StepBaseline]]:
        """Return the model with its coefficients moved a little along each column of `root`.

        The jumps move with them, as they would in a refit of the baseline.
        """
        n_coef = len(self.coef)
        sensitivity = (
            self.sensitivity if self.curve_fit is self.fit else _sensitivity(self.curve_fit)
        )
        moves = DIFFERENCE_STEP * sensitivity @ np.linalg.solve(sensitivity[:n_coef], root)
        models = []
        for params in self.curve_fit.params + moves.T:
            steps = self.curve_fit.problem.steps(params[n_coef:])
            models.append(self.curves.with_coef(params[:n_coef]).with_baseline(steps=steps))
        return models

    def _regularity(self) -> float:
        """Return how near the likelihood ratio of the curve is to chi-squared, from 0 to 1.

        It is near 1 if the jumps sit at exact times, or in nearly every interval where they could.
        """
        sample = self.fit.problem.sample
        steps = self.curve_fit.steps
        n_possible_jumps = int(np.count_nonzero(self.fit.problem.everywhere.may_hold_an_event()))
        if sample.cutoff is not None:
            # Cutoffs make innermost intervals too, but they are no visits.
            n_right_ends = len(np.unique(sample.right[sample.right < sample.cutoff]))
            if n_right_ends:
                n_possible_jumps = min(n_possible_jumps, n_right_ends)
        if not n_possible_jumps:
            return 1.0

        share_with_jumps = len(steps.jumps) / n_possible_jumps
        share_at_exact_times = float(np.mean(steps.left == steps.right))
        regularity = max(share_with_jumps, share_at_exact_times)
        if pool_early_entries(sample) is not sample:
            regularity = max(regularity, _MIN_REGULARITY_OF_THIN_START)
        return min(regularity, 1.0)

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        """Return the likelihood-ratio intervals, since the bootstrap fails for a step curve."""
        _, intervals = self.uncertainty(sample)
        return intervals

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        problem = self.fit.problem.on(sample)
        return partial(_profile_row_values, problem, self.fitter.stopping, self.fit.jumps)

    def influence(self) -> list[tuple[Sample, Array]]:
        return [(self.fit.problem.sample, self.fit.influence(self.sensitivity))]

    def frailties(self) -> list[tuple[Sample, Posterior]]:
        posterior = self.fit.evaluation.outer.posterior
        assert posterior is not None
        return [(self.fit.problem.sample, posterior)]

    def constrained_maximum(self) -> ConstrainedMaximum:
        return self.fit.constrained_maximum(self.fitter.stopping)

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        problem = self.fit.problem.on(sample)
        nested_fit = problem.fit(stopping=self.fitter.stopping, precision=self.fit.precision)
        return nested_fit.log_likelihood


@dataclass(frozen=True)
class NpmleFitter:
    """A picklable function from a `Sample` to its NPMLE.

    Attributes
    ----------
    effect : Effect
        PH or PO.
    stopping : StoppingRule
        When a search ends.
    n_jobs : int or None
        The number of workers for the curves' intervals.
    penalty : ElasticNet or None
        The user's penalty on the coefficients.
    """

    effect: Effect
    stopping: StoppingRule
    n_jobs: int | None
    penalty: ElasticNet | None = None

    def __call__(self, sample: Sample, start: Model | None = None) -> NpmleResult:
        """Fit the sample, from an earlier fit to the same columns if there is one."""
        return self.result(self.maximize(partial(self.problem, sample), [sample], start))

    def begin(self, sample: Sample, penalty: ElasticNet, start: Model | None) -> NpmleResult:
        """Fit the sample under a penalty, from an earlier fit to the same columns if any."""
        return replace(self, penalty=penalty)(sample, start)

    def problem(self, sample: Sample, complete: bool) -> StepProblem:
        """Return the problem to solve for one baseline. `complete` is as in `StepProblem`."""
        if not sample.X.shape[1] and not self.penalty:
            # Without features the effects agree, and the fit is Turnbull's. For recurrent events,
            # Cox's form makes it the Nelson-Aalen estimate of their mean number.
            return StepProblem(sample, PH, complete=complete, cox_form=sample.recurrent)
        cox_form = allows_cox_form(sample, self.effect)
        return StepProblem(sample, self.effect, complete=complete, cox_form=cox_form)

    def maximize(
        self,
        make_problem: Callable[[bool], StepProblem],
        samples: list[Sample],
        start: Model | None = None,
    ) -> DiagnosedFit:
        """Find the maximum, under a weak prior if the data do not determine the coefficients.

        `samples` holds the rows of each stratum, and `make_problem` builds their problem from the
        flag `complete`.
        """
        fit = self._highest_fit(make_problem, samples, start)
        n_coef = len(fit.coef)
        if self.penalty:
            # A penalty keeps the coefficients finite, and leaves them no standard errors.
            no_columns = np.zeros((len(fit.params), 0))
            return DiagnosedFit(fit, np.zeros(n_coef), caveat="", sensitivity=no_columns)

        sensitivity = _sensitivity(fit)
        separation, is_flat = _diagnose(fit, covariance_root(sensitivity[:n_coef]))
        caveat = ""
        if separation.any() or is_flat:
            fit = fit.problem.fit(stopping=self.stopping, precision=COEF_PRIOR_SD**-2)
            sensitivity = _sensitivity(fit)
            # Separation has a message of its own.
            caveat = "" if separation.any() else _UNDETERMINED_CAVEAT
        return DiagnosedFit(fit, separation, caveat=caveat, sensitivity=sensitivity)

    def _highest_fit(
        self,
        make_problem: Callable[[bool], StepProblem],
        samples: list[Sample],
        start: Model | None,
    ) -> StepFit:
        """Maximise the likelihood, under the penalty if there is one.

        If every row has a cutoff, the fit assumes that no event comes after the last one. Plain
        maximum likelihood estimates that share instead, which only the features' effects can show.
        """
        complete_problem = make_problem(True)
        params = None
        if start is not None:
            assert isinstance(start.baseline, StepBaseline)
            params = np.append(start.coef, complete_problem.jumps_near(start.baseline.steps))
        fit = complete_problem.fit(params, self.stopping, penalty=self.penalty)

        if not len(fit.coef) or samples[0].adjust:
            return fit
        if not any(sample.cutoffs.max() < np.inf for sample in samples):
            return fit
        incomplete_fit = make_problem(False).fit(stopping=self.stopping, penalty=self.penalty)
        # If that gains nothing, the best share after the last cutoff is zero.
        if incomplete_fit.log_likelihood > fit.log_likelihood + _NEGLIGIBLE_GAIN:
            return incomplete_fit
        return fit

    def result(self, maximum: DiagnosedFit, link: StratumLink | None = None) -> NpmleResult:
        """Choose the curves for one baseline's maximum, and the span in which they hold."""
        fit = maximum.fit
        curve_fit = _fit_for_curves(fit, self.stopping, link)
        curves_trusted_from = trusted_from(curve_fit)
        start, fall_caveat = curve_start(fit.problem.sample, curves_trusted_from)
        if not fall_caveat:
            # The NPMLE itself may have a steep fall that the predicted curves do not show.
            npmle_trusted_from = curves_trusted_from if curve_fit is fit else trusted_from(fit)
            if npmle_trusted_from > start:
                fall_caveat = _POOLED_FALL_CAVEAT.format(npmle_trusted_from)

        baseline = StepBaseline(curve_fit.steps, Smoothing(smooth_baseline(curve_fit)))
        return NpmleResult(
            coef=fit.coef,
            curves=Model(fit.problem.effect, fit.coef, baseline),
            fit=fit,
            separation=maximum.separation,
            fitter=self,
            sensitivity=maximum.sensitivity,
            curve_fit=curve_fit,
            trusted_from=curves_trusted_from,
            link=link,
            caveat=f"{maximum.caveat} {fall_caveat}".strip(),
            start=start,
            end=_trusted_until(fit.problem),
        )


def coef_covariance_root(fit: StepFit, sensitivity: Array) -> Array:
    """Return a matrix R such that R R' is the coefficients' covariance.

    That is their block of the inverse information, or a sandwich if the sample asks for one.
    """
    sample = fit.problem.sample
    n_coef = len(fit.coef)
    if not sample.needs_sandwich or not n_coef:
        return covariance_root(sensitivity[:n_coef])
    root = sandwich_root(fit.influence(sensitivity), sample)
    if fit.precision:
        # A prior counts as data do, as in `Information`.
        prior_root = np.sqrt(fit.precision) * sensitivity[:n_coef]
        root = triangular_root(np.hstack([root, prior_root]).T).T
    return root


def _sensitivity(fit: StepFit) -> Array:
    """Return the coefficients' columns of the inverse information, of shape (n_params, n_coef)."""
    n_coef = len(fit.coef)
    n_params = len(fit.params)
    columns = [fit.solve(unit_vector) for unit_vector in np.eye(n_coef, n_params)]
    return np.reshape(columns, (n_coef, n_params)).T


def _diagnose(fit: StepFit, covariance_root: Array) -> tuple[Array, bool]:
    """Return the direction of any separation, and whether the likelihood is flat in some direction.

    The directions are those of the coefficients.
    """
    sample = fit.problem.sample
    flat_direction = find_separation(sample, root=covariance_root)
    is_flat = bool(flat_direction.any())
    if not fit.converged:
        return find_separation(sample, drift=fit.coef), is_flat
    # The drift is the projection of the coefficients on the flat direction.
    squared_length = flat_direction @ flat_direction
    drift = flat_direction * (flat_direction @ fit.coef) / (squared_length or 1.0)
    coef_step = fit.last_step[: len(fit.coef)]
    return find_separation(sample, step=coef_step, drift=drift), is_flat


def _fit_for_curves(fit: StepFit, stopping: StoppingRule, link: StratumLink | None) -> StepFit:
    """Return a refit of the baseline with early entries pooled, if that makes a real difference.

    Otherwise return the fit itself. The two are compared by their survival from the earliest entry
    to the median time of a jump. The refit keeps the coefficients and the log-likelihood.
    """
    sample = fit.problem.sample
    if not sample.event.any():
        return fit
    pooled_sample = pool_early_entries(sample)
    if pooled_sample is sample:
        return fit
    pooled_problem = fit.problem.on(pooled_sample)
    baseline_problem = (link(pooled_problem) if link else pooled_problem).holding(fit.coef)
    pooled_fit = baseline_problem.fit(baseline_problem.jumps_near(fit.steps), stopping)

    start = sample.entry.min()
    median_time = float(np.median(fit.steps.right))
    survival = np.exp(-fit.steps.between(start, median_time))
    pooled_survival = np.exp(-pooled_fit.steps.between(start, median_time))
    tolerance = _TOLERATED_SHORTFALL / np.sqrt(n_early_entrants(sample))
    if survival >= pooled_survival * (1 - tolerance):
        return fit

    params = np.concatenate([fit.coef, pooled_fit.jumps[baseline_problem.own_jumps]])
    likelihood = replace(pooled_problem.likelihood, precision=fit.precision)
    return replace(fit, problem=pooled_problem, params=params, evaluation=likelihood(params))


def _trusted_until(problem: StepProblem) -> float:
    """Return the last cutoff before any deserted interval, or inf if some row has no cutoff."""
    cutoffs = problem.sample.cutoffs
    if cutoffs.max() == np.inf:
        return np.inf
    intervals = problem.everywhere
    first_deserted = intervals.deserted().min(initial=len(intervals))
    return float(cutoffs[intervals.cutoff <= first_deserted].max())


def _profile_row_values(
    problem: StepProblem, stopping: StoppingRule, start: Array, coef: Array
) -> Array:
    """Return the rows' log-likelihoods at these coefficients, with the jumps refitted."""
    fit = problem.holding(coef).fit(start, stopping)
    return fit.evaluation.row_values(len(problem.sample))
