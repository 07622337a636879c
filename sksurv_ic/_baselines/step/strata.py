"""The NPMLE in strata: a step baseline for each stratum, under shared coefficients.

The log-likelihood is the sum of the strata's. Their jumps are laid end to end in one vector,

    params = (coef, jumps of stratum 0, jumps of stratum 1, ...),

and the levels start again from zero in each stratum (see `Chains`). So one `StepLikelihood` holds
all the strata, and a Newton step costs no more than it does without them. The sums under a
frailty run over the rows of all strata too, so a cluster may span several.

A stratum's curve intervals come from refits of its baseline. If it shares frailties with other
strata, their rows inform that baseline, so a `LinkedStratumProblem` refits them all.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ..._data.sample import Sample
from ..._data.strata import share_frailties
from ..._inference.intervals import CurveIntervals
from ..._inference.profile import ConstrainedMaximum
from ..._likelihood.latent.frailty import Posterior
from ..._likelihood.penalties import ElasticNet
from ..._likelihood.sums import Sums, no_signs
from ..._optimize.solvers.chain import Chains
from ..._typing import Array
from ..fitters import PenalisableFitter
from .curves import Steps
from .exact_times import ExactTimes
from .imperfect_tests import joined_tests
from .likelihood import StepLikelihood
from .npmle import DiagnosedFit, NpmleFitter, NpmleResult, coef_covariance_root
from .problem import StepFit, StepProblem


class StratifiedStepProblem(StepProblem):
    """Several strata's problems as one.

    It can be fitted, but it has no intervals of its own. Baselines come from the `parts`.

    Attributes
    ----------
    parts : list of StepProblem
        The problem of each stratum.
    first_jumps : ndarray of shape (n_strata + 1,)
        The position among all the jumps of each stratum's first, and then the number of all.
    sample : Sample
        The rows of all the strata, one stratum after another.
    likelihood : StepLikelihood
        The sum of the strata's likelihoods.
    """

    def __init__(self, parts: list[StepProblem]) -> None:
        """Join the strata's rows and likelihoods."""
        self.parts = parts
        self.sample = Sample.joined([part.sample for part in parts])
        self.first_jumps = np.cumsum([0, *(len(part.support) for part in parts)])
        self.likelihood = self._joined_likelihood()

    def _joined_likelihood(self) -> StepLikelihood:
        """Return one likelihood with the terms of all the strata, and all their events first."""
        likelihoods = [part.likelihood for part in self.parts]
        first_rows = np.cumsum([0, *(len(part.sample) for part in self.parts)])
        rows_by_stratum = []
        ends_by_stratum = []
        is_censored = []
        for stratum, terms in enumerate(likelihoods):
            rows_by_stratum.append(terms.row + first_rows[stratum])
            # Level 0 is zero in every stratum, so they all share it.
            shifted_ends = terms.ends + self.first_jumps[stratum]
            ends_by_stratum.append(np.where(terms.ends > 0, shifted_ends, 0))
            is_censored.append(np.arange(len(terms.row)) >= terms.n_events)
        order = np.argsort(np.concatenate(is_censored), kind="stable")

        def joined(arrays: list[Array]) -> Array:
            """Join an array for each stratum's terms, in the new order of the terms."""
            return np.concatenate(arrays).take(order, axis=0)

        row = joined(rows_by_stratum)
        ends = joined(ends_by_stratum)
        sums = None
        if any(terms.sums for terms in likelihoods):
            signs = [
                terms.sums.signs if terms.sums else no_signs(len(terms.row))
                for terms in likelihoods
            ]
            sums = Sums(self.sample, row, np.hstack(signs)[:, order])
        tests = [terms.tests for terms in likelihoods if terms.tests]
        n_events = sum(terms.n_events for terms in likelihoods)
        in_cox_form = np.concatenate([part.in_cox_form for part in self.parts])
        return StepLikelihood(
            effect=likelihoods[0].effect,
            X=joined([terms.X for terms in likelihoods]),
            weight=joined([terms.weight for terms in likelihoods]),
            row=row,
            ends=ends,
            n_events=n_events,
            needed=np.concatenate([terms.needed for terms in likelihoods]),
            chains=Chains(self.first_jumps),
            sums=sums,
            tests=joined_tests(tests) if tests else None,
            exact_times=ExactTimes.of(self.sample, in_cox_form, row[:n_events], ends[:n_events, 1]),
        )

    def on_strata(self, samples: list[Sample]) -> Self:
        """Return the same problem with other rows in each stratum."""
        return type(self)([part.on(rows) for part, rows in zip(self.parts, samples, strict=True)])

    def without_frailty(self) -> Self:
        return type(self)([part.without_frailty() for part in self.parts])

    def starting_jumps(self) -> Array:
        return np.concatenate([part.starting_jumps() for part in self.parts])


class LinkedStratumProblem(StratifiedStepProblem):
    """The problem of all strata, which stands in for that of one of them in refits.

    That stratum's rows and jumps come last, and `support` and `steps` describe its baseline alone.
    """

    def __init__(self, problem: StepProblem, link: OtherStrata) -> None:
        """Join one stratum's problem to the others'."""
        super().__init__([*link.problems(), problem])
        self._link = link
        self.support = problem.support
        self.own_jumps = slice(self.first_jumps[-2], None)

    def on(self, sample: Sample) -> StepProblem:
        return self._link(self.parts[-1].on(sample))

    def steps(self, jumps: Array) -> Steps:
        return self.parts[-1].steps(jumps[self.own_jumps])

    def jumps_near(self, steps: Steps) -> Array:
        return np.concatenate([*self._link.jumps(), self.parts[-1].jumps_near(steps)])


