"""Fit a Bernstein regression model, and choose its degree.

The model follows Guan, "Maximum likelihood estimation in proportional odds regression model based
on interval-censored event-time data". Its baseline stands on

    G(t) = sum_j weights[j]·B_j(u(t)),    j = 0, ..., degree,

where B_j is the distribution function of Beta(j + 1, degree - j + 1). The *pilot* u(t) is a
parametric first guess that maps time to [0, 1], and the weights correct its shape.

`BernsteinSurvival.fit` calls a `BernsteinFitter` on its sample, which takes these steps:

1. Fit a Weibull regression (`parametric.py`). This also finds any separation, which under
   proportional odds takes a log-logistic fit first.
2. Turn that fit into a pilot, and hold the pilot fixed (`pilots.py`). A few kinds of data get
   more than one pilot.
3. On each pilot, fit the coefficients and the weights roughly at rising degrees
   (`degree_search.py`).
4. Keep the pilot with the best AIC, and choose a degree among its candidates (`selection_path`).
5. Polish that candidate to the full tolerance. If its degree is below 4, polish a more flexible
   one too, for the curves' intervals.

Step 1 is `begin`, and the rest is `finish`. Each fit on the way is a Newton search on a
`SmoothProblem` (`problem.py`), whose likelihood reaches the loss through `increments.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..._data.sample import Sample
from ..._inference.problem import InferenceProblem
from ..._inference.result import Fitter, ModelResult
from ..._likelihood.effects import AFT
from ..._likelihood.model import Model
from ..._likelihood.penalties import ElasticNet, FirthPrior, NormalPrior
from ..._optimize.problem import Fit
from ..._optimize.selection import Candidate, selection_path
from ..._typing import Array
from ..strata.joint import DenseFitter
from .baseline import PILOT_PARAMETERS, SmoothModel, as_smooth, elevated
from .degree_search import ROUNDS, DegreeSearch, penalised_log_likelihood
from .parametric import ParametricFitter, can_place_every_time
from .pilots import choose_pilots, count_refinements, uniform_pilot
from .problem import FLEXIBLE_DEGREE, SmoothProblem

# The highest degree that a user may ask for. Each Newton step factors a matrix of weights by
# weights.
MAX_DEGREE = 512
# Events timed from both sides pay for a few weights, which keep the coefficients unbiased. So the
# automatic choice takes at least one degree for so many of them,
_EVENTS_PER_DEGREE = 40
# until it reaches this degree.
_MAX_REQUIRED_DEGREE = 6
# The precision of a ridge on the weights. It only breaks ties that the data leave open.
_RIDGE_PER_SUBJECT = 1e-6
# Whitened coefficients of this length, which is the linear predictor's standard deviation, are a
# sign of separation.
_SEPARATED_COEF_NORM = 10.0
# Under "po", a pilot with more hazard before the first entry has larger coefficients, and fits
# about as well. Each unit of that hazard adds this to its AIC, or chance would choose between them.
PRE_ENTRY_HAZARD_PENALTY = 16.0
# The degree at which the design effect of clusters and sampling weights is measured.
_DEGREE_FOR_DESIGN_EFFECT = 8


@dataclass(frozen=True)
class BernsteinFitter(DenseFitter):
    """A fitter of Bernstein models. Call it on a sample to get a `BernsteinResult`.

    Attributes
    ----------
    weibull : ParametricFitter
        The fitter of the Weibull model. It also sets the effect, the tolerance and any fixed
        coefficients.
    degrees : sequence of int, or None
        The candidate degrees, or None for the automatic search.
    rule : {"auto", "aic", "bic", "change_point"}
        How `selection_path` chooses among the candidates.
    tau : float or None
        If given, the pilot is Guan's u = t / tau.
    n_jobs : int or None
        The number of threads for the search.
    reduce_bias : bool
        Whether a prior like Firth's shrinks the coefficients.
    max_candidates : int or None
        If given, the search stops after this many candidates.
    coarse : bool
        Whether the fit only serves prediction. The search then doubles the degree at each step,
        and no fit is made for the curves' intervals.
    least_degree : int
        The automatic search chooses no lower degree, unless there are fewer events than this.
    """

    weibull: ParametricFitter
    degrees: Sequence[int] | None = None
    rule: str = "auto"
    tau: float | None = None
    n_jobs: int | None = None
    reduce_bias: bool = False
    max_candidates: int | None = None
    coarse: bool = False
    least_degree: int = 0

    def __call__(self, sample: Sample) -> BernsteinResult:
        """Fit the Weibull model, and then the Bernstein model that stands on it."""
        weibull = self.begin(sample)
        result = self.finish(weibull)
        # A flexible baseline can separate rows that the Weibull cannot. If the coefficients have
        # run off, start again under the weak prior that keeps them finite.
        norm_limit = max(_SEPARATED_COEF_NORM, 2 * float(np.linalg.norm(weibull.coef)))
        if self.weibull.effect != AFT and np.linalg.norm(result.coef) > norm_limit:
            return self.finish(self.begin(sample, separation=result.coef))
        return result

    def begin(
        self,
        sample: Sample,
        penalty: ElasticNet | None = None,
        start: Model | None = None,
        separation: Array | None = None,
    ) -> ModelResult:
        """Fit the Weibull model (step 1). The arguments are those of `ParametricFitter.begin`."""
        return self.weibull.begin(sample, penalty, start, separation)

    def finish(self, weibull: ModelResult) -> BernsteinResult:
        """Go from the Weibull fit to the Bernstein fit of the chosen degree (steps 2 to 5)."""
        sample = weibull.fit.problem.sample
        is_penalised = weibull.fit.problem.penalty is not None
        is_automatic = self.degrees is None
        if is_penalised and is_automatic and can_place_every_time(sample, self.weibull.effect):
            # The features would line the times up, and the weights would form a spike on them.
            return replace(self, degrees=[0]).finish(weibull)

        # Step 2. The final problem may leave the pilot's slope free, but the search never does.
        final_problem, pilots = self._choose_pilots(weibull)
        search = self._plan_search(weibull, final_problem, pilots[0])

        # Steps 3 and 4.
        outcomes = [self._choose_degree(search, pilot) for pilot in pilots]
        outcomes.sort(key=lambda outcome: _penalised_aic(outcome, search.problem))
        candidates, path, chosen_index = outcomes[0]
        chosen = candidates[chosen_index]
        rough_models = [as_smooth(candidate.model) for candidate in candidates]

        # Step 5.
        fit = final_problem.polish(rough_models[chosen_index])
        fit = replace(fit, n_iter=fit.n_iter + chosen.n_iter)
        path.loc[chosen_index, "log_likelihood"] = penalised_log_likelihood(search.problem, fit)
        flexible_fit = fit
        flexible_index = _first_flexible_candidate(path)
        wants_flexible_fit = self.tau is None and not is_penalised and not self.coarse
        if wants_flexible_fit and flexible_index > chosen_index:
            flexible_fit = search.problem.polish(rough_models[flexible_index])
            flexible_fit = replace(flexible_fit, problem=final_problem)

        # The Weibull fit's caveat does not apply if it is not the pilot. Nor does it if truncation
        # has pushed it to the edge of its family, which the weights make good.
        keeps_caveat = self.tau is None and not sample.truncated
        return BernsteinResult(
            coef=fit.model.coef,
            curves=fit.model,
            fit=fit,
            separation=weibull.separation,
            caveat=weibull.caveat if keeps_caveat else "",
            flexible_fit=flexible_fit,
            path=path,
            n_baseline_parameters=chosen.n_parameters - weibull.n_parameters + weibull.n_baseline,
            rivals=[
                as_smooth(other.candidates[other.chosen_index].model) for other in outcomes[1:]
            ],
            weibull_model=weibull.fit.model if weibull.is_determined else None,
        )

    def _choose_pilots(self, weibull: ModelResult) -> tuple[SmoothProblem, list[SmoothModel]]:
        """Return the problem of the final fit, with its priors, and the pilots to search from."""
        problem = weibull.fit.problem
        assert isinstance(problem, SmoothProblem)
        sample = problem.sample
        if self.reduce_bias:
            problem = problem.with_priors(firth=FirthPrior.of(sample))
        if self.tau is None:
            ridge = NormalPrior("weights", _RIDGE_PER_SUBJECT * sample.weight.sum())
            return choose_pilots(problem.with_priors(weights=ridge), weibull.fit)
        if not weibull.separation.any():
            # Any weak prior was there for the Weibull's shape, which this pilot does not use.
            problem = problem.with_priors(coef=None)
        return problem.holding(*PILOT_PARAMETERS), [
            uniform_pilot(weibull.fit.model, sample, self.tau)
        ]

    def _plan_search(
        self, weibull: ModelResult, final_problem: SmoothProblem, pilot: SmoothModel
    ) -> DegreeSearch:
        """Return the search over degrees, with what it needs to count parameters for AIC."""
        problem = final_problem.holding(*PILOT_PARAMETERS)
        design_effect = 1.0
        has_choice = self.degrees is None or len(self.degrees) > 1
        if problem.sample.needs_sandwich and has_choice:
            design_effect = problem.design_effect(elevated(pilot, _DEGREE_FOR_DESIGN_EFFECT))
        if problem.penalty is None:
            n_pilot_parameters = len(final_problem.with_pilot_free().free_positions(pilot))
        else:
            n_pilot_parameters = len(PILOT_PARAMETERS) + int(np.count_nonzero(weibull.coef))
        return DegreeSearch(
            problem=problem,
            n_pilot_parameters=n_pilot_parameters,
            design_effect=design_effect,
            degrees=self.degrees,
            has_tau=self.tau is not None,
            coarse=self.coarse,
            max_candidates=self.max_candidates,
            n_jobs=self.n_jobs,
        )

    def _choose_degree(self, search: DegreeSearch, pilot: SmoothModel) -> _SearchOutcome:
        """Run the search on one pilot, and choose among its candidates."""
        candidates = search.run(pilot)
        sample = search.problem.sample
        n_timed_events = sample.weight[sample.event & (sample.left > sample.entry)].sum()
        required_degree = min(
            n_timed_events / search.design_effect / _EVENTS_PER_DEGREE, _MAX_REQUIRED_DEGREE
        )
        if self.degrees is None:
            n_events = sample.weight @ sample.event
            required_degree = max(required_degree, min(self.least_degree, n_events))
        n_subjects = sample.weight.sum()
        path = selection_path(candidates, "degree", self.rule, n_subjects, required_degree)
        path["refinements"] = [
            count_refinements(as_smooth(candidate.model).baseline.family)
            for candidate in candidates
        ]
        return _SearchOutcome(candidates, path, chosen_index=int(path["selected"].argmax()))

    @property
    def second_stage(self) -> Callable[[Any], BernsteinResult]:
        """The function that a penalised fit applies to the result of `begin`."""
        return self.finish

    @property
    def estimates_coef(self) -> bool:
        return self.weibull.estimates_coef

    def holding(self, coef: Array) -> Self:
        return replace(self, weibull=self.weibull.holding(coef))

    def simplest(self) -> ParametricFitter:
        return self.weibull.simplest()

    def building_on(self, simplest: ModelResult) -> BernsteinResult:
        """Make the pilot from this Weibull fit, and not from a new one."""
        return self.finish(simplest)


@dataclass(frozen=True)
class BernsteinResult(ModelResult):
    """The fit of the chosen degree, with what inference needs to know of the search.

    Attributes
    ----------
    flexible_fit : Fit
        The fit that gives the curves' intervals. It is `fit` itself unless the chosen degree is
        too low to allow for an error in the pilot's shape.
    path : DataFrame
        A row for each candidate, with its degree, its criteria and whether it was selected.
    n_baseline_parameters : float
        The number of parameters that AIC counts for the baseline.
    rivals : list of SmoothModel
        The models that were chosen on the other pilots, if there were any.
    weibull_model : SmoothModel or None
        The Weibull fit, if the data determined it. Refits to resamples start there.
    """

    curves: SmoothModel
    flexible_fit: Fit[InferenceProblem]
    path: pd.DataFrame
    n_baseline_parameters: float
    rivals: list[SmoothModel]
    weibull_model: SmoothModel | None

    @property
    def n_baseline(self) -> float:
        return self.n_baseline_parameters

    def flexible(self) -> Fit[InferenceProblem]:
        return self.flexible_fit

    def for_refits(self) -> tuple[SmoothProblem, SmoothModel]:
        """Return the problem and the start for profile likelihoods and likelihood ratios.

        When a coefficient is moved, the baseline must be free to follow it.
        """
        problem = self.fit.problem
        assert isinstance(problem, SmoothProblem)
        model = self.flexible_fit.model
        with_pilot_free = problem.with_pilot_free()
        pilot_was_not_estimated = with_pilot_free.held >= PILOT_PARAMETERS
        if model.baseline.degree == 0 or pilot_was_not_estimated:
            return with_pilot_free, model
        if "log_slope" not in problem.held:
            # The slope stays free, since no weight reaches the rows far out in the tails.
            return problem, model
        # The likelihood has saddle points in the pilot and the weights together. So the pilot is
        # held, and enough weights stand in for it.
        return problem.holding(*PILOT_PARAMETERS), elevated(model, FLEXIBLE_DEGREE)

    def other_starts(self) -> list[SmoothModel]:
        """Return the choices on the other pilots, provided that refits hold the pilot."""
        problem, _ = self.for_refits()
        if problem.held >= PILOT_PARAMETERS:
            return [elevated(rival, FLEXIBLE_DEGREE) for rival in self.rivals]
        return []

    def for_resamples(self, fitter: Fitter) -> Fitter:
        """Return the fitter for bootstrap resamples, which keeps the degree of the intervals.

        A new search would mistake repeated rows for sharp features. But a refined pilot can only
        be reached by a search, so then one is run, and may go no further than it did here.
        """
        assert isinstance(fitter, BernsteinFitter)
        fitter = replace(fitter, weibull=replace(fitter.weibull, warm_start=self.weibull_model))
        chosen_index = int(self.path["selected"].argmax())
        index = max(chosen_index, _first_flexible_candidate(self.path))
        if self.path["refinements"][index] > 0:
            return replace(fitter, max_candidates=index + 1)
        return replace(fitter, degrees=[int(self.path["degree"][index])])


class _SearchOutcome(NamedTuple):
    """The result of the degree search on one pilot.

    Attributes
    ----------
    candidates : list of Candidate
        The rough fits.
    path : DataFrame
        Their criteria, with a row for each.
    chosen_index : int
        The place of the selected one.
    """

    candidates: list[Candidate]
    path: pd.DataFrame
    chosen_index: int


def _penalised_aic(outcome: _SearchOutcome, problem: SmoothProblem) -> float:
    """Return the criterion by which pilots are compared: the best AIC among their candidates.

    Where a pseudo-observation bounds the odds at the first entry, the cumulative hazard before that
    entry is charged for too.
    """
    best_index = outcome.path["aic"].argmin()
    best_aic = outcome.path["aic"][best_index]
    if "survivor" not in problem.priors:
        return best_aic
    first_entry = np.array([problem.sample.entry.min()])
    baseline = outcome.candidates[best_index].model.baseline
    return best_aic + PRE_ENTRY_HAZARD_PENALTY * baseline.cumulative_hazard(first_entry).item()


def _first_flexible_candidate(path: pd.DataFrame) -> int:
    """Return the place of the first candidate of at least `FLEXIBLE_DEGREE`, or 0 if none is."""
    return int((path["degree"] >= FLEXIBLE_DEGREE).argmax())


def candidates_up_to(n_events: float) -> int:
    """Return how many of the automatic search's first candidates have a degree up to `n_events`.

    However few the events are, the count includes the candidates up to `FLEXIBLE_DEGREE`.
    """
    degrees = np.hstack(ROUNDS)
    return int(np.sum(degrees <= max(n_events, FLEXIBLE_DEGREE)))
