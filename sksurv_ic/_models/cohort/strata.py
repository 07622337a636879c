"""Strata of the known covariates, within which the expensive ones have one distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._typing import Array

# A stratum's distribution is estimated from its measured rows alone, so it needs this many.
_FEWEST_DONORS = 15


class Levels:
    """One stratum per combination of the values in some columns; -1 for one that was not seen."""

    def __init__(self, known: Array, columns: Array) -> None:
        self.columns, self.levels = columns, np.unique(known[:, columns], axis=0)

    def __call__(self, known: Array) -> Array:
        both = np.vstack([self.levels, known[:, self.columns]])
        code = np.unique(both, axis=0, return_inverse=True)[1].ravel()
        number = np.full(code.max() + 1, -1)
        number[code[: len(self.levels)]] = np.arange(len(self.levels))
        return number[code[len(self.levels) :]]


@dataclass(frozen=True)
class Tree:
    """Strata from halving. Node i has the children 2i + 1 and 2i + 2 and is cut at x @ a > b."""

    cuts: dict[int, tuple[Array, float]]

    @classmethod
    def fit(cls, known: Array, expensive: Array, weight: Array) -> Self:
        """From the rows that stand for the unmeasured ones, with `expensive` standardised.

        Every cut that leaves enough of them is made, the most telling first, so discrete columns
        end in their levels and continuous ones in quantile bins. With several columns, their
        linear prediction of an expensive covariate may be cut too.
        """
        fewest, directions = max(_FEWEST_DONORS, np.sqrt(weight.sum()) / 2), np.eye(known.shape[1])
        if known.shape[1] > 1:
            root = np.sqrt(weight)[:, None]
            centred = (known - np.average(known, axis=0, weights=weight)) * root
            scale = np.linalg.norm(centred, axis=0) + 1e-300
            fitted = np.linalg.lstsq(centred / scale, expensive * root, rcond=1e-8)[0]
            directions = np.hstack([directions, fitted / scale[:, None]])
        scores, cuts, pending = known @ directions, {}, [(0, np.arange(len(weight)))]
        while pending and directions.size:
            node, rows = pending.pop()
            own = expensive[rows], weight[rows]
            gains, places = np.transpose([_halve(score, *own, fewest) for score in scores[rows].T])
            best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
            if gains.max() >= 0:
                cuts[node] = directions[:, best], places[best]
                above = scores[rows, best] > places[best]
                pending += [(2 * node + 1, rows[~above]), (2 * node + 2, rows[above])]
        return cls(cuts)

    def __call__(self, known: Array) -> Array:
        strata, pending, number = np.zeros(len(known)), [(0, np.arange(len(known)))], 0
        while pending:
            node, rows = pending.pop()
            if node in self.cuts:
                above = known[rows] @ self.cuts[node][0] > self.cuts[node][1]
                pending += [(2 * node + 2, rows[above]), (2 * node + 1, rows[~above])]
            else:
                strata[rows], number = number, number + 1
        return strata


def _halve(score: Array, expensive: Array, weight: Array, fewest: float) -> tuple[float, float]:
    """How much the most even cut tells about the expensive covariates (-1 if none), and where."""
    values, level = np.unique(score, return_inverse=True)
    below, total = np.cumsum(np.bincount(level, weight))[:-1], weight.sum()
    smaller = np.minimum(below, total - below) * (np.diff(values) > 1e-9 * np.ptp(values))
    if smaller.max(initial=0.0) < fewest:
        return -1.0, 0.0
    even = np.flatnonzero(smaller >= smaller.max() * (1 - 1e-12))
    centred = weight[:, None] * (expensive - weight @ expensive / total)
    between = np.array([(centred[level <= cut].sum(axis=0) ** 2).sum() for cut in even])
    gains = between / (below[even] * (total - below[even]))
    cut = even[np.argmax(gains)]
    return gains.max(), (values[cut] + values[cut + 1]) / 2
