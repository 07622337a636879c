"""The results of Wald, score and likelihood ratio tests.

If a vector v of q estimates or scores is normal with mean zero and covariance V, the statistic
Q = v' V⁻¹ v is chi-squared on q degrees of freedom. That gives a `ChiSquaredTest`.

When V is estimated from a few clusters, with m degrees of freedom, that test rejects too often.
`HotellingTest` then follows Pustejovsky and Tipton's approximation, and takes the p-value from

    Q · (m - q + 1) / (m · q)  ~  F(q, m - q + 1).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from .._typing import Array

# An eigenvalue of a correlation matrix up to this size is round-off, and stands for no variance.
_ZERO_EIGENVALUE = 1e-12
# A smaller p-value is printed as this bound, since no approximation holds so far into the tail.
_SMALLEST_SHOWN_P_VALUE = 1e-16


def describe_test(name: str, statistic: float, df: str, p_value: float) -> str:
    """Return a test's result as a line of a paper, such as "F = 4.10, df = 2 and 9, p = 0.05"."""
    if p_value < _SMALLEST_SHOWN_P_VALUE:
        p_text = f"p < {_SMALLEST_SHOWN_P_VALUE:g}"
    else:
        p_text = f"p = {p_value:.3g}"
    return f"{name} = {statistic:.2f}, df = {df}, {p_text}"


class ChiSquaredTest(NamedTuple):
    """The result of a test whose statistic is chi-squared under the null hypothesis.

    Attributes
    ----------
    statistic : float
        The test statistic.
    df : int
        Its degrees of freedom: the number of independent hypotheses.
    p_value : float
        The chance of a statistic at least as large, if the null hypothesis holds.
    """

    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        """Return the result as a line of text."""
        return describe_test("Chi-squared", self.statistic, str(self.df), self.p_value)

    @classmethod
    def of(cls, statistic: float, df: int) -> Self:
        """Return the test with this statistic and these degrees of freedom."""
        p_value = stats.chi2.sf(statistic, df)
        return cls(float(statistic), int(df), float(p_value))

    @classmethod
    def of_normal(cls, vector: Array, covariance: Array) -> Self:
        """Test that a normal vector with this covariance has mean zero.

        Directions without variance are left out, and do not count as degrees of freedom.
        """
        # On the scale of correlations, the rank does not depend on the units of the entries.
        scale = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
        correlation = covariance / scale / scale[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(correlation)
        has_variance = eigenvalues > _ZERO_EIGENVALUE
        if not has_variance.any():
            raise ValueError("The data hold no information for this test.")
        components = (vector / scale) @ eigenvectors[:, has_variance]
        statistic = components**2 @ (1 / eigenvalues[has_variance])
        return cls.of(statistic, has_variance.sum())


class HotellingTest(ChiSquaredTest):
    """A chi-squared statistic whose p-value allows for a covariance from few clusters.

    Attributes
    ----------
    unit_df : float
        The degrees of freedom of the estimated covariance. It is not one of the tuple's fields, so
        the result unpacks as any `ChiSquaredTest` does.
    """

    unit_df: float

    def __repr__(self) -> str:
        """Return the result as a line of text, which says where the p-value comes from."""
        return f"{super().__repr__()} (by an F distribution, as the covariance is uncertain)"

    @classmethod
    def of_test(cls, test: ChiSquaredTest, unit_df: float) -> Self:
        """Return the test with its p-value from the F distribution.

        For a single hypothesis this is Student's t test on `unit_df` degrees of freedom.
        """
        denominator_df = unit_df - test.df + 1
        # The comparison allows for round-off, and is false for NaN.
        has_enough_df = denominator_df > 1 - 1e-9
        if not has_enough_df:
            raise ValueError(
                f"The clusters or weights leave {unit_df:.1f} degrees of freedom, too few to test "
                f"{test.df} coefficients together. Test fewer."
            )
        f_statistic = test.statistic * denominator_df / (unit_df * test.df)
        p_value = stats.f.sf(f_statistic, test.df, denominator_df)
        result = cls(test.statistic, test.df, float(p_value))
        result.unit_df = unit_df
        return result
