"""The public builders of ``y``."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import refuse_rows
from .columns import (
    as_columns,
    column_of,
    look_up,
    look_up_time,
    number_labels,
    to_labels,
    to_numbers,
)
from .episode_tables import episodes_of_visits, pack_episodes, pack_start_stop
from .events import event_or_censored, read_events
from .life_table import count_outcomes
from .reordered import mark_if_reordered
from .rules import build_target, competing_risks, read_field
from .tables import (
    KINDS,
    CauseOptions,
    Options,
    convert_times,
    pack,
    pack_events,
    pack_intervals,
    pack_kinds,
    read_arguments,
    read_options,
    read_status,
)
from .time_scale import Times, TimeScale
from .visits import (
    constant_within,
    features_at,
    first_visits,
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
    def from_arrays(left: Any, right: Any, **options: Unpack[CauseOptions]) -> Array:
        """Build ``y`` from the two ends of each interval.

        Parameters
        ----------
        left, right : array-like of shape (n_samples,)
            The last time without the event, and the first time with it. A partial date, such as
            "2020-03", widens the interval.
        **options : dict
            Those under Notes. Every builder takes them, but for :meth:`from_life_table`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.

        Notes
        -----
        The options are:

        entry : array-like of shape (n_samples,), optional
            When observation began. Subjects with an earlier event never joined the data.
        cutoff : array-like of shape (n_samples,), optional
            Right truncation: the row is in the data only because its event came by then. It is
            inf for other rows. With doubly censored times it is on the scale of the four ends.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows. They make standard errors cluster-robust.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for. It multiplies ``sample_weight``.
        weight : array-like of shape (n_samples,), optional
            A sampling weight, such as a survey's. Its scale changes nothing, and it makes
            standard errors robust.
        cause : array-like of shape (n_samples,), optional
            Which of several competing events it was, from 1. It is 0 or missing for a
            right-censored row, and -1 for an event of unknown cause.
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
        """
        return pack_intervals(*read_arguments(options, left=left, right=right))

    @staticmethod
    def from_dataframe(left: Any, right: Any, data: Any, **options: Unpack[CauseOptions]) -> Array:
        """Build ``y`` from the named columns of a pandas or polars frame.

        Parameters
        ----------
        left, right : column name
            The last time without the event, and the first time with it.
        data : pandas or polars frame
            One row per subject.
        **options : dict
            As in :meth:`from_arrays`. One that has a value for each row may name a column.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.
        """
        return pack_intervals(*read_arguments(options, data, left=left, right=right))

    @staticmethod
    def from_right_censored(
        time: Any, event: Any = None, *, censored: Any = None, **options: Unpack[Options]
    ) -> Array:
        """Build ``y`` from the time of each subject's event, or of its last news.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
            When the event came, or else when follow-up ended.
        event : array-like of shape (n_samples,), optional
            Whether the event came at ``time``: 1/0, True/False, yes/no or dead/alive.
        censored : array-like of shape (n_samples,), optional
            In place of ``event``, coded as CDISC's CNSR: 0 is an event, and any number above 0 is
            a censored time.
        **options : dict
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.

        Examples
        --------
        >>> IntervalSurv.from_right_censored([2, 5], [True, False]).tolist()
        [(2.0, 2.0), (5.0, inf)]
        >>> IntervalSurv.from_right_censored([2, 5], censored=[0, 2]).tolist()
        [(2.0, 2.0), (5.0, inf)]
        """
        outcome = event_or_censored(event, censored)
        return pack_events(*read_arguments(options, time=time, **outcome), "exact")

    @staticmethod
    def from_status(
        time: Any,
        status: Any,
        time2: Any = None,
        *,
        codes: Any = None,
        **options: Unpack[CauseOptions],
    ) -> Array:
        """Build ``y`` from a time and a column that says how it is censored.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
            The time that ``status`` describes.
        status : array-like of shape (n_samples,)
            The event came at ``time`` ("exact"), after it ("right"), by then ("left"), or in
            (time, time2] ("interval").
        time2 : array-like of shape (n_samples,), optional
            The right end. It is read only for intervals.
        codes : {"survival", "brms"} or dict, optional
            What other values of ``status`` mean. R's survival has 0 right, 1 exact, 2 left and 3
            interval; brms has -1 left, 0 exact, 1 right and 2 interval. A dict gives the word for
            each code.
        **options : dict
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.

        Examples
        --------
        >>> IntervalSurv.from_status([2, 1], [2, 3], [None, 4], codes="survival").tolist()
        [(0.0, 2.0), (1.0, 4.0)]
        """
        scale, columns = read_arguments(options, time=time, status=status, time2=time2)
        kind = read_status(columns.pop("status"), codes)
        time, time2 = (scale.times(columns.pop(name), name) for name in ("time", "time2"))
        unclosed = (kind == KINDS.index("interval")) & np.isnan(time2.latest)
        refuse_rows(unclosed, "An interval has no time2", "Give its right end.")
        return pack_kinds(scale, time, kind, columns, time2)

    @staticmethod
    def from_current_status(time: Any, event: Any, **options: Unpack[CauseOptions]) -> Array:
        """Build ``y`` from one inspection per subject.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
            When the subject was inspected.
        event : array-like of shape (n_samples,)
            Whether the event had happened by ``time``: 1/0, True/False, yes/no or
            positive/negative.
        **options : dict
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.
        """
        return pack_events(*read_arguments(options, time=time, event=event), "left")

    @staticmethod
    def from_doubly_censored(
        origin_left: Any, origin_right: Any, left: Any, right: Any, **options: Unpack[Options]
    ) -> Array:
        """Build ``y`` for the time between two events that are both known only to a window.

        Parameters
        ----------
        origin_left, origin_right : array-like of shape (n_samples,)
            The window of the first event (say, infection). A missing ``origin_left`` is time
            0, and a missing ``origin_right`` is ``right``.
        left, right : array-like of shape (n_samples,)
            That of the second (symptoms), on the same time scale. The windows may overlap.
        **options : dict
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With the four ends, and the optional fields that were given.
        """
        window, ends = {"origin_left": origin_left, "origin_right": origin_right}, {}
        scale, columns = read_arguments(options, **window, left=left, right=right)
        for start, end in ("origin_left", "origin_right"), ("left", "right"):
            ends[start] = scale.times(columns.pop(start), start).earliest
            ends[end] = scale.times(columns.pop(end), end).latest
        scale.refuse_codes(**ends)
        return build_target(ends | convert_times(scale, columns))

    @staticmethod
    def from_competing_risks(cause: Any, time: Any, **options: Unpack[Options]) -> Array:
        """Build ``y`` from exact times and their causes.

        Parameters
        ----------
        cause : array-like of shape (n_samples,)
            The cause of the event from 1, 0 for right-censored, or -1 for unknown.
        time : array-like of shape (n_samples,)
            When the event came, or else when follow-up ended.
        **options : dict
            As in :meth:`from_arrays`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right``, ``cause`` and the optional fields that were given.
        """
        scale, columns = read_arguments(options, cause=cause, time=time)
        fields = competing_risks(columns.pop("cause"), scale.instants(columns.pop("time"), "time"))
        left, right = fields.pop("left"), fields.pop("right")
        return pack(scale, Times(left, left), right, fields | columns)

    @staticmethod
    def from_illness_death(
        left: Any, right: Any, time: Any, dead: Any, data: Any = None, **options: Unpack[Options]
    ) -> Array:
        """Build ``y`` for an illness that is seen at visits, in subjects who may die between them.

        Parameters
        ----------
        left, right : array-like of shape (n_samples,), or column names of ``data``
            The last visit without the illness, and the first with it. ``right`` is infinite or
            missing if it was never seen.
        time, dead : array-like of shape (n_samples,), or column names of ``data``
            The time of death or else of the last news, and whether it was death.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        **options : dict
            As in :meth:`from_dataframe`.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right``, ``time``, ``dead`` and the optional fields that were given.

        Examples
        --------
        >>> IntervalSurv.from_illness_death([70, 72], [74, None], [80, 73], [False, True]).tolist()
        [(70.0, 74.0, 80.0, False), (72.0, inf, 73.0, True)]
        """
        given = {"left": left, "right": right, "time": time, "dead": dead}
        scale, columns = read_arguments(options, data, **given)
        columns["time"] = scale.instants(columns["time"], "time")
        scale.refuse_codes(time=columns["time"])
        return pack_intervals(scale, columns | {"dead": read_events(columns["dead"], "dead")})

    @staticmethod
    def from_episodes(
        subject: Any,
        start: Any,
        left: Any,
        right: Any,
        data: Any = None,
        **options: Unpack[Options],
    ) -> Array:
        """Build ``y`` for features that change over time, with a row for each row of ``X``.

        Parameters
        ----------
        subject, start : array-like of shape (n_episodes,), or column names of ``data``
            The row of ``X`` holds from ``start`` to the subject's next start, and the last for
            ever. The first start is the entry. The rows may come in any order.
        left, right : array-like of shape (n_episodes,), or column names of ``data``
            The subject's interval, the same in each of its rows. Features may change inside it.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        **options : dict
            As in :meth:`from_dataframe`, but for ``cutoff``. Each is constant within a subject.

        Returns
        -------
        y : structured ndarray of shape (n_episodes,)
            With ``subject``, ``start``, ``stop``, ``left``, ``right``, the optional fields, and the
            subject's number of rows, ``n_episodes``, by which a missing row shows.

        Examples
        --------
        >>> IntervalSurv.from_episodes("Ann", [0, 2], 1, 3)[["start", "stop"]].tolist()
        [(0.0, 2.0), (2.0, inf)]
        """
        given = {"left": left, "right": right, "subject": subject, "start": start}
        return pack_episodes(*read_arguments(options, data, **given))

    @staticmethod
    def from_start_stop(
        subject: Any,
        start: Any,
        stop: Any,
        event: Any = None,
        data: Any = None,
        *,
        censored: Any = None,
        **options: Unpack[Options],
    ) -> Array:
        """Build ``y`` from a counting-process table of exact times, as R's survival takes it.

        Parameters
        ----------
        subject, start, stop : array-like of shape (n_episodes,), or column names of ``data``
            The row of ``X`` holds in (start, stop]. In a gap the subject is not at risk. A row
            without the event that stops when it starts says nothing, and changes nothing.
        event : array-like of shape (n_episodes,), or a column name of ``data``, optional
            Whether the event came at ``stop``. A subject has at most one.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        censored : array-like of shape (n_episodes,), or a column name of ``data``, optional
            In place of ``event``, coded as CDISC's CNSR: 0 is an event, and any number above 0 is
            none.
        **options : dict
            As in :meth:`from_episodes`.

        Returns
        -------
        y : structured ndarray of shape (n_episodes,)
            As from :meth:`from_episodes`.
        """
        given = {"subject": subject, "start": start, "stop": stop} | event_or_censored(
            event, censored
        )
        return pack_start_stop(*read_arguments(options, data, **given))

    @staticmethod
    def from_life_table(
        time: Any,
        alive: Any,
        data: Any = None,
        *,
        cluster: Any = None,
        removed: Any = None,
        weight: Any = None,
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
            The table in which column names are looked up.
        cluster : array-like or column name, optional
            The tank, litter or plot.
        removed : array-like or column name, optional
            How many of ``alive`` were taken out right after the count. Missing is 0.
        weight : array-like or column name, optional
            The sampling weight of a unit's subjects, the same at each of its counts.
        origin, unit : scalar or array-like, optional
            As in :meth:`from_arrays`.
        return_rows : bool, default=False
            Return ``rows`` too.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            A row for the deaths in each interval, and one for those censored at each count.
        rows : ndarray of shape (n_samples,)
            Only with ``return_rows``. ``data.iloc[rows]`` holds the features for ``y``.
        """
        names = {"time": time, "alive": alive, "removed": removed, "cluster": cluster}
        given = look_up(data, names | {"weight": weight})
        if time is None or alive is None:
            raise ValueError("A life table needs both time and alive; got None.")
        columns = as_columns({name: 0 if v is None else v for name, v in given.items()})
        counts = {
            "time": TimeScale(look_up_time(data, origin), unit).instants(columns["time"], "time"),
            "alive": to_numbers(columns["alive"], "alive"),
            "removed": np.nan_to_num(to_numbers(columns["removed"], "removed")),
            "cluster": to_labels(columns["cluster"], "cluster"),
            "weight": read_field("weight", columns["weight"]),
        }
        outcomes = count_outcomes(pd.DataFrame(counts))
        wanted = {"entry": outcomes["entry"].any(), "cluster": cluster is not None}
        wanted["weight"] = weight is not None
        fields = ["left", "right", "entry", "cluster", "count", "weight"]
        y = build_target({name: outcomes[name] for name in fields if wanted.get(name, True)})
        return (y, outcomes.index.to_numpy()) if return_rows else y

    @staticmethod
    def from_visits(
        subject: Any,
        time: Any,
        event: Any,
        data: Any = None,
        *,
        features: Any = None,
        time_varying: bool = False,
        unknown: Any = None,
        reversal: str = "error",
        return_subjects: bool = False,
        **options: Unpack[CauseOptions],
    ) -> Any:
        """Build ``y``, and with ``features`` also ``X``, from a table with one row per visit.

        The result has one row per subject, in the order of ``data.groupby(subject)``. Its
        interval runs from the last visit without the event to the first with it.

        The visits may come in any order. If the subjects do not first appear in sorted order,
        estimators refuse an ``X`` of your own unless its index or its column of subjects shows
        that it lines up. Passing ``features`` or ``return_subjects`` turns that check off.

        Parameters
        ----------
        subject, time, event : array-like of shape (n_visits,), or column names of ``data``
            Who was seen, when, and whether the event had happened by then. A missing ``event``
            is a missed visit.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        features : list of column names or, without ``data``, a table of visits, optional
            Each subject gets the values of its first visit, since later ones leak the outcome.
        time_varying : bool, default=False
            Give a row to each visit before the outcome, as in :meth:`from_episodes`: its features
            hold until the next. The first visit is then the entry, so a subject who is positive
            there is left out, with a warning.
        unknown : value or list of values, optional
            Results that say nothing, such as "indeterminate" or 9. They are missed visits.
        reversal : {"error", "first_positive", "last_negative"}, default="error"
            What to do with a negative visit at or after a positive one: refuse it, leave such
            negatives out, or leave such positives out.
        return_subjects : bool, default=False
            Return ``subjects`` too.
        **options : dict
            As in :meth:`from_dataframe`. ``entry`` and the like are constant within a subject.

        Returns
        -------
        X : frame or ndarray of shape (n_subjects or n_episodes, n_features)
            The features. Only with ``features``.
        y : structured ndarray of shape (n_subjects or n_episodes,)
            Each subject's interval.
        subjects : ndarray of shape (n_subjects or n_episodes,)
            The label of each row's subject. Only with ``return_subjects``.
        """
        scale, columns = read_arguments(options, data, subject=subject, time=time, event=event)
        subject_column = getattr(columns["subject"], "name", None)
        number, subjects = number_labels(columns.pop("subject"), "subject")
        times = scale.times(columns.pop("time"), "time")
        scale.refuse_codes(time=times.latest)
        results = read_results(columns.pop("event"), unknown)
        visits = pd.DataFrame({"subject": number, "event": results} | times._asdict())
        others = {
            name: constant_within(read_field(name, column, scale), name, number, subjects)
            for name, column in columns.items()
        }
        y = summarise_visits(visits.reset_index(names="row"), subjects, reversal, others)
        if time_varying and features is None:
            raise ValueError("time_varying=True needs features, so that X and y line up.")
        if features is not None:
            rows = first_visits(number, times.earliest)
            if time_varying:
                rows, y = episodes_of_visits(y, number, subjects, times.earliest)
            X = features_at(features, data, rows, subjects[number])
            return (X, y, subjects[number[rows]]) if return_subjects else (X, y)
        if return_subjects:
            return y, subjects
        return mark_if_reordered(y, number, subjects, subject_column)

    @staticmethod
    def from_wide_visits(
        times: Any,
        results: Any,
        data: Any = None,
        *,
        unknown: Any = None,
        reversal: str = "error",
        **options: Unpack[CauseOptions],
    ) -> Array:
        """Build ``y`` from a table with a row per subject and a column per visit.

        Parameters
        ----------
        times : table of shape (n_samples, n_visits), or list of n_visits times or column names
            When each visit was: for each subject, or on one schedule for all.
        results : table of shape (n_samples, n_visits), or list of column names
            Whether the event had happened by then. A missing result is a missed visit.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        unknown : value or list of values, optional
            As in :meth:`from_visits`.
        reversal : {"error", "first_positive", "last_negative"}, default="error"
            As in :meth:`from_visits`. Errors name a subject by its row.
        **options : dict
            As in :meth:`from_dataframe`.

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
        (scale, optional), parts = read_options(options, data), []
        for visit, (time, result) in enumerate(zip(times, results, strict=True)):
            time_name, result_name = f"time of visit {visit}", f"result of visit {visit}"
            time, result = as_columns({time_name: time, result_name: result}).values()
            part = scale.times(time, time_name)._asdict()
            parts.append(pd.DataFrame(part | {"event": read_results(result, unknown, result_name)}))
        scale.refuse_codes(**{f"time of visit {v}": part["latest"] for v, part in enumerate(parts)})
        others = as_columns({"results": np.arange(len(parts[0]))} | optional)
        others = convert_times(scale, others)
        rows = others.pop("results")
        visits = pd.concat(parts).reset_index(names="row")
        return summarise_visits(visits.assign(subject=visits["row"]), rows, reversal, others)
