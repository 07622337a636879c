"""The class `IntervalSurv`, whose methods build ``y`` from the layouts in which people keep data.

This module holds the public signatures and their documentation. Each method hands its arguments
to a function in the module for its layout of table, which does the work.
"""

from collections.abc import Mapping

from .._typing import Array, Columns, Features, Table
from .columns import ColumnLike
from .episode_tables import target_from_episodes, target_from_start_stop
from .intervals import (
    target_from_competing_risks,
    target_from_current_status,
    target_from_doubly_censored,
    target_from_illness_death,
    target_from_intervals,
    target_from_right_censored,
    target_from_status,
)
from .life_table import target_from_life_table
from .options import BuilderOptions
from .visits import WideColumns, target_from_visits, target_from_wide_visits


class IntervalSurv:
    """Build the target ``y``: a structured array with fields ``left`` and ``right``.

    The event lies in (left, right], and ``left == right`` is an exact time. A ``right`` that is
    infinite or missing is right-censored. A ``left`` that is 0, -inf or missing is left-censored,
    back to ``entry`` if there is one. Columns are matched by position, not by index, and a scalar
    stands for a constant column.

    The builders share the keywords from ``entry`` to ``never``, which :meth:`from_arrays` describes
    in full. :meth:`from_life_table` takes only some of them.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv
    >>> IntervalSurv.from_arrays([0, 2, 3], [1, 2, None]).tolist()
    [(0.0, 1.0), (2.0, 2.0), (3.0, inf)]
    """

    @staticmethod
    def from_arrays(
        left: ColumnLike,
        right: ColumnLike,
        *,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from the two ends of each interval.

        Parameters
        ----------
        left, right : array-like of shape (n_samples,)
            The last time without the event, and the first time with it. A partial date, such as
            "2020-03", widens the interval.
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
            Which of several competing events it was: a name such as "relapse", or a number from 1.
            A right-censored row has a blank, 0, or any name that no event has. An event of unknown
            cause has "unknown" or -1. The causes are sorted, unless they are a category.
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
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_intervals(left, right, data=None, options=options)

    @staticmethod
    def from_dataframe(
        left: ColumnLike,
        right: ColumnLike,
        data: Table,
        *,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from the named columns of a pandas or polars frame.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

        Parameters
        ----------
        left, right : column name
            The last time without the event, and the first time with it.
        data : pandas or polars frame
            One row per subject.
        entry : array-like of shape (n_samples,) or column name, optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,) or column name, optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,) or column name, optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,) or column name, optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,) or column name, optional
            A sampling weight.
        cause : array-like of shape (n_samples,) or column name, optional
            Which competing event it was: a name, or a number from 1.
        component : array-like of shape (n_samples,) or column name, optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float, array-like or column name, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_intervals(left, right, data=data, options=options)

    @staticmethod
    def from_right_censored(
        time: ColumnLike,
        event: ColumnLike = None,
        *,
        censored: ColumnLike = None,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from the time of each subject's event, or of its last news.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
            When the event came, or else when follow-up ended.
        event : array-like of shape (n_samples,), optional
            Whether the event came at ``time``: 1/0, True/False, yes/no or dead/alive.
        censored : array-like of shape (n_samples,), optional
            In place of ``event``, coded as CDISC's CNSR: 0 is an event, and any number above 0 is
            a censored time.
        entry : array-like of shape (n_samples,), optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,), optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,), optional
            A sampling weight.
        cause : array-like of shape (n_samples,), optional
            Which competing event it was: a name, or a number from 1.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float or array-like, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date or array-like of dates, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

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
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_right_censored(time, event=event, censored=censored, options=options)

    @staticmethod
    def from_status[Code](
        time: ColumnLike,
        status: ColumnLike,
        time2: ColumnLike = None,
        *,
        codes: str | Mapping[Code, str] | None = None,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from a time and a column that says how it is censored.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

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
        entry : array-like of shape (n_samples,), optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,), optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,), optional
            A sampling weight.
        cause : array-like of shape (n_samples,), optional
            Which competing event it was: a name, or a number from 1.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float or array-like, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date or array-like of dates, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.

        Examples
        --------
        >>> IntervalSurv.from_status([2, 1], [2, 3], [None, 4], codes="survival").tolist()
        [(0.0, 2.0), (1.0, 4.0)]
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_status(time, status, time2=time2, codes=codes, options=options)

    @staticmethod
    def from_current_status(
        time: ColumnLike,
        event: ColumnLike,
        *,
        sensitivity: ColumnLike = 1.0,
        specificity: ColumnLike = 1.0,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from one inspection per subject.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

        Parameters
        ----------
        time : array-like of shape (n_samples,)
            When the subject was inspected.
        event : array-like of shape (n_samples,)
            Whether the event had happened by ``time``: 1/0, True/False, yes/no or
            positive/negative.
        sensitivity : float or array-like of shape (n_samples,), default=1.0
            The known chance that the test is positive once the event has happened. If it or
            ``specificity`` is below 1, ``y`` keeps every result, and the fit allows for the errors.
        specificity : float or array-like of shape (n_samples,), default=1.0
            The known chance that the test is negative before the event.
        entry : array-like of shape (n_samples,), optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,), optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,), optional
            A sampling weight.
        cause : array-like of shape (n_samples,), optional
            Which competing event it was: a name, or a number from 1.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float or array-like, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date or array-like of dates, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right`` and the optional fields that were given.
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
            sensitivity=sensitivity,
            specificity=specificity,
        )
        return target_from_current_status(time, event, options=options)

    @staticmethod
    def from_doubly_censored(
        origin_left: ColumnLike,
        origin_right: ColumnLike,
        left: ColumnLike,
        right: ColumnLike,
        *,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` for the time between two events that are both known only to a window.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

        Parameters
        ----------
        origin_left, origin_right : array-like of shape (n_samples,)
            The window of the first event (say, infection). A missing ``origin_left`` is time
            0, and a missing ``origin_right`` is ``right``.
        left, right : array-like of shape (n_samples,)
            That of the second (symptoms), on the same time scale. The windows may overlap.
        entry : None
            Not supported: doubly censored times cannot have a late entry.
        cutoff : array-like of shape (n_samples,), optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,), optional
            A sampling weight.
        cause : array-like of shape (n_samples,), optional
            Which competing event it was: a name, or a number from 1.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float or array-like, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date or array-like of dates, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With the four ends, and the optional fields that were given.
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_doubly_censored(
            origin_left=origin_left,
            origin_right=origin_right,
            left=left,
            right=right,
            options=options,
        )

    @staticmethod
    def from_competing_risks(
        cause: ColumnLike,
        time: ColumnLike,
        *,
        censored: object = None,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from exact times and their causes.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

        Parameters
        ----------
        cause : array-like of shape (n_samples,)
            The name of the event's cause, or its number from 1 with 0 for right-censored. An event
            of unknown cause has "unknown cause" or -1.
        time : array-like of shape (n_samples,)
            When the event came, or else when follow-up ended.
        censored : label or list of labels, optional
            The values of ``cause`` that mean right-censored, such as "alive", or "" for blanks.
            Names need it; pass [] if every subject had an event.
        entry : array-like of shape (n_samples,), optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,), optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,), optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,), optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,), optional
            A sampling weight.
        component : array-like of shape (n_samples,), optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float or array-like, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date or array-like of dates, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right``, ``cause`` and the optional fields that were given.
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=None,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_competing_risks(cause, time, censored=censored, options=options)

    @staticmethod
    def from_illness_death(
        left: ColumnLike,
        right: ColumnLike,
        time: ColumnLike,
        dead: ColumnLike,
        data: Table | None = None,
        *,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` for an illness that is seen at visits, in subjects who may die between them.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

        Parameters
        ----------
        left, right : array-like of shape (n_samples,), or column names of ``data``
            The last visit without the illness, and the first with it. ``right`` is infinite or
            missing if it was never seen.
        time, dead : array-like of shape (n_samples,), or column names of ``data``
            The time of death or else of the last news, and whether it was death.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        entry : array-like of shape (n_samples,) or column name, optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,) or column name, optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,) or column name, optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,) or column name, optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,) or column name, optional
            A sampling weight.
        cause : None
            Not supported: illness and death are the only events.
        component : array-like of shape (n_samples,) or column name, optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float, array-like or column name, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            With ``left``, ``right``, ``time``, ``dead`` and the optional fields that were given.

        Examples
        --------
        >>> IntervalSurv.from_illness_death([70, 72], [74, None], [80, 73], [False, True]).tolist()
        [(70.0, 74.0, 80.0, False), (72.0, inf, 73.0, True)]
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_illness_death(
            left=left, right=right, time=time, dead=dead, data=data, options=options
        )

    @staticmethod
    def from_episodes(
        subject: ColumnLike,
        start: ColumnLike,
        left: ColumnLike,
        right: ColumnLike,
        data: Table | None = None,
        *,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` for features that change over time, with a row for each row of ``X``.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`. Those
        that become fields of ``y`` must be constant within a subject, except for ``weight``.

        Parameters
        ----------
        subject, start : array-like of shape (n_episodes,), or column names of ``data``
            The row of ``X`` holds from ``start`` to the subject's next start, and the last for
            ever. The first start is the entry. The rows may come in any order.
        left, right : array-like of shape (n_episodes,), or column names of ``data``
            The subject's interval, the same in each of its rows. Features may change inside it.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        entry : array-like of shape (n_episodes,) or column name, optional
            When observation began (left truncation).
        cutoff : None
            Not supported: episodes cannot be combined with right truncation.
        cluster : array-like of shape (n_episodes,) or column name, optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_episodes,) or column name, optional
            How many subjects the row stands for.
        weight : array-like of shape (n_episodes,) or column name, optional
            A sampling weight. It may change from row to row, as in a marginal structural model,
            but not inside the interval that holds the event. Each subject is then a cluster.
        cause : array-like of shape (n_episodes,) or column name, optional
            Which competing event it was: a name, or a number from 1. It stands in the episode with
            the event, or in all of the subject's.
        component : None
            Not supported: episodes cannot be combined with mixture labels.
        resolution : "auto", float, array-like or column name, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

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
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_episodes(
            subject=subject, start=start, left=left, right=right, data=data, options=options
        )

    @staticmethod
    def from_start_stop(
        subject: ColumnLike,
        start: ColumnLike,
        stop: ColumnLike,
        event: ColumnLike = None,
        data: Table | None = None,
        *,
        censored: ColumnLike = None,
        recurrent: bool = False,
        gap_time: bool = False,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from a counting-process table of exact times, as R's survival takes it.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`. Those
        that become fields of ``y`` must be constant within a subject, except for ``weight``.

        Parameters
        ----------
        subject, start, stop : array-like of shape (n_episodes,), or column names of ``data``
            The row of ``X`` holds in (start, stop]. In a gap the subject is not at risk. A row
            without the event that stops when it starts says nothing, and changes nothing.
        event : array-like of shape (n_episodes,), or a column name of ``data``, optional
            Whether the event came at ``stop``. A subject has at most one, unless ``recurrent``.
            For competing risks it may hold the causes, as in :meth:`from_competing_risks`.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        censored : array-like of shape (n_episodes,), or a column name of ``data``, optional
            In place of ``event``, coded as CDISC's CNSR: 0 is an event, and any number above 0 is
            none. If ``event`` holds the names of causes, this is instead the label, or the list of
            labels, of the rows without an event.
        recurrent : bool, default=False
            Whether a subject stays at risk after an event, and so may have several, as in the
            Andersen-Gill model. Each subject is then a cluster, unless ``cluster`` is given.
        gap_time : bool, default=False
            With ``recurrent``, whether models count time from the subject's previous event. The
            table's own times still count from the start of the study.
        entry : array-like of shape (n_episodes,) or column name, optional
            When observation began (left truncation).
        cutoff : None
            Not supported: episodes cannot be combined with right truncation.
        cluster : array-like of shape (n_episodes,) or column name, optional
            Labels of groups of dependent subjects.
        count : array-like of shape (n_episodes,) or column name, optional
            How many subjects the row stands for.
        weight : array-like of shape (n_episodes,) or column name, optional
            A sampling weight. It may change from row to row, as in a marginal structural model.
            Each subject is then a cluster.
        cause : array-like of shape (n_episodes,) or column name, optional
            Which competing event it was: a name, or a number from 1. It stands in the episode with
            the event, or in all of the subject's.
        component : None
            Not supported: episodes cannot be combined with mixture labels.
        resolution : "auto", float, array-like or column name, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_episodes,)
            As from :meth:`from_episodes`. With ``recurrent``, ``left`` and ``right`` say how each
            row ends.
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
        )
        return target_from_start_stop(
            subject=subject,
            start=start,
            stop=stop,
            event=event,
            censored=censored,
            recurrent=recurrent,
            gap_time=gap_time,
            data=data,
            options=options,
        )

    @staticmethod
    def from_life_table(
        time: ColumnLike,
        alive: ColumnLike,
        data: Table | None = None,
        *,
        cluster: ColumnLike = None,
        removed: ColumnLike = None,
        weight: ColumnLike = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        return_rows: bool = False,
    ) -> Array | tuple[Array, Array]:
        """Build ``y``, with a ``count`` field, from repeated counts of the living, in any order.

        For a table of deaths per interval, use :meth:`from_arrays` with ``count``.

        Parameters
        ----------
        time, alive : array-like, or column names of ``data``
            When each count was made, and how many were alive. A cluster's first count is the
            number at its start, so it is usually at time 0; a later one is an entry time. A
            missing ``alive`` is a missed count.
        data : pandas or polars frame, optional
            The table in which column names are looked up.
        cluster : array-like or column name, optional
            The unit that is counted, such as a tank, a litter or a plot.
        removed : array-like or column name, optional
            How many of ``alive`` were taken out right after the count. Missing is 0.
        weight : array-like or column name, optional
            The sampling weight of a unit's subjects, the same at each of its counts.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        return_rows : bool, default=False
            Return ``rows`` too.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            A row for the deaths in each interval, and one for those censored at each count.
        rows : ndarray of shape (n_samples,)
            Only with ``return_rows``. ``data.iloc[rows]`` holds the features for ``y``.
        """
        y, rows = target_from_life_table(
            time=time,
            alive=alive,
            data=data,
            cluster=cluster,
            removed=removed,
            weight=weight,
            origin=origin,
            unit=unit,
        )
        return (y, rows) if return_rows else y

    @staticmethod
    def from_visits(
        subject: ColumnLike,
        time: ColumnLike,
        event: ColumnLike,
        data: Table | None = None,
        *,
        features: Columns | Features = None,
        time_varying: bool = False,
        unknown: object = None,
        reversal: str = "error",
        return_subjects: bool = False,
        death: ColumnLike = None,
        last_alive: ColumnLike = None,
        exact: object = None,
        sensitivity: ColumnLike = 1.0,
        specificity: ColumnLike = 1.0,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array | tuple[Table | Array, ...]:
        """Build ``y``, and with ``features`` also ``X``, from a table with one row per visit.

        By default there is one row per subject, in the order of ``data.groupby(subject)``. Its
        interval runs from the last visit without the event to the first with it.

        The visits may come in any order. If the subjects do not first appear in sorted order,
        estimators refuse an ``X`` of your own unless its index or its column of subjects shows
        that it lines up. Passing ``features`` or ``return_subjects`` turns that check off.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`. Those
        that become fields of ``y`` must be constant within a subject, except for ``cause``.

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
        death : array-like of shape (n_visits,) or column name, optional
            The subject's time of death, in any or all of its rows, and missing for the living. The
            event is then an illness, and ``y`` is as from :meth:`from_illness_death`.
        last_alive : array-like of shape (n_visits,), column name or one time, optional
            With ``death``, when the living were last known to be alive, if that is after their last
            visit with a result. Give it whenever deaths were recorded after the visits ended.
        exact : label or list of labels, optional
            The values of ``cause``, such as "death", whose positive row gives the exact time of the
            event and not that of a visit.
        sensitivity : float, array-like of shape (n_visits,) or column name, default=1.0
            The known chance that the test is positive once the event has happened. If it or
            ``specificity`` is below 1, ``y`` keeps every result, and the fit allows for the errors.
        specificity : float, array-like of shape (n_visits,) or column name, default=1.0
            The known chance that the test is negative before the event.
        entry : array-like of shape (n_visits,) or column name, optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_visits,) or column name, optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_visits,) or column name, optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_visits,) or column name, optional
            How many subjects the row stands for.
        weight : array-like of shape (n_visits,) or column name, optional
            A sampling weight.
        cause : array-like of shape (n_visits,) or column name, optional
            Which competing event it was: a name, or a number from 1. It is read at the first
            positive visit. Any later event is ignored.
        component : array-like of shape (n_visits,) or column name, optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float, array-like or column name, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        X : frame or ndarray of shape (n_subjects or n_episodes, n_features)
            The features. Only with ``features``. A pandas frame is indexed by subject, so its
            labels repeat with ``time_varying=True``.
        y : structured ndarray of shape (n_subjects or n_episodes,)
            Each subject's interval.
        subjects : ndarray of shape (n_subjects or n_episodes,)
            The label of each row's subject. Only with ``return_subjects``.
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
            sensitivity=sensitivity,
            specificity=specificity,
        )
        return target_from_visits(
            subject=subject,
            time=time,
            event=event,
            data=data,
            features=features,
            time_varying=time_varying,
            unknown=unknown,
            reversal=reversal,
            return_subjects=return_subjects,
            death=death,
            last_alive=last_alive,
            exact=exact,
            options=options,
        )

    @staticmethod
    def from_wide_visits(
        times: WideColumns,
        results: WideColumns,
        data: Table | None = None,
        *,
        unknown: object = None,
        reversal: str = "error",
        death: ColumnLike = None,
        last_alive: ColumnLike = None,
        sensitivity: ColumnLike = 1.0,
        specificity: ColumnLike = 1.0,
        entry: ColumnLike = None,
        cutoff: ColumnLike = None,
        cluster: ColumnLike = None,
        count: ColumnLike = None,
        weight: ColumnLike = None,
        cause: ColumnLike = None,
        component: ColumnLike = None,
        resolution: ColumnLike = "auto",
        rounding: str | None = None,
        origin: ColumnLike = None,
        unit: str | None = None,
        never: object = "auto",
    ) -> Array:
        """Build ``y`` from a table with a row per subject and a column per visit.

        The keywords from ``entry`` to ``never`` are described in full in :meth:`from_arrays`.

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
        death, last_alive : array-like of shape (n_samples,) or column name, optional
            As in :meth:`from_visits`.
        sensitivity : float, array-like of shape (n_samples,) or column name, default=1.0
            The known chance that the test is positive once the event has happened. If it or
            ``specificity`` is below 1, ``y`` keeps every result, and the fit allows for the errors.
        specificity : float, array-like of shape (n_samples,) or column name, default=1.0
            The known chance that the test is negative before the event.
        entry : array-like of shape (n_samples,) or column name, optional
            When observation began (left truncation).
        cutoff : array-like of shape (n_samples,) or column name, optional
            The time by which the event had to come for the row to be in the data.
        cluster : array-like of shape (n_samples,) or column name, optional
            Labels of groups of dependent rows.
        count : array-like of shape (n_samples,) or column name, optional
            How many subjects the row stands for.
        weight : array-like of shape (n_samples,) or column name, optional
            A sampling weight.
        cause : array-like of shape (n_samples,) or column name, optional
            Which competing event it was: a name, or a number from 1.
        component : array-like of shape (n_samples,) or column name, optional
            A mixture label from 0, with -1 for unknown.
        resolution : "auto", float, array-like or column name, default="auto"
            The step to which exact times were recorded, or 0 if they are truly exact.
        rounding : {"up", "nearest", "down"}, optional
            Which way exact times were rounded.
        origin : date, array-like of dates or column name, optional
            The date of time 0. Needed when the times are dates.
        unit : str, optional
            The unit of time, such as "days". Needed for dates and durations.
        never : "auto", None, a code or a list of codes, default="auto"
            The code in the data for an event that never happened, such as 9999.

        Returns
        -------
        y : structured ndarray of shape (n_samples,)
            In the order of the rows.

        Examples
        --------
        >>> IntervalSurv.from_wide_visits([1, 2, 3], [[0, None, 1], [0, 0, None]]).tolist()
        [(1.0, 3.0), (2.0, inf)]
        """
        options = BuilderOptions(
            entry=entry,
            cutoff=cutoff,
            cluster=cluster,
            count=count,
            weight=weight,
            cause=cause,
            component=component,
            resolution=resolution,
            rounding=rounding,
            origin=origin,
            unit=unit,
            never=never,
            sensitivity=sensitivity,
            specificity=specificity,
        )
        return target_from_wide_visits(
            times=times,
            results=results,
            data=data,
            unknown=unknown,
            reversal=reversal,
            death=death,
            last_alive=last_alive,
            options=options,
        )
