"""Curves, restricted means and incidences that are averaged over the other features."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from .._core.curves import Conditional, in_slices
from .._core.functionals import normal_critical
from .._core.inputs import check_level, count_rows, is_whole, read_times, read_weights
from .._core.sample import number_rows
from .._typing import Array
from ..exceptions import first_few
from ..pipelines import unwrap
from ..target.columns import as_list


def standardized_survival(
    model: Any,
    X: Any,
    feature: Any,
    values: Any,
    times: Any,
    *,
    level: float = 0.95,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Compute the mean survival over ``X``, with one feature set to each of some values.

    The intervals are for the mean over these very rows.

    Parameters
    ----------
    model : estimator
        A fitted estimator, pipeline or search.
    X : array-like or frame of shape (n_samples, n_features)
        The population, as ``model`` takes it.
    feature : str or int
        A column's name or position. It may be a stratum.
    values : list
        What to set it to. The first is the one to compare with.
    times : array-like of shape (n_times,)
        In the unit of ``y``.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.

    Returns
    -------
    DataFrame
        A row per value and time: ``value``, ``time``, ``estimate``, ``lower`` and ``upper``; and
        against the first value ``difference``, ``difference_se``, ``difference_lower``,
        ``difference_upper`` and ``p_value``. A model without intervals has NaN for them.

    Examples
    --------
    >>> from sksurv_ic import ParametricSurvival
    >>> from sksurv_ic.datasets import load_hiv_denmark
    >>> X, y = load_hiv_denmark()
    >>> table = standardized_survival(ParametricSurvival().fit(X, y), X, "us", [0, 1], [1000])
    >>> table["estimate"].round(2).tolist()
    [0.86, 0.78]
    """
    final, times = unwrap(model)[0], read_times(times)
    snapped = final._read_times(times)

    def survival(curves: Conditional, Z: Array) -> Array:
        return curves.survival(Z, snapped[None])

    def bounds(rows: Any) -> Any:
        return final.predict_survival_interval(rows, times, level=level)

    quantity = _Quantity(times, snapped, survival, survival, bounds)
    return _standardized(model, X, feature, values, quantity, level, sample_weight)


