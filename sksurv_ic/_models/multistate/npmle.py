"""The fitter behind ``CompetingRisksSurvival(baseline="step")``.

It finds the nonparametric maximum likelihood estimate (NPMLE) of `masses`, and hands it to the
estimator with its curves and intervals. The model has no features, so every array that concerns
coefficients is empty, and strata have nothing in common.
"""

from dataclasses import dataclass

import numpy as np

from ..._baselines.fitters import JointFit, StratifiableFitter
from ..._baselines.step.late_entry import curve_start, pool_early_entries, turnbull_trusted_from
from ..._data.sample import Sample
from ..._inference.intervals import CurveIntervals
from ..._inference.result import Result
from ..._likelihood.curves import Curves
from ..._optimize.problem import Maximum
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from .masses import MassProblem
from .npmle_intervals import MassIntervals
from .step_incidences import StepIncidences


@dataclass(frozen=True)
class MassResult(Result[StepIncidences]):
    """The NPMLE of one sample.

    Attributes
    ----------
    intervals : MassIntervals
        The likelihood-ratio intervals of its curves.
    """

    intervals: MassIntervals

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        return np.zeros((0, 1)), self.intervals

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        """Return the likelihood-ratio intervals, even if a bootstrap was asked for."""
        return self.intervals


@dataclass(frozen=True)
class MassFitter(StratifiableFitter):
    """A fitter of the competing-risks NPMLE. Call it on a sample to get a `MassResult`.

    Attributes
    ----------
    n_causes : int
        The number of causes, of which a stratum need not have all.
    stopping : StoppingRule
        When the search ends.
    n_jobs : int or None
        The number of workers for the intervals.
    """

    n_causes: int
    stopping: StoppingRule
    n_jobs: int | None

    takes_small_strata = True

    def __call__(self, sample: Sample) -> MassResult:
        """Fit the masses.

        As for Turnbull's estimate, the curves come from a fit in which the earliest entries may be
        pooled, so that a few early events cannot take them to zero. The log-likelihood is that of
        the rows as they were given.
        """
        pooled = pool_early_entries(sample)
        problem = MassProblem.of(pooled, self.n_causes)
        solution = problem.fit(self.stopping)
        log_likelihood = solution.point.log_likelihood
        if pooled is not sample:
            unpooled_solution = MassProblem.of(sample, self.n_causes).fit(self.stopping)
            log_likelihood = unpooled_solution.point.log_likelihood

        curves = StepIncidences.of(problem, solution.point)
        start, caveat = curve_start(sample, turnbull_trusted_from(sample))
        return MassResult(
            coef=np.zeros(0),
            curves=curves,
            fit=Maximum(log_likelihood, solution.converged, solution.n_iter),
            separation=np.zeros(0),
            intervals=MassIntervals(
                pooled,
                self.n_causes,
                solution.point.masses,
                solution.point.log_likelihood,
                self.n_jobs,
            ),
            caveat=caveat,
            start=start,
        )

    def fit_strata(self, samples: list[Sample]) -> _SeparateFits:
        """Fit each stratum by itself."""
        return _SeparateFits([self(sample) for sample in samples])


@dataclass(frozen=True)
class _SeparateFits(JointFit):
    """The `results` of strata that share nothing, in the form of a joint fit."""

    results: list[MassResult]

    coef = np.zeros(0)
    separation = np.zeros(0)
    caveat = ""

    @property
    def parts(self) -> list[MassResult]:
        return self.results

    @property
    def maximum(self) -> Maximum:
        fits = [result.fit for result in self.results]
        return Maximum(
            log_likelihood=sum(fit.log_likelihood for fit in fits),
            converged=all(fit.converged for fit in fits),
            n_iter=max(fit.n_iter for fit in fits),
        )

    def uncertainty(self) -> tuple[Array, list[CurveIntervals]]:
        return np.zeros((0, 1)), [result.intervals for result in self.results]
