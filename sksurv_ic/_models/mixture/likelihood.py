"""Mixtures of generalized exponentials: F(t) = sum_c w_c·(1 - exp(-rate_c·t))^shape_c."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, logsumexp

from ..._core.curves import row_slices
from ..._core.loss import log1mexp
from ..._core.sample import Sample
from ..._typing import Array

# Rows with one time each are replaced by interpolation nodes, this many per panel of log time.
_PANEL = 0.25
_NODES = 5
_CELLS_AT_ONCE = 2**16


class Components(NamedTuple):
    """Arrays whose last axis runs over the components."""

    weights: Array
    shapes: Array
    rates: Array

    @property
    def means(self) -> Array:
        return (digamma(self.shapes + 1) - digamma(1)) / self.rates


def log_density(shapes: Array, rates: Array, times: Array) -> Array:
    scaled = rates * times
    return np.log(shapes * rates) - scaled + (shapes - 1) * log1mexp(scaled)


def log_probability(shapes: Array, rates: Array, left: Array, right: Array) -> Array:
    """Of (left, right], with no probabilities subtracted."""
    with np.errstate(divide="ignore", over="ignore"):
        growth = log1mexp(rates * (right - left)) - rates * left - log1mexp(rates * left)
        gap = log1mexp(shapes * np.logaddexp(0.0, growth))
        return shapes * log1mexp(rates * right) + np.where(
            growth < -60, np.log(shapes) + growth, gap
        )


def _probability(shapes: Array, rates: Array, left: Array, right: Array) -> Array:
    """The same without its logarithm: quicker, but it underflows far in the tail."""
    with np.errstate(divide="ignore"):
        low, high = (shapes * np.log1p(-np.exp(-rates * end)) for end in (left, right))
    return np.exp(high) * -np.expm1(low - np.maximum(high, -1e300))


class _Terms(NamedTuple):
    """Distinct rows with one label (-1 for unknown); `left` is None for exact times."""

    label: int
    left: Array | None
    right: Array
    weight: Array


class MixtureLikelihood:
    """A row with a label uses that component's term. An entry is a survival of negative weight.

    `compressed` drops a constant, and trades an error near 1e-6 per row for speed.
    """

    def __init__(self, sample: Sample, compressed: bool = False) -> None:
        labels = sample.labels
        point, late = sample.pointlike, sample.entry > 0
        width = (sample.right - sample.left)[point]
        widths = sample.weight[point] @ np.log(np.where(width > 0, width, 1.0))
        self._compressed, self._constant = compressed, 0.0 if compressed else widths

        def merged(times: Array, weight: Array) -> tuple[Array, Array]:
            times, same = np.unique(times, return_inverse=True)
            weight = np.bincount(same, weight)
            return _interpolation_nodes(times, weight) if compressed else (times, weight)

        entries, weight = merged(sample.entry[late], -sample.weight[late])
        terms = [_Terms(-1, entries, entries + np.inf, weight)]
        for label in np.unique(labels):
            rows = sample.take(labels == label)
            exact, after = rows.take(rows.pointlike), rows.take(~rows.event)
            before = rows.take(rows.event & (rows.left == 0))
            between = rows.take(rows.event & (rows.left > 0) & ~rows.pointlike)
            terms.append(_Terms(label, None, *merged(exact.right, exact.weight)))
            times, weight = merged(after.left, after.weight)
            terms.append(_Terms(label, times, times + np.inf, weight))
            times, weight = merged(before.right, before.weight)
            terms.append(_Terms(label, 0 * times, times, weight))
            ends, same = np.unique(between.left + 1j * between.right, return_inverse=True)
            terms.append(_Terms(label, ends.real, ends.imag, np.bincount(same, between.weight)))
        self._terms = [each for each in terms if len(each.weight)]

    def __call__(self, draws: Components) -> Array:
        """The log-likelihood of each of the draws, whose arrays have shape (draws, components)."""
        total = np.full(len(draws.weights), self._constant)
        for label, left, right, weight in self._terms:
            own = slice(None) if label < 0 else slice(label, label + 1)
            for part in row_slices(
                len(total), len(weight) * draws.weights.shape[1], _CELLS_AT_ONCE
            ):
                shares, shapes, rates = (each[part, own].T[..., None] for each in draws)
                if self._compressed and left is not None:
                    chance = (shares * _probability(shapes, rates, left, right)).sum(axis=0)
                    total[part] += np.log(np.maximum(chance, 1e-300)) @ weight
                    continue
                if left is None:
                    logs = log_density(shapes, rates, right)
                else:
                    logs = log_probability(shapes, rates, left, right)
                logs += np.log(shares)
                largest = logs.max(axis=0)
                total[part] += (largest + np.log(np.exp(logs - largest).sum(axis=0))) @ weight
        return total


def _interpolation_nodes(times: Array, weight: Array) -> tuple[Array, Array]:
    """Fewer times, whose weights give the same sum for any function that is smooth in log time."""
    if len(times) <= _NODES:
        return times, weight
    logs, parts = np.log(times), []
    standard = np.polynomial.chebyshev.chebpts1(_NODES)
    panel = ((logs - logs[0]) / _PANEL).astype(int)
    for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(panel)) + 1):
        if len(rows) <= _NODES:
            parts.append((times[rows], weight[rows]))
            continue
        middle, half = logs[rows[[0, -1]]].mean(), np.ptp(logs[rows]) / 2
        moments = weight[rows] @ np.vander((logs[rows] - middle) / half, _NODES)
        parts.append(
            (np.exp(middle + half * standard), np.linalg.solve(np.vander(standard).T, moments))
        )
    return np.concatenate([t for t, _ in parts]), np.concatenate([w for _, w in parts])


@dataclass(frozen=True)
class MixtureCurves:
    """See `Curves`. The arrays have shape (draws, components), and the curves average the draws."""

    draws: Components

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return np.broadcast_to(-self._log_mean(times, False), (len(X), times.shape[1]))

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self._log_mean(times, True) + self.cumulative_hazard(X, times)

    def smoothed(self) -> Self:
        return self

    def only(self, component: int) -> Self:
        return type(self)(Components(*(each[:, [component]] for each in self.draws)))

    def _log_mean(self, times: Array, density: bool) -> Array:
        weights, shapes, rates = (each.reshape(-1, 1) for each in self.draws)
        flat, same = np.unique(np.clip(times, 1e-200, 1e200), return_inverse=True)
        result, log_weights = np.empty(len(flat)), np.log(weights / weights.sum())
        for part in row_slices(len(flat), len(weights), _CELLS_AT_ONCE):
            t = flat[part]
            logs = (
                log_density(shapes, rates, t)
                if density
                else log_probability(shapes, rates, t, t + np.inf)
            )
            result[part] = logsumexp(logs + log_weights, axis=0)
        return result[same].reshape(times.shape)
