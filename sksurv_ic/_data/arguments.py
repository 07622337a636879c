"""Check the times, probabilities, weights and cluster labels that users pass to methods.

Each ``read_`` function takes an argument in any form that the documentation allows. It returns an
array, or raises a ValueError in the user's terms, so that the code behind it needs no checks.
"""

from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._typing import Array
from .._utils.groups import number_rows
from .._utils.parameters import check_number
from ..exceptions import WeightWarning, first_few, refuse_rows, warn
from ..target.columns import to_frequencies, to_labels, to_numbers
from ..target.round_off import snap
from .sample import counts_and_weights

# Each cause has a model of its own, so more than this are likely another column by mistake.
MAX_CAUSES = 20

# The most values that predicted curves may have by accident. They then take 2 GB.
MAX_CELLS = 250_000_000

# Whole weights with a smaller median are plausible as counts of subjects.
_MIN_MEDIAN_SURVEY_WEIGHT = 10
# Data with fewer rows are plausible as a frequency table, whatever their weights.
_MIN_SURVEY_ROWS = 50
# A column in which more than this share of the values are distinct was measured on individuals.
_MAX_DISTINCT_SHARE_IN_TABLE = 2 / 3


def read_cluster_effects(effects: pd.Series, cluster: object, n_rows: int) -> Array:
    """Return the fitted effect of each row's cluster, of shape (n_rows,).

    `effects` is indexed by the labels of the training clusters. `cluster` is one label for all
    rows, or a label for each.
    """
    row_clusters = np.broadcast_to(np.asarray(cluster, dtype=object), n_rows)
    labels = to_labels(row_clusters, "cluster")
    is_unknown = ~pd.Index(labels).isin(effects.index)
    if is_unknown.any():
        raise ValueError(f"The fit saw no cluster {first_few(np.unique(labels[is_unknown]))}.")
    return effects.loc[labels].to_numpy()


def count_rows(X: object) -> int:
    """Return the number of rows of an array, a frame, a sparse matrix or a list of rows."""
    return X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, dtype=object))


def read_weights(sample_weight: object, n_rows: int) -> Array | None:
    """Return `sample_weight` as non-negative floats of shape (n_rows,), or None if it is None.

    A single number stands for the same weight in every row.
    """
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
    """Warn if `weight` will be read as counts of subjects, but looks like survey weights.

    Whole weights are read as counts. That is doubtful if they are large and unequal, and the rows
    look like single subjects and not like the cells of a frequency table.
    """
    if weight is None or len(y) < _MIN_SURVEY_ROWS:
        return
    if np.median(weight) < _MIN_MEDIAN_SURVEY_WEIGHT or np.ptp(weight) == 0:
        return
    _, sampling_weight = counts_and_weights(y, weight)
    if sampling_weight is not None or _looks_like_frequency_table(X, y):
        return
    warn(
        f"sample_weight is all whole numbers, so the {len(y):,} rows count as "
        f"{weight.sum():,.0f} subjects. They look like survey weights, for which the intervals "
        "would be far too narrow. Pass those as weight= to IntervalSurv, or frequencies as "
        "count=.",
        WeightWarning,
    )


def _looks_like_frequency_table(X: Array, y: Array) -> bool:
    """Return whether most rows are distinct although every column repeats its values."""
    target_columns = [y[name] for name in y.dtype.names or ()]
    distinct_rows, _ = number_rows(*target_columns, X)
    if len(distinct_rows) <= len(y) / 2:
        return False
    last_seen = np.where(y["right"] < np.inf, y["right"], y["left"])
    max_distinct = _MAX_DISTINCT_SHARE_IN_TABLE * len(y)
    return all(len(np.unique(column)) <= max_distinct for column in (last_seen, *X.T))


def read_shares(q: ArrayLike) -> Array:
    """Return the probabilities `q` of some quantiles, as an array with no axis or with one."""
    shares = np.asarray(q, dtype=float)
    if shares.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"q must be a share from 0 to 1, or a list of them; got {q!r}.")
    return shares


def read_times(times: ArrayLike, known: Array | None = None) -> Array:
    """Return the times to predict at, as a flat array of floats.

    A time that differs only by round-off from one of the sorted `known` times is replaced by that
    time, so that it cannot fall on the wrong side of a jump in a step curve.
    """
    values = np.atleast_1d(times)
    is_date_or_duration = values.dtype.kind in "mM"
    if is_date_or_duration or values.ndim != 1:
        raise ValueError("times must be a flat list of numbers, in the unit of y.")
    values = values.astype(float)
    is_valid = values >= 0  # false for NaN too
    if not is_valid.all():
        raise ValueError(f"times must be 0 or more; got {first_few(values[~is_valid])}.")
    return values if known is None else snap(values, known)


def read_row_times(
    times: ArrayLike, n_rows: int, known: Array | None = None, name: str = "times"
) -> Array:
    """Return times as `read_times` does or, if each row has its own, with shape (n_rows, times)."""
    values = np.atleast_1d(times)
    if values.ndim != 2:
        flat_times = read_times(values, known)
        if len(flat_times) == n_rows and n_rows**2 > MAX_CELLS:
            raise ValueError(
                f"{name} is flat, so each of the {n_rows:,} rows would get all {n_rows:,} of its "
                f"values. To give each row its own, pass a column: np.asarray({name})[:, None]."
            )
        return flat_times
    if len(values) != n_rows:
        raise ValueError(
            f"{name} must be a flat list of numbers, or have a row for each of the {n_rows:,} "
            f"curves; got the shape {values.shape}."
        )
    return read_times(values.ravel(), known).reshape(values.shape)


def read_horizons(horizon: ArrayLike, n_rows: int) -> Array:
    """Return the horizons of restricted means, in the shapes that `read_row_times` gives."""
    horizons = read_row_times(horizon, n_rows, name="horizon")
    for extreme in (horizons.min(initial=1.0), horizons.max(initial=1.0)):
        check_number("horizon", float(extreme), 0, np.inf, "()")
    return horizons


def read_starts(start: ArrayLike, n_rows: int, known: Array, name: str = "start") -> Array:
    """Return the time by which each row has had no event, from one number or one for each row.

    As in `read_times`, round-off from one of the sorted `known` times is removed. `name` is what
    the errors call the argument.
    """
    values = np.asarray(start)
    if values.dtype.kind in "mMb":
        raise ValueError(f"{name} must be a number or one for each row, in the unit of y.")
    if values.shape not in [(), (n_rows,), (n_rows, 1)]:
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_rows:,} curves; got the shape "
            f"{values.shape}."
        )
    starts = to_numbers(values.ravel(), name)
    is_invalid = ~np.isfinite(starts) | (starts < 0)
    if values.ndim == 0 and is_invalid.any():
        raise ValueError(f"{name} must be finite and 0 or more; got {starts[0]:g}.")
    refuse_rows(is_invalid, f"{name} is negative, missing or infinite", values=starts)
    return np.broadcast_to(snap(starts, known), n_rows)


def check_same_order(X: object, values: object, name: str) -> None:
    """Refuse a series or frame that has the row labels of the frame X, but in another order."""
    if not isinstance(X, pd.DataFrame) or not isinstance(values, pd.Series | pd.DataFrame):
        return
    is_relabelled = len(values) == len(X) and not values.index.equals(X.index)
    if is_relabelled and values.index.isin(X.index).all():
        raise ValueError(
            f"{name} has the index of X in another order, but rows are matched by position. Pass "
            f"{name}.loc[X.index], or {name}.to_numpy() if the order is right."
        )
