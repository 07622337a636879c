"""Maximise the sum of several strata's log-likelihoods, by Newton steps on all their parameters.

With shared coefficients b and a baseline with parameters a_s in stratum s, the objective is

    sum_s [loglik_s(b, a_s) + logprior_s(a_s)] + logprior(b) - penalty(b).

The *joint parameter vector* is (b, a_1, ..., a_S). A stratum's *places* are the positions of its
own parameters (b, a_s) in that vector. Each stratum brings its own problem and its own form of
baseline, and their gradients and Hessians are added up at their places. The priors on b must count
only once, so the first stratum's problem carries them.

If a cluster's frailty spans several strata, the log-likelihood is no such sum. A
`SharedFrailtyLikelihood` then takes the place of the strata's own, and all else stays the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._data.sample import Sample
from ..._data.strata import share_frailties
from ..._inference.covariance import Information
from ..._inference.problem import InferenceProblem
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.latent.frailty import Posterior
from ..._likelihood.likelihood import Likelihood
from ..._likelihood.model import Model
from ..._likelihood.penalties import ElasticNet, Prior
from ..._optimize.problem import Fit, Maximum
from ..._optimize.separation import find_separation
from ..._optimize.solvers.newton import maximize
from ..._typing import Array
from .shared_frailty import SharedFrailtyLikelihood

# The priors on the shared coefficients, by their role. None stands for no prior in that role.
type CoefPriors = Mapping[str, Prior | None]


class StratumStart(NamedTuple):
    """What one stratum brings to a joint search.

    Attributes
    ----------
    problem : InferenceProblem
        The stratum's rows, with the priors on its baseline and what it holds of that.
    model : Model
        The form of its baseline, and the parameters to start from.
    """

    problem: InferenceProblem
    model: Model


@dataclass(frozen=True)
class JointMaximum(Maximum):
    """The fits of all strata, with their total log-likelihood.

    Attributes
    ----------
    fits : list of Fit
        A fit for each stratum. The first one's problem has the priors on the coefficients.
    last_step : ndarray or None
        The last Newton step in the joint parameter vector. It is None if the strata shared nothing
        and were fitted one by one.
    shared_frailty : SharedFrailtyLikelihood or None
        The likelihood of all strata, if clusters span several. The log-likelihood in each of the
        `fits` is then that of its stratum alone, and they do not add up to the total.
    """

    fits: list[Fit[InferenceProblem]]
    last_step: Array | None = None
    shared_frailty: SharedFrailtyLikelihood | None = None

    @classmethod
    def of(cls, fits: list[Fit[InferenceProblem]], last_step: Array | None = None) -> Self:
        """Return the total of the strata's fits."""
        return cls(
            log_likelihood=sum(fit.log_likelihood for fit in fits),
            converged=all(fit.converged for fit in fits),
            n_iter=max(fit.n_iter for fit in fits),
            fits=fits,
            last_step=last_step,
        )

    @property
    def coef(self) -> Array:
        """The shared coefficients."""
        return self.fits[0].model.coef

    @property
    def coef_priors(self) -> dict[str, Prior | None]:
        """The priors on the shared coefficients: the weak one, and the one like Firth's."""
        priors = self.fits[0].problem.priors
        return {"coef": priors.get("coef"), "firth": priors.get("firth")}

    @property
    def objective(self) -> float:
        """The log-likelihood plus the logs of all priors."""
        log_prior = sum(fit.evaluation.value - fit.log_likelihood for fit in self.fits)
        return self.log_likelihood + log_prior

    @cached_property
    def places(self) -> list[Array]:
        """The positions of each stratum's parameters in the joint parameter vector."""
        return _places([fit.model for fit in self.fits])

    def refit(self, starts: list[StratumStart]) -> JointMaximum:
        """Return the maximum under the same priors, for other forms of the baselines."""
        if self.last_step is None:
            return JointMaximum.of([problem.maximize(model) for problem, model in starts])
        starts = [StratumStart(problem, model.with_coef(self.coef)) for problem, model in starts]
        return maximize_jointly(starts, self.coef_priors)

    def information(self) -> Information:
        """Return the information about the joint parameter vector."""
        if self.shared_frailty:
            return self.shared_frailty.information(self.fits)
        first_problem = self.fits[0].problem
        n_shared = 0 if "coef" in first_problem.held else len(self.coef)
        is_clustered = first_problem.sample.cluster is not None
        by_stratum = [fit.problem.information(fit) for fit in self.fits]
        return Information.joined(by_stratum, self.places, n_shared, is_clustered)

    def frailties(self) -> list[tuple[Sample, Posterior]]:
        """Return groups of rows that share no cluster, each with the posterior of its frailties."""
        if self.shared_frailty:
            samples = [self.shared_frailty.sums.sample]
            outers = [self.shared_frailty.outer([fit.model for fit in self.fits])]
        else:
            samples = [fit.problem.sample for fit in self.fits]
            outers = [fit.likelihood.outer(fit.model) for fit in self.fits]
        groups = []
        for sample, outer in zip(samples, outers, strict=True):
            assert outer.posterior is not None
            groups.append((sample, outer.posterior))
        return groups

    def separation(self, all_rows: Sample) -> Array:
        """Return the direction in which the coefficients would grow without end, or zeros."""
        n_coef = len(self.coef)
        model_based = replace(self.information(), scores=None)
        covariance_root = model_based.root()[:n_coef]
        if self.converged and self.last_step is not None:
            return find_separation(all_rows, step=self.last_step[:n_coef], root=covariance_root)
        return find_separation(all_rows, root=covariance_root, drift=self.coef)


