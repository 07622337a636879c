"""The time that spans spend in each piece, without a matrix of rows by pieces."""

from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from .piecewise import Pieces


class Spans:
    """Stands for `pieces.exposure(start, end)`, in which a `point` has 1 in the piece of its end.

    A span covers part of its first piece, part of its last, and all of those between. Spans with
    the same first and last piece share these three vectors, so a row's cost does not grow with
    the number of pieces.
    """

    def __init__(
        self, pieces: Pieces, start: Any, end: Array, point: Any = False, unit: float = 1.0
    ) -> None:
        """Times are multiplied by `unit`."""
        size, last = len(pieces), pieces.index(end)
        first = np.where(point, last, pieces.index(start))
        self.length, apart = np.where(point, 1.0, unit * (end - start)), first < last
        head = np.where(apart, unit * (np.append(pieces.knots, np.inf)[first] - start), self.length)
        tail = apart * unit * (end - pieces.starts[last])
        self._shares = np.column_stack([head, tail, np.ones(len(end))])
        used = np.bincount(first * size + last, minlength=1) > 0
        place = (np.cumsum(used) - 1)[first * size + last][:, None] + used.sum() * np.arange(3)
        entries = self._shares.ravel(), place.ravel(), 3 * np.arange(len(end) + 1)
        self._gather = sparse.csc_array(entries, shape=(3 * used.sum(), len(end)))
        self._scatter = self._gather.T
        first, last = (part[:, None] for part in np.divmod(np.flatnonzero(used), size))
        piece, widths = np.arange(size), unit * np.append(np.diff(pieces.starts), 0.0)
        between = ((first < piece) & (piece < last)) * widths
        self._vectors = np.stack([piece == first, piece == last, between])
        self._basis = self._vectors.reshape(-1, size)

    def __matmul__(self, rates: Array) -> Array:
        return self._scatter @ (self._basis @ rates)

    def sums(self, values: Array) -> Array:
        """matrix.T @ values."""
        return self._basis.T @ (self._gather @ values)

    def gram(self, weight: Array) -> Array:
        """matrix.T @ diag(weight) @ matrix."""
        moments = (self._gather @ (self._shares * weight[:, None])).reshape(3, -1, 3)
        mixed = np.einsum("apb,bpk->apk", moments, self._vectors)
        return self._basis.T @ mixed.reshape(self._basis.shape)

    def dense(self) -> Array:
        return self._scatter @ self._basis
