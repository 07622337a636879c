"""Pointwise intervals and simultaneous bands from an estimate's random deviations."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from .._typing import Array
from .curves import Conditional, Curves, row_slices
from .sample import Sample

# In standard errors: a forward difference then errs by about this share, far above round-off.
DIFFERENCE_STEP = 1e-4
# The Monte Carlo error of a band's critical value is then about 1%.
_BAND_DRAWS = 4000
# A bound lies at most this many times as far from 0 or 1 as Wald's does.
_TO_THE_EDGE = 3.0


class CurveIntervals:
    """The sampling error of a fit's curves."""

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        """Shape (rows, times, k), such that the survival's error is this times N(0, I)."""
        raise NotImplementedError

    def bounds(
        self, curves: Conditional, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        """The lower and the upper bounds, each of shape (rows, times)."""
        lower, upper = np.empty((2, len(X), len(times)))
        for rows in row_slices(len(X), len(times)):
            survival = curves.survival(X[rows], times[None])
            deviations = self.deviations(curves, X[rows], times)
            lower[rows], upper[rows] = wilson_bounds(survival, deviations, times, level, band)
        return lower, upper


@dataclass(frozen=True)
class FlexibleIntervals(CurveIntervals):
    """Intervals around a fit that may be more flexible than the chosen one, widened to hold that.

    Before `first_time` nothing is known of the curve, except that it does not rise. A free curve
    that has all but reached 0 or 1 may miss it by what `n_subjects` cannot rule out.
    """

    flexible: Curves
    first_time: float
    n_subjects: float

    def bounds(
        self, curves: Conditional, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        own = replace(curves, curves=self.flexible)
        lower, upper = super().bounds(own, X, times, level, band)
        early = (curves.start < times) & (times < self.first_time)
        if early.any():
            first = super().bounds(own, X, np.r_[self.first_time, times[~early]], level, band)
            lower[:, early] = first[0][:, :1]
        unseen = -np.expm1(np.log((1 - level) / 2) / self.n_subjects) * (times > curves.start)
        lower, upper = np.minimum(lower, 1 - unseen), np.maximum(upper, unseen)
        estimate = curves.survival(X, times[None])
        return np.minimum(lower, estimate), np.maximum(upper, estimate)


def what_was_seen(sample: Sample) -> tuple[float, float]:
    """The first time that says anything, and the number of subjects."""
    ends = np.concatenate([sample.left, sample.right])
    seen = ends[(ends > np.tile(sample.entry, 2)) & (ends < np.inf)]
    return float(seen.min()) if seen.size else 0.0, sample.weight.sum()


@dataclass(frozen=True)
class DifferenceIntervals(FlexibleIntervals):
    """The delta method by differences."""

    perturbed: list[Curves]

    @classmethod
    def of(cls, curves_at: Any, params: Array, root: Array, sample: Sample) -> Self:
        perturbed = [curves_at(params + DIFFERENCE_STEP * direction) for direction in root.T]
        return cls(curves_at(params), *what_was_seen(sample), perturbed)

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        return difference_deviations(curves, self.perturbed, X, times)


def difference_deviations(
    curves: Conditional, perturbed: list[Any], X: Array, times: Array
) -> Array:
    """From curves that were moved by DIFFERENCE_STEP standard errors, one direction each."""
    survival = curves.survival(X, times[None])
    moved = [replace(curves, curves=each).survival(X, times[None]) for each in perturbed]
    return np.stack([(each - survival) / DIFFERENCE_STEP for each in [survival, *moved]], axis=-1)


def replicate_deviations(replicates: Array) -> Array:
    """Deviations whose squares, summed over the last axis, are the variance along it."""
    centred = replicates - replicates.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(replicates.shape[-1] - 1)


@dataclass(frozen=True)
class BootstrapIntervals(CurveIntervals):
    """The spread of the resamples' curves."""

    replicates: list[Curves]

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        survival = [replace(curves, curves=c).survival(X, times[None]) for c in self.replicates]
        return replicate_deviations(np.stack(survival, axis=-1))


def wilson_bounds(
    survival: Array, deviations: Array, times: Array, level: float, band: bool
) -> tuple[Array, Array]:
    """Wilson's bounds for a proportion, at the sample size that gives the same variance.

    They stay in [0, 1] and, unlike bounds on a log scale, stay narrow near either end.
    """
    variance = (deviations**2).sum(axis=-1)
    critical = np.full((len(survival), 1), ndtri((1 + level) / 2))
    if band:
        critical = np.maximum(critical, _band_critical_values(deviations, variance, level))
    binomial = survival * (1 - survival)
    slack = critical**2 * np.divide(variance, binomial, np.zeros_like(variance), where=binomial > 0)
    slack = np.minimum(slack, 1e12)
    half_width = np.sqrt(slack * (binomial + slack / 4))
    lower = survival**2 / np.maximum(survival + slack / 2 + half_width, np.finfo(float).tiny)
    upper = (survival + slack / 2 + half_width) / (1 + slack)
    # A smooth curve never reaches 0 or 1, though the truth may. Follow Wald's bounds there.
    margin = critical * np.sqrt(variance)
    lower = np.clip(_TO_THE_EDGE * (survival - margin), 0.0, lower)
    upper = np.maximum(1 - _TO_THE_EDGE * (1 - survival - margin), upper)
    lower, upper = np.minimum(lower, survival), np.clip(upper, survival, 1.0)
    if band:  # a curve that never rises and stays inside the band also stays inside this one
        order = np.argsort(times)
        upper[:, order] = np.minimum.accumulate(upper[:, order], axis=1)
        lower[:, order[::-1]] = np.maximum.accumulate(lower[:, order[::-1]], axis=1)
    return lower, upper


def _band_critical_values(deviations: Array, variance: Array, level: float) -> Array:
    # This integrates a normal distribution, so the draws are fixed like quadrature nodes.
    draws = np.random.default_rng(0).standard_normal((deviations.shape[-1], _BAND_DRAWS))
    standardised = deviations / np.sqrt(np.where(variance > 0, variance, np.inf))[..., None]
    largest = [np.abs(row @ draws).max(axis=0, initial=0.0) for row in standardised]
    return np.quantile(largest, level, axis=1)[:, None]
