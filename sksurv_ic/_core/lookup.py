"""Jacobians in which each term depends on only a few of the baseline's coordinates."""

import numpy as np
from scipy import sparse

from .._typing import Array

# Up to this many entries, a dense matrix costs less than SciPy's set-up of a sparse one.
_MOST_DENSE_ENTRIES = 20_000


class Lookup:
    """Gives each term the sum of `shares` (k, terms) times the values at `nodes`, of `size`."""

    def __init__(self, nodes: Array, shares: Array, size: int) -> None:
        self.nodes, self.shares, self.size, (k, n) = nodes, shares, size, nodes.shape
        if size * n <= _MOST_DENSE_ENTRIES:
            places = (nodes * n + np.arange(n)).ravel()
            self.matrix = np.bincount(places, shares.ravel(), size * n).reshape(size, n)
        else:
            entries = shares.T.ravel(), nodes.T.ravel(), np.arange(0, k * n + 1, k)
            self.matrix = sparse.csc_array(entries, (size, n))
        self.transposed = self.matrix.T

    def half_gram(self, weight: Array) -> Array:
        """With its transpose, this makes matrix @ diag(weight) @ matrix.T."""
        if isinstance(self.matrix, np.ndarray):
            return (self.matrix * (weight / 2)) @ self.transposed
        half = np.zeros(self.size**2)
        for one, (nodes, shares) in enumerate(zip(self.nodes, self.shares, strict=True)):
            products = self.shares[one:] * (shares * weight)
            products[0] /= 2
            np.add.at(half, (nodes * self.size + self.nodes[one:]).ravel(), products.ravel())
        return half.reshape(self.size, self.size)
