"""The likelihood of a smooth model when each row's origin is known only to lie in a window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._baselines.smooth.baseline import SmoothModel
from .._typing import Array
from .likelihood import SmoothLikelihood, smooth_likelihood
from .origins import Spread
from .solvers.newton import Evaluation
from .terms import Block


class IntegratedLikelihood(SmoothLikelihood):
    """`blocks` hold the spread's nodes with weight 1, and `weight` is that of the rows."""

    def __init__(
        self, blocks: list[Block], model: SmoothModel, spread: Spread, weight: Array
    ) -> None:
        super().__init__(blocks, model)
        self._spread, self._weight = spread, weight

    def split(self, params: Array) -> tuple[Evaluation, Array]:
        """Louis's identity: the nodes' mean Hessian, plus the covariance of their gradients."""
        value, share = self._posterior(params)
        row, means = self._spread.nodes.row, np.zeros((len(self._weight), len(params)))
        blocks = [replace(b, weight=(self._weight[row] * share)[b.index]) for b in self.blocks]
        at, curvature = smooth_likelihood(blocks, self.model).split(params)
        hessian = at.hessian
        for block, scores in smooth_likelihood(self.blocks, self.model).scores(params):
            shared = scores * share[block.index]
            hessian += (shared * self._weight[row[block.index]]) @ scores.T
            np.add.at(means, row[block.index], shared.T)
        return Evaluation(value, at.gradient, hessian - (means.T * self._weight) @ means), curvature

    def scores(self, params: Array) -> Iterator[tuple[Block, Array]]:
        """A row's weighted gradient comes in parts, one per node."""
        row = self._spread.nodes.row
        weight = self._weight[row] * self._posterior(params)[1]
        for block, scores in smooth_likelihood(self.blocks, self.model).scores(params):
            yield replace(block, index=row[block.index]), scores * weight[block.index]

    def _posterior(self, params: Array) -> tuple[float, Array]:
        values = np.empty(len(self._spread.nodes.row))
        for block, terms, _ in self._differentiate(params):
            values[block.index] = terms.value
        rows, share = self._spread.combine(values)
        return float(self._weight @ rows), share
