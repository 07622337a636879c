"""Read a table whose columns may be categories, keeping missing values missing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import refuse_rows
from ..target.columns import as_series, to_numbers

MAX_LEVELS = 100


@dataclass(frozen=True)
class Categories:
    """Each column's levels, or None for numbers. Every level but the first gets a 0/1 column."""

    names: list[str]
    levels: list[list[Any] | None]

    @classmethod
    def fit(cls, names: list[str], columns: list[Any]) -> Self:
        return cls(
            names, [_levels(column, name) for name, column in zip(names, columns, strict=True)]
        )

    @property
    def encoded_names(self) -> list[str]:
        pairs = zip(self.names, self.levels, strict=True)
        return [
            new
            for name, levels in pairs
            for new in ([name] if levels is None else [f"{name}_{each}" for each in levels[1:]])
        ]

    @property
    def source(self) -> Array:
        """For each encoded column, the position of the column that it comes from."""
        widths = [1 if levels is None else len(levels) - 1 for levels in self.levels]
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, columns: list[Any]) -> Array:
        parts = []
        for name, levels, column in zip(self.names, self.levels, columns, strict=True):
            if levels is None:
                parts.append(to_numbers(column, f"X's column {name!r}")[:, None])
                continue
            series = as_series(column, name)
            code = pd.Index(levels).get_indexer(series)
            unknown = series.notna() & (code < 0)
            refuse_rows(
                unknown, f"X's column {name!r} has a level that fit did not see", values=series
            )
            parts.append(
                np.where(code[:, None] < 0, np.nan, code[:, None] == np.arange(1, len(levels)))
            )
        return np.hstack(parts)


def _levels(column: Any, name: str) -> list[Any] | None:
    declared = getattr(column.dtype, "categories", None)
    series = as_series(column, name).dropna()
    if isinstance(column.dtype, pd.CategoricalDtype) or type(column.dtype).__name__ == "Enum":
        levels = as_series(list(declared), name).dropna().unique().tolist()  # type: ignore[arg-type]
    elif series.empty or pd.to_numeric(series, errors="coerce").notna().any():
        return None
    else:
        levels = sorted(series.unique(), key=str)
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"X's column {name!r} has {len(levels)} levels; the most is {MAX_LEVELS}.")
    return levels if levels else None
