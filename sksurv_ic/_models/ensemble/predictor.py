"""The rows' log-likelihoods as functions of their predictors, at a fixed baseline."""

import numpy as np

from ..._baselines.smooth.baseline import SmoothModel
from ..._core.loss import ETA
from ..._core.sample import sum_by
from ..._core.terms import Terms
from ..._typing import Array

# With more distinct times than this, the baseline is interpolated between some of them.
_MOST_NODES = 4096


class PredictorLikelihood:
    """The effect must leave the times alone, so that the baseline is read once."""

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
