"""The covariance of the coefficients from second differences of their profile likelihood."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from .._typing import Array
from ..target import Sample
from ..tasks import in_parallel
from .covariance import inverse_root, sandwich_root, triangular_root


def profile_root(
    profile: Callable[[Array], Array], coef: Array, rough: Array, sample: Sample, n_jobs: int | None
) -> Array:
    """The root of the covariance, cluster-robust if the sample has clusters.

    `profile` refits everything else at given coefficients and returns the rows' log-likelihoods.
    The steps are one standard error long by the `rough` root, so they shrink as 1 / sqrt(n).
    """
    steps = triangular_root(rough.T).T
    size = steps.shape[1]
    pairs = list(combinations(range(size), 2))
    moves = [*steps.T, *(steps[:, i] + steps[:, j] for i, j in pairs)]
    points = [coef, *(coef + sign * move for move in moves for sign in (1, -1))]
    totals = in_parallel("profile", partial(_totals, profile, sample), points, n_jobs)
    centre, up, down = totals[0], np.array(totals[1::2]), np.array(totals[2::2])
    drop = (2 * centre - up - down).sum(axis=1)
    information = np.diag(drop[:size])
    for (i, j), both in zip(pairs, drop[size:], strict=True):
        information[i, j] = information[j, i] = (both - drop[i] - drop[j]) / 2
    root = inverse_root(information, 0.0)
    if sample.cluster is not None:
        root = sandwich_root(root, (up - down)[:size].T / 2)
    return steps @ root


def _totals(profile: Callable[[Array], Array], sample: Sample, coef: Array) -> Array:
    values = sample.weight * profile(coef)
    return (
        values.sum(keepdims=True) if sample.cluster is None else np.bincount(sample.cluster, values)
    )
