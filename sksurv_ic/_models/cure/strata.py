"""Fit the mixture cure model with a latency baseline and an intercept for each stratum.

The intercepts are the coefficients of columns that indicate the strata. So they are among the
coefficients that all strata share, and the joint fit of `joint_maximum` serves as it is. Each
stratum has its own pieces, its own end of the susceptible's curve, and its own unknown origins.

1. Fit each stratum alone and without features. That gives its intercept and its first pieces.
2. Maximise over all strata together, with the features.
3. Choose each stratum's pieces again with the coefficients held, and maximise once more.
4. If the latency's coefficients run off, repeat steps 2 and 3 with a weak prior on all of them.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._baselines.fitters import StratifiableFitter
from ..._baselines.strata.fitter import with_pseudo_event
from ..._baselines.strata.joint import DenseJoint, refuse_too_many_strata
from ..._baselines.strata.joint_maximum import JointMaximum, StratumStart, maximize_jointly
from ..._data.sample import Sample
from ..._likelihood.penalties import WEAK_COEF_PRIOR, Prior
from ..._typing import Array
from .fit import CureFitter, CureResult, incidence_separation, latency_separation
from .model import MixtureCureEffect
from .problem import CureProblem


@dataclass(frozen=True)
class StratifiableCureFitter(CureFitter, StratifiableFitter):
    """A `CureFitter` that also serves the option ``strata``.

    Attributes
    ----------
    n_intercepts : int
        The number of the sample's columns, after the latency's, that indicate the strata.
    """

    n_intercepts: int

    # A stratum that was left out of the joint fit would have no intercept.
    takes_small_strata = True

    def fit_strata(self, samples: list[Sample]) -> DenseJoint:
        """Fit a baseline and an intercept to each of the samples, under shared coefficients."""
        refuse_too_many_strata(len(samples))
        all_rows = Sample.joined(samples)
        samples = [_ready_to_fit(sample) for sample in samples]
        problems = [self.problem(sample) for sample in samples]
        starts = [self._start_without_features(problem) for problem in problems]
        # Each start has only its own intercept, and zero for all other coefficients.
        coef = np.sum([start.model.coef for start in starts], axis=0)
        starts = [StratumStart(problem, model.with_coef(coef)) for problem, model in starts]

        parts, maximum = self._maximize(problems, starts, problems[0].priors.get("coef"))
        root = replace(maximum.information(), scores=None).root()
        in_latency = latency_separation(all_rows, maximum.coef, root, self.n_latency)
        if in_latency.any():
            parts, maximum = self._maximize(problems, starts, WEAK_COEF_PRIOR)
        separation = np.append(in_latency, self._incidence_separation(all_rows))
        return DenseJoint.at(maximum, parts, separation)

    def _start_without_features(self, problem: CureProblem) -> StratumStart:
        """Return a stratum's start, from a fit of its intercept and its baseline alone."""
        sample = problem.sample
        intercept_only = replace(sample, X=np.ones((len(sample), 1)))
        featureless = replace(problem.on(intercept_only), effect=MixtureCureEffect(n_latency=0))
        prior = WEAK_COEF_PRIOR if self.priors else None
        model = self.sieve.choose(featureless.with_priors(coef=prior)).fit.model

        intercepts = slice(self.n_latency, self.n_latency + self.n_intercepts)
        coef = np.zeros(sample.X.shape[1])
        coef[intercepts] = model.coef[0] * sample.X[0, intercepts]
        return StratumStart(problem, replace(model, effect=problem.effect, coef=coef))

    def _maximize(
        self, problems: list[CureProblem], starts: list[StratumStart], prior: Prior | None
    ) -> tuple[list[CureResult], JointMaximum]:
        """Take steps 2 and 3. Return each stratum's choice of pieces, and the joint maximum."""
        coef = maximize_jointly(starts, {"coef": prior}).coef
        parts = []
        for problem in problems:
            choice = self.sieve.choose(replace(problem.holding("coef"), held_coef=coef))
            parts.append(CureResult.of(choice.fit, np.zeros_like(coef), choice, pooled_root=None))
        chosen = [StratumStart(part.fit.problem, part.fit.model) for part in parts]
        return parts, maximize_jointly(chosen, {"coef": prior})

    def _incidence_separation(self, all_rows: Sample) -> Array:
        """Return a direction in which the incidence's features separate the events, or zeros.

        A stratum in which every row has the event says nothing about that, so it is left out.
        """
        X = all_rows.X[:, self.n_latency :]
        indicators = X[:, : self.n_intercepts]
        has_censored_rows = indicators[~all_rows.event].any(axis=0)
        is_kept = np.append(has_censored_rows, np.ones(X.shape[1] - self.n_intercepts, dtype=bool))
        rows = replace(all_rows, X=X[:, is_kept]).take(indicators[:, has_censored_rows].any(axis=1))
        separation = np.zeros(X.shape[1])
        separation[is_kept] = incidence_separation(rows)
        # The intercepts alone separate only a stratum without events, which is no feature's doing.
        return separation if separation[self.n_intercepts :].any() else np.zeros_like(separation)


def _ready_to_fit(sample: Sample) -> Sample:
    """Return a stratum's rows with at least one event, and with windows only if it needs them.

    The estimator refuses a stratum without events, but a bootstrap resample may have one.
    """
    if sample.windows is not None and np.array_equal(sample.windows[:, 0], sample.windows[:, 1]):
        sample = replace(sample, windows=None)
    return sample if sample.event.any() else with_pseudo_event(sample)
