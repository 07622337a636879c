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
from sklearn.utils.validation import check_is_fitted

from ..._data.sample import Sample
from ..._data.strata import within_strata
from ..._design.typed_rows import as_table
from ..._design.whitening import Whitening
from ..._inference.profile import Profile
from ..._typing import Array, TypedRows
from ...exceptions import refuse_rows
from .estimator import SurvivalEstimator

# Two coded values are the same if they differ by less than this share of their column's size.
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
        whitening: Whitening,
    ) -> Contrasts:
        """Return the contrasts for these differences of coded rows.

        `relations` holds those of each predictor, or None if no coefficient was estimated. The
        `whitening` supplies the typical size of each coded column.
        """
        spread = whitening.spread
        # A constant column has no spread by which to judge its round-off, but it has a size.
        round_off = _ROUND_OFF * (spread + np.abs(whitening.centre))
        differences = np.where(np.abs(differences) > round_off, differences, 0.0)
        coded = []
        whitened = []
        is_estimable = np.ones((len(predictors.parts), len(differences)), dtype=bool)
        for k, predictor in enumerate(predictors.parts):
            acting = differences * np.isin(np.arange(len(spread)), predictor.columns)
            coded.append(acting)
            whitened.append(acting @ predictor.matrix)
            if relations is not None:
                tolerance = (_RELATION_TOLERANCE * spread + round_off)[predictor.dropped]
                is_estimable[k] = (np.abs(acting @ relations[k]) <= tolerance).all(axis=1)
        return cls(np.vstack(coded), np.vstack(whitened), is_estimable.ravel())


def read_compared_rows(
    model: SurvivalEstimator, X: TypedRows, reference: TypedRows
) -> tuple[Array, Array, pd.Index]:
    """Return the coded rows, their one or many coded references, and the rows' labels."""
    check_is_fitted(model)
    if not len(model.coef_names_):
        raise ValueError("The model has no coefficients, so there is no contrast.")
    table = as_table(X, model._features, "X")
    rows = model._read_rows(table)
    reference_table = as_table(reference, model._features, "reference", others=table)
    try:
        references = model._read_rows(reference_table)
    except ValueError as error:
        raise ValueError(f"reference is read as X is, and fails: {error}") from error

    n_rows = len(rows.X)
    if len(references.X) not in (1, n_rows):
        raise ValueError(
            f"reference has {len(references.X)} rows. It needs one, or one for each of the "
            f"{n_rows} in X."
        )
    refuse_rows(
        np.isnan(rows.X - references.X).any(axis=1),
        "X or its reference lacks a value",
        "A contrast needs every feature.",
    )
    if rows.stratum is not None:
        refuse_rows(
            rows.stratum != references.stratum,
            "X and its reference lie in different strata",
            "Each stratum has its own baseline, so no single ratio compares them. Give each "
            "row a reference in its own stratum, or compare their predicted curves.",
        )
    labels = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(n_rows)
    return rows.X, references.X, labels


def may_need_profile(profile: Profile, contrasts: Contrasts, predictors: LinearPredictors) -> Array:
    """Return a mask of the contrasts whose profile likelihood must be checked.

    That is all of them, unless the model was saved without its rows. It then knows only the
    profiles of its coefficients, and trusts Wald's interval for a sum of well-behaved ones.
    """
    if profile.has_rows:
        return np.ones(len(contrasts.coded), dtype=bool)
    masks = []
    blocks = np.split(contrasts.coded, len(predictors.parts))
    for predictor, coded in zip(predictors.parts, blocks, strict=True):
        errors = np.linalg.norm(predictor.matrix @ profile.root, axis=1)
        is_profiled = list(map(profile.needs_profile, predictor.matrix, errors, strict=True))
        masks.append(coded[:, is_profiled].any(axis=1))
    return np.concatenate(masks)
