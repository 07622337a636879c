"""Fit a smooth model of one degree."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.latent import IntegratedLikelihood
from ..._core.likelihood import SmoothLikelihood, smooth_likelihood
from ..._core.origins import Spread
from ..._core.penalties import ElasticNet, FirthPrior
from ..._core.sample import Sample
from ..._core.solvers.newton import Evaluation, maximize
from ..._core.terms import Block, Kind, split_into_blocks
from ..._typing import Array
from .baseline import SmoothModel
from .tabulated import TabulatedBlock, TabulatedLikelihood

TOLERANCE_PER_ROW = 1e-10
_ROUGH_TOLERANCE_PER_ROW = 2e-6
_SEARCH_TOLERANCE = 0.03
_SEARCH_TOLERANCES_PER_ROW = 2e-5, 1e-3
_LOWEST_TABULATED_DEGREE = 9
_FEWEST_TO_TABULATE = 5000
# The prior that stands in where the likelihood has no finite maximum.
COEF_PRIOR_SD = 2.5
_MU_PRIOR_SD = 10.0
_KAPPA_PRIOR_STRENGTH = 0.1


@dataclass(frozen=True)
class SmoothProblem:
    """The data, which parameters may move, and the penalty on them.

    `weight_ridge` only breaks ties between weights that the data cannot tell apart. The weak
    prior on the other parameters applies when `prior_kappa` is set. `survivor_to` adds the
    likelihood of one made-up subject at the reference row who lives from 0 to that time. A
    `penalty` from the user takes the place of the prior on the coefficients. `tables` stand
    in for the blocks at high degrees. With `fits_slope`, the pilot's kappa is maximised beside the
    weights.
    """

    blocks: list[Block]
    total_weight: float
    free: Array
    weight_ridge: float = 0.0
    prior_kappa: float | None = None
    survivor_to: float | None = None
    origins: tuple[Spread, Array] | None = None
    penalty: ElasticNet | None = None
    firth: FirthPrior | None = None
    tables: list[TabulatedBlock] | None = None
    rough_tolerance: float = _ROUGH_TOLERANCE_PER_ROW
    fits_slope: bool = False

    @classmethod
    def of(cls, sample: Sample, free: Array, penalty: ElasticNet | None = None) -> Self:
        return cls([], 0.0, free, penalty=penalty).on(sample, free)

    def on(self, sample: Sample, free: Array) -> Self:
        """The same penalty with other data. With unknown origins, the blocks hold their nodes."""
        problem = replace(self, total_weight=sample.weight.sum(), free=free, origins=None)
        if sample.windows is not None:
            spread = Spread.of(sample)
            problem = replace(problem, origins=(spread, sample.weight))
            sample = replace(spread.nodes, weight=np.ones(len(spread.nodes.row)))
        return replace(problem, blocks=split_into_blocks(sample))

    @property
    def n_terms(self) -> int:
        return sum(len(block.weight) for block in self.blocks)

    def holding(self, positions: Array | list[int]) -> Self:
        """The same problem with these parameters fixed."""
        return replace(self, free=np.setdiff1d(self.free, positions))

    def for_search(self, model: SmoothModel) -> Self:
        """A cheaper stand-in, whose rough fits on this model's pilot serve to compare degrees."""
        tolerance = np.clip(_SEARCH_TOLERANCE / self.total_weight, *_SEARCH_TOLERANCES_PER_ROW)
        problem = replace(self, rough_tolerance=tolerance)
        if model.accelerated or max(self.n_terms, self.total_weight) < _FEWEST_TO_TABULATE:
            return problem
        pilot = model.pilot()
        return replace(problem, tables=[TabulatedBlock.of(b, pilot) for b in self.blocks])

    def likelihood(self, model: SmoothModel, moving_clock: bool = False) -> SmoothLikelihood:
        """With `moving_clock`, it has derivatives in mu and kappa even if they are held."""
        if self.origins is not None:
            return IntegratedLikelihood(self.blocks, model, *self.origins)
        moving_clock = moving_clock or bool((self.free >= model.n_features).any())
        return smooth_likelihood(self.blocks, model, not moving_clock)

    def penalised(self, at: Evaluation, model: SmoothModel) -> Evaluation:
        """Add the log prior to the likelihood `at` this model."""
        d, params = model.n_features, model.params
        precision = np.zeros(len(params))
        precision[d + 2 :] = self.weight_ridge
        pull, bend, cost = np.zeros(len(params)), np.zeros(len(params)), 0.0
        if self.prior_kappa is not None:
            unit = np.exp(self.prior_kappa) if model.accelerated else 1.0
            precision[:d] = 0.0 if self.penalty else (unit / COEF_PRIOR_SD) ** 2
            precision[d] = _MU_PRIOR_SD**-2
            # A normal prior on kappa would lose to a likelihood that is linear in it.
            offset = model.kappa - self.prior_kappa
            cost = bend[d + 1] = _KAPPA_PRIOR_STRENGTH * 2 * np.cosh(offset)
            pull[d + 1] = _KAPPA_PRIOR_STRENGTH * 2 * np.sinh(offset)
        if self.survivor_to is not None:
            one, log_time = np.ones(1), np.log([self.survivor_to])
            survivor = SmoothLikelihood(
                [Block(Kind.AFTER, one, np.zeros((d, 1)), one, log_time)], model
            )
            its = survivor(params)
            at = Evaluation(
                at.value + its.value, at.gradient + its.gradient, at.hessian + its.hessian
            )
        at = Evaluation(
            at.value - cost - precision @ params**2 / 2,
            at.gradient - pull - precision * params,
            at.hessian - np.diag(bend + precision),
        )
        at = self.firth.subtract_from(at, model.coef) if self.firth else at
        return self.penalty.subtract_from(at, model.coef) if self.penalty else at


