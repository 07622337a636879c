"""Bayes estimates of positive parameters, and credible bounds on curves."""

from dataclasses import dataclass

import numpy as np

from ..._core.curves import Conditional
from ..._core.intervals import CurveIntervals
from ..._typing import Array
from .likelihood import Components, log_probability

LOSSES = ("squared", "precautionary", "entropy", "linex")


def bayes_estimates(values: Array, weights: Array, loss: str, c: float) -> tuple[Array, Array]:
    """For each column of `values`, the estimate with the least expected loss, and that loss."""
    mean = weights @ values
    with np.errstate(all="ignore"):  # Lindley's weights can give impossible moments
        if loss == "squared":
            return mean, weights @ (values - mean) ** 2
        if loss == "precautionary":
            estimate = np.sqrt(weights @ values**2)
            return estimate, 2 * (estimate - mean)
        if loss == "entropy":
            estimate = 1 / (weights @ (1 / values))
            return estimate, weights @ np.log(values) - np.log(estimate)
        largest = (-c * values).max(axis=0)
        estimate = -(largest + np.log(weights @ np.exp(-c * values - largest))) / c
        return estimate, c * (mean - estimate)


@dataclass(frozen=True)
class CredibleIntervals(CurveIntervals):
    """Quantiles of the curves of equally likely draws."""

    draws: Components

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        """Shape (1, times, draws), since all rows have the same curve."""
        ends = np.clip(np.append(curves.start, np.maximum(times, curves.start)), 1e-200, 1e200)
        weights, shapes, rates = (each[..., None] for each in self.draws)
        survival = (weights * np.exp(log_probability(shapes, rates, ends, ends + np.inf))).sum(
            axis=1
        )
        return (survival[:, 1:] / np.maximum(survival[:, :1], 1e-300)).T - curves.survival(
            X[:1], times[None]
        )[..., None]

    def bounds(
        self, curves: Conditional, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        deviations, tail = self.deviations(curves, X, times)[0], (1 - level) / 2
        if band:  # the pointwise level at which this share of whole curves stays inside
            varied = deviations[np.ptp(deviations, axis=1) > 0]
            ranks = varied.argsort(axis=1).argsort(axis=1) / (deviations.shape[1] - 1)
            tail = min(
                tail, np.quantile(np.minimum(ranks, 1 - ranks).min(axis=0, initial=1), 1 - level)
            )
        low, high = np.quantile(deviations, [tail, 1 - tail], axis=1)
        survival = curves.survival(X, times[None])
        return np.clip(survival + low, 0.0, survival), np.clip(survival + high, survival, 1.0)
