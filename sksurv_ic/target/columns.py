"""Read a user's column as numbers, flags or labels, and find columns in a frame by name.

A column may be a list, a NumPy array, or a pandas, polars or Arrow column, and spreadsheets add
stray spaces and words such as "NA". This module removes those differences, so that the rest of
the package sees one form. Rows are always matched by position, never by index.

A *measurement* is a number or a date, so "NA" in it means that it is missing. A *label* names a
subject, a cluster or a level, so "NA" may be a real one. A *flag* says yes or no.

Functions named ``as_*`` return pandas objects or lists that may still hold missing values.
Functions named ``to_*`` return checked NumPy arrays of shape (n_rows,). The argument `name` is
what error messages call the column.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sized
from functools import partial
from typing import Any, TypeGuard
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like, is_numeric_dtype

from .._typing import Array, Table
from ..exceptions import refuse_rows

# What a builder takes for a column: its values, one value for all rows, or its name in a frame.
type ColumnLike = ArrayLike | Collection[object] | Hashable

# How spreadsheets and statistical programs write a missing value, in lower case.
MISSING_WORDS = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")

# Python's None, written as text, is missing too where a number or a date is expected.
_MISSING_MEASUREMENT_WORDS = (*MISSING_WORDS, "none")

# Among labels only a blank is missing, since "none" or "NA" may name a group.
_MISSING_LABEL_WORDS = ("",)

# Words for true (1) and false (0). What is true depends on the column: "died" or "censored".
TRUTH_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
}

# Words that say by themselves whether there was an event (1) or not (0).
OUTCOME_WORDS = {
    **dict.fromkeys(["positive", "pos", "event", "dead", "died"], 1.0),
    **dict.fromkeys(["negative", "neg", "censored", "alive"], 0.0),
}

# A column of event flags may use words of either kind.
_EVENT_FLAG_WORDS = TRUTH_WORDS | OUTCOME_WORDS

# NumPy's `dtype.kind` for booleans, numbers, durations and dates. These columns hold no text.
NON_TEXT_KINDS = "biufmM"

# A label with three letters in a row is a word, and not a short code.
_THREE_LETTERS = re.compile(r"[^\W\d_]{3}")

# The advice about two spellings in a column of X.
_TWO_SPELLINGS_ADVICE = (
    "If they are one label, write them alike. If they differ, make the column a category with "
    "astype('category'), or put it in C() in a formula."
)


def plain_series(values: Any, name: str) -> pd.Series:
    """Return a column as a Series with the index 0, 1, 2, ..., and its values unchanged.

    The category types of polars and Arrow become that of pandas. Both libraries are optional, so
    their types are recognized by name.
    """
    dtype = getattr(values, "dtype", None)
    is_polars_enum = type(dtype).__name__ == "Enum"
    if is_polars_enum:
        # A conversion through NumPy would lose the order of the levels.
        levels = list(values.dtype.categories)
        return pd.Series(pd.Categorical(values.to_list(), levels))
    if is_polars_categorical(values):
        return pd.Series(pd.Categorical(values.to_list()))

    if isinstance(dtype, pd.ArrowDtype):
        values = pd.Series(values).array.__arrow_array__()
    if type(values).__module__.startswith("pyarrow"):
        values = values.to_pandas()
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = _as_vector(values, name)
    series = pd.Series(values).reset_index(drop=True)

    if getattr(dtype, "time_zone", None):
        # polars hands its zoned times to NumPy in UTC, without saying so.
        return series.dt.tz_localize("UTC")
    return series


def _as_vector(values: object, name: str) -> Array:
    """Return the values as an array of shape (n_rows,). The shape (n_rows, 1) is accepted too."""
    if isinstance(values, list | tuple):
        # Otherwise NumPy would turn a mix of numbers and text into text.
        array = np.array(values, dtype=object)
    else:
        array = np.asanyarray(values)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column of values; got shape {array.shape}.")
    return array


def is_polars_categorical(values: object) -> bool:
    """Return whether this is a polars Categorical, the only category type without set levels."""
    dtype = getattr(values, "dtype", None)
    return type(dtype).__name__ == "Categorical"


def as_series(values: object, name: str) -> pd.Series:
    """Return a column of measurements, with text stripped and the words for "missing" made NA."""
    return _clean_text(plain_series(values, name), _MISSING_MEASUREMENT_WORDS)


def as_labels(values: object, name: str) -> pd.Series:
    """Return a column of labels, with text stripped and blanks made NA.

    "none" and "NA" are labels like any other. A category stays a category, and keeps the order of
    its levels.
    """
    series = plain_series(values, name)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return _clean_text(series, _MISSING_LABEL_WORDS)

    # Stripping can make two levels equal, or one blank, so the levels are numbered again.
    cleaned_levels = _clean_text(pd.Series(series.cat.categories), _MISSING_LABEL_WORDS)
    new_code_of_level, new_levels = pd.factorize(cleaned_levels)
    # A missing value has the code -1, which picks the appended -1 and so stays missing.
    new_codes = np.append(new_code_of_level, -1)[series.cat.codes]
    return pd.Series(pd.Categorical.from_codes(new_codes, new_levels))


def as_text(values: object, name: str) -> pd.Series:
    """Return a column of labels as text, each written by `label_text`."""
    labels = as_labels(values, name).astype(object)
    return map_distinct(labels, label_text)


def label_text(label: object) -> str:
    """Return a label as text. The numbers 1 and 1.0 both become "1"; text stays as written."""
    if isinstance(label, str):
        return label
    return str(label).removesuffix(".0")


def spelling(value: object) -> str:
    """Return the text by which codes and column names are compared.

    It is the same for 1, 1.0 and "1", and for words that differ only in case or outer spaces.
    """
    return str(value).strip().lower().removesuffix(".0")


def loose_spelling(value: object) -> str:
    """Return a `spelling` that also ignores spacing, a final full stop and variant characters."""
    words = normalize("NFKC", spelling(value)).casefold().rstrip(".").split()
    return " ".join(words)


def refuse_two_spellings(labels: pd.Series, name: str, advice: str = _TWO_SPELLINGS_ADVICE) -> None:
    """Refuse plain text with words that may be one label typed in two ways, as "South" and "south".

    In a short code, such as the genotypes "AA" and "Aa", the case is part of the label.
    """
    if isinstance(labels.dtype, pd.CategoricalDtype) or labels.dtype.kind in NON_TEXT_KINDS:
        return
    commonest_spellings: dict[str, str] = {}
    for label in labels.value_counts().index:  # the commonest comes first
        if not isinstance(label, str) or not _THREE_LETTERS.search(label):
            continue
        commonest = commonest_spellings.setdefault(loose_spelling(label), label)
        if label != commonest:
            problem = f"{name} has the label {commonest!r}, but also {label!r}"
            refuse_rows(labels == label, problem, advice)


def _clean_text(series: pd.Series, missing_words: tuple[str, ...]) -> pd.Series:
    """Return the column with `_clean_value` applied to each value."""
    if series.dtype.kind in NON_TEXT_KINDS:
        return series
    return map_distinct(series, partial(_clean_value, missing_words=missing_words))


def _clean_value(value: object, missing_words: tuple[str, ...]) -> object:
    """Return text stripped, or None if it is one of `missing_words`. Other values are kept."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.lower() in missing_words:
        return None
    # An accented letter can be stored as one character or as two. NFC picks the first form.
    return normalize("NFC", text)


