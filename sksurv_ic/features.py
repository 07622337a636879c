"""Put the features on a scale where their units and their correlations do not matter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ._typing import Array

# A column is collinear when earlier ones leave less than this share of its standard deviation.
_COLLINEAR = 1e-6
_CONSTANT = 1e-14


@dataclass(frozen=True)
class Whitening:
    """Z = (X - centre) @ matrix, so the user's coefficients are matrix @ gamma.

    The rows of `matrix` are zero for the `redundant` columns.
    """

    centre: Array
    matrix: Array
    redundant: Array
    spread: Array

    @classmethod
    def fit(cls, X: Array, weight: Array, centre: Array | None = None) -> Self:
        """Make Z uncorrelated with unit variance; `centre` is the weighted mean by default."""
        share = weight / weight.sum()
        mean = X[0] + share @ (X - X[0])
        root = np.asarray(np.linalg.qr((X - mean) * np.sqrt(share)[:, None], mode="r"))
        spread = np.linalg.norm(root, axis=0)
        kept: list[int] = []
        directions = np.zeros((len(root), 0))
        for column in np.flatnonzero(spread > _CONSTANT * np.abs(mean)).tolist():
            rest = root[:, column] / spread[column]
            for _ in range(2):  # the second pass removes the first one's rounding
                rest = rest - directions @ (directions.T @ rest)
            if np.linalg.norm(rest) > _COLLINEAR:
                kept.append(column)
                directions = np.column_stack([directions, rest / np.linalg.norm(rest)])
        matrix = np.zeros((X.shape[1], len(kept)))
        matrix[kept] = np.linalg.inv(np.triu(directions.T @ (root[:, kept] / spread[kept])))
        matrix[kept] /= spread[kept, None]
        redundant = np.count_nonzero(matrix, axis=1) == 0
        return cls(mean if centre is None else centre, matrix, redundant, spread)

    @classmethod
    def onto(cls, coef: Array, centre: Array) -> Self:
        """One column, the linear predictor of known coefficients."""
        return cls(centre, coef[:, None], np.zeros(len(coef), dtype=bool), np.ones(len(coef)))

    def transform(self, X: Array) -> Array:
        return (X - self.centre) @ self.matrix