def _places(models: Sequence[Model]) -> list[Array]:
    """Return the positions of each model's parameters in the joint parameter vector."""
    n_coef = len(models[0].coef)
    places = []
    baseline_start = n_coef
    for model in models:
        baseline_end = baseline_start + len(model.params) - n_coef
        places.append(np.r_[:n_coef, baseline_start:baseline_end])
        baseline_start = baseline_end
    return places


class _Stratum(NamedTuple):
    """One stratum's part of the joint objective.

    Attributes
    ----------
    problem : InferenceProblem
        Its problem, with the coefficients free.
    start : Model
        Its starting model.
    likelihood : Likelihood
        Its likelihood for models of that form.
    places : ndarray of int
        The positions of its parameters in the joint parameter vector.
    """

    problem: InferenceProblem
    start: Model
    likelihood: Likelihood
    places: Array

    def model_at(self, joint_params: Array) -> Model:
        """Return the stratum's model at this joint parameter vector."""
        return self.start.at(joint_params[self.places])

    def fit_at(self, joint_params: Array, *, converged: bool, n_iter: int) -> Fit[InferenceProblem]:
        """Return the stratum's fit, for a joint search that ended at these parameters."""
        model = self.model_at(joint_params)
        evaluation = self.likelihood(model)
        return Fit(
            log_likelihood=evaluation.value,
            converged=converged,
            n_iter=n_iter,
            problem=self.problem,
            model=model,
            evaluation=self.problem.penalised(evaluation, model),
            likelihood=self.likelihood,
        )


def maximize_jointly(
    starts: list[StratumStart], priors: CoefPriors, penalty: ElasticNet | None = None
) -> JointMaximum:
    """Return the joint maximum, under these priors and this penalty on the shared coefficients.

    The coefficients are set free, and the strata's own priors on them are dropped.
    """
    strata = _set_up_strata(starts, priors)
    places = [stratum.places for stratum in strata]
    start_params = np.zeros(np.hstack(places).max(initial=-1) + 1)
    for stratum in strata:
        start_params[stratum.places] = stratum.start.params

    problems = [stratum.problem for stratum in strata]
    shared_frailty = None
    if share_frailties([problem.sample for problem in problems]):
        shared_frailty = SharedFrailtyLikelihood(problems, [model for _, model in starts], places)

    def objective(params: Array) -> Evaluation:
        """Return the joint objective and its derivatives."""
        models = [stratum.model_at(params) for stratum in strata]
        total = shared_frailty(models) if shared_frailty else Evaluation.zeros(len(params))
        for stratum, model in zip(strata, models, strict=True):
            if shared_frailty:  # only the stratum's priors are left to add
                evaluation = Evaluation.zeros(len(stratum.places))
            else:
                evaluation = stratum.likelihood(model)
            value, gradient, hessian = stratum.problem.penalised(evaluation, model)
            total = total.plus(value, gradient, hessian, stratum.places)
        # The penalty reads only the coefficients, which every stratum's model has.
        return penalty.add_to(total, model) if penalty else total

    rules = [
        replace(stratum.problem, penalty=penalty).step_rule(stratum.start) for stratum in strata
    ]
    joint_rule = rules[0].joined(rules, places)
    n_subjects = sum(stratum.problem.sample.weight.sum() for stratum in strata)
    stopping = strata[0].problem.stopping.for_total(n_subjects)
    solution = maximize(objective, start_params, joint_rule, stopping)
    fits = [
        stratum.fit_at(solution.params, converged=solution.converged, n_iter=solution.n_iter)
        for stratum in strata
    ]
    maximum = JointMaximum.of(fits, solution.last_step)
    if shared_frailty is None:
        return maximum
    log_likelihood = shared_frailty([fit.model for fit in fits]).value
    return replace(maximum, log_likelihood=log_likelihood, shared_frailty=shared_frailty)


def _set_up_strata(starts: list[StratumStart], priors: CoefPriors) -> list[_Stratum]:
    """Return the strata with their coefficients free, and with `priors` on the first alone."""
    all_places = _places([start.model for start in starts])
    strata: list[_Stratum] = []
    for (problem, model), places in zip(starts, all_places, strict=True):
        problem = replace(problem, held=problem.held - {"coef"}).with_priors(coef=None, firth=None)
        if not strata:
            problem = problem.with_priors(**priors)
        strata.append(_Stratum(problem, model, problem.likelihood(model), places))
    return strata


def maximize_without_runaways(
    starts: list[StratumStart], priors: CoefPriors, penalty: ElasticNet | None
) -> tuple[list[StratumStart], JointMaximum]:
    """Maximise jointly, and start again with a weak prior on any baseline that has run off.

    A small stratum's baseline can run to infinity and take the coefficients along. Return the
    starts, with the priors that they turned out to need, and the maximum from them.
    """
    while True:
        maximum = maximize_jointly(starts, priors, penalty)
        guarded_starts = [
            StratumStart(problem.with_runaway_prior(model, fit.model), model)
            for (problem, model), fit in zip(starts, maximum.fits, strict=True)
        ]
        gained_a_prior = any(
            len(guarded.problem.priors) != len(start.problem.priors)
            for guarded, start in zip(guarded_starts, starts, strict=True)
        )
        if not gained_a_prior:
            return starts, maximum
        starts = guarded_starts
