"""Approximate a posterior in a few dimensions by weighted points, and estimate from them.

Both methods need only a function from an array of points (draws, dimensions) to log densities.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from ..._typing import Array

LogDensity = Callable[[Array], Array]

# Effective draws to stop at. A posterior that needs many rounds gets the second number.
_ENOUGH_DRAWS = (5000, 2200)
# Their product bounds the work on a posterior that no proposal fits.
_DRAWS_PER_ROUND, _MAX_ROUNDS = 3000, 12
# Several t distributions follow a curved ridge, and their heavy tails keep the weights bounded.
_PARTS, _TAIL_DF = 8, 6.0
# Weights are tempered up to this many effective draws, or a few would narrow the proposal.
_ADAPTING_DRAWS = 150


class Points(NamedTuple):
    """A posterior mean of f is weights @ f(points)."""

    points: Array
    weights: Array

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def thinned(self, n: int) -> Array:
        """So many points of equal weight, spread evenly along the first dimension."""
        order = np.argsort(self.points[:, 0])
        chosen = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(n) + 0.5) / n)
        return self.points[order[np.minimum(chosen, len(order) - 1)]]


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


def gradient(function: LogDensity, point: Array, step: float = 1e-5) -> tuple[float, Array]:
    """The value and its central differences, from one call."""
    moves = step * np.eye(len(point))
    values = function(np.vstack([point, point + moves, point - moves]))
    return values[0], np.subtract(*values[1:].reshape(2, -1)) / (2 * step)


def hessian(function: LogDensity, point: Array, step: float = 1e-3) -> Array:
    moves = step * np.eye(len(point))
    corners = [a * moves[:, None] + b * moves for a in (1, -1) for b in (1, -1)]
    values = function(point + np.reshape(corners, (-1, len(point)))).reshape(4, *moves.shape)
    return (values[0] - values[1] - values[2] + values[3]) / (4 * step**2)


def lindley(log_likelihood: LogDensity, log_prior: LogDensity, mle: Array, root: Array) -> Points:
    """Lindley's approximation: E f = f + shift·gradient(f) + trace(covariance·Hessian(f)) / 2.

    The points are those of the differences in it, so their weights have both signs.
    """
    covariance, step = root @ root.T, 0.02

    def curvature(points: Array) -> Array:
        return np.array([(hessian(log_likelihood, each) * covariance).sum() for each in points])

    shift = covariance @ (gradient(log_prior, mle)[1] + gradient(curvature, mle, 1e-2)[1] / 2)
    moves = np.vstack([0 * mle, shift, -shift, root.T, -root.T])
    second_differences = np.full(2 * len(mle), 1 / (2 * step**2))
    weights = np.r_[1 - second_differences.sum(), 0.5 / step, -0.5 / step, second_differences]
    return Points(mle + step * moves, weights)


class _Proposal(NamedTuple):
    """A mixture of multivariate t distributions; `roots` are lower Cholesky factors."""

    shares: Array
    means: Array
    roots: Array

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        part = np.searchsorted(np.cumsum(self.shares)[:-1], (np.arange(n) + 0.5) / n)
        standard = rng.standard_normal((n, self.means.shape[1]))
        normal = np.einsum("nij,nj->ni", self.roots[part], standard)
        return self.means[part] + normal / np.sqrt(rng.chisquare(_TAIL_DF, (n, 1)) / _TAIL_DF)

    def log_parts(self, points: Array) -> Array:
        """Shape (parts, points), up to a constant."""
        standard = np.linalg.inv(self.roots) @ (points.T - self.means[..., None])
        log_scale = np.log(self.shares) - np.log(np.einsum("kii->ki", self.roots)).sum(axis=1)
        distance = np.log1p((standard**2).sum(axis=1) / _TAIL_DF)
        return log_scale[:, None] - (_TAIL_DF + points.shape[1]) / 2 * distance

    def refitted(self, target: Points, rng: np.random.Generator) -> Self:
        """A few EM steps on the weighted points, from parts placed at random among them."""
        points = target.points[rng.choice(len(target.weights), 2000, p=target.weights)]
        overall = np.atleast_2d(np.cov(points.T)) + 1e-12 * np.eye(points.shape[1])
        roots = np.tile(np.linalg.cholesky(overall), (_PARTS, 1, 1))
        proposal = type(self)(np.full(_PARTS, 1 / _PARTS), points[:_PARTS], roots)
        for _ in range(6):
            member = softmax(proposal.log_parts(points), axis=0) + 1e-9
            sizes = member.sum(axis=1)
            means = member @ points / sizes[:, None]
            centred = points.T - means[..., None]
            scatter = (centred * member[:, None]) @ centred.transpose(0, 2, 1) + 3 * overall
            roots = np.linalg.cholesky(scatter / (sizes + 3)[:, None, None])
            proposal = type(self)((sizes + 20) / (sizes + 20).sum(), means, 0.9 * roots)
        return proposal


def importance_sample(
    log_posterior: LogDensity, modes: Array, roots: Array, rng: np.random.Generator
) -> Points:
    """Draw in rounds, refit the proposal after each, and weigh all draws against all proposals."""
    proposals = [_Proposal(np.full(len(modes), 1 / len(modes)), modes, roots)]
    points, target, drawn = modes[:0], np.zeros(0), np.zeros(0)
    for n_round in range(_MAX_ROUNDS):
        new = proposals[-1].draw(_DRAWS_PER_ROUND, rng)
        drawn = np.logaddexp(drawn, logsumexp(proposals[-1].log_parts(points), axis=0))
        drawn = np.append(drawn, logsumexp(np.vstack([p.log_parts(new) for p in proposals]), 0))
        points, target = np.vstack([points, new]), np.append(target, log_posterior(new))
        posterior = tempered = Points(points, softmax(target - drawn))
        if posterior.effective_size >= _ENOUGH_DRAWS[n_round >= 2]:
            break
        for power in 0.7 ** np.arange(1, 15):
            if tempered.effective_size < _ADAPTING_DRAWS:
                tempered = Points(points, softmax(power * (target - drawn)))
        proposals.append(proposals[-1].refitted(tempered, rng))
    return Points(points[posterior.weights > 0], posterior.weights[posterior.weights > 0])
