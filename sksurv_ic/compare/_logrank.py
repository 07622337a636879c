"""The k-sample log-rank test for interval-censored data.

The usual test needs to know who is at risk at each event, which intervals hide. Here each group
gets a score from Turnbull's estimate for the pooled rows instead; see `_logrank_scores.py`. With U
the vector of those scores and V its covariance, the statistic

    U' V⁻¹ U

is chi-squared with k - 1 degrees of freedom if the k groups have the same curve. The scores sum to
zero, so the first group is left out of U and V. With clusters or sampling weights, V is corrected
for having few independent units, and the p-value comes from an F distribution.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._baselines.step.problem import fit_turnbull
from .._data.arguments import read_weights
from .._data.recording import read_sample
from .._data.sample import Sample
from .._data.strata import split_strata
from .._design.strata import Strata
from .._inference.chi_squared import ChiSquaredTest, HotellingTest, describe_test
from .._inference.leverage import Leverage
from .._typing import Array, Table, Target
from .._utils.parameters import check_choice
from ..exceptions import first_few
from ..target.columns import as_labels, check_same_length, number_labels
from ..target.reordered import check_lined_up
from ..target.rules import TRUNCATED_FIELDS, read_target
from ._logrank_scores import PooledStratum, permutation_moments, score_test_moments
from ._population import column_labels

# The groups are limited because each takes a column of the design, and a solve with the baseline's
# information.
MAX_GROUPS = 200


@dataclass(frozen=True)
class LogRankTest:
    """The result of :func:`logrank_test`.

    Parameters
    ----------
    statistic : float
        The chi-squared statistic.
    df : int
        Its degrees of freedom.
    p_value : float
        The chance of a statistic this large if the groups do not differ.
    groups : DataFrame
        Each group's size, score and z. A score is like observed minus expected events: positive is
        earlier than in the other groups.
    """

    statistic: float
    df: int
    p_value: float
    groups: pd.DataFrame

    def __repr__(self) -> str:
        """Return the result as a line of text, above the table of the groups."""
        result = describe_test("chi-squared", self.statistic, str(self.df), self.p_value)
        table = self.groups.to_string(
            float_format="{:z.2f}".format, formatters={"n": "{:g}".format}
        )
        return f"Log-rank test: {result}\n{table}"


def logrank_test(
    y: Target,
    group: ArrayLike,
    *,
    scores: str = "finkelstein",
    method: str = "auto",
    strata: ArrayLike | Table | None = None,
    sample_weight: ArrayLike | None = None,
) -> LogRankTest:
    """Test whether all groups have the same survival curve.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        As for any estimator, with optional ``entry``, ``cutoff``, ``cluster``, ``count``
        and ``weight``.
    group : array-like of shape (n_samples,)
        Labels of 2 to 200 groups.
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

    Returns
    -------
    LogRankTest
        The test, and a table of the groups.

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
    sample, group_labels = _read_grouped_sample(y, group, strata, sample_weight)

    pooled_strata = _fit_pooled_curves(sample)
    if scores == "sun" or method == "permutation":
        group_scores, covariance = permutation_moments(pooled_strata, kind=scores)
    else:
        group_scores, covariance = score_test_moments(pooled_strata)

    leverage = Leverage.of(sample) if sample.needs_sandwich else None
    if leverage is not None:
        factors = _small_sample_factors(leverage, sample, group_labels)
        covariance = covariance * np.outer(factors, factors)
    test = ChiSquaredTest.of_normal(group_scores[1:], covariance[1:, 1:])
    if leverage is not None:
        test = HotellingTest.of_test(test, leverage.joint_df(np.eye(len(group_labels))))

    variance = np.diag(covariance)
    standard_errors = np.sqrt(np.where(variance > 0, variance, np.nan))
    table = pd.DataFrame(
        {"n": sample.weight @ sample.X, "score": group_scores, "z": group_scores / standard_errors},
        index=pd.Index(group_labels, name="group"),
    )
    return LogRankTest(test.statistic, test.df, test.p_value, table)


def _read_grouped_sample(
    y: Target, group: ArrayLike, strata: ArrayLike | Table | None, sample_weight: ArrayLike | None
) -> tuple[Sample, Array]:
    """Return the sample with an indicator column of X for each group, and the groups' labels.

    A group is left out if none of its rows is informative and has a positive weight.
    """
    group_numbers, all_labels = number_labels(group, "group")
    check_lined_up(group, y, "group")
    check_lined_up(strata, y, "strata")
    target = read_target(y, TRUNCATED_FIELDS)
    check_same_length({"y": target, "group": group_numbers})
    weight = read_weights(sample_weight, len(target))
    no_features = np.zeros((len(target), 0))
    sample, _ = read_sample(no_features, target, weight, for_steps=True)
    if not sample.event.any():
        raise ValueError("y has no event, so there is nothing to compare.")

    present_groups, group_of_row = np.unique(group_numbers[sample.row], return_inverse=True)
    n_groups = len(present_groups)
    if not 2 <= n_groups <= MAX_GROUPS:
        raise ValueError(f"group must hold 2 to {MAX_GROUPS} labels; it holds {n_groups}.")
    sample.require_several_clusters()

    if strata is not None:
        sample = replace(sample, stratum=_number_strata(strata, target)[sample.row])
    indicators = np.eye(n_groups)[group_of_row]
    return replace(sample, X=indicators), all_labels[present_groups]


def _number_strata(strata: ArrayLike | Table, target: Array) -> Array:
    """Return the stratum's number for each row of the target, from one or more label columns."""
    table: Table = strata
    if np.ndim(strata) == 1:
        table = pd.DataFrame({"strata": as_labels(strata, "strata")})
    check_same_length({"y": target, "strata": table})
    names: list[object] = [str(label) for label in column_labels(table)]
    return Strata.fit(table, names, names).number(table)


def _fit_pooled_curves(sample: Sample) -> list[PooledStratum]:
    """Fit Turnbull's curve in each stratum. One without events adds nothing, and is left out."""
    stratum_samples = [sample] if sample.stratum is None else list(split_strata(sample).values())
    return [PooledStratum(rows, fit_turnbull(rows)) for rows in stratum_samples if rows.event.any()]


def _small_sample_factors(leverage: Leverage, sample: Sample, group_labels: Array) -> Array:
    """Return the factor by which few clusters raise the standard error of each group's score.

    It is the factor for the contrast between that group and the whole sample.
    """
    group_shares = sample.weight @ sample.X / sample.weight.sum()
    contrasts = np.eye(len(group_labels)) - group_shares
    factors = leverage.of_coefficients(contrasts).factor
    has_no_error = np.isnan(factors)
    if has_no_error.any():
        listed = first_few(group_labels[has_no_error])
        raise ValueError(f"One cluster or subject alone decides group {listed}: there is no test.")
    return factors
