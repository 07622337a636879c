"""The columns of X that take part in an imputation, which we call *variables*.

They are the columns that the survival model uses, including those of its strata. Any other column
is left alone, since it may name the subjects or hold their outcomes.

A variable's observed values are grouped into *bins*: one for each level of a category, and up to
`MAX_BINS` ranges for a number. Each bin has a row of *scores*, by which the variable enters the
models for missing values. A category's scores are the indicators of its levels. A number has two:
its standardised value, and the normal quantile of its rank. The second is about the standardised
logarithm of a skewed number, so no transformation has to be chosen.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._design.categories import columns_of, holds_labels, title_of
from ..._design.columns import is_frame
from ..._design.formula.coding import Formulas, input_names
from ..._design.formula.syntax import columns_in
from ..._design.levels import MAX_LEVELS
from ..._typing import Array, Features
from ...exceptions import refuse_rows
from ...target.columns import as_text, plain_series, to_numbers
from ..base.specification import Specification
from ..base.strata import learn_strata

# Bins of a normal variable are then about a quarter of a standard deviation wide, so the spread
# within them is under 1% of its variance.
MAX_BINS = 24


@dataclass(frozen=True)
class Column:
    """Where a variable is in X, and how it is read.

    Attributes
    ----------
    position : int
        Its position among the training columns.
    name : str
        Its name.
    has_labels : bool
        Whether it is read as text, and not as numbers.
    is_factor : bool
        Whether the model takes it as a category, as ``C()`` does with numbers.
    """

    position: int
    name: str
    has_labels: bool
    is_factor: bool

    def read(self, values: pd.Series) -> Array:
        """Return the values as text or as floats. `pandas.isna` finds the missing ones."""
        title = title_of(self.name)
        if self.has_labels:
            return as_text(values, title).to_numpy(dtype=object)
        numbers = to_numbers(values, title)
        refuse_rows(np.isinf(numbers), f"{title} is infinite")
        return numbers


def find_columns(X: Features, spec: Specification) -> list[Column]:
    """Return the columns of X that a model with this specification uses."""
    if X is None:
        return []
    names = input_names(X)
    strata = learn_strata(X, spec.strata)
    strata_columns = strata.columns if strata else {}
    used = set(names)
    factors: set[str] = set()
    if spec.formulas:
        coding = Formulas.fit(
            X,
            spec.formulas,
            None,
            nan_allowed=True,
            strata=strata_columns,
            most_features=spec.max_features,
        )
        used = coding.variables
        for expression, factor in coding.factors.items():
            if factor.levels is not None:
                factors.update(columns_in(expression))

    columns = []
    for position, (name, values) in enumerate(zip(names, split_columns(X), strict=True)):
        is_stratum = position in strata_columns
        if is_stratum or name in used:
            is_factor = is_stratum or name in factors
            is_text_factor = is_factor and values.dtype.kind == "O"
            has_labels = (
                is_stratum
                or is_text_factor
                or holds_labels(values, title_of(name), nan_allowed=True)
            )
            columns.append(Column(position, name, has_labels, is_factor or has_labels))
    return columns


def split_columns(X: Features) -> list[pd.Series]:
    """Return the columns of X as pandas series, with the index 0, 1, 2, ...."""
    return [plain_series(column, "A column of X") for column in columns_of(X)]


def join_columns(columns: list[pd.Series], like: Features) -> Features:
    """Return an array of the columns or, if `like` is a frame, a frame with its labels."""
    if not is_frame(like):
        return np.column_stack([column.to_numpy() for column in columns])
    arrays = {position: column.array for position, column in enumerate(columns)}
    return pd.DataFrame(arrays, copy=False).set_axis(list(like.columns), axis="columns")


def with_columns(X: Features, replacements: Mapping[int, pd.Series]) -> Features:
    """Return a copy of X with the columns at some positions replaced. It keeps any index."""
    columns = [replacements.get(position, old) for position, old in enumerate(split_columns(X))]
    joined = join_columns(columns, like=X)
    if isinstance(X, pd.DataFrame) and isinstance(joined, pd.DataFrame):
        joined.index = X.index
    return joined


@dataclass(frozen=True)
class Variable:
    """A column with its bins.

    Attributes
    ----------
    column : Column
        Where it is, and how it is read.
    keys : ndarray of shape (bins,)
        Each bin's label or its middle number, as `Column.read` gives it.
    values : list
        The same, as the user wrote them.
    scores : ndarray of shape (bins, scores)
        The bins' scores, which are centred.
    """

    column: Column
    keys: Array
    values: list[object]
    scores: Array

    @classmethod
    def fit(cls, column: Column, observed: pd.Series) -> tuple[Self, Array]:
        """Group some values, none of them missing. Also return the bin of each.

        Bins are numbered as they first appear, so no draw depends on how a feature was coded.
        """
        read = column.read(observed)
        ranks, distinct = pd.factorize(read, sort=True)
        counts = np.bincount(ranks)
        normal_scores = ndtri((np.cumsum(counts) - counts / 2) / len(read))[ranks]
        is_grouped = not column.has_labels and len(distinct) > MAX_BINS
        if is_grouped:
            # The edges are evenly spaced in the normal scores, which keeps the tails narrow.
            edges = np.linspace(normal_scores.min(), normal_scores.max(), MAX_BINS + 1)
            bins, _ = pd.factorize(np.digitize(normal_scores, edges[1:-1]))
        else:
            bins, _ = pd.factorize(ranks)
        sizes = np.bincount(bins)
        if len(sizes) > MAX_LEVELS:
            raise ValueError(
                f"{title_of(column.name)} has {len(sizes)} levels, and MultipleImputation takes at "
                f"most {MAX_LEVELS}. Merge some of them, or drop the column."
            )

        by_bin_and_rank = np.lexsort([ranks, bins])
        middle = by_bin_and_rank[np.cumsum(sizes) - (sizes + 1) // 2]
        if len(sizes) <= 2 or (column.is_factor and not is_grouped):
            scores = np.eye(len(sizes)) - sizes / len(read)
        else:
            standardised = (read - read.mean()) / read.std()
            totals = [np.bincount(bins, standardised), np.bincount(bins, normal_scores)]
            scores = np.column_stack(totals) / sizes[:, None]
        return cls(column, read[middle], observed.iloc[middle].tolist(), scores), bins

    def scores_of(self, read: Array) -> Array:
        """Return the scores of values from `Column.read`, with shape (rows, scores).

        Numbers are interpolated between the bins. A missing or unseen label gets the mean, 0.
        """
        if self.column.has_labels:
            padded = np.vstack([self.scores, np.zeros(self.scores.shape[1])])
            return padded[pd.Index(self.keys).get_indexer(read)]
        order = np.argsort(self.keys)
        by_score = [np.interp(read, self.keys[order], score[order]) for score in self.scores.T]
        return np.column_stack(by_score)

    def choose(self, chances: Array, quantiles: Array) -> Array:
        """Return the bin at each row's quantile, given `chances` of shape (rows, bins)."""
        # A number's bins are taken by size, in a direction that does not depend on its sign.
        order = np.argsort(self.scores[:, 0] * self.scores[0, 0], kind="stable")
        cumulative = np.cumsum(chances[:, order], axis=1)
        return order[np.sum(cumulative[:, :-1] < quantiles[:, None], axis=1)]
