"""Covariances from an information matrix, held as roots: covariance = root @ root.T."""

import numpy as np

from .._typing import Array

# A standard error of the linear predictor that no informative sample gives.
_OPEN_PREDICTOR = 100.0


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
    ridge = 1e-13 * np.abs(values).max(initial=1.0)
    positive = (vectors * np.abs(values)) @ vectors.T + np.diag(floor / scale**2 + ridge)
    return np.hstack([root, np.linalg.solve(np.linalg.cholesky(positive), (rest / scale).T).T])


def inverse_root(information: Array, floor: Array | float) -> Array:
    """The root of the inverse of the information, with `floor` added to its diagonal."""
    return extend_root(information[:, :0], information, np.eye(len(information)), floor)


def sandwich_root(root: Array, scores: Array, cluster: Array | None = None) -> Array:
    """The cluster-robust root, from scores with a row per cluster, or per entry of `cluster`."""
    if cluster is not None:
        scores = np.column_stack([np.bincount(cluster, column) for column in scores.T])
    return root @ triangular_root(scores @ root).T * np.sqrt(len(scores) / (len(scores) - 1))


def flat_direction(root: Array, X: Array) -> Array:
    """The direction in which the data leave some row's linear predictor open, or zeros."""
    spread = X @ triangular_root(root.T).T if root.size else np.zeros((1, 1))
    row = (spread**2).sum(axis=1).argmax()
    if np.linalg.norm(spread[row]) < _OPEN_PREDICTOR:
        return np.zeros(len(root))
    return root @ (root.T @ X[row])
