"""Boost a predictor under proportional odds or hazards, and refit the baseline as it grows.

Each stage expands the likelihood to second order in the rows' predictors and grows a few trees
towards the Newton step.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._baselines.smooth.baseline import SmoothCurves, SmoothModel
from ..._baselines.smooth.bernstein import BernsteinRecipe, BernsteinResult
from ..._baselines.smooth.problem import fit_smooth
from ..._core.curves import LOG_LIKELIHOOD_FLOOR, Curves, row_slices
from ..._core.effects import LINKS, Link
from ..._core.folds import hold_out
from ..._core.sample import Sample
from ..._core.tasks import tracked
from ..._core.terms import BLOCK_ROWS
from ..._typing import Array
from .trees import Stage, sum_of_trees

# The share of a Newton step, as learning rate times trees, after which the expansion is renewed.
_STAGE_LENGTH = 1.0
# A row's own Newton step is at most this long, since its curvature can be zero or negative.
_LONGEST_STEP = 4.0
_EVENTS_FOR_BASELINE = 5000
_DEGREES = 8, 64
# Up to this many rows, the trees are grown again with the held-out rows among them.
MOST_ROWS_TO_REGROW = 20_000
_SMALLEST_GAIN = 1e-5

Growth = Iterator[tuple[Stage, SmoothModel]]


@dataclass(frozen=True)
class Boosted:
    """The predictor is the sum of `stages` less `centre`. `held_out` has a score per tree."""

    stages: list[Stage]
    centre: float
    baseline: BernsteinResult
    held_out: Array


@dataclass(frozen=True)
class Boosting:
    """`trees` holds the library's settings. Without `held_out_share`, all trees are grown."""

    kind: str
    n_trees: int
    held_out_share: float | None
    patience: int
    trees: dict[str, Any]
    seed: int

    def __call__(self, sample: Sample) -> Boosted:
        """The sample's features are bin numbers."""
        rng = np.random.default_rng(self.seed)
        stages, scores = self._choose_trees(sample, rng) if sample.X.shape[1] else ([], np.zeros(0))
        eta = sum_of_trees(stages, sample.X)
        centre = float(np.average(eta, weights=sample.weight))
        return Boosted(stages, centre, self._search_baseline(sample, eta - centre), scores)

    def _choose_trees(self, sample: Sample, rng: np.random.Generator) -> tuple[list[Stage], Array]:
        some = sample.take(_some_rows(sample, rng))
        grow = partial(self._grow, self._search_baseline(some, np.zeros(len(some.row))), rng)
        n_trees, scores = self.n_trees, np.zeros(0)
        if self.held_out_share is not None:
            folds = hold_out(sample, self.held_out_share, rng)
            if not folds:
                return [], scores
            stages, scores = self._grow_while_gaining(grow, folds)
            n_trees = int(scores.argmax())
            if len(sample.row) > MOST_ROWS_TO_REGROW:
                return _first_trees(stages, n_trees), scores
        stages = []
        with tracked("boosting", n_trees) as advance:
            for stage, _ in grow(sample, n_trees):
                stages.append(stage)
                if sum(advance() for _ in range(stage.n_trees)):
                    break
        return stages, scores

    def _grow_while_gaining(
        self, grow: Callable[[Sample, int], Growth], folds: list[tuple[Sample, Sample]]
    ) -> tuple[list[Stage], Array]:
        """The first fold's stages, and the held-out gain by no tree and by each further one."""
        runs = [self._held_out_gains(grow(train, self.n_trees), test) for train, test in folds]
        total = sum(test.weight.sum() for _, test in folds)
        stages, scores = [], np.zeros(1)
        with tracked("early stopping", None) as advance:
            for parts in zip(*runs, strict=True):
                stages.append(parts[0][0])
                scores = np.append(scores, np.sum([gains for _, gains in parts], axis=0) / total)
                earlier = scores[: -self.patience].max(initial=-np.inf)
                asked_to_stop = sum(advance() for _ in range(stages[-1].n_trees))
                if asked_to_stop or scores.max() < earlier + _SMALLEST_GAIN:
                    break
        return stages, scores

    def _held_out_gains(self, growth: Growth, test: Sample) -> Iterator[tuple[Stage, list[float]]]:
        eta, first = np.zeros(len(test.row)), None
        for stage, baseline in growth:
            rows = PredictorLikelihood(LINKS[self.kind], SmoothCurves(baseline), test)
            first = rows(eta)[0] if first is None else first
            etas = [eta + step for step in stage.trees.staged_predict(test.X)]
            gains = (np.fmax(rows(each)[0] - first, LOG_LIKELIHOOD_FLOOR) for each in etas)
            yield stage, [test.weight @ gain for gain in gains]
            eta = etas[-1]

    def _grow(
        self, marginal: BernsteinResult, rng: np.random.Generator, sample: Sample, n_trees: int
    ) -> Growth:
        """Each stage, with the baseline at which it was grown."""
        # Given the predictor, the baseline has sharper features than without it.
        baseline = marginal.model.elevated(int(np.clip(2 * marginal.model.degree, *_DEGREES)))
        eta, some = np.zeros(len(sample.row)), _some_rows(sample, rng)
        length = max(round(_STAGE_LENGTH / self.trees["learning_rate"]), 1)
        for grown in range(0, n_trees, length):
            working = replace(sample.take(some), X=eta[some, None])
            problem = marginal.problem.on(working, np.zeros(0, dtype=int)).for_search(baseline)
            baseline = fit_smooth(problem, baseline, rough=True).model
            rows = PredictorLikelihood(LINKS[self.kind], SmoothCurves(baseline), sample)
            _, slope, bend = rows(eta)
            curvature = np.maximum(np.maximum(-bend, np.abs(slope) / _LONGEST_STEP), 1e-6)
            stage = Stage.grow(
                sample.X,
                slope / curvature,
                sample.weight * curvature,
                min(length, n_trees - grown),
                random_state=rng.integers(2**31),
                **self.trees,
            )
            yield stage, baseline
            eta = eta + stage(sample.X)

    def _search_baseline(self, sample: Sample, eta: Array) -> BernsteinResult:
        recipe = BernsteinRecipe(self.kind, None, "auto", None, True, None)
        return recipe(replace(sample, X=eta[:, None]))


