"""Fit Bernstein models of several degrees, and choose one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._core.penalties import ElasticNet, FirthPrior
from ..._core.result import Recipe
from ..._core.sample import Sample
from ..._core.selection import Candidate, aic, fit_in_chains, selection_path
from .baseline import SmoothModel
from .families import Weibull
from .information import WEIGHT_PRECISION, SmoothInformation
from .parametric import ParametricFit, can_place_every_time, fit_parametric
from .pilots import (
    count_refinements,
    pilot_models,
    pilots_for_the_tail,
    reaches_far_out,
    refined_pilot,
    uniform_model,
)
from .problem import SmoothFit, SmoothProblem, fit_smooth, polish
from .result import FLEXIBLE_DEGREE, SmoothResult

# The search tries one round after another for as long as its choice is among the last two.
_ROUNDS = ((0, 1, 2, 3, 4, 6, 8, 11, 16), (23, 32), (45, 64), (90,))
_ROUNDS_WITH_TAU = (*_ROUNDS, (128, 180), (256,))
_EVENTS_PER_DEGREE = 40
_HIGHEST_LEAST_DEGREE = 6
# If the last degree still wins, its fit becomes the pilot, which zooms in on sharp features.
_REFINED_DEGREES = (16, 32, 64, 128)
_MAX_REFINEMENTS = 4
_CLEAR_AIC_GAIN = 2.0
_RIDGE_PER_ROW = 1e-6
# A flexible baseline can separate rows that the pilot cannot. This is the spread of the predictor.
_RUNAWAY_COEF = 10.0
# Current-status data hide sharp features from the search, and intervals must leave room for them.
_FEW_BRACKETED = 0.1
_SPARE_DEGREES = 4
_HIGHEST_SPARE_DEGREE = 180

Step = Candidate[SmoothFit]


@dataclass(frozen=True)
class BernsteinResult(SmoothResult):
    """The chosen fit, and the path to it. Curve intervals use about `spare` times the degree."""

    path: pd.DataFrame
    spare: int

    def _for_intervals(self) -> SmoothModel:
        degree = min(self.spare * (self.model.degree - 1), _HIGHEST_SPARE_DEGREE)
        if degree <= self.flexible.degree:
            return self.flexible
        return fit_smooth(self._for_refits()[0], self.model.elevated(degree), rough=True).model

    def for_resamples(self, recipe: Any) -> Recipe:
        """Repeated rows look like sharp features, so a resample may not search any further."""
        needed = self.path["selected"].argmax(), (self.path["degree"] >= FLEXIBLE_DEGREE).argmax()
        return replace(recipe, most_candidates=int(max(needed)) + 1)


@dataclass(frozen=True)
class BernsteinRecipe:
    """The settings of a Bernstein fit; `degrees` is None for the automatic search.

    The search stops after `most_candidates`, if that is set.
    """

    kind: str
    degrees: Sequence[int] | None
    rule: str
    tau: float | None
    fixed_coef: bool
    n_jobs: int | None
    reduce_bias: bool = False
    most_candidates: int | None = None

    def __call__(self, sample: Sample) -> BernsteinResult:
        weibull = self.begin(sample, None, None)
        result = self.finish(weibull, sample)
        size, pilot_size = np.linalg.norm(result.coef), np.linalg.norm(weibull.fit.model.coef)
        if self.kind != "aft" and size > max(_RUNAWAY_COEF, 2 * pilot_size):
            weibull = fit_parametric(sample, self.kind, Weibull(), runaway=result.coef)
            result = self.finish(weibull, sample)
        return result

    def begin(
        self, sample: Sample, penalty: ElasticNet | None, start: SmoothModel | None
    ) -> ParametricFit:
        return fit_parametric(
            sample, self.kind, Weibull(), self.fixed_coef, penalty=penalty, start=start
        )

    def finish(self, weibull: ParametricFit, sample: Sample) -> BernsteinResult:
        d, whole = sample.X.shape[1], weibull.problem
        if whole.penalty and self.degrees is None and can_place_every_time(sample, self.kind):
            return replace(self, degrees=[0]).finish(weibull, sample)  # weights would form a spike
        if self.reduce_bias:
            whole = replace(whole, firth=FirthPrior(sample.subject_weight))
        if self.tau is None:
            whole = replace(whole, weight_ridge=_RIDGE_PER_ROW * whole.total_weight)
            if self.kind == "po" and d and sample.entry.min() > 0:
                # Higher odds at the first entry and larger coefficients fit almost equally well.
                whole = replace(whole, survivor_to=sample.entry.min())
            starts = pilot_models(weibull, sample)
            if d and reaches_far_out(starts[0], sample):
                starts = pilots_for_the_tail(whole, starts)
                whole = replace(whole.holding([d]), fits_slope=True)
        else:
            whole = whole.holding([d, d + 1])
            whole = whole if weibull.runaway.any() else replace(whole, prior_kappa=None)
            starts = [uniform_model(weibull.fit.model, sample, self.tau)]
        problem = whole.holding([d, d + 1])

        searches, price = [], _price_of_a_weight(weibull, sample)
        spent = 2 + (weibull.fit.model.coef != 0).sum() if whole.penalty else len(whole.free)
        for start in starts:
            steps = self._search(problem, start, spent, price)
            path = selection_path(
                steps, "degree", self.rule, whole.total_weight, _least_degree(sample)
            )
            searches.append((steps, path))
        steps, path = min(searches, key=lambda each: each[1]["aic"][each[1]["selected"]].item())

        path["refinements"] = [count_refinements(step.fit.model) for step in steps]
        chosen = int(path["selected"].argmax())
        fit = polish(whole if whole.fits_slope else problem, steps[chosen].fit.model)
        fit = flexible = replace(fit, n_iter=fit.n_iter + steps[chosen].fit.n_iter)
        path.loc[chosen, "log_likelihood"] = _compared(problem, fit)
        wider = int((path["degree"] >= FLEXIBLE_DEGREE).argmax())
        if self.tau is None and wider > chosen and not whole.penalty:
            flexible = polish(problem, steps[wider].fit.model)
        # Late entry can push the pilot to the edge of its family, which the weights make good.
        caveat = weibull.caveat if self.tau is None and sample.entry.min() == 0 else ""
        unbracketed = _bracketed_events(sample) < _FEW_BRACKETED * sample.weight[sample.event].sum()
        spare = _SPARE_DEGREES if unbracketed and self.degrees is None and self.tau is None else 1
        return BernsteinResult.of(
            whole, fit, weibull.runaway, caveat, flexible, path=path, spare=spare
        )

    def _search(
        self, problem: SmoothProblem, start: SmoothModel, spent: float, price: float
    ) -> list[Step]:
        steps: list[Step] = []

        def climb(
            problem: SmoothProblem, start: SmoothModel, degrees: Sequence[int], spent: float
        ) -> None:
            room = (self.most_candidates or len(steps) + len(degrees)) - len(steps)
            grow = partial(_fit_degree, problem, spent, price, start)
            if room:
                steps.extend(fit_in_chains(grow, degrees[:room], problem.n_terms, self.n_jobs))

        if self.degrees is not None:
            climb(problem, start, self.degrees, spent)
            if len(self.degrees) == 1:  # nothing was searched for, so each weight is one parameter
                return [steps[0]._replace(n_parameters=spent + steps[0].size)]
            return steps
        quick = problem.for_search(start) if self.tau is None else problem
        for degrees in _ROUNDS if self.tau is None else _ROUNDS_WITH_TAU:
            climb(quick, start, degrees, spent)
            start = steps[-1].fit.model
            if aic(steps).argmin() < len(steps) - 2:
                return steps
        for _ in range(_MAX_REFINEMENTS if self.tau is None else 0):
            if aic(steps)[-1] > aic(steps)[:-1].min() - _CLEAR_AIC_GAIN:
                break
            last = steps[-1]
            spent = last.n_parameters - np.log1p(last.size)
            pilot = refined_pilot(last.fit.model)
            climb(problem.for_search(pilot), pilot, _REFINED_DEGREES, spent)
        return steps


def _least_degree(sample: Sample) -> float:
    """Events timed from both sides pay for a few weights, which keep the coefficients unbiased."""
    return min(_bracketed_events(sample) / _EVENTS_PER_DEGREE, _HIGHEST_LEAST_DEGREE)


def _bracketed_events(sample: Sample) -> float:
    return sample.weight[sample.event & (sample.left > sample.entry)].sum()


def _price_of_a_weight(weibull: ParametricFit, sample: Sample) -> float:
    """How many parameters a free weight counts as.

    Chance bumps in the baseline do no harm, except that accelerated coefficients line the rows
    up with them. There a weight counts double, times the design effect of any clusters.
    """
    if not weibull.fit.model.accelerated:
        return 1.0
    if sample.cluster is None or not sample.cluster.any():
        return 2.0
    problem, model = weibull.problem, weibull.fit.model
    robust, plain = (
        (SmoothInformation(problem, model, cluster).curve_root()[problem.free] ** 2).sum(axis=1)
        for cluster in (sample.cluster, None)
    )
    return 2.0 * max(np.mean(robust / plain), 1.0)


def _fit_degree(
    problem: SmoothProblem,
    spent: float,
    price: float,
    start: SmoothModel,
    last: Step | None,
    degree: int,
) -> Step:
    fit = fit_smooth(problem, (last.fit.model if last else start).elevated(degree), rough=True)
    # Most weights are zero and cost no parameter, but finding the others costs log(degree + 1).
    cost = price * _free_weights(fit) + np.log1p(degree)
    return Candidate(degree, fit, _compared(problem, fit), spent + cost)


def _compared(problem: SmoothProblem, fit: SmoothFit) -> float:
    """The log-likelihood less the user's penalty, which only together rise with the degree."""
    return fit.log_likelihood - (problem.penalty(fit.model.coef) if problem.penalty else 0.0)


def _free_weights(fit: SmoothFit) -> float:
    """The number of directions among the positive weights that the data determine."""
    support = fit.model.weight_positions[fit.model.weights > 0]
    centre = np.eye(len(support)) - 1 / len(support)
    information = np.abs(
        np.linalg.eigvalsh(centre @ fit.at.hessian[np.ix_(support, support)] @ centre)
    )
    return float((information / (information + WEIGHT_PRECISION)).sum())
