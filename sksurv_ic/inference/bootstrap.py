"""Refit on resampled subjects or clusters."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._typing import Array
from ..curves import Curves
from ..fitting.result import Recipe
from ..target import Sample
from ..target.origins import enumerate_copies
from ..tasks import in_parallel


def bootstrap(
    recipe: Recipe, sample: Sample, seeds: Array, n_jobs: int | None, as_units: bool
) -> tuple[Array, list[Curves]]:
    """The coefficients (a column per seed) and the curves. A resample with no event is redrawn.

    With `as_units`, a cluster that is drawn twice becomes two clusters.
    """
    if sample.cluster is None and sample.weight.sum() < len(sample.weight) / 2:
        raise ValueError(
            "The bootstrap reads weights as numbers of subjects, but they sum to "
            f"{sample.weight.sum():.3g} over {len(sample.weight)} rows. Rescale them."
        )
    fits = in_parallel("bootstrap", partial(_refit, recipe, sample, as_units), seeds, n_jobs)
    return np.column_stack([coef for coef, _ in fits]), [curves for _, curves in fits]


def _refit(recipe: Recipe, sample: Sample, as_units: bool, seed: int) -> tuple[Array, Curves]:
    rng, weight = np.random.default_rng(seed), np.zeros_like(sample.weight)
    while not weight[sample.event].any():
        if sample.cluster is None:
            total = sample.weight.sum()
            weight = rng.multinomial(max(round(total), 1), sample.weight / total).astype(float)
        else:
            n_clusters = sample.cluster.max() + 1
            drawn = np.bincount(rng.integers(n_clusters, size=n_clusters), minlength=n_clusters)
            weight = sample.weight * drawn[sample.cluster]
    resample = replace(sample, weight=weight, cluster=None).take(weight > 0)
    if as_units and sample.cluster is not None:
        rows, copy = enumerate_copies(drawn[sample.cluster])
        resample = replace(
            sample.take(rows), cluster=(np.cumsum(drawn) - drawn)[sample.cluster[rows]] + copy
        )
    result = recipe(resample)
    return result.coef, result.curves
