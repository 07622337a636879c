"""Turn one user column into numbers, times, flags or labels."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like, is_numeric_dtype

from .._typing import Array
from ..exceptions import refuse_rows

_MISSING_WORDS = ["", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null"]
_FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "positive", "pos"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "negative", "neg"], 0.0),
}
_SECONDS_PER_UNIT = {
    spelling: seconds
    for word, short, seconds in [
        ("second", "s", 1.0),
        ("minute", "min", 60.0),
        ("hour", "h", 3600.0),
        ("day", "d", 86400.0),
        ("week", "w", 7 * 86400.0),
        ("month", "mo", 365.25 / 12 * 86400.0),
        ("year", "y", 365.25 * 86400.0),
    ]
    for spelling in (word, word + "s", short)
}
_DATE_KINDS = ("datetime64", "datetime", "date")
_DURATION_KINDS = ("timedelta64", "timedelta")


def as_series(values: Any, name: str) -> pd.Series:
    """A column as a positional Series, its text stripped and the words for "missing" made NA."""
    time_zone = getattr(getattr(values, "dtype", None), "time_zone", None)
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        plain = isinstance(values, list | tuple)
        values = np.array(values, dtype=object) if plain else np.asanyarray(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"{name} must be one column of values; got shape {values.shape}.")
    series = pd.Series(values).reset_index(drop=True)
    if time_zone is not None:  # polars hands NumPy its zoned times as plain UTC
        return series.dt.tz_localize("UTC")
    if series.dtype.kind in "biufmM":
        return series
    series = series.astype(object).map(_tidy_text)
    return series.astype(object).where(series.notna(), None).infer_objects()


def _tidy_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return None if value.strip().lower() in _MISSING_WORDS else value.strip()


def _parse_numbers(series: pd.Series, name: str, advice: str) -> Array:
    if not is_numeric_dtype(series):
        numbers = pd.to_numeric(series.astype(object), errors="coerce")
        unread = numbers.isna() & series.notna()
        refuse_rows(unread, f"{name} holds text that is no number", advice, series)
        series = numbers
    return series.to_numpy(dtype=float, na_value=np.nan, copy=True)


def to_numbers(values: Any, name: str) -> Array:
    """Floats, with NaN for missing values."""
    return _parse_numbers(as_series(values, name), name, "Write numbers like 1234.5.")


def to_frequencies(values: Any, name: str) -> Array:
    """Finite, non-negative floats."""
    numbers = to_numbers(values, name)
    bad = ~np.isfinite(numbers) | (numbers < 0)
    refuse_rows(bad, f"{name} is negative, missing or infinite", values=numbers)
    return numbers


def to_flags(values: Any, name: str) -> Array:
    """1.0 for an event, 0.0 for none, NaN where missing."""
    series = as_series(values, name)
    if not is_numeric_dtype(series):
        series = series.map(lambda value: _FLAG_WORDS.get(str(value).lower(), value))
    advice = "Use 1/0, True/False, yes/no or positive/negative."
    flags = _parse_numbers(series, name, advice)
    refuse_rows(~np.isin(flags, (0, 1)) & ~np.isnan(flags), f"{name} is not 0 or 1", advice, flags)
    return flags


def to_labels(values: Any, name: str) -> Array:
    """Numbers as they are and anything else as text, with none missing."""
    series = as_series(values, name)
    refuse_rows(series.isna(), f"{name} is missing")
    return np.array(series.tolist(), dtype=None if is_numeric_dtype(series) else str)


def to_times(values: Any, name: str, origin: Any = None, unit: str | None = None) -> Array:
    """Times as floats: numbers as they are, durations in `unit`, dates in `unit` since `origin`."""
    series = as_series(values, name)
    if series.isna().all():
        return np.full(len(series), np.nan)
    kind = infer_dtype(series)
    if kind == "boolean":
        raise ValueError(
            f"{name} holds True/False, not times. For an event flag and a time, use "
            "sksurv.util.Surv (right-censored) or IntervalSurv.from_current_status."
        )
    if origin is not None and kind not in _DURATION_KINDS:
        return _in_unit(_since(origin, _parse_dates(series, name), name), name, unit)
    if kind in _DATE_KINDS:
        raise ValueError(
            f"{name} holds dates. Pass origin= (the date of time 0) and unit= (such as 'days') "
            "to IntervalSurv."
        )
    if kind in _DURATION_KINDS:
        return _in_unit(pd.to_timedelta(series), name, unit)
    return _parse_numbers(series, name, "Write numbers like 1234.5; dates need origin= and unit=.")


def _parse_dates(series: pd.Series, name: str) -> pd.Series:
    if is_numeric_dtype(series):
        raise ValueError(f"origin= is for dates, but {name} holds numbers. Subtract it yourself.")
    dates = pd.to_datetime(series, format="ISO8601", errors="coerce")
    refuse_rows(
        dates.isna() & series.notna(),
        f"{name} holds text that is no unambiguous date",
        "Write dates as YYYY-MM-DD, or convert them with pandas.to_datetime(format=...).",
        series,
    )
    return dates


def _since(origin: Any, dates: pd.Series, name: str) -> pd.Series:
    per_row = is_list_like(origin)
    start = _parse_dates(as_series(origin if per_row else [origin], "origin"), "origin")
    refuse_rows(start.isna(), "origin is missing")
    if per_row and len(start) != len(dates):
        raise ValueError(f"origin has {len(start)} rows but {name} has {len(dates)}.")
    if (start.dt.tz is None) != (dates.dt.tz is None):
        raise ValueError(f"Only one of origin and {name} has a time zone. Give both one, or none.")
    return dates - (start if per_row else start[0])


def _in_unit(durations: pd.Series, name: str, unit: str | None) -> Array:
    seconds = _SECONDS_PER_UNIT.get(str(unit).lower())
    if seconds is None:
        raise ValueError(
            f"{name} holds dates or durations, so IntervalSurv needs unit= 'seconds', 'minutes', "
            f"'hours', 'days', 'weeks', 'months' or 'years'; got {unit!r}."
        )
    return (durations / pd.Timedelta(seconds=seconds)).to_numpy(dtype=float, na_value=np.nan)


def check_same_length(columns: dict[str, Array]) -> None:
    """Refuse columns of unequal length."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}.")
