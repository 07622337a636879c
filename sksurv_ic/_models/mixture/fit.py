"""Fit a mixture of generalized exponentials. Times are in units of a typical one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import digamma, roots_legendre, softmax

from ..._core.covariance import inverse_root
from ..._core.curves import first_time_at
from ..._core.sample import Sample
from ..._core.solvers import newton
from ..._typing import Array
from .likelihood import Components, MixtureCurves, MixtureLikelihood
from .posterior import LogDensity, Points, gradient, hessian, importance_sample, lindley

# At the upper bound a component's times still vary by 13%, so it cannot spike on one of them.
_SHAPES = (0.01, 1e4)
_LOG_ODDS = 12.0
_FEWEST_ROWS = 5.0
_SINGULAR = 1e-3
# The default prior: Dirichlet weights, and log-normal shapes and rates.
_WEIGHT_PRIOR = 2.0
_SHAPE_PRIOR = (np.log(2.0), 1.5)
_RATE_PRIOR = (0.0, 2.5)
# A flat prior ends this many times above the largest maximum-likelihood shape and rate.
_FLAT_REACH = 10.0


class Mode(NamedTuple):
    """A maximum. It is `regular` if it is within the bounds, with rows in every component."""

    point: Array
    value: float
    regular: bool
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class MixtureProblem:
    """A point holds the weights' log odds against the last, the log shapes and the log rates.

    `prior` is None, "flat", or (a, b) pairs by name.
    """

    sample: Sample
    n_components: int
    fixed_shape: float | None
    prior: Any

    def components(self, points: Array) -> Components:
        c, points = self.n_components, np.atleast_2d(points)
        weights = softmax(np.pad(points[:, : c - 1], [(0, 0), (0, 1)]), axis=1)
        shapes = (
            np.exp(points[:, c - 1 : -c])
            if self.fixed_shape is None
            else 0 * weights + self.fixed_shape
        )
        return Components(weights, shapes, np.exp(points[:, -c:]))

    def log_likelihood(self, points: Array) -> Array:
        return self._exact(self.components(points))

    def log_prior(self, points: Array) -> Array:
        """The density of the points themselves, so it includes the Jacobian."""
        weights, *positive = self.components(points)
        given = (
            dict.fromkeys(["weight", "shape", "rate"], (1, 0))
            if self.prior == "flat"
            else self.prior or {}
        )
        first, others = (1, 1) if self.prior == "flat" else given.get("weight", [_WEIGHT_PRIOR] * 2)
        total = first * np.log(weights[:, 0]) + others * np.log(weights[:, 1:]).sum(axis=1)
        for name, values, (centre, sd) in zip(
            ["shape", "rate"], positive, [_SHAPE_PRIOR, _RATE_PRIOR], strict=True
        ):
            logs = -(((np.log(values) - centre) / sd) ** 2) / 2
            if name in given:
                logs = given[name][0] * np.log(values) - given[name][1] * values
            total = total + logs.sum(axis=1)
        return total

    @cached_property
    def mle(self) -> Mode:
        """The best regular maximum from several starts, or the best of all if none is regular."""
        best = max(self._modes, key=lambda mode: (mode.regular, mode.value))
        polished = self._climb(self.log_likelihood, best.point)
        return polished._replace(n_iter=best.n_iter + polished.n_iter)

    def mle_root(self) -> Array | None:
        """Of the inverse information; None if that is singular or the maximum is not regular."""
        information = -hessian(self.log_likelihood, self.mle.point)
        if not self.mle.regular or np.linalg.eigvalsh(information)[0] < _SINGULAR:
            return None
        return inverse_root(information, 0.0)

    def lindley(self) -> Points:
        root = self.mle_root()
        if root is None:
            raise ValueError(
                "Lindley's approximation needs a regular maximum of the likelihood, but here the "
                "information is singular or a parameter is at its bound. Use method='importance'."
            )
        return lindley(self.log_likelihood, self.log_prior, self.mle.point, root)

    def importance(self, rng: np.random.Generator) -> Points:
        low, high = self._bounds.T.copy()
        if self.prior == "flat":
            _, shapes, rates = self.components(self.mle.point)
            reach = self._point(
                np.ones(self.n_components),
                *(
                    np.full(self.n_components, _FLAT_REACH * max(v.max(), 1))
                    for v in (shapes, rates)
                ),
            )
            high[self.n_components - 1 :] = np.minimum(high, reach)[self.n_components - 1 :]

        def unrestricted(points: Array) -> Array:
            return self._quick(points) + self.log_prior(points)

        def log_posterior(points: Array) -> Array:
            allowed, values = (
                ((low <= points) & (points <= high)).all(axis=1),
                np.full(len(points), -np.inf),
            )
            means = self.components(points[allowed]).means[:, self._unlabelled]
            allowed[allowed] = (np.diff(means, axis=1) >= 0).all(axis=1)
            values[allowed] = unrestricted(points[allowed])
            return values

        modes = [
            self._climb(unrestricted, np.minimum(mode.point, high), high)
            for mode in self._modes[:4]
        ]
        points = np.array(
            [mode.point for mode in modes if mode.value > max(m.value for m in modes) - 8]
        )

        def spread(point: Array) -> Array:
            root = inverse_root(-hessian(unrestricted, point), 0.25)
            return root @ root.T

        # Adaptation magnifies any difference, so the optimiser's last digits must not reach it.
        grain = 2 ** np.floor([np.log2(np.diag(spread(point))) / 2 - 2 for point in points])
        points = np.round(points / grain) * grain
        roots = np.linalg.cholesky([spread(point) for point in points])
        return importance_sample(log_posterior, points, roots, rng)

    def with_expected_times(self) -> "MixtureProblem":
        """Each censored time replaced by its mean under the maximum of the exact likelihood."""
        sample, curves = self.sample, MixtureCurves(self.components(self.mle.point))
        labels = sample.labels
        times, (nodes, weights) = sample.right.copy(), roots_legendre(24)
        # The mean of the quantile function, with nodes drawn towards its pole in the tail.
        rest, weights = ((nodes + 1) / 2) ** 3, 1.5 * weights * ((nodes + 1) / 2) ** 2
        for label in np.unique(labels):
            rows = np.flatnonzero((labels == label) & ~sample.pointlike)
            ends, same = np.unique(
                np.column_stack([sample.left, sample.right])[rows], axis=0, return_inverse=True
            )
            own = curves if label < 0 else curves.only(label)
            left, right = own.cumulative_hazard(ends, ends).T[..., None]
            levels = left - np.log(rest + (1 - rest) * np.exp(left - right))
            means = first_time_at(lambda t, own=own: own.cumulative_hazard(t, t), levels) @ weights  # type: ignore[misc]
            times[rows] = np.clip(means, *ends.T)[same.ravel()]
        return replace(self, sample=replace(sample, left=times, right=times))

    @cached_property
    def _exact(self) -> MixtureLikelihood:
        return MixtureLikelihood(self.sample)

    @cached_property
    def _compressed(self) -> MixtureLikelihood:
        return MixtureLikelihood(self.sample, compressed=True)

    def _quick(self, points: Array) -> Array:
        return self._compressed(self.components(points))

    @cached_property
    def _unlabelled(self) -> Array:
        return np.setdiff1d(np.arange(self.n_components), self.sample.labels)

    @cached_property
    def _bounds(self) -> Array:
        times, c = self.sample.unique_times(), self.n_components
        shapes = [np.log(_SHAPES)] * c * (self.fixed_shape is None)
        return np.array(
            [(-_LOG_ODDS, _LOG_ODDS)] * (c - 1)
            + shapes
            + [np.log([1e-5 / times[-1], 100 / times[0]])] * c
        )

    def _point(self, weights: Array, shapes: Array, rates: Array) -> Array:
        shapes = shapes if self.fixed_shape is None else shapes[:0]
        return np.log(np.concatenate([weights[:-1] / weights[-1], shapes, rates]))

    @cached_property
    def _modes(self) -> list[Mode]:
        """The distinct maxima, best first."""
        found = sorted(
            (self._climb(self._quick, start) for start in self._starts()), key=lambda m: -m.value
        )
        gaps = np.diff([mode.value for mode in found], prepend=np.inf)
        return [mode for mode, gap in zip(found, gaps, strict=True) if gap < -1e-3]

    def _starts(self) -> list[Array]:
        """Components at quantiles of the times, broad or narrow; or at their labelled rows."""
        sample, c, starts = self.sample, self.n_components, []
        times = np.where(sample.event, (sample.left + sample.right) / 2, 1.5 * sample.left)
        labels = sample.labels
        for tilt in (1.0, 0.4, 2.5) if len(self._unlabelled) > 1 else (1.0,):
            cuts = np.linspace(0, 1, c + 1) ** tilt
            means = np.quantile(
                times, (cuts[1:] + cuts[:-1]) / 2, weights=sample.weight, method="inverted_cdf"
            )
            for label in np.unique(labels[labels >= 0]):
                means[label] = np.average(
                    times[labels == label], weights=sample.weight[labels == label]
                )
            for shape in (1.0, 8.0) if self.fixed_shape is None else (self.fixed_shape,):
                shapes = np.full(c, shape)
                starts.append(
                    self._point(np.diff(cuts), shapes, (digamma(shape + 1) - digamma(1)) / means)
                )
        return starts

    def _climb(self, function: LogDensity, start: Array, high: Array | None = None) -> Mode:
        low, high = self._bounds[:, 0], self._bounds[:, 1] if high is None else high
        n = self.sample.weight.sum()
        result = optimize.minimize(
            lambda point: tuple(-part / n for part in gradient(function, point)),
            np.clip(start, low, high),
            jac=True,
            bounds=optimize.Bounds(low, high),
            options={
                "ftol": 1e-15,
                "gtol": 1e-8,
                "maxiter": 3 * newton.MAX_ITERATIONS,
                "maxcor": 20,
            },
        )
        weights, shapes, rates = components = Components(
            *(each[0] for each in self.components(result.x))
        )
        order = np.arange(self.n_components)
        order[self._unlabelled] = self._unlabelled[np.argsort(components.means[self._unlabelled])]
        inside = ((low + 1e-3 < result.x) & (result.x < high - 1e-3)).all()
        filled = (n * weights[self._unlabelled] >= min(_FEWEST_ROWS, n / (4 * len(order)))).all()
        point = self._point(weights[order], shapes[order], rates[order])
        return Mode(point, -n * result.fun, bool(inside and filled), result.status != 1, result.nit)