def standardized_restricted_mean(
    model: Any,
    X: Any,
    feature: Any,
    values: Any,
    horizon: float,
    *,
    level: float = 0.95,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Compute the restricted mean time over ``X``, with one feature set to each of some values.

    Parameters
    ----------
    model : estimator
        A fitted estimator, pipeline or search.
    X : array-like or frame of shape (n_samples, n_features)
        The population, as ``model`` takes it.
    feature : str or int
        A column's name or position. It may be a stratum.
    values : list
        What to set it to. The first is the one to compare with.
    horizon : float
        The time at which event times are capped.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.

    Returns
    -------
    DataFrame
        As from :func:`standardized_survival`, with the horizon as ``time``.
    """
    final = unwrap(model)[0]
    exact, rough = final._restricted_means(horizon)

    def bounds(rows: Any) -> Any:
        return np.array(final.predict_restricted_mean_interval(rows, horizon, level=level))[
            ..., None
        ]

    quantity = _Quantity(np.array([float(horizon)]), rough.times, exact, rough, bounds)
    return _standardized(model, X, feature, values, quantity, level, sample_weight)


def standardized_incidence(
    model: Any,
    X: Any,
    feature: Any,
    values: Any,
    times: Any,
    *,
    level: float = 0.95,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Compute each cause's mean incidence over ``X``, with one feature set to each of some values.

    Parameters
    ----------
    model : estimator
        A fitted competing-risks or illness-death estimator, pipeline or search.
    X : array-like or frame of shape (n_samples, n_features)
        The population, as ``model`` takes it.
    feature : str or int
        A column's name or position. It may be a stratum.
    values : list
        What to set it to. The first is the one to compare with.
    times : array-like of shape (n_times,)
        In the unit of ``y``.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.

    Returns
    -------
    DataFrame
        As from :func:`standardized_survival`, with a row per value, ``cause`` and time.
    """
    final, times = unwrap(model)[0], read_times(times)
    if not hasattr(final, "causes_"):
        raise ValueError(f"{type(final).__name__} has no causes. Use standardized_survival.")
    snapped, causes = final._read_times(times), np.repeat(final.causes_, len(times))

    def incidence(curves: Conditional, Z: Array) -> Array:
        return final._incidences(curves, Z, snapped).reshape(len(Z), -1)

    def bounds(rows: Any) -> Any:
        own = final.predict_cumulative_incidence_interval(rows, times, level=level)
        return [side.reshape(len(side), -1) for side in own]

    quantity = _Quantity(np.resize(times, len(causes)), snapped, incidence, incidence, bounds)
    table = _standardized(model, X, feature, values, quantity, level, sample_weight)
    table.insert(1, "cause", np.resize(causes, len(table)))
    return table


class _Quantity(NamedTuple):
    """A column for each of the `labels`: `exact`, and in a `rough` form that needs `times`."""

    labels: Array
    times: Array
    exact: Callable[[Conditional, Array], Array]
    rough: Callable[[Conditional, Array], Array]
    bounds: Callable[[Any], Any]


class _Error(NamedTuple):
    """A mean's deviations: those that all strata share, and each one's own."""

    shared: Any
    own: dict[int, Array]

    def minus(self, other: "_Error") -> "_Error":
        strata = self.own.keys() | other.own.keys()
        own = {k: self.own.get(k, 0.0) - other.own.get(k, 0.0) for k in strata}
        return _Error(self.shared - other.shared, own)  # type: ignore[arg-type]

    def size(self, clustered: bool) -> Array:
        """Clusters may tie the strata together, at worst perfectly."""
        own = np.linalg.norm(
            [np.linalg.norm(v, axis=1) for v in self.own.values()], 1 if clustered else 2, 0
        )
        return np.hypot(own, np.linalg.norm(np.atleast_2d(self.shared), axis=1))


def _standardized(
    model: Any,
    X: Any,
    feature: Any,
    values: Any,
    quantity: _Quantity,
    level: float,
    sample_weight: Any,
) -> pd.DataFrame:
    check_level(level)
    final, values, n = unwrap(model)[0], as_list(values), count_rows(X)
    if not values or not n:
        raise ValueError("There must be a value to set, and a row to set it in.")
    weight = read_weights(sample_weight, n)
    share = np.full(n, 1 / n) if weight is None else weight / weight.sum()
    clustered, moves = bool(final._leverage and final._leverage.clustered), {}  # type: ignore[var-annotated]
    tables: list[pd.DataFrame] = []
    first: Any = None
    for value in values:
        given = unwrap(model, _with_value(X, feature, value))[1]
        rows = final._read_rows(given)
        Z = final._as_curves_take(*rows)
        distinct, number = number_rows(Z[:, ::-1])  # in order of any stratum
        Z, pooled = Z[distinct], np.bincount(number, share)
        estimate = pooled @ in_slices(partial(quantity.exact, final._curves), Z)
        error, margins = None, np.full((2, len(estimate)), np.nan)
        if final._intervals is not None:
            error, of_rows = _error(final, Z, pooled, quantity, moves)
            margins = np.abs(share @ np.array(quantity.bounds(given)) - estimate)
            margins = _less_what_cancels(margins, of_rows, error.size(clustered), level)
        first = first or (estimate, error, rows)
        table = {"value": [value] * len(estimate), "time": quantity.labels, "estimate": estimate}
        table |= {"lower": estimate - margins[0], "upper": estimate + margins[1]}
        se = error.minus(first[1]).size(clustered) if error else np.nan * estimate
        factor, df = _correction(final, rows, first[2], share)
        tables.append(
            pd.DataFrame(table | _difference(estimate - first[0], factor * se, df, level))
        )
    return pd.concat(tables, ignore_index=True)


def _with_value(X: Any, feature: Any, value: Any) -> Any:
    names = list(getattr(X, "columns", ()))
    if feature not in names:
        width = np.shape(X)[1]
        if not is_whole(feature) or not -width <= feature < width:
            raise ValueError(
                f"feature is {feature!r}, but X has {first_few(names or range(width))}."
            )
        if sparse.issparse(X):
            X, j = sparse.csc_array(X), feature % width
            return sparse.hstack([X[:, :j], np.full((X.shape[0], 1), value), X[:, j + 1 :]])
        if not names:
            numbers = isinstance(value, Real) and np.asarray(X).dtype.kind in "biuf"
            X = np.array(X, dtype=float if numbers else object)
            X[:, feature] = value
            return X
        feature = names[feature]
    if hasattr(X, "with_columns"):  # polars
        return X.with_columns(type(X[feature])(feature, [value] * len(X)))
    X = X.copy()
    X[feature] = value
    return X


def _error(
    final: Any, Z: Array, share: Array, quantity: _Quantity, moves: Any
) -> tuple[_Error, Array]:
    """Also the mean of the rows' own standard errors. `moves` keeps each stratum's moved curves."""
    shared, own, of_rows = np.zeros(()), {}, np.zeros(())
    for rows, intervals, curves, part in final._intervals.groups(final._curves, Z):
        if (key := id(intervals)) not in moves:
            moves[key] = intervals.moved(curves, quantity.times)
        mean, errors = moves[key].errors(curves, quantity.rough, part, share[rows])
        n_shared, of_rows = moves[key].n_shared, of_rows + share[rows] @ errors
        shared, own[key] = shared + (mean[:, :n_shared] if n_shared else 0.0), mean[:, n_shared:]
    return _Error(shared, own), of_rows


def _less_what_cancels(margins: Array, of_rows: Array, of_mean: Array, level: float) -> Array:
    """The rows' mean margins, which hold all that widens them, as margins for their mean."""
    ratio = np.divide(of_mean, of_rows, np.ones_like(of_rows), where=of_rows > of_mean)
    return np.maximum(margins * ratio, margins - normal_critical(level) * of_rows * (1 - ratio))


def _correction(final: Any, rows: Any, first: Any, share: Array) -> tuple[float, float]:
    """That of the contrast between the two mean rows or, between strata, the worse of theirs."""
    means = [np.nan_to_num(X).T @ share for X, _ in (rows, first)]
    if final._leverage and (contrast := np.subtract(*means)).any() and final._correction:
        factor, df = final._leverage.of_coefficients(contrast[None])
        return factor.item(), df.item()
    levels = [None if s is None else np.unique(s) for _, s in (rows, first)]
    pairs = [
        (np.tile(m, (1 if s is None else len(s), 1)), s) for m, s in zip(means, levels, strict=True)
    ]
    if (one := final._curve_correction(*pairs[0]) if final._intervals else None) is None:
        return 1.0, np.inf
    factor, df = np.hstack([one, final._curve_correction(*pairs[1])])
    return factor.max(), df.min()


def _difference(difference: Array, se: Array, df: float, level: float) -> dict[str, Array]:
    margin, z = stats.t.ppf((1 + level) / 2, df) * se, difference / np.where(se > 0, se, np.nan)
    return {
        "difference": difference,
        "difference_se": se,
        "difference_lower": difference - margin,
        "difference_upper": difference + margin,
        "p_value": 2 * stats.t.sf(np.abs(z), df),
    }
