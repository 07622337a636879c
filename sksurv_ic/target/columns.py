"""Turn one user column into numbers, flags or labels."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from .._typing import Array
from ..exceptions import refuse_rows

MISSING_WORDS = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
TRUTH_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
}
# These words say by themselves whether there was an event.
OUTCOME_WORDS = {
    **dict.fromkeys(["positive", "pos", "event", "dead", "died"], 1.0),
    **dict.fromkeys(["negative", "neg", "censored", "alive"], 0.0),
}
_FLAG_WORDS = TRUTH_WORDS | OUTCOME_WORDS


def plain_series(values: Any, name: str) -> pd.Series:
    """A column as a positional Series, with its values as they are.

    The category types of polars and Arrow become that of pandas.
    """
    dtype = getattr(values, "dtype", None)
    if type(dtype).__name__ == "Enum":  # polars; NumPy would lose the order of the levels
        return pd.Series(pd.Categorical(values.to_list(), list(values.dtype.categories)))
    if is_polars_categorical(values):
        return pd.Series(pd.Categorical(values.to_list()))
    if isinstance(dtype, pd.ArrowDtype):
        values = pd.Series(values).array.__arrow_array__()
    if type(values).__module__.startswith("pyarrow"):
        values = values.to_pandas()
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        plain = isinstance(values, list | tuple)
        values = np.array(values, dtype=object) if plain else np.asanyarray(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"{name} must be one column of values; got shape {values.shape}.")
    series = pd.Series(values).reset_index(drop=True)
    # polars hands NumPy its zoned times as plain UTC.
    return series.dt.tz_localize("UTC") if getattr(dtype, "time_zone", None) else series


def is_polars_categorical(values: object) -> bool:
    """Whether the column has the one category type that declares no levels."""
    return type(getattr(values, "dtype", None)).__name__ == "Categorical"


def as_series(values: Any, name: str) -> pd.Series:
    """A column of measurements, its text stripped and the words for "missing" made NA."""
    return _tidied(plain_series(values, name), (*MISSING_WORDS, "none"))


def as_labels(values: Any, name: str) -> pd.Series:
    """A column of labels, stripped. A category stays one, and keeps the order of its levels.

    "none" and "NA" are labels too. Only a blank is missing.
    """
    series = plain_series(values, name)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return _tidied(series, ("",))
    new_codes, levels = pd.factorize(_tidied(pd.Series(series.cat.categories), ("",)))
    codes = np.append(new_codes, -1)[series.cat.codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels))


def as_text(values: Any, name: str) -> pd.Series:
    """A column of labels as text. The numbers 1 and 1.0 become "1", and text stays as written."""
    return map_distinct(as_labels(values, name).astype(object), label_text)


def label_text(label: object) -> str:
    return label if isinstance(label, str) else str(label).removesuffix(".0")


def _tidied(series: pd.Series, missing: tuple[str, ...]) -> pd.Series:
    def tidy(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # An accented letter can be stored as one character or as two.
        return None if value.strip().lower() in missing else normalize("NFC", value.strip())

    return series if series.dtype.kind in "biufmM" else map_distinct(series, tidy)


def map_distinct(series: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Apply a function once to each distinct value. Missing values stay missing."""
    codes, distinct = pd.factorize(series)
    mapped = pd.Series([*map(function, distinct), None], dtype=object)
    return mapped.take(codes).reset_index(drop=True).infer_objects()


def parse_numbers(series: pd.Series, name: str, advice: str) -> Array:
    if not is_numeric_dtype(series):
        numbers = pd.to_numeric(series.astype(object), errors="coerce")
        unread = numbers.isna() & series.notna()
        refuse_rows(unread, f"{name} holds text that is no number", advice, series)
        series = numbers
    return series.to_numpy(dtype=float, na_value=np.nan, copy=True)


def to_numbers(values: Any, name: str, advice: str = "Write numbers like 1234.5.") -> Array:
    """Floats, with NaN for missing values."""
    return parse_numbers(as_series(values, name), name, advice)


