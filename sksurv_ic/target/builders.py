"""The public builders of ``y``."""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from .columns import check_same_length, to_flags, to_labels, to_numbers, to_times
from .life_table import count_fates
from .rules import build_target, competing_risks


class IntervalSurv:
    """Build the target ``y``: a structured array with fields ``left`` and ``right``.

    The event lies in (left, right], and ``left == right`` is an exact time. A ``right`` that is
    infinite or missing is right-censored. A ``left`` that is 0, -inf or missing is left-censored,
    back to ``entry`` if there is one. Columns are matched by position, not by index.
    """

    @staticmethod
    def from_arrays(
        left: Any,
        right: Any,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        component: Any = None,
        origin: Any = None,
        unit: str | None = None,
    ) -> Array:
        """Build ``y`` from the two ends of each interval.

        Parameters
        ----------
        left, right : array-like of shape (n_samples,)
            The last time without the event, and the first time with it.
        entry : array-like of shape (n_samples,), optional
            When observation began. Subjects with an earlier event never joined the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows. They make standard errors cluster-robust.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for. It multiplies ``sample_weight``.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        origin : date or array-like of dates, optional
            The date of time 0, for all rows or for each. Needed when the times are dates.
        unit : {"seconds", "minutes", "hours", "days", "weeks", "months", "years"}, optional
            Needed when the times are dates or durations. A year is 365.25 days, or 12 months.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.
        """
        columns = {"left": left, "right": right, "entry": entry}
        columns |= {"cluster": cluster, "count": count, "component": component}
        return build_target(columns, origin, unit)

    @staticmethod
    def from_dataframe(
        left: Any,
        right: Any,
        data: Any,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        component: Any = None,
        origin: Any = None,
        unit: str | None = None,
    ) -> Array:
        """Build ``y`` from the named columns of a pandas or polars frame.

        The parameters are those of :meth:`from_arrays`, as column names. ``origin`` is a column
        name or one date.
        """
        names = {"left": left, "right": right, "entry": entry}
        names |= {"cluster": cluster, "count": count, "component": component}
        columns = {field: _column(data, name) for field, name in names.items()}
        return build_target(columns, _origin(data, origin), unit)

    @staticmethod
    def from_current_status(
        time: Any,
        event: Any,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        component: Any = None,
        origin: Any = None,
        unit: str | None = None,
    ) -> Array:
        """Build ``y`` from one inspection per subject.

        ``event`` says whether the event had happened by ``time``: 1/0, True/False, yes/no or
        positive/negative. The other parameters are those of :meth:`from_arrays`.
        """
        time, event = to_times(time, "time", origin, unit), to_flags(event, "event")
        check_same_length({"time": time, "event": event})
        refuse_rows(~np.isfinite(time), "time is missing or infinite")
        refuse_rows(np.isnan(event), "event is missing")
        return IntervalSurv.from_arrays(
            np.where(event == 1, 0.0, time),
            np.where(event == 1, time, np.inf),
            entry=None if entry is None else to_times(entry, "entry", origin, unit),
            cluster=cluster,
            count=count,
            component=component,
        )

    @staticmethod
    def from_doubly_censored(
        origin_left: Any,
        origin_right: Any,
        left: Any,
        right: Any,
        *,
        cluster: Any = None,
        count: Any = None,
        origin: Any = None,
        unit: str | None = None,
    ) -> Array:
        """Build ``y`` for the time between two events that are both known only to a window.

        The first (say, infection) lies in (origin_left, origin_right] and the second (symptoms)
        in (left, right], all on one clock. The windows may overlap. A missing ``origin_left`` is
        the clock's 0, and a missing ``origin_right`` is ``right``. The other parameters are those
        of :meth:`from_arrays`; ``origin`` is the date of the clock's 0.
        """
        columns = {"origin_left": origin_left, "origin_right": origin_right}
        columns |= {"left": left, "right": right, "cluster": cluster, "count": count}
        return build_target(columns, origin, unit)

    @staticmethod
    def from_competing_risks(
        cause: Any,
        time: Any,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        origin: Any = None,
        unit: str | None = None,
    ) -> Array:
        """Build ``y`` from exact times and their ``cause``: 1, 2, ..., or 0 for right-censored.

        The other parameters are those of :meth:`from_arrays`.
        """
        columns = competing_risks(cause, to_times(time, "time", origin, unit))
        entry = None if entry is None else to_times(entry, "entry", origin, unit)
        return build_target({**columns, "entry": entry, "cluster": cluster, "count": count})

    @staticmethod
    def from_life_table(
        time: Any,
        alive: Any,
        data: Any = None,
        *,
        cluster: Any = None,
        removed: Any = None,
        origin: Any = None,
        unit: str | None = None,
        return_rows: bool = False,
    ) -> Array | tuple[Array, Array]:
        """Build ``y``, with a ``count`` field, from repeated counts of the living, in any order.

        For a table of deaths per interval, use :meth:`from_arrays` with ``count``.

        Parameters
        ----------
        time, alive : array-like, or column names of ``data``
            When each count was made, and how many were alive. A unit's first count gives its
            starters, so it is usually at time 0; a later one is an entry time. A missing
            ``alive`` is a missed count.
        data : pandas or polars frame, optional
        cluster : array-like or column name, optional
            The tank, litter or plot.
        removed : array-like or column name, optional
            How many of ``alive`` were taken out right after the count. Missing is 0.
        origin, unit
            As in :meth:`from_arrays`.
        return_rows : bool, default=False
            Return ``(y, rows)``, where ``data.iloc[rows]`` holds the features for ``y``.
        """
        if data is not None:
            time, alive, cluster, removed = (
                _column(data, name) for name in (time, alive, cluster, removed)
            )
            origin = _origin(data, origin)
        columns = {
            "time": to_times(time, "time", origin, unit),
            "alive": to_numbers(alive, "alive"),
        }
        zeros = np.zeros(len(columns["time"]))
        columns["removed"] = (
            zeros if removed is None else np.nan_to_num(to_numbers(removed, "removed"))
        )
        columns["cluster"] = zeros if cluster is None else to_labels(cluster, "cluster")
        check_same_length(columns)
        fates = count_fates(pd.DataFrame(columns))
        wanted = {"entry": fates["entry"].any(), "cluster": cluster is not None}
        names = ["left", "right", "entry", "cluster", "count"]
        y = build_target({name: fates[name] for name in names if wanted.get(name, True)})
        return (y, fates.index.to_numpy()) if return_rows else y

    @staticmethod
    def from_visits(
        subject: Any,
        time: Any,
        event: Any,
        data: Any = None,
        *,
        entry: Any = None,
        cluster: Any = None,
        origin: Any = None,
        unit: str | None = None,
        return_subjects: bool = False,
    ) -> Array | tuple[Array, Array]:
        """Build ``y`` from a long table with one row per visit, in any order.

        The result has one row per subject, **sorted by subject**, like the covariates from
        ``data.groupby(subject).first()``. Its interval runs from the last visit without the
        event to the first with it.

        Parameters
        ----------
        subject, time, event : array-like of shape (n_visits,), or column names of ``data``
            Who was seen, when, and whether the event had happened by then. A missing ``event``
            is a missed visit. A negative visit at or after a positive one is refused.
        data : pandas or polars frame, optional
        entry, cluster, origin, unit
            As in :meth:`from_arrays`; ``entry`` and ``cluster`` are constant within a subject.
        return_subjects : bool, default=False
            Return ``(y, subjects)``, with the subject of each row.
        """
        if data is not None:
            subject, time, event, entry, cluster = (
                _column(data, name) for name in (subject, time, event, entry, cluster)
            )
            origin = _origin(data, origin)
        labels = to_labels(subject, "subject")
        visits = {"time": to_times(time, "time", origin, unit), "event": to_flags(event, "event")}
        if entry is not None:
            visits["entry"] = to_times(entry, "entry", origin, unit)
        if cluster is not None:
            visits["cluster"] = to_labels(cluster, "cluster")
        check_same_length({"subject": labels, **visits})
        subjects = _summarise_visits(pd.DataFrame(visits), labels)
        y = build_target({name: subjects[name] for name in subjects})
        return (y, subjects.index.to_numpy()) if return_subjects else y


