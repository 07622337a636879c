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
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..._typing import Array

# The prior standard deviation of a slope, which is per standard deviation of a number.
_SLOPE_SD = 2.5
# That of an intercept. It matters only because adding a constant to all of them changes nothing.
_INTERCEPT_SD = 100.0
# The search ends at a gradient of this size, far within a standard error of the maximum.
_GRADIENT_TOLERANCE = 0.05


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
        """Return the most probable parameters. The search begins at any earlier ones."""
        if start is None:
            n_slopes = self.predictors.shape[1] * self.scores.shape[1]
            start = np.append(np.log(np.bincount(self.bins, self.weight)), np.zeros(n_slopes))
        options = {"gtol": _GRADIENT_TOLERANCE, "initial_trust_radius": 10.0}
        return minimize(
            self.loss, start, jac=True, hess=self.hessian, method="trust-exact", options=options
        ).x

    def log_chances(self, params: Array, rows: Array | slice = slice(None)) -> Array:
        """Return the log probability of each bin in these rows, with shape (rows, bins)."""
        n_bins, n_scores = self.scores.shape
        slopes = params[n_bins:].reshape(-1, n_scores)
        return log_softmax(params[:n_bins] + self.predictors[rows] @ slopes @ self.scores.T, axis=1)

    def loss(self, params: Array) -> tuple[float, Array]:
        """Return minus the log of the likelihood times the prior, and the gradient of that."""
        log_chances = self.log_chances(params)
        own_bin = (np.arange(len(self.bins)), self.bins)
        excess = np.exp(log_chances)
        excess[own_bin] -= 1
        excess *= self.weight[:, None]
        gradient = np.append(excess.sum(axis=0), self.predictors.T @ excess @ self.scores)
        prior_gradient = self._precisions(params) * params
        value = prior_gradient @ params / 2 - self.weight @ log_chances[own_bin]
        return float(value), gradient + prior_gradient

    def hessian(self, params: Array) -> Array:
        """Return the Hessian of the loss.

        A row adds the covariance, over the bins, of what multiplies the parameters in the exponent.
        That is the mean of the products, less the product of the means.
        """
        chances = np.exp(self.log_chances(params))
        weighted = self.weight[:, None] * chances
        z, g = self.predictors, self.scores

        mixed = np.einsum("kp,ks->kps", weighted.T @ z, g).reshape(len(g), -1)
        products_by_bin = np.array([z.T @ (z * weights[:, None]) for weights in weighted.T])
        score_products = g[:, :, None] * g[:, None, :]
        of_slopes = np.tensordot(products_by_bin, score_products, axes=(0, 0))
        of_slopes = of_slopes.transpose(0, 2, 1, 3).reshape(mixed.shape[1], mixed.shape[1])
        mean_products = np.block([[np.diag(weighted.sum(axis=0)), mixed], [mixed.T, of_slopes]])

        mean_of_slopes = np.einsum("ip,is->ips", z, chances @ g).reshape(len(z), -1)
        means = np.hstack([chances, mean_of_slopes])
        product_of_means = means.T @ (self.weight[:, None] * means)
        return mean_products - product_of_means + np.diag(self._precisions(params))

    def _precisions(self, params: Array) -> Array:
        """Return the inverse of each parameter's prior variance."""
        is_intercept = np.arange(len(params)) < len(self.scores)
        return np.where(is_intercept, _INTERCEPT_SD, _SLOPE_SD) ** -2.0