def to_frequencies(values: Any, name: str) -> Array:
    """Finite, non-negative floats."""
    numbers = to_numbers(values, name)
    bad = ~np.isfinite(numbers) | (numbers < 0)
    refuse_rows(bad, f"{name} is negative, missing or infinite", values=numbers)
    return numbers


def to_flags(values: Any, name: str, advice: str = "") -> Array:
    """1.0 for an event, 0.0 for none, NaN where missing."""
    series = as_series(values, name)
    if not is_numeric_dtype(series):
        series = map_distinct(series, lambda value: _FLAG_WORDS.get(str(value).lower(), value))
    advice = f"Use 1/0, True/False, yes/no or positive/negative. {advice}"
    flags = parse_numbers(series, name, advice)
    refuse_rows(~np.isin(flags, (0, 1)) & ~np.isnan(flags), f"{name} is not 0 or 1", advice, flags)
    return flags


def to_labels(values: Any, name: str) -> Array:
    """Numbers as they are and anything else as text, with none missing."""
    series = _tidied(plain_series(values, name), ("",))
    refuse_rows(series.isna(), f"{name} is missing")
    return np.array(series.tolist(), dtype=None if is_numeric_dtype(series) else str)


def number_labels(values: Any, name: str) -> tuple[Array, Array]:
    """Each row's place among the distinct labels, and those labels.

    They are in the order of pandas' groupby: that of a category's levels, or else sorted.
    """
    labels = to_labels(values, name)
    rank = pd.factorize(plain_series(values, name), sort=True)[0]
    in_order = pd.unique(labels[np.argsort(rank, kind="stable")])
    return pd.Index(in_order).get_indexer(labels), in_order


def spelling(value: Any) -> str:
    """One text for 1, 1.0 and "1", and for words that differ in case or outer spaces."""
    return str(value).strip().lower().removesuffix(".0")


def check_same_length(columns: Mapping[str, Any]) -> None:
    """Refuse columns of unequal length."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}.")


def as_columns(given: dict[str, Any]) -> dict[str, Any]:
    """Columns of one length, in which a scalar is repeated."""
    columns = {name: value for name, value in given.items() if is_list_like(value)}
    check_same_length(columns)
    n_rows = max(map(len, columns.values()), default=1)
    return {
        name: columns[name] if name in columns else _repeated(value, n_rows)
        for name, value in given.items()
    }


def _repeated(value: Any, n_rows: int) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return np.repeat(value, n_rows)
    return pd.Series([value]).repeat(n_rows)


def as_list(value: Any) -> list[Any]:
    """An option that takes one value or several."""
    return list(value) if is_list_like(value) else [value]


def frame_columns(frame: Any) -> list[Any]:
    """By position, since pandas allows a name twice."""
    cells = frame.iloc if hasattr(frame, "iloc") else frame
    return [cells[:, j] for j in range(frame.shape[1])]


def column_of(data: Any, name: Any) -> Any:
    """The column of a frame with this name, but for case and outer spaces if need be."""
    found = matching_names(data, name)
    if len(found) != 1:
        count = "several columns" if found else "no column"
        raise ValueError(f"data has {count} {name!r}; it has {list(data.columns)}.")
    return data[found[0]]


def matching_names(data: Any, name: Any) -> list[Any]:
    if not hasattr(data, "columns"):
        raise TypeError(f"data must be a pandas or polars frame; got {type(data).__name__}.")
    return names_like(name, data.columns)


def names_like(name: Any, names: Iterable[Any]) -> list[Any]:
    """Those that equal the name, or else those that differ from it in case or outer spaces."""
    loose = [each for each in names if spelling(each) == spelling(name)]
    return [each for each in loose if each == name] or loose


def look_up(data: Any, names: dict[str, Any]) -> dict[str, Any]:
    """The named columns of a frame. A number that names none is a constant."""
    if data is None:
        return names
    return {
        field: column_of(data, name)
        if isinstance(name, str) or (name is not None and matching_names(data, name))
        else name
        for field, name in names.items()
    }


def look_up_time(data: Any, time: Any) -> Any:
    """The column that a text names. Other text is a date, and a number is a time."""
    named = data is not None and isinstance(time, str) and matching_names(data, time)
    return column_of(data, time) if named else time
