"""Split a sample by stratum, and remove the differences between strata from its features.

Each stratum has a baseline of its own, which absorbs the stratum's mean of every feature. So only
the variation within strata informs the coefficients.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._typing import Array
from .._utils.groups import split_by, sum_by
from .sample import Sample


def split_strata(sample: Sample) -> dict[int, Sample]:
    """Return an unstratified sample for each stratum that has rows, by the stratum's number."""
    assert sample.stratum is not None
    samples = {}
    for rows in split_by(sample.stratum, np.arange(len(sample))):
        number = int(sample.stratum[rows[0]])
        samples[number] = replace(sample.take(rows), stratum=None)
    return samples


def count_unlinked_groups(stratum: Array, cluster: Array) -> int:
    """Return the number of groups of strata that have no cluster in common with any other group.

    That is the number of strata if each cluster lies within one, and 1 if clusters link them all.
    Both arguments have an entry for each row.
    """
    strata, stratum_node = np.unique(stratum, return_inverse=True)
    clusters, cluster_number = np.unique(cluster, return_inverse=True)
    n_nodes = len(strata) + len(clusters)
    edges = (stratum_node, len(strata) + cluster_number)
    graph = sparse.csr_array((np.ones(len(stratum)), edges), shape=(n_nodes, n_nodes))
    n_groups, _ = connected_components(graph, directed=False)
    return int(n_groups)


def share_frailties(samples: Sequence[Sample]) -> bool:
    """Return whether there is a frailty, and some cluster has rows in more than one of these."""
    if not samples[0].frailty:
        return False
    clusters = np.concatenate([np.unique(sample.unit) for sample in samples])
    return len(np.unique(clusters)) < len(clusters)


def within_strata(X: Array, sample: Sample) -> Array:
    """Return X less the weighted mean of each row's stratum, plus the overall weighted mean.

    X has a row for each row of the sample. Without strata it is returned as it is.
    """
    if sample.stratum is None or X.size == 0:
        return X
    weight = sample.weight
    _, first_rows, stratum = np.unique(sample.stratum, return_index=True, return_inverse=True)
    # Differences from a stratum's first row are exactly zero where a column is constant in it.
    # Differences from its mean would leave round-off, which would look like variation.
    shifted = X - X[first_rows].take(stratum, axis=0)
    stratum_means = sum_by(stratum, shifted.T * weight) / np.bincount(stratum, weight)
    overall_mean = weight @ X / weight.sum()
    shifted += (overall_mean - stratum_means.T).take(stratum, axis=0)
    return shifted
