"""Checks on what users pass to an estimator, other than y."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._typing import Array
from ..exceptions import WeightWarning, first_few, refuse_rows, warn
from ..target.columns import names_like, to_frequencies, to_labels
from ..target.round_off import snap
from .categories import Categories, may_hold_labels
from .formula.coding import Formulas
from .sample import counts_and_weights, number_rows

# Each cause has a model of its own, so more than this are likely another column by mistake.
MAX_CAUSES = 20
# Whole weights of this median, in this many rows, are looked at more closely.
_SURVEY_WEIGHT, _SURVEY_ROWS = 10, 50


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def check_level(level: Any) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_whole(name: str, value: Any, lowest: int, highest: int | None = None) -> None:
    if not is_whole(value) or not lowest <= value <= (value if highest is None else highest):
        span = f"{lowest} or more" if highest is None else f"{lowest} to {highest}"
        raise ValueError(f"{name} must be {span}, and whole; got {value!r}.")


def check_number(name: str, value: Any, lowest: float, highest: float, ends: str = "[]") -> None:
    """`ends` says which of the two belong to the range, as in "(]"."""
    number = float(value) if isinstance(value, Real) else np.nan
    closed = [end for end, mark in zip((lowest, highest), ends, strict=True) if mark in "[]"]
    if not (lowest < number < highest or number in closed):
        raise ValueError(
            f"{name} must lie in {ends[0]}{lowest}, {highest}{ends[1]}; got {value!r}."
        )


def read_sizes(name: str, value: Any, lowest: int, highest: int) -> list[int] | None:
    """Sorted candidates from one whole number or several; None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    sizes = value if isinstance(value, Collection) and np.iterable(value) else [value]
    if len(sizes) == 0 or not all(is_whole(size) and lowest <= size <= highest for size in sizes):
        raise ValueError(
            f"{name} must be 'auto', a whole number from {lowest} to {highest} or a list of them; "
            f"got {value!r}."
        )
    return sorted({int(size) for size in sizes})


def feature_names(estimator: Any) -> Array:
    """The coefficients' names."""
    return getattr(estimator, "coef_names_", np.zeros(0, dtype=object))


def column_position(chosen: object, labels: Sequence[object], parameter: str) -> int | None:
    """The place of the column that a label or a position names; None if there is none.

    A whole number that is one column's label and another's position is refused.
    """
    places = [j for j, label in enumerate(labels) if str(label) == str(chosen)]
    if isinstance(chosen, str):
        if places:
            return places[0]
        alike = names_like(chosen, labels)
        return labels.index(alike[0]) if len(alike) == 1 else None
    places = [j for j in places if not isinstance(labels[j], str)]
    if (
        isinstance(chosen, int | np.integer)
        and is_whole(chosen)
        and -len(labels) <= chosen < len(labels)
    ):
        position = int(chosen) % len(labels)
        if places and position not in places:
            raise ValueError(
                f"{parameter} holds {chosen}, which is the label of one column of X and the "
                f"position of another. Write it as text, '{chosen}', for the column with that "
                f"label, or '{labels[position]}' for the one at that position."
            )
        return position
    return places[0] if places else None


