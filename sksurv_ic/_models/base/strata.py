"""The estimator's side of the parameter ``strata``: reading the levels, and reporting by stratum.

The fit itself is made by `StratifiedFitter`.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from ..._baselines.strata.fitter import StratifiedResult
from ..._design.features import column_labels
from ..._design.strata import Strata
from ..._typing import Array, Columns, Features
from ...exceptions import first_few, refuse_rows
from ...target.columns import as_list

# Every stratum takes a few milliseconds of its own, and far more are a continuous column.
MAX_STRATA = 10_000


def names_strata(columns: Columns) -> bool:
    """Return whether the parameter ``strata`` names any column."""
    return columns is not None and len(as_list(columns)) > 0


def learn_strata(X: Features, columns: Columns) -> Strata | None:
    """Return the levels that the training rows have in these columns, or None without columns."""
    if not names_strata(columns):
        return None
    if X is None or np.ndim(X) != 2:
        raise ValueError("strata names columns of X, so X must be a table.")
    labels = column_labels(X)
    if labels is None:
        labels = [f"x{column}" for column in range(np.shape(X)[1])]
    strata = Strata.fit(X, columns, labels)
    if len(strata.labels) > MAX_STRATA:
        raise ValueError(f"There are {len(strata.labels):,} strata; the most is {MAX_STRATA:,}.")
    return strata


def known_strata(strata: Strata, X: Features, fitted: Iterable[int]) -> Array:
    """Return the number of each new row's stratum, which must be among the `fitted` ones."""
    numbers = strata.number(X)
    is_unseen = ~np.isin(numbers, list(fitted))
    if is_unseen.any():
        names = first_few(list(strata.columns.values()))
        refuse_rows(
            is_unseen,
            f"The fit saw no row of the stratum of {names}",
            "Every stratum needs training rows: merge rare ones, or split within strata.",
            strata.levels(X),
        )
    return numbers


def strata_table(result: StratifiedResult, labels: pd.Index) -> pd.DataFrame:
    """Return ``strata_``: each stratum's size, events, and the span of time of its curves."""
    rows = []
    for number, sample in result.samples.items():
        curves = result.curves.parts[number]
        n_subjects = sample.first_periods().weight.sum()
        rows.append((n_subjects, sample.weight @ sample.event, curves.start, curves.end))
    return pd.DataFrame(rows, labels, ["n", "n_events", "start_time", "cutoff"])


def arrays_in(attribute: Array | Mapping[object, Array]) -> Iterator[Array]:
    """Yield the arrays of a fitted attribute, which may be a dict by stratum and then by cause."""
    if isinstance(attribute, Mapping):
        for value in attribute.values():
            yield from arrays_in(value)
    else:
        yield attribute
