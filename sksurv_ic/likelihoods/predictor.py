"""The rows' log-likelihoods as functions of their predictors, at a fixed baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array
from ..curves import Curves, row_slices
from ..target import Sample
from .blocks import BLOCK_ROWS
from .links import Link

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
