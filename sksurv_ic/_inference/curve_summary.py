"""The frame that describes survival curves by group, with a heading when it is printed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._typing import Array
from .summary import Summary


class CurveSummary(Summary):
    """A frame that prints the lines in ``attrs["heading"]`` above its rows."""

    @property
    def _constructor(self) -> type[CurveSummary]:
        """The class of the frames that pandas derives from this one, as by rounding it."""
        return CurveSummary

    def _heading(self) -> list[str]:
        return list(self.attrs.get("heading", ()))


def curve_summary(
    index: pd.Index,
    counts: Mapping[str, Array],
    estimates: Mapping[str, Array],
    heading: list[str],
) -> CurveSummary:
    """Return the table with these columns, each flattened. Whole counts become integers."""
    columns = {
        name: values if (values % 1).any() else values.astype(int)
        for name, values in counts.items()
    }
    columns |= estimates
    table = CurveSummary({name: np.ravel(values) for name, values in columns.items()}, index=index)
    table.attrs["heading"] = heading
    return table
