"""The difference that a linear predictor makes between two rows of features.

For coded rows x and r, the *contrast* is (x - r) @ beta: under proportional hazards, the log of
their hazard ratio. The user's coefficients are beta = matrix @ gamma, where gamma holds the
fitter's. If the covariance of gamma is root @ root.T, the contrast has the standard error

    |(x - r) @ matrix @ root|.

It is the coefficient that one would get by recoding the features so that x and r differ by 1 in a
single column. So it gets the same corrections as a coefficient, each made for its own direction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._data.sample import Sample
from ..._data.strata import within_strata
from ..._typing import Array

# Two coded values are the same if they differ by less than this share of their column's spread.
_ROUND_OFF = 1e-12
# Two rows keep a relation among the training columns if they miss it by less than this share of
# the dropped column's spread. The training rows themselves may miss it by a hundredth of that.
_RELATION_TOLERANCE = 1e-4


class LinearPredictor(NamedTuple):
    """One linear predictor of a fitted model.

    Attributes
    ----------
    matrix : ndarray of shape (coded columns, fitter's coefficients)
        What makes its coefficients from the fitter's.
    columns : ndarray of int
        The positions of the coded columns that act on it.
    """

    matrix: Array
    columns: Array

    @property
    def dropped(self) -> Array:
        """The positions of its columns that got no coefficient, as by being collinear."""
        return self.columns[~self.matrix[self.columns].any(axis=1)]

    def relations(self, sample: Sample) -> Array:
        """Return how the dropped columns depend on the others, in the rows of the sample.

        The result has the shape (coded columns, dropped columns). The difference of two rows in
        one stratum, times this matrix, is zero.
        """
        dropped = self.dropped
        relations = np.zeros((len(self.matrix), len(dropped)))
        if not dropped.size:
            return relations
        rows = sample.by_episode()
        X = within_strata(rows.X, rows)
        X = X[~np.isnan(X).any(axis=1)]
        differences = X - X[0]
        slopes = np.linalg.lstsq(differences @ self.matrix, differences[:, dropped])[0]
        relations[dropped, np.arange(len(dropped))] = 1.0
        return relations - self.matrix @ slopes


class LinearPredictors(NamedTuple):
    """All linear predictors of a model, with their labels if ``summary()`` shows any."""

    parts: Sequence[LinearPredictor]
    labels: pd.Index | None = None

    def stacked_index(self, rows: pd.Index) -> pd.Index:
        """Return the index of a table that has these rows for one predictor after another."""
        if self.labels is None:
            return rows
        frames = [pd.DataFrame(index=rows)] * len(self.labels)
        return pd.concat(frames, keys=self.labels, names=[self.labels.name]).index


class Contrasts(NamedTuple):
    """Differences between rows, for one linear predictor after another.

    Attributes
    ----------
    coded : ndarray of shape (contrasts, coded columns)
        The differences in the columns that act on the predictor, and zero in the others.
    whitened : ndarray of shape (contrasts, fitter's coefficients)
        What multiplies the fitter's coefficients.
    is_estimable : ndarray of bool, of shape (contrasts,)
        Whether the data determine the contrast. They do not if its value depends on which of
        several collinear columns was dropped.
    """

    coded: Array
    whitened: Array
    is_estimable: Array

    @classmethod
    def of(
        cls,
        differences: Array,
        predictors: LinearPredictors,
        relations: Sequence[Array] | None,
        spread: Array,
    ) -> Contrasts:
        """Return the contrasts for these differences of coded rows.

        `relations` holds those of each predictor, or None if no coefficient was estimated. `spread`
        holds the standard deviation of each coded column.
        """
        differences = np.where(np.abs(differences) > _ROUND_OFF * spread, differences, 0.0)
        coded = []
        whitened = []
        is_estimable = np.ones((len(predictors.parts), len(differences)), dtype=bool)
        for k, predictor in enumerate(predictors.parts):
            acting = differences * np.isin(np.arange(len(spread)), predictor.columns)
            coded.append(acting)
            whitened.append(acting @ predictor.matrix)
            if relations is not None:
                tolerance = _RELATION_TOLERANCE * spread[predictor.dropped]
                is_estimable[k] = (np.abs(acting @ relations[k]) <= tolerance).all(axis=1)
        return cls(np.vstack(coded), np.vstack(whitened), is_estimable.ravel())
