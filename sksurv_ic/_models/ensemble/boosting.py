"""Boost a predictor under proportional odds or hazards, and refit the baseline as it grows.

Each stage expands the likelihood to second order in the rows' predictors and grows a few trees
towards the Newton step. The trees are scikit-learn's, on features that are binned once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ..._baselines.smooth.baseline import PILOT, SmoothModel, elevated
from ..._baselines.smooth.bernstein import BernsteinFitter, BernsteinResult
from ..._core.curves import LOG_LIKELIHOOD_FLOOR
from ..._core.folds import make_folds
from ..._core.loss import ETA
from ..._core.sample import Sample, sum_by
from ..._core.tasks import tracked
from ..._core.terms import Terms
from ..._typing import Array

# The share of a Newton step, as learning rate times trees, after which the expansion is renewed.
_STAGE_LENGTH = 1.0
# A row's own Newton step is at most this long, since its curvature can be zero or negative.
_LONGEST_STEP = 4.0
# The baseline is refitted at every stage, so it gets a subsample with about this many events.
_EVENTS_FOR_BASELINE = 5000
# Given the predictor, the baseline has sharper features: it gets twice the degree, in this range.
_DEGREES = 8, 64
# Up to this many rows, the held-out ones are worth growing the trees again for.
MOST_ROWS_TO_REGROW = 20_000
# In log-likelihood per subject. A score that only creeps up must not keep the trees growing.
_SMALLEST_GAIN = 1e-5
# The score of fewer rows is too noisy to stop by, so further folds are held out in turn.
_ENOUGH_HELD_OUT = 600
# With more distinct times than this, the baseline is interpolated between some of them.
_MOST_NODES = 4096
# The most values of a feature that scikit-learn's trees keep apart.
_MOST_BINS = 255


class Bins:
    """Each column's edges, on the column times its sign.

    Trees break ties towards low values, so each column is turned to rise with time. Its own
    direction then changes no prediction.
    """

    def __init__(self, sample: Sample) -> None:
        log_time = np.log(sample.typical_times)
        trend = sample.weight * (log_time - np.average(log_time, weights=sample.weight))
        self.signs = np.where(trend @ (sample.X - sample.X[0]) < 0, -1.0, 1.0)
        self.edges = [_edges(s * sample.X[:, j], sample.weight) for j, s in enumerate(self.signs)]

    def __call__(self, X: Array) -> Array:
        codes = np.empty(X.shape, dtype=np.uint8)
        for column, (sign, edges) in enumerate(zip(self.signs, self.edges, strict=True)):
            codes[:, column] = np.searchsorted(edges, sign * X[:, column])
        return codes


def _edges(column: Array, weight: Array) -> Array:
    values, which = np.unique(column, return_inverse=True)
    below = np.arange(len(values) - 1)
    if len(values) > _MOST_BINS:
        share = np.cumsum(np.bincount(which, weight))[:-1] / weight.sum()
        # The offset keeps rounding from deciding a share that falls on a quantile.
        quantiles = np.arange(1, _MOST_BINS) / _MOST_BINS - 1e-10
        below = np.unique(np.minimum(np.searchsorted(share, quantiles), len(share) - 1))
    return values[below] / 2 + values[below + 1] / 2


@dataclass(frozen=True)
class Stage:
    """The first `n_trees` of the trees that were grown for one Newton step."""

    trees: HistGradientBoostingRegressor
    n_trees: int

    def __call__(self, codes: Array) -> Array:
        if self.n_trees == self.trees.n_iter_:
            return self.trees.predict(codes)
        return next(islice(self.trees.staged_predict(codes), self.n_trees - 1, None))

    @property
    def gains(self) -> Array:
        """What the splits on each feature gained."""
        # scikit-learn has no public view of these trees.
        nodes = np.concatenate([tree.nodes for (tree,) in self.trees._predictors[: self.n_trees]])
        splits = nodes[nodes["is_leaf"] == 0]
        return np.bincount(splits["feature_idx"], splits["gain"], self.trees.n_features_in_)


def sum_of_trees(stages: list[Stage], codes: Array) -> Array:
    return sum((stage(codes) for stage in stages), np.zeros(len(codes)))


Growth = Iterator[tuple[Stage, SmoothModel]]


class PredictorLikelihood:
    """The rows' log-likelihoods as functions of their predictors, at a fixed baseline."""

    def __init__(self, model: SmoothModel, terms: Terms) -> None:
        self._effect, self._terms, self._increments = model.effect, terms, []
        nodes = np.union1d(terms.sample.unique_times(), terms.sample.entry)
        nodes = np.union1d(nodes[:: 1 + len(nodes) // _MOST_NODES], nodes[-1])
        levels = np.where(nodes > 0, model.baseline.cumulative_hazard(nodes), 0.0)
        for block in terms.blocks:
            before, log_within = np.interp(block.left, nodes, levels), None
            if block.kind == "exact":
                log_within = model.baseline.log_hazard(block.left)
            elif block.kind != "right":
                within = np.interp(block.right, nodes, levels) - before
                log_within = np.log(np.maximum(within, 1e-100))
            self._increments.append((before, log_within, block.kind == "exact"))

    def __call__(self, eta: Array) -> Array:
        """Shape (3, rows): the values without weights, and their first two derivatives."""
        total = np.zeros((3, len(eta)))
        for block, increments in zip(self._terms.blocks, self._increments, strict=True):
            rows, sign = self._terms.row[block.index], np.sign(block.weight)
            value, gradient, hessian = self._effect.derivatives(eta[rows], *increments)
            sum_by(rows, sign * [value, gradient[ETA], hessian[ETA, ETA]], out=total)
        return total


@dataclass(frozen=True)
class Boosting:
    """`trees` holds the library's settings. Without `held_out_share`, all trees are grown."""

    baseline: BernsteinFitter
    trees: dict[str, Any]
    n_trees: int
    held_out_share: float | None
    patience: int
    rng: np.random.Generator

    def __call__(self, sample: Sample) -> tuple[list[Stage], Array]:
        """The stages, and the held-out gain by 0, 1, 2, ... trees. The features are bin numbers."""
        n_trees, scores = self.n_trees, np.zeros(0)
        if not sample.X.shape[1]:
            return [], scores
        some = sample.take(self._subsample(sample))
        marginal = self.baseline(replace(some, X=np.zeros((len(some), 1))))
        if self.held_out_share is not None:
            folds = make_folds(sample, self.held_out_share, self.rng, _ENOUGH_HELD_OUT)
            if not folds:
                return [], scores
            stages, scores = self._grow_while_gaining(marginal, folds)
            n_trees = int(scores.argmax())
            if len(sample) > MOST_ROWS_TO_REGROW:
                n_whole, rest = divmod(n_trees, stages[0].n_trees)
                last = [replace(stages[n_whole], n_trees=rest)] if rest else []
                return stages[:n_whole] + last, scores
        stages = []
        with tracked("boosting", n_trees) as advance:
            for stage, _ in self._grow(marginal, sample, n_trees):
                stages.append(stage)
                if sum(advance() for _ in range(stage.n_trees)):
                    break
        return stages, scores

    def _grow_while_gaining(
        self, marginal: BernsteinResult, folds: list[tuple[Sample, Sample]]
    ) -> tuple[list[Stage], Array]:
        """The first fold's stages, and the held-out gain over all folds."""
        runs = [_scored(self._grow(marginal, train, self.n_trees), test) for train, test in folds]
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

    def _grow(self, marginal: BernsteinResult, sample: Sample, n_trees: int) -> Growth:
        """Each stage, with the baseline at which it was grown."""
        degree = int(np.clip(2 * marginal.curves.baseline.degree, *_DEGREES))
        baseline, terms = elevated(marginal.curves, degree), Terms(sample, left_apart=False)
        eta, some = np.zeros(len(sample)), self._subsample(sample)
        length = max(round(_STAGE_LENGTH / self.trees["learning_rate"]), 1)
        for grown in range(0, n_trees, length):
            working = replace(sample, X=eta[:, None]).take(some)
            problem = marginal.fit.problem.on(working).holding(*PILOT).for_search(baseline)
            baseline = problem.rough(baseline).model
            _, slope, second = PredictorLikelihood(baseline, terms)(eta)
            curvature = np.maximum(np.maximum(-second, np.abs(slope) / _LONGEST_STEP), 1e-6)
            size, seed = min(length, n_trees - grown), self.rng.integers(2**31)
            # Weighted least squares on the Newton step.
            trees = HistGradientBoostingRegressor(max_iter=size, random_state=seed, **self.trees)
            trees.fit(sample.X, slope / curvature, sample_weight=sample.weight * curvature)
            stage = Stage(trees, size)
            yield stage, baseline
            eta = eta + stage(sample.X)

    def _subsample(self, sample: Sample) -> Array:
        """Enough rows for a working baseline. Where events are rare, that takes more."""
        return self.rng.uniform(size=len(sample)) * sample.event.sum() < _EVENTS_FOR_BASELINE


def _scored(growth: Growth, test: Sample) -> Iterator[tuple[Stage, list[float]]]:
    """Each stage, with what the held-out rows have gained after each of its trees."""
    eta, first, terms = np.zeros(len(test)), None, Terms(test, left_apart=False)
    for stage, baseline in growth:
        rows = PredictorLikelihood(baseline, terms)
        first = rows(eta)[0] if first is None else first
        etas = [eta + step for step in stage.trees.staged_predict(test.X)]
        gains = (np.fmax(rows(each)[0] - first, LOG_LIKELIHOOD_FLOOR) for each in etas)
        yield stage, [test.weight @ gain for gain in gains]
        eta = etas[-1]
