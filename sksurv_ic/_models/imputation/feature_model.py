"""The distribution of one variable, given the other variables.

With z for the scores of the other variables and g[k] for the scores of bin k,

    P(bin k | z)  is proportional to  exp(a[k] + z' B g[k]).

For a category this is multinomial logistic regression. For a number it is a *density ratio model*:
the intercepts a leave the shape of the distribution free, and z tilts it. Linear regression with
normal errors is a special case, and so is that of the logarithm.

The parameters are the intercepts, followed by the matrix B row by row. Weak normal priors keep
them finite where a level is rare or predicted perfectly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..._typing import Array

# The prior standard deviation of a slope, which is per standard deviation of a number.
_SLOPE_SD = 2.5
# That of an intercept. It matters only because adding a constant to all of them changes nothing.
_INTERCEPT_SD = 100.0
# A step whose squared length, in standard errors, is below this is the last. It leaves an error of
# a small part of a standard error, which is nothing beside the spread of the draws.
_LAST_STEP_DECREMENT = 1.0
# The loss is strictly convex, so far fewer steps than this are ever needed.
_MAX_STEPS = 100
# No chance is below this, so that its logarithm is finite.
_LEAST_CHANCE = 1e-300


@dataclass(frozen=True)
class FeatureModel:
    """The model of one variable, on rows whose missing values have been filled in.

    Attributes
    ----------
    predictors : ndarray of shape (rows, predictors)
        The scores z of the other variables.
    scores : ndarray of shape (bins, scores)
        The scores g of this variable's bins.
    bins : ndarray of shape (rows,)
        Each row's bin.
    weight : ndarray of shape (rows,)
        Each row's weight.
    """

    predictors: Array
    scores: Array
    bins: Array
    weight: Array

    def fit(self, start: Array | None) -> Array:
        """Return the most probable parameters, by Newton's method from any earlier ones."""
        totals = np.bincount(self.bins, self.weight)
        if start is None:
            start = np.zeros(len(totals) + self.predictors.shape[1] * self.scores.shape[1])
        # Newton's method is slow for the intercept of a rare bin, so first match the bins' totals.
        params = start.copy()
        params[: len(totals)] += np.log(totals / (self.chances(start) @ self.weight))

        chances = self.chances(params)
        for _ in range(_MAX_STEPS):
            gradient, hessian = self.derivatives(params, chances)
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step < _LAST_STEP_DECREMENT:
                return params - step
            loss = self.loss(params, chances)
            chances = self.chances(params - step)
            while self.loss(params - step, chances) > loss:
                step /= 2
                chances = self.chances(params - step)
            params = params - step
        return params

    def chances(self, params: Array, rows: Array | slice = slice(None)) -> Array:
        """Return the positive probability of each bin in these rows, with shape (bins, rows)."""
        n_bins, n_scores = self.scores.shape
        slopes = params[n_bins:].reshape(-1, n_scores)
        exponents = self.scores @ (self.predictors[rows] @ slopes).T + params[:n_bins, None]
        return np.maximum(softmax(exponents, axis=0), _LEAST_CHANCE)

    def loss(self, params: Array, chances: Array) -> float:
        """Return minus the log of the likelihood times the prior, given the `chances` there."""
        of_own_bin = chances[self.bins, np.arange(len(self.bins))]
        return float(self._precisions(params) @ params**2 / 2 - self.weight @ np.log(of_own_bin))

    def derivatives(self, params: Array, chances: Array) -> tuple[Array, Array]:
        """Return the gradient and the Hessian of the loss, given the `chances` there.

        Each parameter multiplies a term of the exponent. A row adds the terms' mean over the bins,
        less their values in its own bin, to the gradient. It adds their covariance to the Hessian.
        """
        z = self.predictors
        g = self.scores
        n_slopes = z.shape[1] * g.shape[1]
        weighted = chances * self.weight
        expected_totals = weighted.sum(axis=1)
        mean_scores = g.T @ chances

        of_intercepts = expected_totals - np.bincount(self.bins, self.weight)
        of_slopes = (z.T * self.weight) @ (mean_scores.T - g[self.bins])
        gradient = np.append(of_intercepts, of_slopes) + self._precisions(params) * params

        mixed = np.einsum("kp,ks->kps", weighted @ z, g).reshape(len(g), n_slopes)
        score_products = np.einsum("ks,kt->kst", g, g)
        between_slopes = np.empty((z.shape[1], g.shape[1], z.shape[1], g.shape[1]))
        for p, predictor in enumerate(z.T):
            by_bin = weighted @ (z * predictor[:, None])
            between_slopes[p] = np.einsum("kq,kst->sqt", by_bin, score_products)
        mean_products = np.block(
            [
                [np.diag(expected_totals), mixed],
                [mixed.T, between_slopes.reshape(n_slopes, n_slopes)],
            ]
        )
        slope_means = (z.T[:, None] * mean_scores).reshape(n_slopes, len(z))
        means = np.vstack([chances, slope_means]) * np.sqrt(self.weight)
        return gradient, mean_products - means @ means.T + np.diag(self._precisions(params))

    def _precisions(self, params: Array) -> Array:
        """Return the inverse of each parameter's prior variance."""
        is_intercept = np.arange(len(params)) < len(self.scores)
        return np.where(is_intercept, _INTERCEPT_SD, _SLOPE_SD) ** -2.0
