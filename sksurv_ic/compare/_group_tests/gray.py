"""Gray's k-sample test of one cause's cumulative incidence, for exact and interval-censored times.

It is a log-rank test of the *subdistribution hazard*, -d log(1 - F(t)) / dt, where F is the cause's
incidence. Those who have had another cause stay at risk for as long as they would have been
followed. `risk_sets.py` has Gray's own formulas for exact times, and `incidences.py` extends them
to intervals, clusters and sampling weights.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..._typing import Table, Target
from ...exceptions import refuse_rows
from ...target.causes import UNKNOWN_CAUSE
from ...target.episodes import has_field
from ...target.rules import USUAL_FIELDS
from .groups import Trend, read_groups
from .incidences import incidence_moments
from .result import LogRankTest, result_of
from .risk_sets import gray_moments, has_exact_times

_ALTERNATIVES = "Use standardized_incidence, or compare the hazards by logrank_test with cause=."


def gray_test(
    y: Target,
    groups: ArrayLike,
    *,
    cause: int | str = 1,
    strata: ArrayLike | Table | None = None,
    sample_weight: ArrayLike | None = None,
    trend: Trend = False,
) -> LogRankTest:
    """Test whether all groups have the same cumulative incidence of one cause.

    The groups may differ in the other causes, in their visits and in their dropout. On exact times
    this is the test of Gray (1988), as in ``cuminc`` of R's cmprsk.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        A target with causes, and with optional ``cluster``, ``count`` and ``weight``. Every cause
        must be known, and all subjects must enter at the same time.
    groups : array-like of shape (n_samples,)
        Labels of 2 to 200 groups.
    cause : int or str, default=1
        The label of the cause.
    strata : array-like of shape (n_samples,) or (n_samples, n_columns), optional
        Labels. Groups are then compared within each stratum, and the scores summed.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row, as in ``fit``.
    trend : bool or dict, default=False
        Test for a trend over ordered groups, on one degree of freedom. A dict gives the dose of
        each group. True takes labels that are numbers, or else the ranks of an ordered category.

    Returns
    -------
    LogRankTest
        The test, and a table of the groups. A positive score means a higher incidence.

    See Also
    --------
    logrank_test : The test of one cause's hazard, or of the time to any event.
    standardized_incidence : The difference and the ratio of the incidences at chosen times.

    Examples
    --------
    >>> from sksurv_ic.compare import gray_test
    >>> from sksurv_ic.datasets import make_competing_visits
    >>> X, y = make_competing_visits(300, random_state=0)
    >>> gray_test(y, X["arm"], cause=1).p_value < 0.05
    True
    """
    fields = (*USUAL_FIELDS, "cause")
    grouped = read_groups(
        y, groups, fields=fields, strata=strata, sample_weight=sample_weight, trend=trend
    )
    if not has_field(grouped.target, "cause"):
        raise ValueError("y has no causes. Build it with cause=, or use logrank_test.")
    sample, cause_name = grouped.for_cause(cause, "For any cause, use logrank_test.")
    refuse_rows(
        np.bincount(sample.row, sample.cause == UNKNOWN_CAUSE) > 0,
        "Gray's test needs every cause, but it is unknown",
        _ALTERNATIVES,
    )
    refuse_rows(
        np.bincount(sample.row, sample.entry > sample.entry.min()) > 0,
        "Gray's test needs all subjects to enter together, but the entry is later",
        _ALTERNATIVES,
    )

    # An entry that all share only says from when the incidences count.
    sample = replace(sample, entry=np.zeros(len(sample)))
    if has_exact_times(sample) and not sample.needs_sandwich:
        moments = gray_moments(sample)
    else:
        moments = incidence_moments(sample)
    return result_of(f"Gray's test of cause {cause_name}", moments, grouped)
