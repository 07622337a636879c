"""Rubin's rules, which combine the fits to m completed data sets.

The pooled estimate is the mean of the m estimates. Its variance is W + B, where the *within*
variance W is the mean of the fits' own, and the *between* variance B is (1 + 1/m) times the
variance of the estimates. With s = B / (W + B), Barnard and Rubin's degrees of freedom are given by

    1 / df = s² / (m - 1) + 1 / observed,    observed = (1 - s) * n * (n + 1) / (n + 3),

where n are those that complete data would have. The first axis of every array is for the fits.
"""

import numpy as np
import pandas as pd
from scipy import stats

from ..._inference.bounds import normal_critical
from ..._inference.chi_squared import ChiSquaredTest, HotellingTest
from ..._inference.summary import Summary, coefficient_table, with_ratios
from ..._typing import Array


def between_variance(estimates: Array) -> Array:
    """Return B for each estimate."""
    return (1 + 1 / len(estimates)) * estimates.var(axis=0, ddof=1)


def between_covariance(estimates: Array) -> Array:
    """Return B as a matrix, for estimates of shape (fits, coefficients)."""
    return (1 + 1 / len(estimates)) * np.atleast_2d(np.cov(estimates, rowvar=False))


def degrees_of_freedom(share: Array, between_df: float, complete_df: Array | float) -> Array:
    """Return Barnard and Rubin's degrees of freedom, where `share` is s."""
    observed_df = (1 - share) * complete_df * (complete_df + 1) / (complete_df + 3)
    return 1 / (share**2 / between_df + 1 / observed_df)


def pool_tables(tables: list[pd.DataFrame], level: float, complete_df: float) -> Summary:
    """Pool the fits' tables of coefficients or contrasts, row by row.

    `complete_df` serves unless the tables have degrees of freedom of their own, as under clusters.
    """
    first = tables[0]
    estimates = np.array([table["coef"] for table in tables])
    within = np.mean([table["se"] ** 2 for table in tables], axis=0)
    between = between_variance(estimates)
    own_df = np.mean([table["df"] for table in tables], axis=0) if "df" in first else complete_df

    # A contrast of a row with itself has no variance of either kind.
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.where(within + between == 0, 0.0, between / (within + between))
        df = degrees_of_freedom(share, len(tables) - 1, own_df)
        se = np.sqrt(within + between)
        table = coefficient_table(range(len(first)), estimates.mean(axis=0), se, level, df)
    table.loc[se == 0, ["lower", "upper"]] = 0.0
    table.index = first.index
    pooled = Summary(with_ratios(table) if "exp_coef" in first else table)
    pooled["missing_information"] = share
    pooled.attrs = first.attrs | {"profile": []}
    return pooled


def pool_test(deviations: Array, within: Array, complete_df: float) -> HotellingTest:
    """Test that some estimates, of shape (fits, hypotheses), have the mean zero.

    The matrix B is too noisy to invert with few fits. So, as in Li, Raghunathan and Rubin's test,
    it is taken to be a multiple r of the matrix W. For one hypothesis this is the pooled t test.
    """
    n_fits = len(deviations)
    mean = deviations.mean(axis=0)
    complete = ChiSquaredTest.of_normal(mean, within)
    # The trace of B times the inverse of W is a sum of the same quadratic form over the fits.
    spread = sum(ChiSquaredTest.of_normal(each - mean, within).statistic for each in deviations)
    ratio = (1 + 1 / n_fits) * spread / (n_fits - 1) / complete.df
    between_df = (n_fits - 1) * (complete.df + 1) / 2
    df = degrees_of_freedom(np.array(ratio / (1 + ratio)), between_df, complete_df)
    test = ChiSquaredTest.of(complete.statistic / (1 + ratio), complete.df)
    return HotellingTest.of_test(test, float(df))


@np.errstate(invalid="ignore", divide="ignore")
def pool_margins(estimates: Array, bounds: Array, level: float) -> Array:
    """Return how far the pooled lower and upper bounds lie from the pooled estimate.

    `bounds` has the shape (fits, 2, ...), and the result (2, ...). The fits' own intervals need not
    be symmetric, so each side gets the within variance that its own bounds imply. Those bounds
    already allow for few clusters. The result is NaN where an estimate is infinite.
    """
    within = np.mean((bounds - estimates[:, None]) ** 2, axis=0) / normal_critical(level) ** 2
    between = between_variance(estimates)
    share = np.nan_to_num(between / (within + between))
    df = (len(estimates) - 1) / share**2
    return stats.t.ppf((1 + level) / 2, df) * np.sqrt(within + between)
