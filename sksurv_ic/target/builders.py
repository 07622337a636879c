"""The public builders of ``y``."""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import refuse_rows
from .clock import Clock, Times
from .columns import (
    as_columns,
    as_list,
    column_of,
    to_labels,
    to_numbers,
)
from .life_table import count_fates
from .reordered import mark_if_reordered
from .rules import build_target, competing_risks
from .tables import (
    KINDS,
    look_up,
    look_up_time,
    pack,
    pack_kinds,
    read_events,
    read_status,
    refuse_flag_as_left,
    stated_rounding,
)
from .visits import (
    constant_within,
    first_visits,
    number_subjects,
    read_results,
    summarise_visits,
    visit_columns,
)


class IntervalSurv:
    """Build the target ``y``: a structured array with fields ``left`` and ``right``.

    The event lies in (left, right], and ``left == right`` is an exact time. A ``right`` that is
    infinite or missing is right-censored. A ``left`` that is 0, -inf or missing is left-censored,
    back to ``entry`` if there is one. Columns are matched by position, not by index, and a scalar
    stands for a constant column.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv
    >>> IntervalSurv.from_arrays([0, 2, 3], [1, 2, None]).tolist()
    [(0.0, 1.0), (2.0, 2.0), (3.0, inf)]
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
        resolution: Any = "auto",
        rounding: str | None = None,
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from the two ends of each interval.

        Parameters
        ----------
        left, right : array-like of shape (n_samples,)
            The last time without the event, and the first time with it. A partial date, such as
            "2020-03", widens the interval.
        entry : array-like of shape (n_samples,), optional
            When observation began. Subjects with an earlier event never joined the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows. They make standard errors cluster-robust.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for. It multiplies ``sample_weight``.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float or array-like of shape (n_samples,), default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact. With "auto"
            the fit finds it from their ties.
        rounding : {"up", "nearest", "down"}, optional
            Which way they were rounded; completed years are "down". By default "up", unless an
            event at time 0 or at its entry rules that out, and then "down".
        origin : date or array-like of dates, optional
            The date of time 0, for all rows or for each. Needed when the times are dates.
        unit : {"seconds", "minutes", "hours", "days", "weeks", "months", "years"}, optional
            Needed when the times are dates or durations. A year is 365.25 days, or 12 months.
        never : "auto", None, a code or a list of codes, default="auto"
            What stands for an event that never came, such as 9999. "auto" takes dates in the
            year 9999 that way, and refuses all-nines numbers far past all other times. With None
            every time is real.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.
        """
        optional = {"entry": entry, "cluster": cluster, "count": count, "component": component}
        optional |= stated_rounding(resolution, rounding)
        columns = as_columns({"left": left, "right": right}, optional)
        clock = Clock(origin, unit, never)
        left, right = (clock.times(columns.pop(end), end) for end in ("left", "right"))
        refuse_flag_as_left(left.earliest, right.latest)
        return pack(clock, left, right, columns)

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
        resolution: Any = "auto",
        rounding: str | None = None,
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from the named columns of a pandas or polars frame.

        Parameters
        ----------
        left, right : column names
        data : pandas or polars frame
        entry, cluster, count, component, resolution, origin : column name or constant, optional
            As in :meth:`from_arrays`.
        rounding, unit, never
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
        """
        names = {"left": left, "right": right, "entry": entry, "cluster": cluster, "count": count}
        names |= {
            "component": component,
            "resolution": stated_rounding(resolution, None)["resolution"],
        }
        return IntervalSurv.from_arrays(
            **look_up(data, names),
            rounding=rounding,
            origin=look_up_time(data, origin),
            unit=unit,
            never=never,
        )

    @staticmethod
    def from_right_censored(
        time: Any,
        event: Any,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        component: Any = None,
        resolution: Any = "auto",
        rounding: str | None = None,
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from the time of each subject's event, or of its last news.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
        event : array-like of shape (n_samples,)
            Whether the event came at ``time``: 1/0, True/False, yes/no or dead/alive.
        entry, cluster, count, component, resolution, rounding, origin, unit, never
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)

        Examples
        --------
        >>> IntervalSurv.from_right_censored([2, 5], [True, False]).tolist()
        [(2.0, 2.0), (5.0, inf)]
        """
        optional = {"entry": entry, "cluster": cluster, "count": count, "component": component}
        optional |= stated_rounding(resolution, rounding)
        columns = as_columns({"time": time, "event": event}, optional)
        clock = Clock(origin, unit, never)
        time, event = clock.times(columns.pop("time"), "time"), read_events(columns.pop("event"))
        kind = np.where(event, KINDS.index("exact"), KINDS.index("right"))
        return pack_kinds(clock, time, kind, columns)

    @staticmethod
    def from_status(
        time: Any,
        status: Any,
        time2: Any = None,
        *,
        codes: Any = None,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        component: Any = None,
        resolution: Any = "auto",
        rounding: str | None = None,
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from a time and a column that says how it is censored.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
        status : array-like of shape (n_samples,)
            The event came at ``time`` ("exact"), after it ("right"), by then ("left"), or in
            (time, time2] ("interval").
        time2 : array-like of shape (n_samples,), optional
            It is read only for intervals.
        codes : {"survival", "brms"} or dict, optional
            What other values of ``status`` mean. R's survival has 0 right, 1 exact, 2 left and 3
            interval; brms has -1 left, 0 exact, 1 right and 2 interval. A dict gives the word for
            each code.
        entry, cluster, count, component, resolution, rounding, origin, unit, never
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)

        Examples
        --------
        >>> IntervalSurv.from_status([2, 1], [2, 3], [None, 4], codes="survival").tolist()
        [(0.0, 2.0), (1.0, 4.0)]
        """
        optional = {"entry": entry, "cluster": cluster, "count": count, "component": component}
        optional |= stated_rounding(resolution, rounding)
        columns = as_columns({"time": time, "status": status, "time2": time2}, optional)
        clock, kind = Clock(origin, unit, never), read_status(columns.pop("status"), codes)
        time, time2 = (clock.times(columns.pop(name), name) for name in ("time", "time2"))
        unclosed = (kind == KINDS.index("interval")) & np.isnan(time2.latest)
        refuse_rows(unclosed, "An interval has no time2", "Give its right end.")
        return pack_kinds(clock, time, kind, columns, time2)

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
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from one inspection per subject.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
        event : array-like of shape (n_samples,)
            Whether the event had happened by ``time``: 1/0, True/False, yes/no or
            positive/negative.
        entry, cluster, count, component, origin, unit, never
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
        """
        optional = {"entry": entry, "cluster": cluster, "count": count, "component": component}
        columns = as_columns({"time": time, "event": event}, optional)
        clock = Clock(origin, unit, never)
        time, event = clock.times(columns.pop("time"), "time"), read_events(columns.pop("event"))
        kind = np.where(event, KINDS.index("left"), KINDS.index("right"))
        return pack_kinds(clock, time, kind, columns)

    @staticmethod
    def from_doubly_censored(
        origin_left: Any,
        origin_right: Any,
        left: Any,
        right: Any,
        *,
        cluster: Any = None,
        count: Any = None,
        resolution: Any = "auto",
        rounding: str | None = None,
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` for the time between two events that are both known only to a window.

        Parameters
        ----------
        origin_left, origin_right : array-like of shape (n_samples,)
            The window of the first event (say, infection). A missing ``origin_left`` is the
            clock's 0, and a missing ``origin_right`` is ``right``.
        left, right : array-like of shape (n_samples,)
            That of the second (symptoms), on the same clock. The windows may overlap.
        cluster, count, resolution, rounding, origin, unit, never
            As in :meth:`from_arrays`; ``origin`` is the date of the clock's 0.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
        """
        ends = {
            "origin_left": origin_left,
            "origin_right": origin_right,
            "left": left,
            "right": right,
        }
        optional = {"cluster": cluster, "count": count} | stated_rounding(resolution, rounding)
        columns, clock = as_columns(ends, optional), Clock(origin, unit, never)
        times = {
            name: getattr(clock.times(columns[name], name), side)
            for name, side in zip(ends, Times._fields * 2, strict=True)
        }
        clock.refuse_codes(**times)
        return build_target(columns | times)

    @staticmethod
    def from_competing_risks(
        cause: Any,
        time: Any,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        resolution: Any = "auto",
        rounding: str | None = None,
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from exact times and their causes.

        Parameters
        ----------
        cause : array-like of shape (n_samples,)
            1, 2, ..., or 0 for right-censored.
        time : array-like of shape (n_samples,)
        entry, cluster, count, resolution, rounding, origin, unit, never
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
        """
        optional = {"entry": entry, "cluster": cluster, "count": count}
        optional |= stated_rounding(resolution, rounding)
        columns = as_columns({"cause": cause, "time": time}, optional)
        clock = Clock(origin, unit, never)
        fields = competing_risks(columns.pop("cause"), clock.instants(columns.pop("time"), "time"))
        left, right = (Times(*[fields.pop(end)] * 2) for end in ("left", "right"))
        return pack(clock, left, right, fields | columns)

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
            Return ``rows`` too.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
        rows : ndarray of shape (n_samples,)
            Only with ``return_rows``. ``data.iloc[rows]`` holds the features for ``y``.
        """
        names = {"time": time, "alive": alive, "removed": removed, "cluster": cluster}
        given = look_up(data, names)
        if time is None or alive is None:
            raise ValueError("A life table needs both time and alive; got None.")
        columns = as_columns({name: 0 if v is None else v for name, v in given.items()}, {})
        counts = {
            "time": Clock(look_up_time(data, origin), unit).instants(columns["time"], "time"),
            "alive": to_numbers(columns["alive"], "alive"),
            "removed": np.nan_to_num(to_numbers(columns["removed"], "removed")),
            "cluster": to_labels(columns["cluster"], "cluster"),
        }
        fates = count_fates(pd.DataFrame(counts))
        wanted = {"entry": fates["entry"].any(), "cluster": cluster is not None}
        fields = ["left", "right", "entry", "cluster", "count"]
        y = build_target({name: fates[name] for name in fields if wanted.get(name, True)})
        return (y, fates.index.to_numpy()) if return_rows else y

    @staticmethod
    def from_visits(
        subject: Any,
        time: Any,
        event: Any,
        data: Any = None,
        *,
        features: Any = None,
        entry: Any = None,
        cluster: Any = None,
        unknown: Any = None,
        reversal: str = "error",
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
        return_subjects: bool = False,
    ) -> Any:
        """Build ``y``, and with ``features`` also ``X``, from a table with one row per visit.

        The result has one row per subject, in the order of ``data.groupby(subject)``. Its
        interval runs from the last visit without the event to the first with it.

        The visits may come in any order. If the subjects do not first appear in sorted order,
        estimators refuse an ``X`` of your own unless its index or its values show that it lines
        up. Passing ``features`` or ``return_subjects`` turns that check off.

        Parameters
        ----------
        subject, time, event : array-like of shape (n_visits,), or column names of ``data``
            Who was seen, when, and whether the event had happened by then. A missing ``event``
            is a missed visit.
        data : pandas or polars frame, optional
        features : list of column names or, without ``data``, a table of visits, optional
            Each subject gets the values of its first visit, since later ones leak the outcome.
        entry, cluster : array-like or column name, optional
            As in :meth:`from_arrays`, and constant within a subject.
        unknown : value or list of values, optional
            Results that say nothing, such as "indeterminate" or 9. They are missed visits.
        reversal : {"error", "first_positive", "last_negative"}, default="error"
            What to do with a negative visit at or after a positive one: refuse it, leave such
            negatives out, or leave such positives out.
        origin, unit, never
            As in :meth:`from_arrays`.
        return_subjects : bool, default=False
            Return ``subjects`` too.

        Returns
        -------
        X : frame or ndarray of shape (n_subjects, n_features)
            Only with ``features``.
        y : structured ndarray of shape (n_subjects,)
        subjects : ndarray of shape (n_subjects,)
            Only with ``return_subjects``.
        """
        given = look_up(data, {"subject": subject, "time": time, "event": event})
        columns = as_columns(given, look_up(data, {"entry": entry, "cluster": cluster}))
        clock = Clock(look_up_time(data, origin), unit, never)
        number, subjects = number_subjects(columns.pop("subject"))
        times = clock.times(columns.pop("time"), "time")
        clock.refuse_codes(time=times.latest)
        results = read_results(columns.pop("event"), unknown)
        visits = pd.DataFrame({"subject": number, "event": results} | times._asdict())
        read = {"entry": clock.instants, "cluster": to_labels}
        others = {
            name: constant_within(read[name](column, name), name, number, subjects)
            for name, column in columns.items()
        }
        y = summarise_visits(visits.reset_index(names="row"), subjects, reversal, others)
        if features is not None:
            if data is not None:
                features = data[[column_of(data, name).name for name in as_list(features)]]
            table = features if hasattr(features, "shape") else np.array(features)
            X = first_visits(table, number, subjects, times.earliest)
            return (X, y, subjects) if return_subjects else (X, y)
        return (y, subjects) if return_subjects else mark_if_reordered(y, number, subjects, data)

    @staticmethod
    def from_wide_visits(
        times: Any,
        results: Any,
        data: Any = None,
        *,
        entry: Any = None,
        cluster: Any = None,
        count: Any = None,
        unknown: Any = None,
        reversal: str = "error",
        origin: Any = None,
        unit: str | None = None,
        never: Any = "auto",
    ) -> Array:
        """Build ``y`` from a table with a row per subject and a column per visit.

        Parameters
        ----------
        times : table of shape (n_samples, n_visits), or list of n_visits times or column names
            When each visit was: for each subject, or on one schedule for all.
        results : table of shape (n_samples, n_visits), or list of column names
            Whether the event had happened by then. A missing result is a missed visit.
        data : pandas or polars frame, optional
        entry, cluster, count : array-like or column name, optional
            As in :meth:`from_arrays`.
        unknown, reversal
            As in :meth:`from_visits`. Errors name a subject by its row.
        origin, unit, never
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            In the order of the rows.

        Examples
        --------
        >>> IntervalSurv.from_wide_visits([1, 2, 3], [[0, None, 1], [0, 0, None]]).tolist()
        [(1.0, 3.0), (2.0, inf)]
        """
        if data is None:
            results = visit_columns(results, "results")
            times = list(times) if np.ndim(times) == 1 else visit_columns(times, "times")
        else:
            results = [column_of(data, name) for name in results]
            # A schedule's times may well name the columns of results, too.
            times = [look_up_time(data, each) for each in times]
        if len(times) != len(results) or not results:
            raise ValueError(f"times has {len(times)} visits, and results has {len(results)}.")
        clock, parts = Clock(look_up_time(data, origin), unit, never), []
        for visit, pair in enumerate(zip(times, results, strict=True)):
            names = f"time of visit {visit}", f"result of visit {visit}"
            time, result = as_columns(dict(zip(names, pair, strict=True)), {}).values()
            part = clock.times(time, names[0])._asdict()
            parts.append(pd.DataFrame(part | {"event": read_results(result, unknown, names[1])}))
        clock.refuse_codes(**{f"time of visit {v}": part["latest"] for v, part in enumerate(parts)})
        optional = look_up(data, {"entry": entry, "cluster": cluster, "count": count})
        others = as_columns({"results": np.arange(len(parts[0]))}, optional)
        rows = others.pop("results")
        if "entry" in others:
            others["entry"] = clock.instants(others["entry"], "entry")
        visits = pd.concat(parts).reset_index(names="row")
        return summarise_visits(visits.assign(subject=visits["row"]), rows, reversal, others)
