"""Turn the groups' scores and their covariance into a test.

With U the vector of the scores and V its covariance, the statistic

    U' V⁻¹ U

is chi-squared with k - 1 degrees of freedom if the k groups do not differ. The scores sum to zero,
so the first group is left out of U and V. A test for trend gives the groups doses d, and has one
degree of freedom:

    (d' U)² / (d' V d).

With clusters or sampling weights, V is corrected for having few independent units, and the p-value
comes from an F distribution.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._data.sample import Sample
from ..._inference.chi_squared import ChiSquaredTest, HotellingTest, describe_test
from ..._inference.leverage import Leverage
from ..._typing import Array
from ...exceptions import first_few
from .groups import GroupedSample
from .scores import ScoreMoments


@dataclass(frozen=True)
class LogRankTest:
    """The result of :func:`logrank_test` or :func:`gray_test`.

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
        earlier than in the other groups. A test for trend adds the column ``dose``.
    name : str, default="Log-rank test"
        Which test this is, with its cause.
    """

    statistic: float
    df: int
    p_value: float
    groups: pd.DataFrame
    name: str = "Log-rank test"

    def __repr__(self) -> str:
        """Return the result as a line of text, above the table of the groups."""
        result = describe_test("chi-squared", self.statistic, str(self.df), self.p_value)
        table = self.groups.to_string(
            float_format="{:z.2f}".format, formatters=dict.fromkeys(["n", "dose"], "{:g}".format)
        )
        return f"{self.name}: {result}\n{table}"


def result_of(name: str, moments: ScoreMoments, grouped: GroupedSample) -> LogRankTest:
    """Return the test with this name, given the moments of the scores of these groups."""
    sample = grouped.sample
    scores, covariance = moments
    leverage = Leverage.of(sample) if sample.needs_sandwich else None
    if leverage is not None:
        factors = _small_sample_factors(leverage, sample, grouped.labels)
        covariance = covariance * np.outer(factors, factors)

    variance = np.diag(covariance)
    standard_errors = np.sqrt(np.where(variance > 0, variance, np.nan))
    sizes = sample.weight @ sample.X
    table = pd.DataFrame(
        {"n": sizes, "score": scores, "z": scores / standard_errors},
        index=pd.Index(grouped.labels, name="group"),
    )
    if grouped.doses is not None:
        table.insert(0, "dose", grouped.doses)
        name += ", for a trend"
        test = _trend_test(moments, grouped.doses, sizes, leverage)
    else:
        test = ChiSquaredTest.of_normal(scores[1:], covariance[1:, 1:])
        if leverage is not None:
            test = HotellingTest.of_test(test, leverage.joint_df(np.eye(len(scores))))
    return LogRankTest(test.statistic, test.df, test.p_value, table, name)


def _trend_test(
    moments: ScoreMoments, doses: Array, sizes: Array, leverage: Leverage | None
) -> ChiSquaredTest:
    """Return the test for a trend with the doses, in groups of these sizes."""
    centred_doses = (doses - np.average(doses, weights=sizes))[None]
    score = centred_doses @ moments.scores
    variance = centred_doses @ moments.covariance @ centred_doses.T
    if leverage is None:
        return ChiSquaredTest.of_normal(score, variance)
    # This contrast of the groups' means is their least-squares slope in the dose, up to a factor.
    factor, df = leverage.of_coefficients(centred_doses * sizes / sizes.sum())
    return HotellingTest.of_test(ChiSquaredTest.of_normal(score, variance * factor**2), df.item())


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
