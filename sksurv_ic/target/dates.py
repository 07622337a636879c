"""Read a column of dates, however they are stored or written, where that has only one meaning."""

import re
from contextlib import suppress
from functools import partial

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..exceptions import refuse_rows
from .columns import map_distinct

_YEAR_OR_MONTH = re.compile(r"\d{4}([-/. ]\d{1,2})?")
_UTC_OFFSET = re.compile(r"[T ]\d[\d:.]* ?(Z|[+-]\d\d(:?\d\d)?)$")
_CLOCK = r"(?:[:T, ]+(?P<clock>\d{1,2}:\d\d.*))?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Such as 17JUN2021, 25 Jun 2006, June 25, 2006, 2006-Jun-25, or the partial date Jun 2006.
_WITH_MONTH_NAME = re.compile(
    rf"(?P<date>(?:{_DAY}\W*)?{_MONTH_NAME}\W*\d{{4}}"
    rf"|{_MONTH_NAME}\W*{_DAY}\W+\d{{4}}"
    rf"|\d{{4}}\W*{_MONTH_NAME}(?:\W*{_DAY})?){_CLOCK}",
    re.IGNORECASE,
)
# Such as 25/06/2006 or 6/25/2006. Either of the first two numbers may be the day.
_WITH_YEAR_LAST = re.compile(
    rf"(?P<first>\d{{1,2}})[-/.](?P<second>\d{{1,2}})[-/.](?P<year>\d{{4}}){_CLOCK}"
)


def with_year_first(series: pd.Series) -> pd.Series:
    """Rewrite the dates that are written in another unambiguous way, and leave all other values.

    A month's name settles which number is the day. Without one, the whole column must settle it:
    some date has a number above 12 in one place, and no date has one in the other place.
    """
    if series.dtype.kind in "biufmM":
        return series
    texts = [value for value in series.unique() if isinstance(value, str)]
    matches = [match for match in map(_WITH_YEAR_LAST.fullmatch, texts) if match]
    day_places = [
        place for place in ("first", "second") if any(int(match[place]) > 12 for match in matches)
    ]
    day_place = day_places[0] if len(day_places) == 1 else None
    return map_distinct(series, partial(_in_iso_form, day_place=day_place))


def _in_iso_form(value: object, day_place: str | None) -> object:
    if not isinstance(value, str):
        return value
    # Text that only resembles a date, such as 31 June 2021, stays as it is and is refused later.
    with suppress(ValueError):
        if match := _WITH_MONTH_NAME.fullmatch(value):
            return _with_clock(str(pd.Period(match["date"])), match["clock"])
        if day_place and (match := _WITH_YEAR_LAST.fullmatch(value)):
            month_place = "second" if day_place == "first" else "first"
            date = pd.Timestamp(int(match["year"]), int(match[month_place]), int(match[day_place]))
            return _with_clock(date.date().isoformat(), match["clock"])
    return value


def _with_clock(date: str, clock: str | None) -> str:
    return date if clock is None else pd.Timestamp(f"{date} {clock}").isoformat()


def first_and_last_days(series: pd.Series, name: str) -> tuple[pd.Series, pd.Series]:
    """The first and the last day that each date can mean. Text must have the year first."""
    if is_numeric_dtype(series) and series.notna().any():
        raise ValueError(f"origin= is for dates, but {name} holds numbers. Subtract it yourself.")
    if series.dtype.kind == "M":
        return series.dt.as_unit("us"), series.dt.as_unit("us")
    # Summer time gives one column two offsets, which only UTC can hold.
    zoned = map_distinct(series, lambda value: bool(_UTC_OFFSET.search(str(value))))
    has_zone = bool(zoned.eq(True).any())
    refuse_rows(zoned.eq(False) & has_zone, f"{name} has time zones, but none", values=series)
    parse = partial(pd.to_datetime, format="ISO8601", errors="coerce", utc=has_zone)
    first = parse(map_distinct(series, _first_day)).dt.as_unit("us")
    last = parse(map_distinct(series, _last_day)).dt.as_unit("us")
    refuse_rows(
        first.isna() & series.notna(),
        f"{name} holds text that is no unambiguous date",
        "Write dates like 2021-06-17 or 17 Jun 2021, with all four digits of the year, or convert "
        "them with pandas.to_datetime(format=...).",
        series,
    )
    return first, last


def _first_day(value: object) -> object:
    return value.start_time if isinstance(value, pd.Period) else value


def _last_day(value: object) -> object:
    if isinstance(value, pd.Period):
        return max(value.end_time.normalize(), value.start_time)
    if isinstance(value, str) and (match := _YEAR_OR_MONTH.fullmatch(value)):
        end = pd.offsets.MonthEnd() if match[1] else pd.offsets.YearEnd()
        return str(pd.to_datetime(value, format="ISO8601", errors="coerce") + end)
    return value
