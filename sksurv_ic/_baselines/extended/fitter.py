"""Fit a regression on a Gompertz or a generalized gamma baseline.

1. Fit the simpler families: the Weibull and, for the generalized gamma, the log-normal too. They
   show any separation, and give starting values.
2. Maximise the likelihood by Newton's method, from the best of those starts.
3. If that search does not end at a finite maximum, fit again under weak priors, and say why.

A well-determined fit to similar rows, such as a part of a large sample, replaces the first step.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._data.sample import Sample
from ..._inference.intervals import CurveIntervals, DeltaIntervals, ObservedSpan
from ..._inference.problem import InferenceProblem
from ..._inference.result import ModelResult
from ..._likelihood.effects import Effect
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.model import Model
from ..._likelihood.penalties import ElasticNet
from ..._likelihood.terms import Terms
from ..._optimize.problem import Fit
from ..._optimize.separation import STILL_MOVING
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from ..smooth.baseline import as_smooth
from ..smooth.families import LogNormal, Weibull
from ..smooth.parametric import (
    FLAT_INFORMATION_PER_SUBJECT,
    ParametricFitter,
    can_place_every_time,
    undetermined_caveat,
    weak_priors,
)
from ..step.sparse_visits import widen_to_npmle
from ..strata.joint import DenseFitter, DenseJoint
from .baseline import ExtendedBaseline
from .generalized_gamma import GeneralizedGamma
from .gompertz import Gompertz

_UNDETERMINED_Q_CAVEAT = (
    "The times do not determine the generalized gamma's Q, for which the likelihood has no finite "
    "maximum. A weak prior settles it, so do not report its parameters or extrapolate its curves. "
    "A family with two parameters may fit as well."
)


@dataclass(frozen=True)
class ExtendedProblem(InferenceProblem):
    """The problem of fitting a model whose baseline is an `ExtendedBaseline`."""

    def search(self, start: Model) -> Fit[Self]:
        """Return the maximum, or give up once the shape has reached its limit."""

        def is_at_limit(params: Array) -> bool:
            """Return whether the search should give up at these parameters."""
            return _baseline_of(start.at(params)).is_at_limit()

        return self.maximize(start, hopeless=is_at_limit)

    def is_at_maximum(self, model: Model, evaluation: Evaluation) -> bool:
        """Return whether the model, at which the objective has this `evaluation`, is a maximum.

        The likelihood must curve in every direction, and a further step must be tiny. Penalised
        coefficients are finite, so they are not examined.
        """
        problem = self.holding("coef") if self.penalty else self
        free = problem.free_positions(model)
        information = -evaluation.hessian[np.ix_(free, free)]
        least_information = FLAT_INFORMATION_PER_SUBJECT * self.sample.weight.sum()
        is_flat = np.linalg.eigvalsh(information)[0] < least_information
        if is_flat or _baseline_of(model).is_at_limit():
            return False
        covariance = np.linalg.inv(information)
        if np.abs(covariance @ evaluation.gradient[free]).max() > STILL_MOVING:
            return False

        # The likelihood can near its limit in Q so abruptly that the Newton steps on that ridge
        # are tiny too. So unless its curvature shows a clear fall, look further along the ridge.
        baseline = model.baseline
        if not isinstance(baseline, GeneralizedGamma) or covariance[-1, -1] < 1:
            return True
        further = problem.holding("shape").maximize(replace(model, baseline=baseline.further_out()))
        tolerance = self.stopping.tol * self.sample.weight.sum()
        return bool(further.evaluation.value < evaluation.value - 2 * tolerance)

    def with_runaway_prior(self, start: Model, end: Model) -> Self:
        if "shape" in self.priors:
            return self
        baseline_problem = self.holding("coef")
        with np.errstate(all="ignore"):
            evaluation = self.penalised(self.likelihood(end)(end), end)
        if baseline_problem.is_at_maximum(end, evaluation):
            return self
        return self.with_priors(**_baseline_of(start).weak_priors())

    def intervals(self, model: Model, root: Array, chosen: Model) -> CurveIntervals:
        """Trust a curve at all times, or only over the observed span if a prior settles it."""
        if "shape" not in self.priors:
            return super().intervals(model, root, chosen)
        intervals = DeltaIntervals(model, ObservedSpan.of(self.sample), root)
        return widen_to_npmle(intervals, chosen, self.sample, False)


@dataclass(frozen=True)
class ExtendedFitter(DenseFitter):
    """A fitter of Gompertz and generalized gamma models. Call it on a sample to get a result.

    Attributes
    ----------
    effect : Effect
        How the features act: PH, PO or AFT.
    family : {"gompertz", "generalized_gamma"}
        The baseline's family.
    stopping : StoppingRule
        When a Newton search ends.
    fixed : ndarray of shape (features,), or None
        If given, the coefficients are held at these values, and only the baseline is fitted.
    """

    effect: Effect
    family: str
    stopping: StoppingRule
    fixed: Array | None = None

    # The result of `begin` is final.
    second_stage = None

    def __call__(self, sample: Sample) -> ModelResult:
        return self.begin(sample)

    @property
    def estimates_coef(self) -> bool:
        return self.fixed is None

    def holding(self, coef: Array) -> Self:
        return replace(self, fixed=coef)

    def simplest(self) -> ParametricFitter:
        return self._weibull.simplest()

    @property
    def _weibull(self) -> ParametricFitter:
        """The fitter of the same model with a Weibull baseline."""
        return ParametricFitter(self.effect, Weibull(), self.stopping, fixed=self.fixed)

    def begin(
        self, sample: Sample, penalty: ElasticNet | None = None, start: Model | None = None
    ) -> ModelResult:
        """Fit the model under any `penalty`. `start` is an earlier fit to the same columns."""
        held = frozenset([] if self.fixed is None else ["coef"])
        problem = ExtendedProblem(Terms(sample), self.stopping, held=held, penalty=penalty)
        no_separation = np.zeros(sample.X.shape[1])

        if penalty is None:
            start = self._fit_to_subsample(sample)
        elif can_place_every_time(sample, self.effect):
            start = None  # the Weibull fit must show whether the spread collapses
        if start is not None:
            fit = problem.search(start)
            if fit.converged and problem.is_at_maximum(fit.model, fit.evaluation):
                return ModelResult.of(fit, no_separation, end=np.inf)

        weibull = self._weibull.begin(sample, penalty)
        if "log_slope" in weibull.fit.problem.held:
            # The features can place every time exactly. As there, hold what sets the spread.
            start = self(sample.without_features()).fit.model.with_coef(np.zeros(len(weibull.coef)))
            spread = set(start.baseline.parameters) - {"location"}
            fit = problem.holding(*spread).maximize(start)
            return ModelResult.of(fit, no_separation, caveat=weibull.caveat)

        start = self._best_start(problem, weibull)
        # Times that leave a Weibull's shape open fit a flat curve or a single step, and these
        # families have the same limits. Under truncation, they can follow curves that it cannot.
        is_truncated = sample.entry.max() > 0 or sample.cutoffs.min() < np.inf
        if weibull.is_determined or (is_truncated and not weibull.separation.any()):
            fit = problem.search(start)
            if fit.converged and problem.is_at_maximum(fit.model, fit.evaluation):
                return ModelResult.of(fit, no_separation, end=np.inf)

        cold_start = self._weibull.starting_model(sample)
        coef_prior = weak_priors(cold_start, penalised=penalty is not None)["coef"]
        priors = _baseline_of(start).weak_priors()
        fit = problem.with_priors(coef=coef_prior, **priors).maximize(start)
        caveat = "" if weibull.separation.any() else weibull.caveat or self._caveat(sample)
        return ModelResult.of(fit, weibull.separation, caveat=caveat)

    def fit_strata(self, samples: list[Sample], penalty: ElasticNet | None = None) -> DenseJoint:
        """Fit the strata together, with a caveat for each whose shape ran off only then."""
        joint = super().fit_strata(samples, penalty)
        parts = [
            replace(part, caveat=self._caveat(sample), end=None)
            if part.is_determined and "shape" in part.fit.problem.priors
            else part
            for part, sample in zip(joint.parts, samples, strict=True)
        ]
        return replace(joint, parts=parts)

    def _fit_to_subsample(self, sample: Sample) -> Model | None:
        """Return a fit to a part of a large sample, or None if there is no such part."""
        subsample = sample.thinned()
        if subsample is None:
            return None
        result = self(subsample)
        return None if result.separation.any() else result.fit.model

    def _best_start(self, problem: ExtendedProblem, weibull: ModelResult) -> Model:
        """Return the model with the highest likelihood among those near the simpler fits."""
        sample = problem.sample
        simpler_fits = [weibull]
        template: Gompertz | GeneralizedGamma
        if self.family == "gompertz":
            template = Gompertz.for_sample(sample, self.effect)
        else:
            cold = self._weibull.starting_model(sample).baseline
            template = GeneralizedGamma(cold.origin, unit=1 / cold.slope)
            log_normal = replace(self._weibull, family=LogNormal())
            simpler_fits.append(log_normal.begin(sample, problem.penalty))
        starts: list[Model] = [
            Model(self.effect, simpler.coef, baseline)
            for simpler in simpler_fits
            for baseline in template.starts_near(as_smooth(simpler.fit.model).baseline)
        ]
        with np.errstate(all="ignore"):
            values = [sample.weight @ problem.likelihood(s).row_values(s) for s in starts]
        return starts[np.argmax(np.nan_to_num(values, nan=-np.inf))]

    def _caveat(self, sample: Sample) -> str:
        """Return the sentence that says why the baseline needed weak priors."""
        return undetermined_caveat(sample) if self.family == "gompertz" else _UNDETERMINED_Q_CAVEAT


def _baseline_of(model: Model) -> ExtendedBaseline:
    """Return a model's baseline, typed as extended."""
    assert isinstance(model.baseline, ExtendedBaseline)
    return model.baseline
