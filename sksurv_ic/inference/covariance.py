"""Covariances from an information matrix, held as roots: covariance = root @ root.T."""

import numpy as np

from .._typing import Array


def triangular_root(matrix: Array) -> Array:
    """An upper triangular R with R.T @ R = matrix.T @ matrix."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def extend_root(root: Array, information: Array, directions: Array, floor: Array | float) -> Array:
    """Add the variance that comes from estimating `directions` (columns) as well.

    `root` belongs to the directions estimated so far, and may have no columns. The new ones keep
    the information that those leave them, plus `floor`. Where the fit is no maximum along them
    the curvature can have the wrong sign, and its size is used.
    """
    rest = directions - root @ (root.T @ (information @ directions))
    own = rest.T @ information @ rest
    floor = np.broadcast_to(floor, len(own))
    scale = np.sqrt(np.abs(np.diag(own)) + floor + np.finfo(float).tiny)
    values, vectors = np.linalg.eigh(own / np.outer(scale, scale))
    positive = (vectors * np.abs(values)) @ vectors.T + np.diag(floor / scale**2 + 1e-13)
    return np.hstack([root, np.linalg.solve(np.linalg.cholesky(positive), (rest / scale).T).T])


def sandwich_root(root: Array, cluster_scores: Array) -> Array:
    """The cluster-robust root, from scores of shape (clusters, parameters)."""
    n_clusters = len(cluster_scores)
    meat = triangular_root(cluster_scores @ root)
    return root @ meat.T * np.sqrt(n_clusters / (n_clusters - 1))
