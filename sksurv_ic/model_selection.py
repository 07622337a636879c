"""Cross-validation for dependent rows."""

from collections.abc import Iterator
from typing import Any

from sklearn.model_selection import BaseCrossValidator, GroupKFold

from ._typing import Array
from .target.columns import to_labels
from .target.rules import named_columns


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
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None
    ) -> None:
        self.n_splits, self.shuffle, self.random_state = n_splits, shuffle, random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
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
        name = "cluster" if "cluster" in columns else "subject"
        if name not in columns:
            raise ValueError("y has no cluster field. Pass cluster= to IntervalSurv.")
        labels = to_labels(columns[name], name)
        folds = GroupKFold(self.n_splits, shuffle=self.shuffle, random_state=self.random_state)
        return folds.split(labels if X is None else X, groups=labels)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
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
