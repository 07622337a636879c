"""The k-sample log-rank test for interval-censored data.

The usual test needs to know who is at risk at each event, which intervals hide. Here each group
gets a score from Turnbull's estimate for the pooled rows instead; see `scores.py`.

The test for one of several causes can treat the others as censoring only if the times are exact.
Within an interval the causes compete, so `cause_hazards.py` then fits them together.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..._data.sample import Sample
from ..._typing import Table, Target
from ..._utils.parameters import check_choice
from ...target.causes import UNKNOWN_CAUSE, causes_of
from ...target.rules import TRUNCATED_FIELDS, USUAL_FIELDS
from .cause_hazards import cause_hazard_moments
from .groups import OTHER_CAUSE, Trend, read_groups
from .result import LogRankTest, result_of
from .risk_sets import has_exact_times, hypergeometric_moments
from .scores import ScoreMoments, fit_pooled_curves, permutation_moments, score_test_moments

_ANY_CAUSE_ADVICE = "For the first event of any cause, pass cause='any'."


def logrank_test(
    y: Target,
    group: ArrayLike,
    *,
    cause: int | str | None = None,
    scores: str = "finkelstein",
    method: str = "auto",
    strata: ArrayLike | Table | None = None,
    sample_weight: ArrayLike | None = None,
    trend: Trend = False,
) -> LogRankTest:
    """Test whether all groups have the same survival curve, or the same hazard of one cause.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        As for any estimator, with optional ``entry``, ``cutoff``, ``cluster``, ``count``,
        ``weight`` and ``cause``.
    group : array-like of shape (n_samples,)
        Labels of 2 to 200 groups.
    cause : int, str or "any", optional
        It is needed if ``y`` has several causes. A label tests that cause's hazard among those who
        are free of any event, whatever the hazards of the other causes. That takes no cutoffs, and
        only the default ``scores`` and ``method``. "any" tests the time to the first event.
    scores : {"finkelstein", "sun"}, default="finkelstein"
        Finkelstein's are those of proportional hazards. Sun's reduce to the usual log-rank scores
        on right-censored data.
    method : {"auto", "score", "permutation"}, default="auto"
        The variance. "score" is that of the score test, for Finkelstein's scores. "permutation"
        is that over all relabellings; it assumes that the groups were inspected alike, and
        refuses truncation, clusters and sampling weights. "auto" is "score" where that exists.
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
        The test, and a table of the groups.

    See Also
    --------
    gray_test : The test of one cause's cumulative incidence.

    Examples
    --------
    >>> from sksurv_ic.compare import logrank_test
    >>> from sksurv_ic.datasets import load_hiv_denmark
    >>> X, y = load_hiv_denmark()
    >>> round(logrank_test(y, X["us"]).p_value, 3)
    0.005
    """
    check_choice("scores", scores, ["finkelstein", "sun"])
    check_choice("method", method, ["auto", "score", "permutation"])
    if scores == "sun" and method == "score":
        raise ValueError("method='score' needs scores='finkelstein'.")
    permutes = scores == "sun" or method == "permutation"
    tests_one_cause = cause not in (None, "any")
    if tests_one_cause and permutes:
        raise ValueError(
            "The permutation variance does not hold for one cause, since the groups may differ in "
            "the others. Leave scores and method at their defaults."
        )
    fields = (*(USUAL_FIELDS if tests_one_cause else TRUNCATED_FIELDS), "cause")
    grouped = read_groups(
        y, group, fields=fields, strata=strata, sample_weight=sample_weight, trend=trend
    )

    if tests_one_cause:
        sample, cause_name = grouped.for_cause(cause, _ANY_CAUSE_ADVICE)
        name = f"Log-rank test of cause {cause_name}"
        return result_of(name, _one_cause_moments(sample), grouped)

    causes = causes_of(grouped.target).tolist()
    if cause is None and len(causes) > 1:
        raise ValueError(
            f"y has the causes {causes}. Pass one as cause= to compare "
            f"its hazards, or to gray_test to compare its incidences. {_ANY_CAUSE_ADVICE}"
        )
    pooled_strata = fit_pooled_curves(replace(grouped.sample, cause=None))
    if permutes:
        moments = permutation_moments(pooled_strata, kind=scores)
    else:
        moments = score_test_moments(pooled_strata)
    name = "Log-rank test" if cause is None else "Log-rank test of any cause"
    return result_of(name, moments, grouped)


def _one_cause_moments(sample: Sample) -> ScoreMoments:
    """Return the scores for the hazard of the tested cause, and their covariance."""
    cause = np.asarray(sample.cause)
    has_other_cause = cause == OTHER_CAUSE
    is_exact = has_exact_times(sample)
    if (cause == UNKNOWN_CAUSE).any() or (has_other_cause.any() and not is_exact):
        return cause_hazard_moments(sample)
    if is_exact and not sample.needs_sandwich:
        return hypergeometric_moments(sample)
    # Any other cause has an exact time here, so it is censoring like any other.
    censored = sample.between(has_other_cause, sample.right, np.inf)
    return score_test_moments(fit_pooled_curves(replace(censored, cause=None)))