def map_distinct(series: pd.Series, function: Callable[[object], object]) -> pd.Series:
    """Return `function` of each value, calling it only once for each distinct value.

    Missing values stay missing. The result has the index 0, 1, 2, ....
    """
    codes, distinct_values = pd.factorize(series)
    results = [function(value) for value in distinct_values]
    # A missing value has the code -1, which picks the final None.
    lookup = pd.Series([*results, None], dtype=object)
    return lookup.take(codes).reset_index(drop=True).infer_objects()


def parse_numbers(series: pd.Series, name: str, advice: str) -> Array:
    """Return a cleaned Series as a new array of floats, with NaN for missing values.

    Text that is not a number is refused, with `advice` at the end of the message.
    """
    numbers = series
    if not is_numeric_dtype(series):
        numbers = pd.to_numeric(series.astype(object), errors="coerce")
        is_unreadable = numbers.isna() & series.notna()
        refuse_rows(is_unreadable, f"{name} holds text that is no number", advice, values=series)
    return numbers.to_numpy(dtype=float, na_value=np.nan, copy=True)


def to_numbers(values: object, name: str, advice: str = "Write numbers like 1234.5.") -> Array:
    """Return a column as floats, with NaN for missing values."""
    return parse_numbers(as_series(values, name), name, advice)


def to_frequencies(values: object, name: str) -> Array:
    """Return a column as floats, and refuse any that is negative, missing or infinite."""
    numbers = to_numbers(values, name)
    is_invalid = ~np.isfinite(numbers) | (numbers < 0)
    refuse_rows(is_invalid, f"{name} is negative, missing or infinite", values=numbers)
    return numbers


def to_flags(values: object, name: str, advice: str = "") -> Array:
    """Return a column as 1.0 for an event, 0.0 for no event, and NaN where it is missing.

    Any other value is refused, with `advice` at the end of the message.
    """
    series = as_series(values, name)
    if not is_numeric_dtype(series):
        series = replace_words(series, _EVENT_FLAG_WORDS)
    full_advice = f"Use 1/0, True/False, yes/no or positive/negative. {advice}"
    flags = parse_numbers(series, name, full_advice)
    is_invalid = ~np.isin(flags, (0, 1)) & ~np.isnan(flags)
    refuse_rows(is_invalid, f"{name} is not 0 or 1", full_advice, values=flags)
    return flags


