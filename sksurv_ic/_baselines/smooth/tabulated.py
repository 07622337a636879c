"""The likelihood of a Bernstein model whose curve is drawn straight between fixed nodes in u.

A row then depends on four nodes, not on every weight, so its cost does not grow with the degree.
That serves the degree search on large samples. The clock must be fixed, and not accelerated.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import betainc

from ..._core.likelihood import row_terms
from ..._core.solvers.newton import Evaluation
from ..._core.terms import Block, Kind
from ..._typing import Array
from .baseline import SmoothModel, link_of
from .increments import build_pieces

_N_NODES = 513
# Denser towards both ends, as the features of a polynomial are.
_NODES = np.sin(np.linspace(0, np.pi / 2, _N_NODES)) ** 2
_WIDTHS = np.diff(_NODES)
_SMALLEST = 1e-100


@dataclass(frozen=True)
class TabulatedBlock:
    """A row's tail and mass are `shares` (1 or 2, corners, rows) times the survival at `nodes`.

    The tail of an `early` row, which ends before the second node, is 1 more than that.
    """

    block: Block
    nodes: Array
    shares: Array
    log_factor: Array | float
    early: Array

    @classmethod
    def of(cls, block: Block, pilot: SmoothModel) -> Self:
        """Under the pilot, of degree 0, the tail is 1 - u and the mass is the width in u."""
        pieces = build_pieces(pilot, block, np.zeros(len(block.weight)))
        logs = [piece.at(pilot.weights)[1] for piece in pieces]
        beyond = np.clip(np.exp(logs[0]), _SMALLEST, 1.0)
        last, tail = _between_nodes(beyond)
        early, own_tail = np.flatnonzero(last[0] == 0), tail.copy()
        own_tail[:, early] = np.outer([1, -1], np.expm1(logs[0][early]) / _WIDTHS[0])
        if block.kind is Kind.AFTER:
            return cls(block, last, own_tail[None], 0.0, early)
        width = 0.0 * beyond if block.kind is Kind.AT else np.exp(logs[1])
        first, before = _between_nodes(np.minimum(beyond + width, 1.0))
        mass = np.vstack([-tail, before])
        # A difference of nearly equal levels would lose its digits, so take the slope there.
        narrow = width < _WIDTHS[last[0]] / 2
        mass[:, narrow] = np.outer([1, -1, 0, 0], 1 / _WIDTHS[last[0, narrow]])
        shares = np.stack([np.vstack([own_tail, 0 * tail]), mass])
        return cls(block, np.vstack([last, first]), shares, np.where(narrow, logs[1], 0.0), early)


def _between_nodes(beyond: Array) -> tuple[Array, Array]:
    """The two nodes around u = 1 - beyond, and their shares. The nodes are symmetric in u."""
    from_end = np.minimum(np.searchsorted(_NODES, beyond, side="right"), _N_NODES - 1) - 1
    share = (beyond - _NODES[from_end]) / _WIDTHS[from_end]
    return _N_NODES - from_end - np.array([[2], [1]]), np.stack([share, 1 - share])


@lru_cache(maxsize=16)
def _survival_at_nodes(degree: int) -> Array:
    j = np.arange(degree + 1.0)[:, None]
    return betainc(degree - j + 1, j + 1, _NODES[::-1])


class TabulatedLikelihood:
    """For models of this one's degree, on the pilot that the blocks were tabulated with."""

    def __init__(self, tables: list[TabulatedBlock], model: SmoothModel) -> None:
        self._tables, self._model, self._survival = tables, model, _survival_at_nodes(model.degree)

    def __call__(self, params: Array) -> Evaluation:
        model, d = self._model.at(params), self._model.n_features
        link, levels, value = link_of(model), model.weights @ self._survival, 0.0
        gradient, corner = np.zeros(len(params)), np.zeros((d, d))
        slope, cross, half = np.zeros(_N_NODES), np.zeros((_N_NODES, d)), np.zeros(_N_NODES**2)
        for table in self._tables:
            block, nodes, (k, n) = table.block, table.nodes, table.nodes.shape
            totals = np.einsum("pkn,kn->pn", table.shares, levels[nodes])
            lost = totals[0, table.early]
            totals[0, table.early] += 1
            logs = np.log(np.maximum(totals, _SMALLEST, out=totals))
            logs[0, table.early] = np.log1p(lost)
            logs[-1] += table.log_factor
            terms = row_terms(link, block.kind, model.coef @ block.X, *logs)
            value += block.weight @ terms.value
            first, second = terms.gradient * block.weight, terms.hessian * block.weight
            relative = table.shares / totals[:, None]
            gradient[:d] += block.X @ first[0]
            corner += (block.X * second[0, 0]) @ block.X.T
            by_node = np.einsum("pkn,pn->kn", relative, first[1:])
            slope += np.bincount(nodes.ravel(), by_node.ravel(), _N_NODES)
            by_node = np.einsum("pkn,pn->nk", relative, second[0, 1:], order="C")
            by_row = by_node.ravel(), nodes.T.ravel(), k * np.arange(n + 1)
            cross += sparse.csc_array(by_row, shape=(_N_NODES, n)) @ block.X.T
            bent = np.einsum("pqn,qkn->pkn", second[1:, 1:], relative)
            for one in range(k):
                pairs = np.einsum("pn,pkn->kn", relative[:, one], bent[:, one:])
                pairs[0] /= 2
                np.add.at(half, (nodes[one] * _N_NODES + nodes[one:]).ravel(), pairs.ravel())
        weights, hessian = slice(d + 2, None), np.zeros((len(params), len(params)))
        gradient[weights], hessian[:d, :d] = self._survival @ slope, corner / 2
        hessian[weights, :d] = self._survival @ cross
        hessian[weights, weights] = self._survival @ half.reshape(_N_NODES, -1) @ self._survival.T
        return Evaluation(value, gradient, hessian + hessian.T)
