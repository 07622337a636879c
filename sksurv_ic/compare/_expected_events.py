"""The expected number of recurrent events by each time: the mean function.

If subjects stay at risk after an event, the cumulative hazard H(t | x) is the mean number of events
up to time t, however a subject's events depend on each other. A frailty Z multiplies it, so

    mean(t | x) = E[Z] * H(t | x, Z = 1).

That is not the cumulative hazard of a frailty model's survival curve, which is -log E[exp(-Z H)].
The interval comes from the delta method for the logarithm of the mean. Its variance is the model's
own, and so is robust by subject unless there is a frailty.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._baselines.step.curves import StepBaseline
from .._baselines.step.problem import CERTAIN_JUMP
from .._curves.conditional import ConditionalCurves
from .._curves.paths import MarginalCurves
from .._curves.strata import by_stratum
from .._curves.varying import VaryingCurves
from .._likelihood.model import Model
from .._models.base.curve_bounds import CurveBounds
from .._models.base.interval_estimator import IntervalEstimator
from .._models.base.prediction_rows import PredictionRows
from .._models.base.wrappers import final_step
from .._typing import Array, Features


def expected_events(
    model: BaseEstimator, X: Features, times: ArrayLike, *, level: float | None = 0.95
) -> pd.DataFrame:
    """Predict the mean number of recurrent events by each time, with confidence bounds.

    The events are counted from the model's ``start_time_``, in a subject who stays at risk and
    whose features stay as they are. So no feature may depend on the subject's earlier events.

    Parameters
    ----------
    model : estimator
        A model, pipeline or search that was fitted to a ``y`` from
        :meth:`~sksurv_ic.IntervalSurv.from_start_stop` with ``recurrent=True``.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
        The features, as in ``fit``.
    times : array-like of shape (n_times,)
        The times, in the unit of ``y``.
    level : float or None, default=0.95
        The confidence level. None leaves the bounds out, as a penalised fit requires.

    Returns
    -------
    DataFrame
        ``expected``, with its pointwise bounds ``lower`` and ``upper``. The index holds ``row``,
        the position in ``X``, and ``time``. Past the end of follow-up the upper bound is infinite,
        unless the model is parametric.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv, Turnbull
    >>> y = IntervalSurv.from_start_stop(
    ...     ["a", "a", "a", "b"], [0, 1, 2, 0], [1, 2, 3, 3], [1, 1, 0, 0], recurrent=True
    ... )
    >>> table = expected_events(Turnbull().fit(None, y), None, [1, 3])
    >>> table["expected"].round(3).tolist()
    [0.5, 1.0]
    """
    estimator, features = final_step(model, X)
    if not (isinstance(estimator, IntervalEstimator) and estimator._has_mean_function):
        raise ValueError(
            "The expected number of events needs a model that was fitted to a y with "
            "recurrent=True, without gap_time, and without strata that change within a subject."
        )
    rows = estimator._read_prediction_rows(features)
    grid = estimator._read_times(times)
    if not grid.size:
        raise ValueError("times must hold at least one time.")
    columns = {"expected": by_stratum(partial(_estimate, times=grid), rows.curves, rows.Z)}
    if level is not None:
        bounds = _bounds(estimator._bounds(level), rows, grid, columns["expected"])
        columns["lower"], columns["upper"] = bounds
    index = pd.MultiIndex.from_product([range(len(rows.Z)), grid], names=["row", "time"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def _estimate(curves: ConditionalCurves, Z: Array, times: Array) -> Array:
    """Return `_mean_number`, after refusing times beyond an unbounded jump of a step baseline.

    A jump is unbounded if everyone at risk has an event there, unless it takes Cox's form.
    """
    model = curves.curves
    baseline = model.baseline if isinstance(model, Model | MarginalCurves | VaryingCurves) else None
    if isinstance(baseline, StepBaseline):
        steps = baseline.steps
        is_counted = (curves.start < steps.right) & (steps.right <= times.max())
        unbounded_times = steps.right[is_counted & (steps.jumps >= CERTAIN_JUMP)]
        if unbounded_times.size:
            raise ValueError(
                f"Everyone at risk at time {unbounded_times[0]:g} had an event, so this model "
                "cannot estimate the rate there. Ask for earlier times, or fit a smooth baseline."
            )
    return _mean_number(curves, Z, times)


def _mean_number(curves: ConditionalCurves, Z: Array, times: Array) -> Array:
    """Return the mean function under one stratum's curves, of shape (rows, times)."""
    marginal = curves.curves
    if not isinstance(marginal, MarginalCurves):
        return curves.cumulative_hazard(Z, times[None])
    # Where no hazard has yet selected them, the survivors' mean frailty is that of everyone.
    _, log_mean_frailty = marginal.frailty.marginal_hazard(marginal.variance, np.zeros(1))
    given_frailty = replace(curves, curves=marginal.curves).cumulative_hazard(Z, times[None])
    return np.exp(log_mean_frailty) * given_frailty


def _bounds(calculator: CurveBounds, rows: PredictionRows, times: Array, estimate: Array) -> Array:
    """Return the lower and upper bounds on the mean function, of shape (2, rows, times)."""
    critical = calculator.critical_values(rows.coded)[:, None]
    lower, upper = np.zeros((2, *estimate.shape))
    for index, intervals, curves, Z in calculator.intervals.groups(rows.curves, rows.Z):
        # After the end of follow-up, all that is known is that the mean does not fall.
        seen_times = np.minimum(times, intervals.last_visit)
        mean_number = partial(_mean_number, times=seen_times)
        perturbations = intervals.perturbations(curves, seen_times)
        centre = mean_number(perturbations.given(curves), Z)
        _, standard_errors = perturbations.errors(curves, mean_number, Z)
        relative_errors = standard_errors / np.where(centre > 0, centre, np.inf)
        factor = np.exp(critical[index] * relative_errors)
        lower[index] = centre / factor
        upper[index] = np.where(times > seen_times, np.inf, centre * factor)

    # Before the first event a step curve has no variance, but its likelihood ratio still bounds it.
    has_no_margin = upper == 0
    if (is_early := has_no_margin.any(axis=0)).any():
        least_survival, _ = calculator.survival(rows, times[is_early], band=False)
        with np.errstate(divide="ignore"):
            upper[:, is_early] += np.where(has_no_margin[:, is_early], -np.log(least_survival), 0.0)
    return np.array([np.minimum(lower, estimate), np.maximum(upper, estimate)])