def _some_rows(sample: Sample, rng: np.random.Generator) -> Array:
    """Enough rows for a working baseline. Where events are rare, that takes more."""
    return rng.uniform(size=len(sample.row)) * sample.event.sum() < _EVENTS_FOR_BASELINE


def _first_trees(stages: list[Stage], n_trees: int) -> list[Stage]:
    before = np.cumsum([0, *(stage.n_trees for stage in stages[:-1])])
    return [
        replace(stage, n_trees=min(stage.n_trees, n_trees - int(start)))
        for stage, start in zip(stages, before, strict=True)
        if start < n_trees
    ]


# With more distinct times than this, the baseline is drawn straight between some of them.
_MOST_NODES = 4096


class PredictorLikelihood:
    """`baseline` takes the predictor as its one feature."""

    def __init__(self, link: Link, baseline: Curves, sample: Sample) -> None:
        self._link, self._n_rows = link, len(sample.row)
        self._terms: list[tuple[Array, float, Array, Array | None, bool]] = []
        zero, nodes = np.zeros((1, 1)), np.union1d(sample.unique_times(), sample.entry)
        nodes = np.union1d(nodes[:: 1 + len(nodes) // _MOST_NODES], nodes[-1])
        levels = np.where(nodes > 0, baseline.cumulative_hazard(zero, nodes[None])[0], 0.0)
        gathered: Callable[[Array], Any] = partial(np.interp, xp=nodes, fp=levels)

        def add(mask: Array, sign: float, before: Array, within: Array | None, exact: bool) -> None:
            rows = np.flatnonzero(mask)
            for run in row_slices(len(rows), 1, BLOCK_ROWS):
                log_within = None if within is None else within[run]
                self._terms.append((rows[run], sign, before[run], log_within, exact))

        before, point, late = gathered(sample.left), sample.pointlike, sample.entry > 0
        wide = sample.event & ~point
        within = np.maximum(gathered(sample.right[wide]) - before[wide], 1e-100)
        add(~sample.event, 1.0, before[~sample.event], None, False)
        add(wide, 1.0, before[wide], np.log(within), False)
        add(point, 1.0, before[point], baseline.log_hazard(zero, sample.left[None, point])[0], True)
        add(late, -1.0, gathered(sample.entry[late]), None, False)

    def __call__(self, eta: Array) -> Array:
        """Shape (3, rows): the values without weights, and their first two derivatives."""
        total = np.zeros((3, self._n_rows))
        for rows, sign, before, log_within, exact in self._terms:
            value, gradient, hessian = self._link.rows(eta[rows], before, log_within, exact)
            for part, term in zip(total, (value, gradient[0], hessian[0, 0]), strict=True):
                part[rows] += sign * term
        return total
