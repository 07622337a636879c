"""New rows, in the two forms that predictions and their intervals need."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._curves.conditional import ConditionalCurves
from ..._curves.landmarks import landmark_view
from ..._data.arguments import read_starts
from ..._likelihood.curves import View
from ..._typing import Array
from ..._utils.groups import number_rows, split_by
from ..._utils.slices import in_slices
from ...exceptions import refuse_rows


class CodedRows(NamedTuple):
    """Rows in the user's units, with their categories coded.

    Attributes
    ----------
    X : ndarray of shape (rows, coded columns)
        The features.
    stratum : ndarray of shape (rows,), optional
        The number of each row's stratum, if the model has strata.
    """

    X: Array
    stratum: Array | None

    def take(self, index: Array | slice) -> CodedRows:
        """Return the rows at these positions."""
        return CodedRows(self.X[index], None if self.stratum is None else self.stratum[index])


class PredictionRows(NamedTuple):
    """Rows together with the curves that predict for them.

    Attributes
    ----------
    curves : ConditionalCurves
        The fitted curves or, if features change over time, the curves along the subjects' paths.
    Z : ndarray of shape (rows, columns)
        The matrix that `curves` takes. Along paths it holds the number of each subject.
    coded : CodedRows
        The same rows before the estimator transformed them. A path has the mean of its episodes.
    view : View, optional
        What made `curves` from the fitted ones. Intervals must go through the same view.
    start : ndarray of shape (rows,), optional
        The time by which each row has had no event. `curves` do not allow for it yet.
    """

    curves: ConditionalCurves
    Z: Array
    coded: CodedRows
    view: View | None = None
    start: Array | None = None

    @property
    def starts(self) -> Array:
        """Each row's start, or 0 if there is none."""
        return np.zeros(len(self.Z)) if self.start is None else self.start

    def take(self, index: Array | slice) -> PredictionRows:
        """Return the rows at these positions."""
        start = None if self.start is None else self.start[index]
        return self._replace(Z=self.Z[index], coded=self.coded.take(index), start=start)

    def starting_at(self, start: ArrayLike | None, training_times: Array) -> PredictionRows:
        """Return the rows with a user's `start`, or refuse one that the model rules out."""
        if start is None:
            return self
        starts = read_starts(start, len(self.Z), training_times)
        if not (starts > self.curves.start).any():
            return self

        def hazard_at_start(index: Array) -> Array:
            """Return the cumulative hazard at the start of the rows at these positions."""
            return self.curves.cumulative_hazard(self.Z[index], starts[index, None])[:, 0]

        refuse_rows(
            np.isinf(in_slices(hazard_at_start, np.arange(len(starts)))),
            "The fitted curve has already reached 0 at start",
            "The model says nothing of those who are still event-free then. Use an earlier start, "
            "or a model whose curve goes on, such as ParametricSurvival.",
            values=starts,
        )
        return self._replace(start=starts)

    def given_starts(self) -> tuple[ConditionalCurves, Array]:
        """Return the curves that allow for each row's start, and the matrix that they take."""
        if self.start is None:
            return self.curves, self.Z
        return landmark_view(self.curves, self.Z, self.start)

    def by_start(
        self, function: Callable[[PredictionRows, float, Array], Array], times: Array
    ) -> Array:
        """Call ``function(rows, start, times)`` for each set of rows that share a start and times.

        `times` is flat or has a row for each row. The function gets rows without starts and flat
        times. Its results have the rows on their first axis, and are joined in the rows' order.
        """
        plain = self._replace(start=None)
        starts = self.starts
        if not len(starts):
            return function(plain, 0.0, times if times.ndim == 1 else np.ones(times.shape[1]))
        row_times = np.broadcast_to(times, (len(starts), times.shape[-1]))
        _, number = number_rows(starts) if times.ndim == 1 else number_rows(starts, times)
        groups = split_by(number, np.arange(len(starts)))
        results = [
            function(plain.take(group), float(starts[group[0]]), row_times[group[0]])
            for group in groups
        ]
        return np.concatenate(results)[np.argsort(np.concatenate(groups))]


def with_stratum_column(Z: Array, stratum: Array | None) -> Array:
    """Append each row's stratum, which stratified curves read from the last column."""
    return Z if stratum is None else np.column_stack([Z, stratum])