def _summarise_visits(visits: pd.DataFrame, subject: Array) -> pd.DataFrame:
    time, event = visits.pop("time"), visits.pop("event")
    refuse_rows(event.notna() & ~np.isfinite(time), "A visit has a result but no time")
    refuse_rows(time < 0, "time is negative", values=time)
    if "entry" in visits:
        refuse_rows((event == 1) & (time < visits["entry"]), "A positive visit is before entry")
    left = time.where(event == 0).groupby(subject).max()
    right = time.where(event == 1).groupby(subject).min()
    _refuse_subjects(left >= right, "A negative visit comes at or after a positive one")
    subjects = pd.DataFrame({"left": left.fillna(0.0), "right": right})
    for name in visits:
        grouped = visits[name].groupby(subject)
        _refuse_subjects(grouped.nunique() > 1, f"{name} changes between visits")
        subjects[name] = grouped.first()
    if "entry" in subjects:  # a negative visit before entry says less than the entry does
        subjects["left"] = subjects["left"].mask(subjects["left"] < subjects["entry"], 0.0)
    return subjects


def _refuse_subjects(bad: pd.Series, cause: str) -> None:
    if bad.any():
        raise ValueError(f"{cause} for subject {first_few(bad.index[bad].to_numpy())}.")


def _column(data: Any, name: Any) -> Any:
    if name is None:
        return None
    if not hasattr(data, "columns"):
        raise TypeError(f"data must be a pandas or polars frame; got {type(data).__name__}.")
    found = _matches(data, name)
    if len(found) != 1:
        count = "several columns" if found else "no column"
        raise ValueError(f"data has {count} {name!r}; it has {list(data.columns)}.")
    return data[found[0]]


def _matches(data: Any, name: Any) -> list[Any]:
    """The columns of that name or, failing that, of that name but for case and outer spaces."""
    loose = [
        each for each in data.columns if str(each).strip().lower() == str(name).strip().lower()
    ]
    return [each for each in loose if each == name] or loose


def _origin(data: Any, origin: Any) -> Any:
    return _column(data, origin) if isinstance(origin, str) and _matches(data, origin) else origin
