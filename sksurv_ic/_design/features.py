"""Turn X into a matrix of numbers, in the same way for training rows and for new ones.

X has *input columns*. The matrix has *coded columns*, one for each coefficient: a numeric column
as it is, a category as indicators of its levels, or whatever a formula makes. Columns that define
strata are left out. A `FeatureReader` learns that coding from the training rows. It also finds the
coded columns that a user means by a name or a position.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._typing import Array, Columns, Features
from .._utils.parameters import is_whole
from .._utils.saving import Savable
from ..exceptions import first_few, refuse_rows
from .categories import Categories, may_hold_labels
from .columns import MISSING_VALUE_ADVICE, column_position
from .formula.coding import Formulas

type Coding = Categories | Formulas


def column_labels(X: Features) -> list[object] | None:
    """Return the labels of a frame's columns, or None if X is not a frame."""
    return list(X.columns) if X is not None and hasattr(X, "columns") else None


def shape_of(X: Features) -> tuple[int, ...]:
    """Return the shape of X, which may also be a list of rows with values of any type."""
    if X is not None and hasattr(X, "shape"):
        return tuple(X.shape)
    return np.asarray(X, dtype=object).shape


def refuse_typed_rows(X: Features) -> None:
    """Refuse a dict or a Series, where only a table will do."""
    # SciPy's sparse format "dok" is a table, although it is also a dict.
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError(
            "X is a dict, but it must be a table. Pass pandas.DataFrame([X]) for one row, or "
            "pandas.DataFrame(X) if the dict holds a list for each feature."
        )
    if isinstance(X, pd.Series):
        raise ValueError(
            "X is a Series, but it must be a table. Select with double brackets, as in "
            "frame.iloc[[0]] for one row or frame[['age']] for one column."
        )


