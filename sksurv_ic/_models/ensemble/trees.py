"""Sums of regression trees from scikit-learn, on features that are binned once."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ..._core.sample import Sample
from ..._typing import Array

_MOST_BINS = 255


@dataclass(frozen=True)
class Bins:
    """Each column's edges, on the column times its sign.

    Trees break ties towards low values, so each column is turned to rise with time. Its own
    direction then changes no prediction.
    """

    signs: Array
    edges: list[Array]

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        log_time = np.log(sample.typical_times)
        trend = sample.weight * (log_time - np.average(log_time, weights=sample.weight))
        signs = np.where(trend @ (sample.X - sample.X[0]) < 0, -1.0, 1.0)
        pairs = zip(signs, sample.X.T, strict=True)
        return cls(signs, [_edges(sign * column, sample.weight) for sign, column in pairs])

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

    @classmethod
    def grow(cls, codes: Array, step: Array, weight: Array, n_trees: int, **settings: Any) -> Self:
        """Approach `step` by weighted least squares. Weights, not row counts, limit a leaf."""
        trees = HistGradientBoostingRegressor(
            max_iter=n_trees, min_samples_leaf=1, early_stopping=False, **settings
        )
        return cls(trees.fit(codes, step, sample_weight=weight), n_trees)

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
