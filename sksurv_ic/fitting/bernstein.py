"""Fit Bernstein models of several degrees, and choose one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ..baselines.bernstein import Reshaped
from ..baselines.families import Uniform, Weibull
from ..baselines.smooth import SmoothModel
from ..inference.smooth import WEIGHT_PRECISION
from ..selection import Candidate, aic, fit_in_chains, selection_path
from ..target import Sample
from .parametric import fit_parametric
from .smooth import SmoothFit, SmoothProblem, fit_smooth
from .smooth_result import SmoothResult

# The search tries one round after another for as long as its choice is among the last two.
_ROUNDS = ((1, 2, 3, 4, 6, 8, 11, 16), (23, 32), (45, 64), (90,))
_ROUNDS_WITH_TAU = (*_ROUNDS, (128, 180), (256,))
_EVENTS_PER_DEGREE = 40
_HIGHEST_LEAST_DEGREE = 6
# If the last degree still wins, its fit becomes the pilot, which zooms in on sharp features.
_REFINED_DEGREES = (4, 8, 16, 32, 64)
_MAX_REFINEMENTS = 4
_SHARE_OF_OLD_PILOT = 0.05
_CLEAR_AIC_GAIN = 2.0
# Degrees 1 and 2 bend the curve little more than the pilot's own parameters do.
_LEAST_INTERVAL_DEGREE = 4
_RIDGE_PER_ROW = 1e-6

Step = Candidate[SmoothFit]


@dataclass(frozen=True)
class BernsteinResult(SmoothResult):
    """The chosen fit, and the path that led to it."""

    path: pd.DataFrame


@dataclass(frozen=True)
class BernsteinRecipe:
    """The settings of a Bernstein fit; `degrees` is None for the automatic search."""

    kind: str
    degrees: Sequence[int] | None
    rule: str
    tau: float | None
    fixed_coef: bool
    n_jobs: int | None

    def __call__(self, sample: Sample) -> BernsteinResult:
        pilot = fit_parametric(sample, self.kind, Weibull(), self.fixed_coef)
        d, start = sample.X.shape[1], pilot.fit
        ridge = _RIDGE_PER_ROW * pilot.problem.total_weight if self.tau is None else 0.0
        whole = replace(pilot.problem, weight_ridge=ridge)
        problem = whole.holding([d, d + 1])
        if self.tau is not None:
            if not pilot.runaway.any():
                problem = replace(problem, prior_kappa=None)
            whole = problem
            start = fit_smooth(problem, self._uniform(start.model))
        steps = self._search(problem, Candidate(0, start, start.log_likelihood, len(whole.free)))
        path = selection_path(steps, "degree", self.rule, problem.total_weight, _least_degree(sample))
        path["refinements"] = [_count_refinements(step.fit.model) for step in steps]
        chosen = int(path["selected"].argmax())
        fit = fit_smooth(problem, steps[chosen].fit.model)
        fit = replace(fit, n_iter=fit.n_iter + steps[chosen].fit.n_iter)
        path.loc[chosen, "log_likelihood"] = fit.log_likelihood
        if self.tau is not None:
            return BernsteinResult.of(whole, fit, pilot.runaway, "", path=path)
        wider = int((path["degree"] >= _LEAST_INTERVAL_DEGREE).argmax())
        flexible = fit_smooth(problem, steps[wider].fit.model) if wider > chosen else fit
        return BernsteinResult.of(whole, fit, pilot.runaway, pilot.caveat, flexible, path=path)

    def _uniform(self, pilot: SmoothModel) -> SmoothModel:
        # Accelerated clocks must start inside [0, tau], so only the others keep their head start.
        coef = 0 * pilot.coef if pilot.accelerated and not self.fixed_coef else pilot.coef
        params = np.concatenate([coef, [0.0, 0.0, 1.0]])
        return replace(pilot, family=Uniform(), origin=np.log(self.tau or 1.0), params=params)

    def _search(self, problem: SmoothProblem, start: Step) -> list[Step]:
        if self.degrees is not None:
            return self._climb(problem, start, self.degrees, start.n_parameters)
        steps = [start]
        for degrees in _ROUNDS if self.tau is None else _ROUNDS_WITH_TAU:
            steps += self._climb(problem, steps[-1], degrees, start.n_parameters)
            if aic(steps).argmin() < len(steps) - 2:
                return steps
        for _ in range(_MAX_REFINEMENTS if self.tau is None else 0):
            if aic(steps)[-1] > aic(steps)[:-1].min() - _CLEAR_AIC_GAIN:
                break
            last = steps[-1]
            refined = last._replace(fit=replace(last.fit, model=_as_pilot(last.fit.model)))
            spent = last.n_parameters - np.log1p(last.size)
            steps += self._climb(problem, refined, _REFINED_DEGREES, spent)
        return steps

    def _climb(
        self, problem: SmoothProblem, start: Step, degrees: Sequence[int], spent: float
    ) -> list[Step]:
        grow = partial(_fit_degree, problem, spent)
        return fit_in_chains(grow, start, degrees, self.n_jobs)


def _least_degree(sample: Sample) -> float:
    """Events timed from both sides pay for a few weights, which guard the coefficients from bias."""
    bracketed = sample.weight[sample.event & (sample.left > sample.entry)].sum()
    return min(bracketed // _EVENTS_PER_DEGREE, _HIGHEST_LEAST_DEGREE)


def _fit_degree(problem: SmoothProblem, spent: float, last: Step, degree: int) -> Step:
    fit = fit_smooth(problem, last.fit.model.elevated(degree), rough=True)
    # Most weights are zero and cost no parameter, but finding the others costs log(degree + 1).
    return Candidate(degree, fit, fit.log_likelihood, spent + _free_weights(fit) + np.log1p(degree))


def _free_weights(fit: SmoothFit) -> float:
    """The number of directions among the positive weights that the data determine."""
    support = fit.model.weight_positions[fit.model.weights > 0]
    centre = np.eye(len(support)) - 1 / len(support)
    information = np.abs(np.linalg.eigvalsh(centre @ fit.at.hessian[np.ix_(support, support)] @ centre))
    return float((information / (information + WEIGHT_PRECISION)).sum())


def _as_pilot(model: SmoothModel) -> SmoothModel:
    weights = (1 - _SHARE_OF_OLD_PILOT) * model.weights + _SHARE_OF_OLD_PILOT / (model.degree + 1)
    params = np.append(model.params[: model.n_features + 2], 1.0)
    return replace(model, family=Reshaped(model.family, weights), params=params)


def _count_refinements(model: SmoothModel) -> int:
    family, count = model.family, 0
    while isinstance(family, Reshaped):
        family, count = family.inner, count + 1
    return count