@dataclass(frozen=True)
class FeatureReader(Savable):
    """The coding that a fit learnt from X. The default is that of a model without features.

    Attributes
    ----------
    coding : Categories or Formulas
        What makes the coded columns from the input columns.
    strata_columns : dict
        The names of the input columns that define strata, by their positions.
    number_labels : list
        The labels of the training frame's columns, if any of them is a number.
    has_names : bool
        Whether the training rows were a frame whose columns are labelled by text.
    nan_allowed : bool
        Whether the estimator takes missing values.
    is_sparse : bool
        Whether a sparse X is returned as a sparse matrix.
    """

    coding: Coding = field(default_factory=lambda: Categories([], []))
    strata_columns: dict[int, str] = field(default_factory=dict)
    number_labels: list[object] = field(default_factory=list)
    has_names: bool = False
    nan_allowed: bool = False
    is_sparse: bool = False

    @classmethod
    def fit_and_read(
        cls,
        estimator: BaseEstimator,
        X: Features,
        weights: Array | None,
        *,
        formulas: dict[str, str],
        strata_columns: dict[int, str],
        every_level: bool,
        max_features: int,
        keep_sparse: bool,
        coding: Coding | None = None,
    ) -> tuple[Self, Array]:
        """Learn the coding from the training rows, and return it with their matrix.

        The rows count with their `weights` when levels and knots are chosen. As a side effect,
        scikit-learn records ``n_features_in_`` and ``feature_names_in_`` on the `estimator`.
        If a `coding` is given, it is used and none is learnt.
        """
        nan_allowed = get_tags(estimator).input_tags.allow_nan
        is_numeric = not formulas and not may_hold_labels(X)
        numbers = _validated(estimator, X, reset=True, is_numeric=is_numeric)
        has_names = hasattr(estimator, "feature_names_in_")

        if coding is None and formulas:
            coding = Formulas.fit(
                X,
                formulas,
                weights,
                nan_allowed=nan_allowed,
                strata=strata_columns,
                most_features=max_features,
            )
        elif coding is None:
            default_names = [f"x{column}" for column in range(estimator.n_features_in_)]
            coding = Categories.fit(
                X,
                list(estimator.feature_names_in_) if has_names else default_names,
                weights,
                nan_allowed=nan_allowed,
                every_level=every_level,
                left_out=strata_columns,
            )

        labels = column_labels(X) or []
        reader = cls(
            coding=coding,
            strata_columns=strata_columns,
            number_labels=labels if any(map(is_whole, labels)) else [],
            has_names=has_names,
            nan_allowed=nan_allowed,
            is_sparse=keep_sparse and sparse.issparse(X),
        )
        return reader, reader._encode(X, numbers)

    def read(self, estimator: BaseEstimator, X: Features) -> Array:
        """Return the matrix of new rows, of shape (rows, coded columns)."""
        self._check_order_of_number_labels(X)
        if isinstance(self.coding, Formulas):
            # A formula finds its columns by name, so new rows need not have the others.
            self._require_strata_columns(X)
            return self._encode(X, None)
        is_numeric = not any(self.coding.levels) and not may_hold_labels(X)
        return self._encode(X, _validated(estimator, X, reset=False, is_numeric=is_numeric))

    def _encode(self, X: Features, numbers: Array | None) -> Array:
        """Return the coded matrix. `numbers` is X as floats, if X holds no labels."""
        if isinstance(self.coding, Formulas):
            return self.coding.encode(X)
        if numbers is None:
            matrix = self.coding.encode(X)
        elif self.strata_columns:
            matrix = numbers[:, self.coding.source]
        else:
            matrix = numbers
        self._refuse_non_finite(matrix)
        if sparse.issparse(matrix) and not self.is_sparse:
            return sparse.csr_array(matrix).toarray()
        return matrix

    def _refuse_non_finite(self, matrix: Array | sparse.csr_array) -> None:
        """Refuse infinite values, and missing ones unless the estimator takes them."""
        values = matrix if isinstance(matrix, np.ndarray) else matrix.data
        is_bad = np.isinf(values) if self.nan_allowed else ~np.isfinite(values)
        if not is_bad.any():
            return
        if not isinstance(matrix, np.ndarray):
            is_bad = sparse.csr_array((is_bad, matrix.indices, matrix.indptr), matrix.shape)
        bad_inputs = np.unique(self.coding.source[is_bad.sum(axis=0) > 0])
        names = first_few(np.array(self.coding.names)[bad_inputs])
        kind = "inf" if self.nan_allowed else "NaN or inf"
        advice = MISSING_VALUE_ADVICE
        if self.nan_allowed or not np.isnan(values).any():
            advice = "Correct those values, or make them missing."
        refuse_rows(is_bad.sum(axis=1) > 0, f"X holds {kind} ({names})", advice)

    def _check_order_of_number_labels(self, X: Features) -> None:
        """Refuse reordered columns. scikit-learn does so only if their labels are text."""
        labels = column_labels(X) or []
        if labels != self.number_labels and set(labels) == set(self.number_labels):
            raise ValueError(
                f"X has the columns {first_few(labels)}, but fit saw them in the order "
                f"{first_few(self.number_labels)}. Put them in that order."
            )

    def _require_strata_columns(self, X: Features) -> None:
        """Refuse a frame that lacks a column which defines the strata."""
        labels = column_labels(X)
        if labels is None:
            return
        lacking = sorted(set(self.strata_columns.values()) - set(map(str, labels)))
        if lacking:
            raise ValueError(f"X lacks the stratum {first_few(lacking)}.")

    @property
    def names(self) -> Array:
        """The names of the coded columns, which are those of the coefficients."""
        return np.array(self.coding.coded_names, dtype=object)

    def find_columns(
        self, features: Columns, parameter: str = "features", *, coded: bool = False
    ) -> Array:
        """Return the positions of the coded columns that the user's `features` stand for.

        They are names, positions or a mask, and None means all. The name of a category, or of a
        formula's term, stands for all of its columns. Positions and masks count the input columns
        or the formula's terms or, if `coded` is set, the coded columns. An error names the
        `parameter` that held them.
        """
        names = list(self.coding.coded_names)
        if features is None:
            return np.arange(len(names))

        # For each coded column, the position by which the user refers to it.
        user_position = np.arange(len(names)) if coded else self.coding.source
        n_positions = len(names) if coded else len(self.coding.names)

        wanted = _as_list(features)
        is_mask = all(isinstance(item, bool | np.bool_) for item in wanted)
        if is_mask and len(wanted) == n_positions:
            return np.flatnonzero(np.array(wanted, dtype=bool)[user_position])

        # A frame whose columns are labelled by numbers has the names x0, x1 and so on.
        labels = [] if isinstance(self.coding, Formulas) else self.number_labels

        def columns_of(item: object) -> Array:
            labelled = column_position(item, labels, parameter)
            number = int(item) if isinstance(item, int | np.integer) and is_whole(item) else None
            is_position = number is not None and -len(labels) <= number < len(labels)
            if labelled is not None and not is_position:
                return np.flatnonzero(self.coding.source == labelled)
            if number is not None:
                return np.flatnonzero(
                    user_position == (number + n_positions if number < 0 else number)
                )
            if isinstance(item, str) and item in names and item not in self.coding.names:
                return np.array([names.index(item)])
            return self.coding.columns_named(item)

        matches = [columns_of(item) for item in wanted]
        unknown = [item for item, match in zip(wanted, matches, strict=True) if not match.size]
        if unknown:
            raise ValueError(
                f"{parameter} holds {first_few(unknown)}, but X has {first_few(names)}."
            )
        in_given_order = dict.fromkeys(column for match in matches for column in match)
        return np.array(list(in_given_order), dtype=int)

    def find_time_varying(self, features: Columns) -> Array:
        """Return a mask of the coded columns that ``time_varying`` names. True means all."""
        is_varying = np.zeros(len(self.coding.source), dtype=bool)
        if features is None or isinstance(features, bool | np.bool_):
            is_varying[:] = bool(features)
        else:
            is_varying[self.find_columns(features, "time_varying")] = True
        return is_varying

    def read_per_coefficient(
        self, values: ArrayLike | Mapping[str, object], parameter: str
    ) -> Array:
        """Return one number for each coded column, from `values` in order or by name."""
        names = self.names
        by_name = self._as_dict(values)
        if by_name is not None and set(by_name) != set(names):
            raise ValueError(f"{parameter} names {list(by_name)}, but X has {list(names)}.")
        in_order = values if by_name is None else [by_name[name] for name in names]
        try:
            vector = np.array(in_order, dtype=float).ravel()
        except ValueError as error:
            raise ValueError(
                f"{parameter} needs a number for each of {first_few(names)}; got {in_order}."
                + (" To name a level, pass {column: level}." if parameter == "reference" else "")
            ) from error
        if len(vector) != len(names) or not np.isfinite(vector).all():
            raise ValueError(
                f"{parameter} needs {len(names)} finite numbers, one per feature; got {in_order}."
            )
        return vector

    def read_reference(self, values: ArrayLike | Mapping[str, object]) -> Array:
        """Return the coded features of the reference subject.

        Beside a number for each coded column, the user may give the level of a category, or the
        variables of a formula.
        """
        by_name = self._as_dict(values)
        if by_name is None:
            return self.read_per_coefficient(values, "reference")
        if isinstance(self.coding, Formulas):
            if by_name.keys() >= self.coding.variables:
                return self.coding.encode(pd.DataFrame([by_name]))[0]
            return self.read_per_coefficient(by_name, "reference")
        for position, column in enumerate(self.coding.names):
            if self.coding.levels[position] and column in by_name:
                indicators = self.coding.encode_column(position, [by_name.pop(column)])[0]
                indicator_names = self.names[self.coding.source == position]
                by_name.update(zip(indicator_names, indicators, strict=True))
        return self.read_per_coefficient(by_name, "reference")

    def _as_dict(self, values: object) -> dict[str, object] | None:
        """Return values that are given by name as a new dict, and None for those given in order.

        The index of a Series counts as names only if the training rows had names too.
        """
        if isinstance(values, dict):
            return dict(values)
        if isinstance(values, Mapping | pd.Series | pd.DataFrame) and self.has_names:
            return dict(values)
        return None


def _validated(
    estimator: BaseEstimator, X: Features, *, reset: bool, is_numeric: bool
) -> Array | None:
    """Let scikit-learn record or check the columns of X. Return X as floats if it `is_numeric`."""
    if not is_numeric:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return None
    return validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=float, ensure_all_finite=False
    )


def _as_list(features: object) -> list[object]:
    """Return one name or position, or a sequence of them, as a list."""
    if isinstance(features, Iterable) and np.ndim(np.asarray(features, dtype=object)) > 0:
        return list(features)
    return [features]
