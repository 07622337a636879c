"""The held-out log-likelihood of predicted curves, from our estimators or any other library.

For its predicted survival S, a row contributes

    log[S(left) - S(right)] - log S(entry),

with the density in place of the difference for an exact time. This is a proper score, so it can
rank models of any kind.

Curves that are known at all times go straight into that formula. A table of values, which is also
what a step estimate amounts to, is read in one of two ways:

- *As given*, for the rows at whose own ends it is tabulated.
- *Pooled*, for all other rows. A step estimate's hazard between two neighbouring times is noise, so
  `Table.pooled` keeps only every 2nd, 4th, ... time, and spreads a little of the hazard evenly.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._curves.conditional import ConditionalCurves
from .._curves.table import EVEN_SHARE, ZERO_LEVEL, Table
from .._data.arguments import read_weights
from .._data.recording import read_sample
from .._data.sample import Sample
from .._typing import Array, Target
from ..target.fields import WINDOW_FIELDS
from ..target.round_off import snap
from ..target.rules import TRUNCATED_FIELDS
from ._causes import is_one_cause, read_single_event_target
from ._predictions import PredictedSurvival, read_predictions

# The optional fields of y that the log-likelihood honours.
_FIELDS = (*TRUNCATED_FIELDS, *WINDOW_FIELDS)


def log_likelihood(
    y: Target,
    survival: PredictedSurvival,
    times: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    cause: str | None = None,
) -> float:
    """Compute the mean log-likelihood of the observed times under predicted survival curves.

    A row's value is log[S(left) - S(right)] - log S(entry), with the density for an exact time.
    Higher is better, and the true curves are best. It is the ``score`` of our estimators, with
    the same floor, for curves from anywhere.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The target, as from :class:`~sksurv_ic.IntervalSurv`.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        Values at ``times``; one function per row, as from scikit-survival; or a frame with times
        as its index and a column per row, as from lifelines. A single curve serves every row.
        Where a curve is given at a row's own ends, it is used as it is. For other rows the hazard
        is taken as constant between the times, and the steps of a step curve are pooled.
    times : array-like of shape (n_times,), optional
        The times of the columns of ``survival``, if that is an array.
    sample_weight : array-like of shape (n_samples,), optional
        How many subjects each row stands for.
    cause : {None, "any"}, default=None
        Where ``y`` has several causes, pass "any" to say that the prediction is for an event of
        any of them.

    Returns
    -------
    log_likelihood : float
        The weighted mean over the subjects.

    Examples
    --------
    >>> import numpy as np
    >>> from sksurv_ic import IntervalSurv
    >>> y = IntervalSurv.from_arrays([1, 3], [1, np.inf])
    >>> round(log_likelihood(y, lambda t: np.exp(-t)), 6)
    -2.0
    """
    if is_one_cause(cause):
        raise ValueError(
            f"cause must be 'any' or None; got {cause!r}. One cause's incidence does not give the "
            "likelihood. Use the estimator's own score, or brier_score for that cause."
        )
    target = read_single_event_target(y, _FIELDS, cause)
    curves, X, training_recording = read_predictions(survival, times, n_rows=len(target))
    weight = read_weights(sample_weight, len(target))
    sample, recording = read_sample(X, target, weight, training_recording)
    if len(sample) == 0:
        return 0.0

    if isinstance(curves.curves, Table):
        # A table can have a peak of its own at a heaped time, one that many subjects round to. So
        # where the table is used as given, such a time stands for its own step alone.
        unheaped_sample, _ = read_sample(X, target, weight, recording.without_heaps())
        row_values = _score_table(curves.curves, sample, unheaped_sample, n_rows=len(target))
    else:
        smoothed_curves = replace(curves, curves=curves.curves.smoothed())
        row_values = smoothed_curves.row_log_likelihood(sample)
    return float(np.average(row_values, weights=sample.weight))


def _score_table(table: Table, sample: Sample, unheaped_sample: Sample, n_rows: int) -> Array:
    """Return the log-likelihood of each row of `sample` under tabulated curves.

    Both samples come from one target of `n_rows` rows. The pooled table scores `sample`. Where it
    can, the table as given then scores the same row of `unheaped_sample` instead.
    """
    # The values are held by position in the target, which is what the two samples have in common.
    values = np.zeros(n_rows)
    pooled_curves = ConditionalCurves(table.pooled(), start=0.0)
    values[sample.row] = pooled_curves.row_log_likelihood(sample)

    tabulated_rows = unheaped_sample.take(_has_tabulated_ends(table.times, unheaped_sample))
    pooled_values = values[tabulated_rows.row]
    values[tabulated_rows.row] = _score_as_given(table, tabulated_rows, pooled_values)
    return values[sample.row]


def _score_as_given(table: Table, rows: Sample, pooled_values: Array) -> Array:
    """Return the log-likelihoods of rows at whose own ends the table is given.

    The table rules a row out if its curve does not fall at all in the event's interval, or is zero
    at the time of censoring. One such row must not decide the score. So it gets a small share of
    its probability under the pooled table: the share that pooling itself spreads evenly.
    `pooled_values` holds the logs of those probabilities.
    """
    ends = snap(np.column_stack([rows.left, rows.last_seen]), table.times)
    cumulative_hazard_at_ends = table.levels[rows.X, np.searchsorted(table.times, ends)]
    at_left, at_right = cumulative_hazard_at_ends.T
    is_ruled_out = np.where(rows.event, at_left == at_right, at_left >= ZERO_LEVEL)
    values = ConditionalCurves(table, start=0.0).row_log_likelihood(rows)
    return np.where(is_ruled_out, pooled_values + np.log(EVEN_SHARE), values)


def _has_tabulated_ends(times: Array, sample: Sample) -> Array:
    """Return a mask of the rows whose probability follows from the curve at these times alone.

    `times` are those of a `Table`, and so begin with 0. An exact time never qualifies, since it
    needs a density.
    """
    if sample.windows is not None:  # An unknown origin needs the curve at all times.
        return np.zeros(len(sample), dtype=bool)
    ends = np.array([sample.entry, sample.left, sample.right, sample.cutoffs])
    is_end_known = np.isin(snap(ends, times), times) | np.isinf(ends)
    is_tabulated = is_end_known.all(axis=0) & ~sample.pointlike
    is_tabulated[sample.rounded] &= _skips_no_earlier_step(times, sample.take(sample.rounded))
    return is_tabulated


def _skips_no_earlier_step(times: Array, rounded: Sample) -> Array:
    """Return a mask of the rounded times up to which the table lists every step of the rounding.

    A step estimate on sparse whole days lists only the days on which someone left, and its drop on
    such a day is far above the true one. Such a table must be pooled, even if it lists both ends of
    a row's day.
    """
    step_width = rounded.right - rounded.left
    n_steps_since_first_time = np.round((rounded.right - times[1]) / step_width)
    position_in_table = np.searchsorted(times, snap(rounded.right, times))
    return position_in_table > n_steps_since_first_time
