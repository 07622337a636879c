"""Turn a user's times, dates or durations into numbers on one time scale."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from .._typing import Array
from ..exceptions import refuse_rows
from .columns import as_list, as_series, map_distinct, parse_numbers, spelling
from .dates import first_and_last_days, with_year_first

_DAY = 86400.0
_SECONDS_PER_UNIT = {
    **dict.fromkeys(["second", "seconds", "s"], 1.0),
    **dict.fromkeys(["minute", "minutes", "min"], 60.0),
    **dict.fromkeys(["hour", "hours", "h"], 3600.0),
    **dict.fromkeys(["day", "days", "d"], _DAY),
    **dict.fromkeys(["week", "weeks", "w"], 7 * _DAY),
    **dict.fromkeys(["month", "months", "mo"], 365.25 / 12 * _DAY),
    **dict.fromkeys(["year", "years", "y"], 365.25 * _DAY),
}
_DATE_KINDS = ("datetime64", "datetime", "date", "period")
_DURATION_KINDS = ("timedelta64", "timedelta")
# Usual codes for a missing value: 99, 99.9, 99.99, 999 and so on.
_NINES = [10.0**digits - last for digits in range(2, 10) for last in (1, 0.1, 0.01)]
# A long tail seldom doubles in one step, and far more seldom lands on all nines as it does.
_CODE_RATIO = 2.0


class Times(NamedTuple):
    """What each time can mean. The two differ for a partial date, such as "2020-03"."""

    earliest: Array
    latest: Array

    def not_before(self, start: Array | float) -> Array:
        """The earliest that each can be, given that it is not before `start`."""
        return np.where((self.earliest < start) & (start <= self.latest), start, self.earliest)


@dataclass(frozen=True)
class TimeScale:
    """Numbers stay as they are. Durations are in `unit`, and dates in `unit` since `origin`.

    The codes in `never` become inf. With "auto" that is the year 9999.
    """

    origin: Any = None
    unit: str | None = None
    never: Any = None

    def times(self, values: Any, name: str) -> Times:
        if self._is_plain(values):  # as in a y that was built before
            return Times(*[values + 0.0] * 2)
        series = as_series(_with_whole_periods(values), name)
        if series.isna().all():
            return Times(*np.full((2, len(series)), np.nan))
        kind = infer_dtype(series)
        if kind == "boolean":
            raise ValueError(
                f"{name} holds True/False, not times. For an event flag and a time, use "
                "IntervalSurv.from_right_censored(time, event) or from_current_status."
            )
        if kind in _DURATION_KINDS:
            return Times(*[self._in_unit(pd.to_timedelta(series), name)] * 2)
        if self.origin is None and kind in _DATE_KINDS:
            raise ValueError(
                f"{name} holds dates. Pass origin= (the date of time 0) and unit= (such as 'days') "
                "to IntervalSurv."
            )
        if self.origin is not None:
            return self._since_origin(series, name)
        advice = "Write numbers like 1234.5; dates need origin= and unit=."
        never = self._is_never(series)
        numbers = np.where(never, np.inf, parse_numbers(series.mask(never), name, advice))
        return Times(numbers, numbers)

    def _is_plain(self, values: Any) -> bool:
        floats = type(values) is np.ndarray and values.dtype == float and values.ndim == 1
        return floats and self.origin is None and (self.never is None or self._detects_codes)

    def instants(self, values: Any, name: str) -> Array:
        """Times that cannot be widened to an interval."""
        earliest, latest = self.times(values, name)
        _refuse_partial(earliest < latest, name)
        return earliest

    def refuse_codes(self, **columns: Array) -> None:
        """Refuse all-nines numbers far past every other time, unless `never` settles them."""
        if not self._detects_codes or self.origin is not None:
            return
        times = np.array(list(columns.values()))
        nines = np.isin(times, _NINES)
        last = times.max(where=np.isfinite(times) & ~nines, initial=0.0)
        for name, own, codes in zip(columns, times, nines, strict=True):
            codes = codes & (own > _CODE_RATIO * last)
            if last > 0 and codes.any():
                refuse_rows(
                    codes,
                    f"{name} looks like a code, far past all other times (up to {last:g}),",
                    f"If it means that the event never came, pass never={own[codes][0]:.12g} to "
                    "IntervalSurv. If it is a real time, pass never=None.",
                    own,
                )

    @property
    def _detects_codes(self) -> bool:
        return isinstance(self.never, str) and self.never == "auto"

    def _is_never(self, series: pd.Series) -> Array:
        if self.never is None or self._detects_codes:
            return np.zeros(len(series), dtype=bool)
        codes = {_code(each) for each in as_list(self.never)}
        return map_distinct(series, lambda value: _code(value) in codes).eq(True).to_numpy()

    def _since_origin(self, series: pd.Series, name: str) -> Times:
        never = self._is_never(series)
        series = with_year_first(series.mask(never))
        never = never | self._is_never(series)
        if self._detects_codes:
            years = series.dt.year if series.dtype.kind == "M" else map_distinct(series, _year)
            never = years.eq(9999).to_numpy()
        first, last = first_and_last_days(series.mask(never), name)
        per_row = is_list_like(self.origin)
        origin = _with_whole_periods(self.origin if per_row else [self.origin])
        origin = with_year_first(as_series(origin, "origin"))
        start, latest_start = first_and_last_days(origin, "origin")
        refuse_rows(start.isna(), "origin is missing")
        _refuse_partial(start < latest_start, "origin")
        if per_row and len(start) != len(first):
            raise ValueError(f"origin has {len(start)} rows but {name} has {len(first)}.")
        if first.isna().all():
            return Times(*[np.where(never, np.inf, np.nan)] * 2)
        if (start.dt.tz is None) != (first.dt.tz is None):
            raise ValueError(
                f"Only one of origin and {name} has a time zone. Give both one, or none."
            )
        since = (dates - (start if per_row else start[0]) for dates in (first, last))
        times = Times(*(np.where(never, np.inf, self._in_unit(each, name)) for each in since))
        return times._replace(earliest=times.not_before(0.0))

    def _in_unit(self, durations: pd.Series, name: str) -> Array:
        seconds = _SECONDS_PER_UNIT.get(str(self.unit).lower())
        if seconds is None:
            raise ValueError(
                f"{name} holds dates or durations, so IntervalSurv needs unit= 'seconds', "
                f"'minutes', 'hours', 'days', 'weeks', 'months' or 'years'; got {self.unit!r}."
            )
        return durations.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan) / seconds


def _with_whole_periods(values: Any) -> Any:
    """NumPy's months and years as text, since pandas would make each its first day."""
    dtype = getattr(values, "dtype", None)
    return values.astype(str) if str(dtype) in ("datetime64[M]", "datetime64[Y]") else values


def _code(value: Any) -> str:
    return spelling(value).removesuffix(" 00:00:00")


def _year(value: Any) -> int | None:
    return int(str(value)[:4]) if str(value)[:4].isdigit() else None


def _refuse_partial(bad: Array, name: str) -> None:
    refuse_rows(bad, f"{name} is a partial date", "Here it must be a day, as YYYY-MM-DD.")
