"""The held-out log-likelihood of predicted curves."""

from typing import Any

import numpy as np

from ..target.rules import TRUNCATED_FIELDS, WINDOW_FIELDS
from ._predictions import read_predictions, without_steps


def log_likelihood(y: Any, survival: Any, times: Any = None, *, sample_weight: Any = None) -> float:
    """The mean of log[S(left) - S(right)] - log S(entry), with the density for an exact time.

    Higher is better, and the true curves are best. It is the ``score`` of our estimators, with
    the same floor, for curves from anywhere.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The target, as from :class:`~sksurv_ic.IntervalSurv`.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        Values at ``times``; one function per row, as from scikit-survival; or a frame with times
        as its index and a column per row, as from lifelines. A single curve serves every row.
        Between times the hazard is taken as constant, and the steps of a step curve are pooled.
    times : array-like of shape (n_times,), optional
        The times of the columns of ``survival``, if that is an array.
    sample_weight : array-like of shape (n_samples,), optional
        How many subjects each row stands for.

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
    fields = (*TRUNCATED_FIELDS, *WINDOW_FIELDS)
    curves, sample = read_predictions(y, survival, times, sample_weight, fields)
    if len(sample.row) == 0:
        return 0.0
    values = without_steps(curves).row_log_likelihood(sample)
    return float(np.average(values, weights=sample.weight))