@dataclass(frozen=True)
class SmoothFit:
    """A maximum. `at` holds the penalised likelihood and its derivatives there."""

    model: SmoothModel
    log_likelihood: float
    at: Evaluation
    converged: bool
    n_iter: int


def polish(problem: SmoothProblem, rough: SmoothModel) -> SmoothFit:
    """From a rough fit to the maximum, with as few steps as may be on the costly exact basis."""
    worth_it = rough.degree >= 2 * _LOWEST_TABULATED_DEGREE and not problem.fits_slope
    if worth_it and (quick := problem.for_search(rough)).tables:
        rough = fit_smooth(replace(quick, rough_tolerance=1e-8), rough, rough=True).model
    return fit_smooth(replace(problem, rough_tolerance=TOLERANCE_PER_ROW), rough, rough=True)


def fit_smooth(
    problem: SmoothProblem, start: SmoothModel, rough: bool = False, steepest: float = np.inf
) -> SmoothFit:
    """Maximise jointly over the problem's free parameters and the weights.

    A `rough` fit stops a step or two sooner: its likelihood is good, its parameters less so.
    The fit gives up once kappa passes `steepest`.
    """
    tables = problem.tables if start.degree >= _LOWEST_TABULATED_DEGREE else None
    likelihood = TabulatedLikelihood(tables, start) if tables else problem.likelihood(start)
    solution = maximize(
        lambda params: problem.penalised(likelihood(params), start.at(params)),
        start.params,
        problem.free,
        start.weight_positions,
        (problem.rough_tolerance if rough else TOLERANCE_PER_ROW) * problem.total_weight,
        kinked=np.flatnonzero(problem.penalty.l1) if problem.penalty else None,
        hopeless=lambda params: params[start.n_features + 1] > steepest,
        trust_last=rough,
    )
    model, at = start.at(solution.params), solution.at
    log_prior = problem.penalised(Evaluation(0.0, at.gradient, at.hessian), model).value
    return SmoothFit(model, at.value - log_prior, at, solution.converged, solution.n_iter)
