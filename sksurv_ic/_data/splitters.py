"""Splitters for cross-validation that read from y which rows belong together.

Rows of one cluster, or episodes of one subject, are dependent. A model that is trained on some of
them and tested on the others looks better than it is. So these splitters deal out whole *units*: a
cluster if y has clusters, or else a subject, or else a single row.

The two classes are public in `sksurv_ic.model_selection`. They are defined here because the
ensemble needs them too. They split the user's rows, whereas `folds` splits a `Sample` inside a fit.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, GroupKFold, check_cv
from sklearn.utils import check_random_state

from .._typing import Array, Features, RandomState, Target
from .._utils.parameters import check_whole, is_whole
from ..target.causes import cause_codes, causes_of
from ..target.columns import to_labels
from ..target.rules import named_columns, read_target
from .arguments import count_rows
from .sample import counts_and_weights

# The positions of the training rows, and those of the test rows.
type Fold = tuple[Array, Array]
# What a user may pass as `cv`: a number of folds, a splitter, or the folds themselves.
type CrossValidation = int | BaseCrossValidator | Iterable[Fold]

# The keys that sort the units are rounded to so many decimals, so that round-off breaks no tie.
_SORT_KEY_DECIMALS = 9


class ClusterKFold(BaseCrossValidator):
    """K folds that keep each cluster whole. It reads ``cluster`` from ``y``, so needs no groups.

    If ``y`` has episodes and no clusters, it keeps each subject whole.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    shuffle : bool, default=False
        Deal the clusters out at random, not so as to balance the folds' sizes.
    random_state : int, RandomState or None, default=None
        With ``shuffle``, pass an int for the same folds on every call.
    """

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        """Store the parameters, which are checked when the rows are split."""
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def split(
        self, X: Features, y: Target | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Fold]:
        """Split the rows into training and test sets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The features.
        y : structured array or frame of shape (n_samples,)
            The target, with a ``cluster`` or a ``subject`` field.
        groups : object, optional
            Ignored.

        Returns
        -------
        folds : iterator of (ndarray, ndarray)
            The positions of the training and of the test rows of each fold.
        """
        columns = named_columns(y)
        field = "cluster" if "cluster" in columns else "subject"
        if field not in columns:
            raise ValueError("y has no cluster field. Pass cluster= to IntervalSurv.")
        labels = to_labels(columns[field], field)
        splitter = GroupKFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        # GroupKFold needs an X, but only counts its rows.
        return splitter.split(labels if X is None else X, groups=labels)

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Get the number of folds.

        Parameters
        ----------
        X, y, groups : object, optional
            Ignored.

        Returns
        -------
        n_splits : int
            The number of folds.
        """
        return self.n_splits


class StratifiedSurvivalKFold(ClusterKFold):
    """K folds that are alike in their events and times, and keep clusters and subjects whole.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    shuffle : bool, default=False
        Deal each run of ``n_splits`` similar rows or clusters out at random.
    random_state : int, RandomState or None, default=None
        With ``shuffle``, pass an int for the same folds on every call.
    """

    def split(
        self, X: Features, y: Target | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Fold]:
        """Split the rows into training and test sets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The features.
        y : structured array or frame of shape (n_samples,)
            The target.
        groups : array-like of shape (n_samples,), optional
            Labels of rows to keep together, in place of ``cluster`` or ``subject`` in ``y``.

        Returns
        -------
        folds : iterator of (ndarray, ndarray)
            The positions of the training and of the test rows of each fold.
        """
        target = read_target(y, named_columns(y))
        unit_of_row = _number_units(target, groups)
        n_units = int(unit_of_row.max()) + 1
        check_whole("n_splits", self.n_splits, 2, n_units)

        # Sort the units so that similar ones are adjacent, and deal them out in that order.
        rank_of_unit = np.argsort(np.lexsort(_sort_keys(target, unit_of_row)))
        fold_of_unit = self._dealing_order(n_units)[rank_of_unit]
        fold_of_row = fold_of_unit[unit_of_row]
        return (
            (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
            for fold in range(self.n_splits)
        )

    def _dealing_order(self, n_units: int) -> Array:
        """Return the fold that gets the first, second, ... unit, for at least `n_units` of them.

        The units are dealt in rounds, each of which gives one to every fold.
        """
        # The rounds go there and back, so that no fold always gets the largest unit of a round.
        forwards = np.arange(self.n_splits)
        n_pairs_of_rounds = n_units // (2 * self.n_splits) + 1
        rounds = np.tile([forwards, forwards[::-1]], (n_pairs_of_rounds, 1))
        if self.shuffle:
            rng = check_random_state(self.random_state)
            rounds = rng.uniform(size=rounds.shape).argsort(axis=1)
        return rounds.ravel()


def _number_units(y: Array, groups: ArrayLike | None) -> Array:
    """Return the number of each row's unit, from 0. Any `groups` replace the units of y."""
    fields = y.dtype.names or ()
    if groups is not None:
        labels = to_labels(groups, "groups")
    elif "cluster" in fields:
        labels = y["cluster"]
    elif "subject" in fields:
        labels = y["subject"]
    else:
        labels = np.arange(len(y))
    if len(labels) != len(y):
        raise ValueError(f"groups has {len(labels)} rows but y has {len(y)}.")
    _, unit_of_row = np.unique(labels, return_inverse=True)
    return unit_of_row


def _sort_keys(y: Array, unit_of_row: Array) -> list[Array]:
    """Return the keys by which `numpy.lexsort` puts similar units together, each (n_units,).

    Each key is a total over the unit's subjects. The last is the primary one: the units with the
    most events come first. Ties are broken by deaths and causes, then by size, and then by time.
    """
    fields = y.dtype.names or ()
    n_subjects, _ = counts_and_weights(y, None)
    if "n_episodes" in fields and "recurrent" not in fields:
        # The episodes of a subject count as one subject together.
        n_subjects = n_subjects / y["n_episodes"]

    has_event = y["right"] < np.inf
    last_seen = np.where(has_event, y["right"], y["left"])
    row_values = [last_seen, np.ones(len(y))]
    if "cause" in fields:
        row_values.append(cause_codes(y, causes_of(y)))
    if "dead" in fields:
        row_values.append(y["dead"])
    row_values.append(np.where(has_event, -1.0, 0.0))
    return [
        np.bincount(unit_of_row, n_subjects * values).round(_SORT_KEY_DECIMALS)
        for values in row_values
    ]


def read_folds(cv: CrossValidation, X: Features, y: Target) -> list[Fold]:
    """Return the folds that a user's `cv` stands for. They must hold each row out exactly once.

    A number means that many shuffled folds of `StratifiedSurvivalKFold`, the same on every call.
    """
    n_rows = count_rows(y)
    if X is not None and count_rows(X) != n_rows:
        raise ValueError(f"X has {count_rows(X)} rows but y has {n_rows}.")
    if is_whole(cv):
        splitter = StratifiedSurvivalKFold(cv, shuffle=True, random_state=0)
    else:
        splitter = check_cv(cv)

    folds = list(splitter.split(np.zeros(n_rows) if X is None else X, y))
    if not np.array_equal(np.sort(_held_out_rows(folds)), np.arange(n_rows)):
        raise ValueError("cv must hold each row out exactly once.")
    return folds


def row_order_of_test_results(folds: list[Fold]) -> Array:
    """Return the index that puts test results, joined fold by fold, back in the rows' order."""
    return np.argsort(_held_out_rows(folds))


def _held_out_rows(folds: list[Fold]) -> Array:
    """Return the positions of the test rows of one fold after another."""
    return np.hstack([test for _, test in folds])