@dataclass(frozen=True)
class OtherStrata:
    """The `StratumLink` of one stratum in a joint fit.

    Attributes
    ----------
    all_problems : list of StepProblem
        The problem of every stratum.
    all_jumps : list of ndarray
        The fitted jumps of every stratum.
    position : int
        The place in those lists of the stratum that is linked to the others.
    """

    all_problems: list[StepProblem]
    all_jumps: list[Array]
    position: int

    def __call__(self, problem: StepProblem) -> LinkedStratumProblem:
        """Return a problem of this stratum, joined to those of the others."""
        return LinkedStratumProblem(problem, self)

    def problems(self) -> list[StepProblem]:
        """Return the problems of the other strata."""
        return self.all_problems[: self.position] + self.all_problems[self.position + 1 :]

    def jumps(self) -> list[Array]:
        """Return the fitted jumps of the other strata."""
        return self.all_jumps[: self.position] + self.all_jumps[self.position + 1 :]


@dataclass(frozen=True)
class StratifiedNpmle:
    """The `JointFit` of strata with step baselines.

    Attributes
    ----------
    parts : list of NpmleResult
        The result for each stratum.
    maximum : StepFit
        The solution of the `StratifiedStepProblem`.
    separation, caveat, sensitivity
        As in `DiagnosedFit`, for all the strata together.
    """

    parts: list[NpmleResult]
    maximum: StepFit
    separation: Array
    caveat: str
    sensitivity: Array

    @property
    def coef(self) -> Array:
        """The shared coefficients."""
        return self.maximum.coef

    def uncertainty(self) -> tuple[Array, list[CurveIntervals]]:
        """Return a root of the coefficients' covariance, and each stratum's curve intervals."""
        root = coef_covariance_root(self.maximum, self.sensitivity)
        intervals: list[CurveIntervals] = []
        for part in self.parts:
            sample = part.fit.problem.sample
            # A stratum's clusters are numbered anew, unless it must agree with other strata.
            intervals.append(part.intervals(root, sample if part.link else sample.informative()))
        return root, intervals

    def influence(self) -> list[tuple[Sample, Array]]:
        """Return all the rows as one group, with what each adds to the coefficients."""
        return [(self.maximum.problem.sample, self.maximum.influence(self.sensitivity))]

    def frailties(self) -> list[tuple[Sample, Posterior]]:
        """Return all the rows as one group, with the posterior of their clusters' frailties."""
        posterior = self.maximum.evaluation.outer.posterior
        assert posterior is not None
        return [(self.maximum.problem.sample, posterior)]

    def constrained_maximum(self) -> ConstrainedMaximum:
        """Return a function that maximises the likelihood with the coefficients constrained."""
        return self.maximum.constrained_maximum(self.parts[0].fitter.stopping)

    def nested_maximum(self, samples: list[Sample], start: Array) -> float:
        """Return the highest log-likelihood of the same strata with other features."""
        problem = self.maximum.problem
        assert isinstance(problem, StratifiedStepProblem)
        nested_fit = problem.on_strata(samples).fit(
            stopping=self.parts[0].fitter.stopping, precision=self.maximum.precision
        )
        return nested_fit.log_likelihood


class StratifiableNpmleFitter(NpmleFitter, PenalisableFitter):
    """An `NpmleFitter` that also serves the options ``strata`` and ``alpha``."""

    takes_small_strata = True
    second_stage = None

    def fit_strata(
        self, samples: list[Sample], penalty: ElasticNet | None = None
    ) -> StratifiedNpmle:
        if penalty is not None:
            return replace(self, penalty=penalty).fit_strata(samples)

        def make_problem(complete: bool) -> StratifiedStepProblem:
            """Return the problem of all the strata."""
            return StratifiedStepProblem([self.problem(sample, complete) for sample in samples])

        joint = self.maximize(make_problem, samples)
        parts = _split_by_stratum(joint)
        if share_frailties(samples):
            problems = [part.fit.problem for part in parts]
            jumps = [part.fit.jumps for part in parts]
            results = [
                self.result(part, link=OtherStrata(problems, jumps, position))
                for position, part in enumerate(parts)
            ]
        else:
            results = [self.result(part) for part in parts]
        return StratifiedNpmle(
            parts=results,
            maximum=joint.fit,
            separation=joint.separation,
            caveat=joint.caveat,
            sensitivity=joint.sensitivity,
        )


def _split_by_stratum(joint: DiagnosedFit) -> list[DiagnosedFit]:
    """Return each stratum's part of a joint fit: the shared coefficients and its own jumps.

    Separation and caveats are reported once, for the joint fit, so the parts have none.
    """
    joint_problem = joint.fit.problem
    assert isinstance(joint_problem, StratifiedStepProblem)
    n_coef = len(joint.fit.coef)
    jump_ranges = pairwise(n_coef + joint_problem.first_jumps)
    parts = []
    for problem, (first, stop) in zip(joint_problem.parts, jump_ranges, strict=True):
        positions = np.append(np.arange(n_coef), np.arange(first, stop))
        params = joint.fit.params[positions]
        fit = replace(
            joint.fit, problem=problem, params=params, evaluation=problem.likelihood(params)
        )
        sensitivity = joint.sensitivity[positions]
        parts.append(DiagnosedFit(fit, np.zeros(n_coef), caveat="", sensitivity=sensitivity))
    return parts