def read_columns(
    estimator: Any, features: Any, name: str = "features", coded: bool = False
) -> Array:
    """The coefficients of features that are given by name, position or mask; all for None.

    A category's or a term's name stands for all of its columns. Positions and masks run over the
    columns of X, or a formula's terms, or if `coded` the coefficients.
    """
    names, categories = list(feature_names(estimator)), estimator._categories
    if features is None:
        return np.arange(len(names))
    source = categories.source
    place, size = (np.arange(len(names)), len(names)) if coded else (source, len(categories.names))
    wanted = [features] if np.ndim(features) == 0 else list(features)
    if len(wanted) == size and all(isinstance(each, bool | np.bool_) for each in wanted):
        return np.flatnonzero(np.array(wanted, dtype=bool)[place])
    # A frame whose columns are labelled by numbers has the names x0, x1 and so on.
    labels = [] if isinstance(categories, Formulas) else estimator._number_labels

    def find(each: Any) -> Array:
        position = column_position(each, labels, name)
        is_position = is_whole(each) and -len(labels) <= each < len(labels)
        if position is not None and not is_position:
            return np.flatnonzero(source == position)
        if is_whole(each):
            return np.flatnonzero(np.isin(place, [each, each + size] if each < 0 else each))
        if isinstance(each, str) and each in names and each not in categories.names:
            return np.array([names.index(each)])
        return categories.columns_named(each)

    found = [find(each) for each in wanted]
    if unknown := [each for each, own in zip(wanted, found, strict=True) if not own.size]:
        raise ValueError(f"{name} holds {first_few(unknown)}, but X has {first_few(names)}.")
    return np.array(list(dict.fromkeys(j for own in found for j in own)), dtype=int)


def read_varying(estimator: Any, chosen: Any) -> Array:
    """A mask of the coefficients that ``time_varying`` names; True is all."""
    if chosen is None or isinstance(chosen, bool | np.bool_):
        chosen = None if chosen else []
    every = np.arange(len(feature_names(estimator)))
    return np.isin(every, read_columns(estimator, chosen, "time_varying"))


def read_cluster_effects(effects: pd.Series, cluster: Any, n_rows: int) -> Array:
    """Each row's, from one label or a label for each."""
    labels = to_labels(np.broadcast_to(np.asarray(cluster, dtype=object), n_rows), "cluster")
    if (unknown := ~pd.Index(labels).isin(effects.index)).any():
        raise ValueError(f"The fit saw no cluster {first_few(np.unique(labels[unknown]))}.")
    return effects.loc[labels].to_numpy()


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, dtype=object))


def read_features(
    estimator: Any, X: Any, reset: bool, weights: Array | None, dense: bool = True
) -> Array:
    """A matrix with the categories coded; finite, unless the estimator takes NaN.

    With `reset`, the coding is learnt from these rows, which count with any `weights`.
    """
    nan_allowed, strata = get_tags(estimator).input_tags.allow_nan, estimator._strata
    if estimator._formulas():
        return _read_by_formulas(estimator, X, reset, weights, nan_allowed)
    if (not reset and any(estimator._categories.levels)) or may_hold_labels(X):
        matrix = None
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        matrix = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=float, ensure_all_finite=False
        )
    if reset:
        default = [f"x{column}" for column in range(estimator.n_features_in_)]
        estimator._categories = Categories.fit(
            X,
            list(getattr(estimator, "feature_names_in_", default)),
            weights,
            nan_allowed=nan_allowed,
            every_level=estimator._codes_every_level,
            left_out=strata.columns if strata else (),
        )
        estimator.coef_names_ = np.array(estimator._categories.coded_names, dtype=object)
    if matrix is None:
        matrix = estimator._categories.encode(X)
    elif strata:
        matrix = matrix[:, estimator._categories.source]
    values = matrix.data if sparse.issparse(matrix) else matrix
    if (bad := np.isinf(values) if nan_allowed else ~np.isfinite(values)).any():
        if sparse.issparse(matrix):
            bad = sparse.csr_array((bad, matrix.indices, matrix.indptr), matrix.shape)
        given, source = np.array(estimator._categories.names), estimator._categories.source
        columns = first_few(given[np.unique(source[bad.sum(axis=0) > 0])])
        kind = "inf" if nan_allowed else "NaN or inf"
        refuse_rows(bad.sum(axis=1) > 0, f"X holds {kind} ({columns})", "Impute or drop them.")
    return matrix.toarray() if dense and sparse.issparse(matrix) else matrix


