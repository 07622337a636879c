"""The log-likelihood of a model whose baseline cumulative hazard is a step function.

A row adds log[S(left | x) - S(right | x)] - log S(entry | x), with the jump itself for an exact
time. The parameters are the coefficients and then the jumps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ..._core.effects import Link
from ..._core.solvers.chain import ChainInformation, tail_sums
from ..._core.terms import BLOCK_ROWS
from ..._typing import Array
from .innermost import Innermost


@dataclass(frozen=True)
class StepLikelihood:
    """One term per event, then one per survival, with a negative weight for an entry.

    `row` is the term's place in the sample, and `ends` (terms, 2) the levels that it lies between.
    `offset` adds to the linear predictor. `precision` is that of a prior on each coefficient.
    A jump is `needed` if it is the only one in some event's interval.
    """

    link: Link
    X: Array
    offset: Array
    weight: Array
    row: Array
    ends: Array
    n_events: int
    needed: Array
    precision: float = 0.0

    @classmethod
    def of(cls, link: Link, X: Array, offset: Array, weight: Array, places: Innermost) -> Self:
        event = places.low < places.high
        events = np.flatnonzero(event)
        survivors = np.flatnonzero(~event & (places.low > places.entered))
        entries = np.flatnonzero((places.high > places.entered) & (places.entered > 0))
        row = np.concatenate([events, survivors, entries])
        ends = np.column_stack([places.low[row], places.high[row]])
        weight, first_entry = weight[row], len(row) - len(entries)
        ends[first_entry:] = places.entered[entries, None]
        weight[first_entry:] *= -1
        needed = np.bincount(places.low[places.high == places.low + 1], minlength=len(places)) > 0
        return cls(link, X[row], offset[row], weight, row, ends, len(events), needed)

    def __call__(self, params: Array) -> "StepPoint":
        return StepPoint(self, params)


class StepPoint:
    """The likelihood at one point. The terms' derivatives are kept with a column for each end."""

    def __init__(self, likelihood: StepLikelihood, params: Array) -> None:
        self._of = likelihood
        d, n, n_events = likelihood.X.shape[1], len(likelihood.row), likelihood.n_events
        self._coef, self._levels = params[:d], np.append(0.0, np.cumsum(params[d:]))
        before, after = self._levels[likelihood.ends.T]
        within = after[:n_events] - before[:n_events]
        self.log_likelihood = self.value = -np.inf
        if not (within > 0).all():
            return
        self._values, self._eta_slope, self._eta_bend = np.empty((3, n))
        self._slope, self._cross, self._bend = np.zeros((3, n, 2))
        self._spring = np.empty(n_events)
        eta = likelihood.X @ self._coef + likelihood.offset
        for first, last in [(0, n_events), (n_events, n)]:
            for start in range(first, last, BLOCK_ROWS):
                terms = slice(start, min(start + BLOCK_ROWS, last))
                self._fill(terms, eta[terms], before[terms], within[terms])
        self.log_likelihood = float(likelihood.weight @ self._values)
        self.value = self.log_likelihood - likelihood.precision * (self._coef @ self._coef) / 2

    def _fill(self, terms: slice, eta: Array, before: Array, within: Array) -> None:
        """Carry the link's derivatives from (before, log within) to the levels at the two ends."""
        log_within = np.log(within) if within.size else None
        self._values[terms], gradient, hessian = self._of.link.rows(eta, before, log_within, False)
        weight = self._of.weight[terms]
        self._eta_slope[terms], self._eta_bend[terms] = weight * gradient[0], weight * hessian[0, 0]
        if within.size:
            scale = weight / within
            self._spring[terms] = (hessian[1, 2] + (gradient[2] - hessian[2, 2]) / within) * scale
        for store, parts in zip(
            (self._slope, self._cross, self._bend), (gradient, *hessian[:2]), strict=True
        ):
            at_right = parts[2] * scale if within.size else 0.0
            store[terms, 0], store[terms, 1] = parts[1] * weight - at_right, at_right

    @cached_property
    def gradient(self) -> Array:
        by_level = np.bincount(self._of.ends.ravel(), self._slope.ravel(), len(self._levels))
        by_coef = self._eta_slope @ self._of.X - self._of.precision * self._coef
        return np.concatenate([by_coef, tail_sums(by_level)])

    def information(self, working: Array) -> ChainInformation:
        """Minus the Hessian in the coefficients and the `working` jumps."""
        X, n_events = self._of.X, self._of.n_events
        ends, size = np.append(0, np.cumsum(working))[self._of.ends], working.sum() + 1
        corner = self._of.precision * np.eye(X.shape[1]) - (X.T * self._eta_bend) @ X
        cross = np.zeros((size, 0))
        if X.shape[1]:
            by_term = self._cross.ravel(), ends.ravel(), 2 * np.arange(len(X) + 1)
            cross = -(sparse.csc_array(by_term, shape=(size, len(X))) @ X)
        diagonal = -np.bincount(ends.ravel(), self._bend.ravel(), size)
        low, high = ends[:n_events].T
        return ChainInformation(corner, cross, diagonal, low, high, self._spring).compacted()

    def row_values(self, n_rows: int) -> Array:
        """The rows' log-likelihoods, without their weights."""
        return np.bincount(self._of.row, np.sign(self._of.weight) * self._values, n_rows)

    def row_slopes(self, direction: Array, n_rows: int) -> Array:
        """The slopes of the rows' weighted log-likelihoods along a direction."""
        d = len(self._coef)
        moved = np.append(0.0, np.cumsum(direction[d:]))[self._of.ends]
        slopes = self._eta_slope * (self._of.X @ direction[:d]) + (self._slope * moved).sum(axis=1)
        return np.bincount(self._of.row, slopes, n_rows)
