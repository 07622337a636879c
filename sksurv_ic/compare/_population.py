"""The population over which a prediction is standardised.

Standardising sets one feature to the same value for every subject, keeps their other features, and
averages the predictions. This module settles who those subjects are and how much each counts, and
makes the copies of X in which the feature is set. It does so before any pipeline has transformed
X, so the feature is one of the user's own columns.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from .._data.arguments import count_rows, read_weights
from .._data.subjects import take_rows
from .._design.columns import column_position
from .._models.base.estimator import SurvivalEstimator
from .._models.base.wrappers import final_estimator, final_step
from .._models.imputation.estimator import MultipleImputation
from .._typing import Array, Features, Table
from ..exceptions import first_few
from ..target.columns import to_labels
from ..target.episodes import Subjects
from ..target.rules import named_columns


@dataclass(frozen=True)
class Population:
    """The subjects to average over, with the model that predicts for them.

    Attributes
    ----------
    model : estimator
        A fitted estimator, pipeline or search.
    X : array-like, sparse matrix or frame of shape (n_subjects, n_features)
        One row for each subject, as `model` takes it.
    share : ndarray of shape (n_subjects,)
        Each subject's weight in the mean. They sum to 1.
    """

    model: BaseEstimator
    X: ArrayLike | Table | sparse.sparray
    share: Array

    @classmethod
    def of(
        cls,
        model: BaseEstimator,
        X: Features,
        *,
        sample_weight: ArrayLike | None,
        subjects: ArrayLike | None,
    ) -> Self:
        """Return the population that the arguments of `standardized_survival` describe."""
        if isinstance(final_estimator(model), MultipleImputation):
            raise ValueError(
                "Standardised results are not pooled over the fits of MultipleImputation. Use its "
                "contrast for a ratio, or its predict_survival_interval for chosen rows."
            )
        _refuse_recurrent_events(final_estimator(model))
        if X is None or count_rows(X) == 0:
            raise ValueError("There must be a value to set, and a row to set it in.")
        n_rows = count_rows(X)
        weight = read_weights(sample_weight, n_rows)
        if weight is None:
            weight = np.ones(n_rows)

        if subjects is None:
            _refuse_possible_episodes(model, n_rows)
            return cls(model, X, weight / weight.sum())
        first_rows = _first_row_of_each_subject(subjects, n_rows)
        subject_weight = weight[first_rows]
        return cls(model, take_rows(X, first_rows), subject_weight / subject_weight.sum())

    def with_value(self, feature: object, value: object) -> Features:
        """Return the rows with one column set to a value, as the final estimator takes them.

        `feature` is the column's name or position.
        """
        labels = column_labels(self.X)
        position = column_position(feature, labels, "feature")
        if position is None:
            raise ValueError(f"feature is {feature!r}, but X has {first_few(labels)}.")

        if sparse.issparse(self.X):
            changed = _set_in_sparse_matrix(self.X, position, value)
        elif hasattr(self.X, "columns"):
            changed = _set_in_frame(self.X, labels[position], value)
        else:
            changed = _set_in_array(self.X, position, value)
        _, transformed = final_step(self.model, changed)
        return transformed


def column_labels(table: Table) -> list[object]:
    """Return the names of a frame's columns, or the positions of any other table's."""
    if hasattr(table, "columns"):
        return list(table.columns)
    return list(range(np.shape(table)[1]))


def _refuse_recurrent_events(estimator: BaseEstimator) -> None:
    """Refuse a model of the rate of recurrent events, which gives no chance of having none."""
    if not isinstance(estimator, SurvivalEstimator):
        return
    if estimator._has_mean_function and estimator._spec.frailty is None:
        raise ValueError(
            "A model of recurrent events gives the chance of no event only if it has a frailty. "
            "Use expected_events, or fit the time to the first event."
        )


def _refuse_possible_episodes(model: BaseEstimator, n_rows: int) -> None:
    """Refuse rows that may be episodes, if the user has not said whose they are.

    They may be if the model was fitted to episodes, unless there is a single row or there are
    exactly as many rows as the model had subjects.
    """
    n_training_subjects = final_estimator(model)._subjects_in_episodes
    if n_training_subjects is not None and n_rows not in (1, n_training_subjects):
        raise ValueError(
            "The model was fitted to episodes, so X may have several rows for a subject, who "
            "would then count several times. Pass subjects=y, the target of these rows. If "
            "each row is a subject of its own, pass subjects=range(len(X))."
        )


def _first_row_of_each_subject(subjects: ArrayLike, n_rows: int) -> Array:
    """Return the position of each subject's earliest episode.

    `subjects` is a structured target, or else a label for each row. Labels have no times, so a
    subject's first row then counts as its earliest.
    """
    if isinstance(subjects, np.ndarray) and subjects.dtype.names:
        columns = named_columns(subjects)
        if "subject" not in columns:  # In a target without episodes, each row is a subject.
            columns = {"subject": np.arange(len(subjects))}
    else:
        columns = {"subject": subjects}

    labels = to_labels(columns["subject"], "subjects")
    if len(labels) != n_rows:
        raise ValueError(f"subjects has {len(labels)} rows but X has {n_rows}.")
    start = columns.get("start", np.arange(n_rows))
    return Subjects.of(labels, start, columns.get("stop")).first


def _set_in_sparse_matrix(X: sparse.sparray, position: int, value: object) -> sparse.sparray:
    """Return a copy of a sparse matrix with one column set to a value."""
    by_column = sparse.csc_array(X)
    new_column = np.full((by_column.shape[0], 1), value)
    return sparse.hstack([by_column[:, :position], new_column, by_column[:, position + 1 :]])


def _set_in_frame(X: Table, label: object, value: object) -> Table:
    """Return a copy of a pandas or polars frame with one column set to a value."""
    if hasattr(X, "with_columns"):
        # This is polars. Its Series class is taken from the frame, so that it need not be imported.
        series_class = type(X[label])
        return X.with_columns(series_class(label, [value] * len(X)))
    changed = X.copy()
    changed[label] = value
    return changed


def _set_in_array(X: object, position: int, value: object) -> Array:
    """Return a copy of an array or a list of rows with one column set to a value.

    The copy holds floats or objects, since the original's type might truncate the value.
    """
    is_numeric = isinstance(value, Real) and np.asarray(X).dtype.kind in "biuf"
    changed = np.array(X, dtype=float if is_numeric else object)
    changed[:, position] = value
    return changed