def _read_by_formulas(
    estimator: Any, X: Any, reset: bool, weights: Array | None, nan_allowed: bool
) -> Array:
    if reset:
        validate_data(estimator, X, skip_check_array=True)
        estimator._categories = Formulas.fit(
            X,
            estimator._formulas(),
            weights,
            nan_allowed=nan_allowed,
            strata=estimator._strata.columns if estimator._strata else (),
            most_features=estimator._most_features(),
        )
        estimator.coef_names_ = np.array(estimator._categories.coded_names, dtype=object)
    strata = (
        estimator._strata.columns.values() if estimator._strata and hasattr(X, "columns") else ()
    )
    if lacking := sorted({*strata} - {*map(str, getattr(X, "columns", ()))}):
        raise ValueError(f"X lacks the stratum {first_few(lacking)}.")
    return estimator._categories.encode(X)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight = to_frequencies(sample_weight, "sample_weight")
    if len(weight) != n_rows:
        raise ValueError(f"sample_weight has {len(weight)} rows but y has {n_rows}.")
    if not weight.any():
        raise ValueError("sample_weight is zero in every row.")
    return weight


def warn_of_survey_weights(weight: Array | None, X: Array, y: Array) -> None:
    """Large whole weights are hardly a table's counts if the rows look like single subjects.

    A table lists a row once, and repeats the values of each column.
    """
    if weight is None or len(y) < _SURVEY_ROWS or np.median(weight) < _SURVEY_WEIGHT:
        return
    if not np.ptp(weight) or counts_and_weights(y, weight)[1] is not None:
        return
    columns = [y[name] for name in y.dtype.names or ()]
    repeated = len(number_rows(*columns, X)[0]) <= len(y) / 2
    seen = np.where(y["right"] < np.inf, y["right"], y["left"])
    if repeated or any(len(np.unique(own)) > 2 / 3 * len(y) for own in (seen, *X.T)):
        warn(
            f"sample_weight is all whole numbers, so the {len(y):,} rows count as "
            f"{weight.sum():,.0f} subjects. They look like survey weights, for which the intervals "
            "would be far too narrow. Pass those as weight= to IntervalSurv, or frequencies as "
            "count=.",
            WeightWarning,
        )


def read_shares(q: Any) -> Array:
    shares = np.asarray(q, dtype=float)
    if shares.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"q must be a share from 0 to 1, or a list of them; got {q!r}.")
    return shares


def read_times(times: Any, known: Array | None = None) -> Array:
    """Times to predict at, as a flat array. Round-off of a `known` time is that time."""
    times = np.atleast_1d(times)
    if times.dtype.kind in "mM" or times.ndim != 1:
        raise ValueError("times must be a flat list of numbers, in the unit of y.")
    times = times.astype(float)
    if not (times >= 0).all():
        raise ValueError(f"times must be 0 or more; got {first_few(times[~(times >= 0)])}.")
    return times if known is None else snap(times, known)


def read_per_feature(estimator: Any, name: str, values: Any) -> Array | None:
    """One number per coefficient, given in order or by name. A category may be given its level."""
    if values is None:
        return None
    names = feature_names(estimator)
    if hasattr(values, "keys") and (
        isinstance(values, dict) or hasattr(estimator, "feature_names_in_")
    ):
        values, categories = dict(values), estimator._categories
        if name == "reference" and isinstance(categories, Formulas):
            if values.keys() >= categories.variables:
                return categories.encode(pd.DataFrame([values]))[0]
        elif name == "reference":
            for j, column in enumerate(categories.names):
                if categories.levels[j] and column in values:
                    coded = categories.encode_column(j, [values.pop(column)])[0]
                    values |= dict(zip(names[categories.source == j], coded, strict=True))
        if set(values.keys()) != set(names):
            raise ValueError(f"{name} names {list(values.keys())}, but X has {list(names)}.")
        values = [values[feature] for feature in names]
    vector = np.array(values, dtype=float).ravel()
    if len(vector) != len(names) or not np.isfinite(vector).all():
        raise ValueError(
            f"{name} needs {len(names)} finite numbers, one per feature; got {values}."
        )
    return vector
