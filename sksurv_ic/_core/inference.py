"""Inference on the coefficients: tables of tests, the profile likelihood and the bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from .chi_squared import ChiSquaredTest
from .covariance import inverse_root, triangular_root
from .curves import Curves
from .episodes import enumerate_copies
from .result import Fitter
from .sample import Sample
from .tasks import in_parallel


def tabulate_tests(
    test: Callable[[Array], ChiSquaredTest], coding: Any, chosen: Array
) -> pd.DataFrame:
    """Test the mask of each term's `chosen` coefficients, and then all. NaN where that fails."""
    masks = {
        coding.names[j]: chosen & (coding.source == j) for j in np.unique(coding.source[chosen])
    }
    tests = []
    for mask in [*masks.values(), chosen]:
        try:
            tests.append(test(mask))
        except ValueError:  # no information, or too few clusters
            tests.append(ChiSquaredTest(np.nan, mask.sum(), np.nan))
    return pd.DataFrame(tests, pd.Index([*masks, "global"], name="feature"), ChiSquaredTest._fields)


def profile_root(
    profile: Callable[[Array], Array], coef: Array, rough: Array, sample: Sample, n_jobs: int | None
) -> Array:
    """The root of the covariance, robust if the sample asks for that.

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
    if sample.robust:
        scores = (up - down)[:size] / 2 / np.sqrt(sample.copies)
        root = root @ triangular_root(scores.T @ root).T
    return steps @ root


def _totals(profile: Callable[[Array], Array], sample: Sample, coef: Array) -> Array:
    return np.bincount(sample.unit * sample.robust, sample.weight * profile(coef))


def bootstrap(
    fitter: Fitter, sample: Sample, seeds: Array, n_jobs: int | None, as_units: bool
) -> tuple[Array, list[Curves]]:
    """The coefficients (a column per seed) and the curves. A resample with no event is redrawn.

    With `as_units`, a cluster that is drawn twice becomes two clusters.
    """
    if sample.cluster is None and sample.count.sum() < len(sample) / 2:
        raise ValueError(
            "The bootstrap draws subjects, but the counts sum to "
            f"{sample.count.sum():.3g} over {len(sample)} rows. Pass them as weight=."
        )
    refit = partial(_refit, fitter, sample, as_units)
    fits = in_parallel("bootstrap", refit, seeds, n_jobs, enough=2)
    return np.column_stack([coef for coef, _ in fits]), [curves for _, curves in fits]


def _refit(fitter: Fitter, sample: Sample, as_units: bool, seed: int) -> tuple[Array, Curves]:
    rng, weight = np.random.default_rng(seed), np.zeros_like(sample.weight)
    while not weight[sample.any_event].any():
        if sample.cluster is None:
            count, total = sample.count, sample.count.sum()
            weight = rng.multinomial(max(round(total), 1), count / total) * (sample.weight / count)
        else:
            n_clusters = sample.cluster.max() + 1
            drawn = np.bincount(rng.integers(n_clusters, size=n_clusters), minlength=n_clusters)
            weight = sample.weight * drawn[sample.cluster]
    resample = replace(sample, weight=weight, cluster=None).take(weight > 0)
    if as_units and sample.cluster is not None:
        rows, copy = enumerate_copies(drawn[sample.cluster])
        cluster = (np.cumsum(drawn) - drawn)[sample.cluster[rows]] + copy
        resample = replace(sample.take(rows), cluster=cluster)
    result = fitter(resample)
    return result.coef, result.curves
