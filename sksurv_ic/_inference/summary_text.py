"""How a table of coefficients is printed.

The frame holds a column for each number, under names that programs rely on. A reader wants each
estimate beside its interval, the ratio called by its name, and no more digits than the standard
error supports. `as_text` makes that second table, whose cells are all text.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

# Numbers are shown with this many decimals, or with more if a standard error needs them.
_USUAL_DECIMALS = 3
# A number of this size or more is shown with an exponent.
_LARGEST_PLAIN_NUMBER = 1e6
# So is a small number that would need more decimals than this.
_MAX_DECIMALS = 7
# With more degrees of freedom than this, Student's t is the normal distribution for any purpose.
_LARGEST_SHOWN_DF = 1000

_RATIO_COLUMNS = ("exp_coef", "exp_lower", "exp_upper")
_REQUIRED_COLUMNS = ("coef", "se", "lower", "upper", "z", "p_value")
_OPTIONAL_COLUMNS = ("adjusted_se", "df", "missing_information")


def has_usual_columns(table: pd.DataFrame) -> bool:
    """Return whether the table still has the numeric columns of ``summary()``, and no others."""
    columns = set(table.columns) - set(_OPTIONAL_COLUMNS)
    is_usual = columns in ({*_REQUIRED_COLUMNS}, {*_REQUIRED_COLUMNS, *_RATIO_COLUMNS})
    return is_usual and table.columns.is_unique and (table.dtypes == "float64").all()


def as_text(table: pd.DataFrame, scale: str, level: float, decimals: int | None) -> pd.DataFrame:
    """Return the table as it is printed.

    Parameters
    ----------
    table : DataFrame
        A table that `has_usual_columns`.
    scale : str
        What a coefficient is, such as "log hazard ratio".
    level : float
        The confidence level of the intervals.
    decimals : int or None
        The decimals to show. None gives each row enough for two digits of its standard error.
    """
    row_decimals = [_decimals_for(se) if decimals is None else decimals for se in table["se"]]
    interval_heading = f"{100 * level:g}% interval"

    def numbers(column: str) -> list[str]:
        """Return the cells of a column on the scale of the coefficients or their ratios."""
        return list(map(_number_text, table[column], row_decimals, strict=True))

    def intervals(lower: str, upper: str) -> list[str]:
        """Return the cells that join two columns of bounds."""
        bounds = zip(numbers(lower), numbers(upper), strict=True)
        return ["none" if low == high == "NaN" else f"{low} to {high}" for low, high in bounds]

    def cells(column: str, to_text: Callable[[float], str]) -> list[str]:
        """Return the cells of a column that has a format of its own."""
        return [to_text(value) for value in table[column]]

    columns = [("coef", numbers("coef")), ("se", numbers("se"))]
    if "adjusted_se" in table:
        columns.append(("adjusted_se", numbers("adjusted_se")))
    columns.append((interval_heading, intervals("lower", "upper")))
    if "exp_coef" in table:
        columns.append((_ratio_name(scale), numbers("exp_coef")))
        columns.append((interval_heading, intervals("exp_lower", "exp_upper")))
    z_decimals = 2 if decimals is None else decimals
    p_decimals = _USUAL_DECIMALS if decimals is None else decimals
    columns.append(("z", cells("z", lambda z: _number_text(z, z_decimals))))
    columns.append(("p_value", cells("p_value", lambda p: _p_value_text(p, p_decimals))))
    if "df" in table:
        columns.append(("df", cells("df", _df_text)))
    if "missing_information" in table:
        columns.append(("missing", cells("missing_information", _share_text)))

    # Cells as wide as their heading keep two spaces between headings, some of which have spaces.
    text = {
        position: [cell.rjust(len(heading)) for cell in column]
        for position, (heading, column) in enumerate(columns)
    }
    headings = [heading for heading, _ in columns]
    return pd.DataFrame(text, index=table.index).set_axis(headings, axis="columns")


def _ratio_name(scale: str) -> str:
    """Return the name of exp(coef). A cure model has two kinds, which its heading explains."""
    return "ratio" if " or " in scale else scale.removeprefix("log ")


def _decimals_for(se: float) -> int:
    """Return the usual number of decimals, or enough to show two digits of a standard error."""
    if not 0 < se < np.inf:
        return _USUAL_DECIMALS
    return max(_USUAL_DECIMALS, 1 - int(np.floor(np.log10(se))))


def _number_text(value: float, decimals: int) -> str:
    """Return a number with these decimals, or with an exponent if that would be very long."""
    if np.isnan(value):
        return "NaN"
    if abs(value) >= _LARGEST_PLAIN_NUMBER:
        return f"{value:.2e}"
    if decimals > _MAX_DECIMALS and abs(value) < 10.0**-_USUAL_DECIMALS:
        return f"{value:.2e}"
    return f"{value:z.{decimals}f}"


def _p_value_text(p_value: float, decimals: int) -> str:
    """Return a p-value, or a bound on it if it is too small for these decimals."""
    least = 10.0**-decimals
    return f"<{least:.{decimals}f}" if p_value < least else _number_text(p_value, decimals)


def _df_text(df: float) -> str:
    """Return degrees of freedom with one decimal, or a bound on them if there are very many."""
    return f">{_LARGEST_SHOWN_DF}" if df > _LARGEST_SHOWN_DF else _number_text(df, 1)


def _share_text(share: float) -> str:
    """Return a share as a whole percentage."""
    return "NaN" if np.isnan(share) else f"{share:.0%}"