def replace_words(series: pd.Series, numbers: Mapping[str, float]) -> pd.Series:
    """Return the column with each word in `numbers`, in any case, replaced by its number."""
    return map_distinct(series, lambda value: numbers.get(str(value).lower(), value))


def to_labels(values: object, name: str) -> Array:
    """Return labels as numbers if the column is numeric, or else as text. None may be missing."""
    series = _clean_text(plain_series(values, name), _MISSING_LABEL_WORDS)
    refuse_rows(series.isna(), f"{name} is missing")
    dtype = None if is_numeric_dtype(series) else str
    return np.array(series.tolist(), dtype=dtype)


def number_labels(values: object, name: str) -> tuple[Array, Array]:
    """Number the distinct labels from 0, in the order that pandas' groupby gives them.

    That is the order of a category's levels, and sorted order for any other column.

    Returns
    -------
    numbers : ndarray of shape (n_rows,)
        The position of each row's label in `distinct_labels`.
    distinct_labels : ndarray of shape (n_labels,)
        The labels, in that order.
    """
    labels = to_labels(values, name)
    # groupby sorts the values as they were given, before any spaces are stripped.
    ranks, _ = pd.factorize(plain_series(values, name), sort=True)
    distinct_labels = pd.unique(labels[np.argsort(ranks, kind="stable")])
    numbers = pd.Index(distinct_labels).get_indexer(labels)
    return numbers, distinct_labels


def is_collection(value: object) -> TypeGuard[Collection[object]]:
    """Return whether `value` holds several values. Text counts as a single value."""
    return bool(is_list_like(value))


def check_same_length(columns: Mapping[str, Sized]) -> None:
    """Refuse columns of unequal length."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}.")


def as_columns(given: Mapping[str, object]) -> dict[str, object]:
    """Return the arguments as columns of one length, by repeating those that are scalars.

    If all are scalars, the length is 1.
    """
    columns = {name: value for name, value in given.items() if is_collection(value)}
    check_same_length(columns)
    n_rows = max(map(len, columns.values()), default=1)
    return {
        name: value if name in columns else _constant_column(value, n_rows)
        for name, value in given.items()
    }


def _constant_column(value: object, n_rows: int) -> Array | pd.Series:
    """Return a column that repeats one value."""
    if isinstance(value, np.generic | np.ndarray):
        # pandas would change some of NumPy's types, such as a month into its first day.
        return np.repeat(value, n_rows)
    return pd.Series([value]).repeat(n_rows)


def as_list(value: object) -> list[Any]:
    """Return an option that takes either one value or several as a list."""
    return list(value) if is_collection(value) else [value]


def frame_columns(frame: Table) -> list[pd.Series]:
    """Return a frame's columns. They are taken by position, since pandas allows a name twice."""
    cells = frame.iloc if hasattr(frame, "iloc") else frame
    return [cells[:, position] for position in range(frame.shape[1])]


def names_like[Name](name: object, names: Iterable[Name]) -> list[Name]:
    """Return the `names` that equal `name` or, if none does, those with the same `spelling`."""
    loose_matches = [candidate for candidate in names if spelling(candidate) == spelling(name)]
    exact_matches = [candidate for candidate in loose_matches if candidate == name]
    return exact_matches or loose_matches


def _matching_column_names(data: Table, name: object) -> list[Hashable]:
    """Return the names of the columns of `data` that `name` may refer to."""
    if not hasattr(data, "columns"):
        raise TypeError(f"data must be a pandas or polars frame; got {type(data).__name__}.")
    return names_like(name, data.columns)


def column_of(data: Table, name: object) -> pd.Series:
    """Return the one column with this name. Case and outer spaces are ignored if need be."""
    matches = _matching_column_names(data, name)
    if len(matches) != 1:
        problem = "several columns" if matches else "no column"
        raise ValueError(f"data has {problem} {name!r}; it has {list(data.columns)}.")
    return data[matches[0]]


def look_up_columns(data: Table | None, arguments: Mapping[str, object]) -> dict[str, object]:
    """Return the arguments, with each name of a column of `data` replaced by that column.

    Text must name a column. Any other value that names none, such as a constant, is kept.
    """
    columns = dict(arguments)
    if data is None:
        return columns
    for parameter, value in arguments.items():
        if value is None:
            continue
        if isinstance(value, str) or _matching_column_names(data, value):
            columns[parameter] = column_of(data, value)
    return columns


def look_up_time(data: Table | None, time: object) -> object:
    """Return the column of `data` that `time` names, or else `time` itself.

    Unlike in `look_up_columns`, text that names no column is kept, because it may be a date. A
    number is always a time, even if a column has that number as its name.
    """
    if data is not None and isinstance(time, str) and _matching_column_names(data, time):
        return column_of(data, time)
    return time
