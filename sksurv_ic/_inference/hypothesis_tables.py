"""A table with one test for each term of a model, and a global test of them all.

A *term* is a column of the user's X, or a term of a formula. It can have several coefficients, as a
categorical feature does, and those are tested together. The tests of proportionality and of
constant effects both report their results in this form.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from .._typing import Array
from .chi_squared import ChiSquaredTest


class TermCoding(Protocol):
    """A record of which term each column of a model's design comes from."""

    @property
    def names(self) -> Sequence[str]:
        """The name of each term."""

    @property
    def source(self) -> Array:
        """For each column of the design, the position of its term in `names`."""


def tabulate_tests(
    test: Callable[[Array], ChiSquaredTest], coding: TermCoding, chosen: Array
) -> pd.DataFrame:
    """Return a row with the test of each term, and a last row, "global", with the test of all.

    `test` takes a mask over the coefficients and tests them together. Only the coefficients in the
    mask `chosen` are tested, and a term without any of those gets no row. The columns are
    "statistic", "df" and "p_value".
    """
    term_masks = {
        coding.names[term]: chosen & (coding.source == term)
        for term in np.unique(coding.source[chosen])
    }
    results = [run_or_nan(test, mask) for mask in [*term_masks.values(), chosen]]
    index = pd.Index([*term_masks, "global"], name="feature")
    return pd.DataFrame(results, index=index, columns=ChiSquaredTest._fields)


def run_or_nan(test: Callable[[Array], ChiSquaredTest], mask: Array) -> ChiSquaredTest:
    """Run a test. Its statistic and p-value are NaN without information or enough clusters."""
    try:
        return test(mask)
    except ValueError:
        return ChiSquaredTest(statistic=np.nan, df=mask.sum(), p_value=np.nan)
