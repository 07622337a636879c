"""The log-likelihood of a model whose baseline cumulative hazard is a step function.

An exact time is the interval that holds just its jump. The parameters are the coefficients and then
the jumps. There may be as many of those as rows, so the Hessian is kept as a `ChainInformation`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ..._core.effects import Effect
from ..._core.loss import BEFORE, ETA, WITHIN
from ..._core.penalties import Pin
from ..._core.sample import Sample
from ..._core.solvers.chain import ChainInformation, Chains
from ..._core.solvers.newton import Evaluation
from ..._core.terms import BLOCK_SIZE, likelihood_terms
from ..._typing import Array
from .innermost import Innermost


@dataclass(frozen=True)
class StepLikelihood:
    """The terms, with the `n_events` that have a right end first.

    `row` is the term's place in the sample, and `ends` (terms, 2) the levels that it lies between.
    `offset` adds to the linear predictor. `precision` is that of a prior on each coefficient.
    A jump is `needed` if it is the only one in some event's interval.
    """

    effect: Effect
    X: Array
    offset: Array
    weight: Array
    row: Array
    ends: Array
    n_events: int
    needed: Array
    chains: Chains
    precision: float = 0.0
    pin: Pin | None = None

    @classmethod
    def of(cls, effect: Effect, sample: Sample, offset: Array, places: Innermost) -> Self:
        terms = likelihood_terms(places.as_sample(sample))
        event, informative = terms.event, (places.high > places.entered)[terms.row]
        order = np.append(np.flatnonzero(event), np.flatnonzero(informative & ~event))
        row = terms.row[order]
        ends = np.column_stack([terms.left[order], terms.last_seen[order].astype(int)])
        needed = np.bincount(places.low[places.high == places.low + 1], minlength=len(places)) > 0
        X, weight = sample.X.take(row, axis=0), terms.weight[order]
        chains = Chains(np.array([0, len(places)]))
        return cls(effect, X, offset[row], weight, row, ends, event.sum(), needed, chains)

    def __call__(self, params: Array) -> "StepPoint":
        return StepPoint(self, params)


class StepPoint:
    """The likelihood at one point. The terms' derivatives are kept with a column for each end."""

    def __init__(self, terms: StepLikelihood, params: Array) -> None:
        self.terms, self.needed = terms, terms.needed
        d, n, n_events = terms.X.shape[1], len(terms.row), terms.n_events
        self._coef, self._levels = params[:d], terms.chains.levels(params[d:])
        before, after = self._levels[terms.ends.T]
        within = after[:n_events] - before[:n_events]
        self.log_likelihood = self.value = -np.inf
        if not (within > 0).all():
            return
        self._values, self._eta_slope, self._eta_curvature = np.empty((3, n))
        self._slope, self._cross, self._curvature = self._by_end = np.zeros((3, n, 2))
        self._edge = np.empty(n_events)
        eta = terms.X @ self._coef + terms.offset
        for first, last in [(0, n_events), (n_events, n)]:
            for start in range(first, last, BLOCK_SIZE):
                run = slice(start, min(start + BLOCK_SIZE, last))
                self._fill(run, eta[run], before[run], within[run])
        self.log_likelihood = float(terms.weight @ self._values)
        prior = terms.pin.at(self._coef) if terms.pin else Evaluation.zeros(d)
        self._prior = prior.with_normal_prior(self._coef, terms.precision)
        self.value = self.log_likelihood + self._prior.value

    def _fill(self, run: slice, eta: Array, before: Array, within: Array) -> None:
        """Carry the derivatives from (before, log within) to the levels at the two ends."""
        log_within, weight = np.log(within) if within.size else None, self.terms.weight[run]
        value, gradient, hessian = self.terms.effect.derivatives(eta, before, log_within, False)
        self._values[run], self._eta_slope[run] = value, weight * gradient[ETA]
        self._eta_curvature[run] = weight * hessian[ETA, ETA]
        if within.size:
            scale, own = weight / within, gradient[WITHIN] - hessian[WITHIN, WITHIN]
            self._edge[run] = (hessian[BEFORE, WITHIN] + own / within) * scale
        for store, parts in zip(self._by_end, (gradient, *hessian[:WITHIN]), strict=True):
            at_right = parts[WITHIN] * scale if within.size else 0.0
            store[run, 0], store[run, 1] = parts[BEFORE] * weight - at_right, at_right

    @cached_property
    def gradient(self) -> Array:
        by_level = np.bincount(self.terms.ends.ravel(), self._slope.ravel(), len(self._levels))
        by_coef = self._eta_slope @ self.terms.X + self._prior.gradient
        return np.concatenate([by_coef, self.terms.chains.tail_sums(by_level)])

    def information(self, working: Array) -> ChainInformation:
        """Minus the Hessian in the coefficients and the `working` jumps."""
        X, n_events = self.terms.X, self.terms.n_events
        chains, level = self.terms.chains.keeping(working)
        ends, size = level[self.terms.ends], working.sum() + 1
        corner = -self._prior.hessian - (X.T * self._eta_curvature) @ X
        cross = np.zeros((size, 0))
        if X.shape[1]:
            by_term = self._cross.ravel(), ends.ravel(), 2 * np.arange(len(X) + 1)
            cross = -(sparse.csc_array(by_term, shape=(size, len(X))) @ X)
        diagonal = -np.bincount(ends.ravel(), self._curvature.ravel(), size)
        low, high = ends[:n_events].T
        return ChainInformation(chains, corner, cross, diagonal, low, high, self._edge).compacted()

    def row_values(self, n_rows: int) -> Array:
        """The rows' log-likelihoods, without their weights."""
        return np.bincount(self.terms.row, np.sign(self.terms.weight) * self._values, n_rows)

    def row_slopes(self, direction: Array, n_rows: int) -> Array:
        """The slopes of the rows' weighted log-likelihoods along a direction."""
        d = len(self._coef)
        moved = self.terms.chains.levels(direction[d:])[self.terms.ends]
        slopes = self._eta_slope * (self.terms.X @ direction[:d])
        slopes += (self._slope * moved).sum(axis=1)
        return np.bincount(self.terms.row, slopes, n_rows)
