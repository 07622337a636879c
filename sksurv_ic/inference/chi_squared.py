"""The result of a test whose statistic is chi-squared."""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from .._typing import Array


class ChiSquaredTest(NamedTuple):
    """A statistic, its degrees of freedom and its p-value."""

    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int) -> Self:
        return cls(float(statistic), int(df), float(stats.chi2.sf(statistic, df)))

    @classmethod
    def of_normal(cls, vector: Array, covariance: Array) -> Self:
        """Test that a normal vector has mean zero. Directions without variance are left out."""
        scale = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
        values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
        kept = values > 1e-12
        if not kept.any():
            raise ValueError("The data hold no information for this test.")
        return cls.of(((vector / scale) @ vectors[:, kept]) ** 2 @ (1 / values[kept]), kept.sum())
