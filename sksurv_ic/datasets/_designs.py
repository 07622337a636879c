"""A simulated split-plot experiment, and a simulated mixture."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._models.grouped.likelihood import GroupedForm
from .._typing import Array
from ..target import IntervalSurv


def make_split_plot(
    n_units: int = 4,
    *,
    coef: Any = (0.0, 0.0, 0.0, 0.0, 0.0),
    n_subjects: int = 25,
    grid: Any = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10),
    hazard: float = 0.1,
    unit_sd: float = 0.4,
    link: str = "cloglog",
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Simulate deaths that are counted at fixed times, in units that each get one treatment.

    Parameters
    ----------
    n_units : int, default=4
        Units for the control and for each treatment.
    coef : array-like of shape (n_treatments,) or (n_treatments, n_intervals)
        The true effects against the control, on the scale of ``link``.
    n_subjects : int, default=25
        Subjects per unit.
    grid : array-like
        The times of the counts.
    hazard : float, default=0.1
        The control's, in a unit without an effect.
    unit_sd : float, default=0.4
        The true standard deviation of the units' effects, on the scale of ``link``.
    link : {"cloglog", "log", "logit"}, default="cloglog"
        As in :class:`~sksurv_ic.GroupedTimeSurvival`.
    random_state : int, RandomState or None, default=None
        Pass an int for the same draws on every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_treatments)
        A 0/1 column per treatment.
    y : structured ndarray of shape (n_samples,)
        The target, with each row's unit as ``cluster`` and its subjects as ``count``.
    """
    if link not in ("cloglog", "log", "logit"):
        raise ValueError(f"link must be 'cloglog', 'log' or 'logit'; got {link!r}.")
    rng, edges = check_random_state(random_state), np.append(0.0, grid)
    form = GroupedForm(link, edges, np.zeros(0), np.zeros(0), 1.0)
    X = np.repeat(np.eye(len(coef) + 1)[:, 1:], n_units, axis=0)
    eta = form.predictor(hazard * form.widths, form.widths) + X @ np.reshape(coef, (len(coef), -1))
    increments = form.hazard(eta + rng.normal(0, unit_sd, (len(X), 1)), form.widths)[0]
    chances = -np.diff(np.exp(-increments.cumsum(axis=1)), prepend=1, append=0)
    counts = np.array([rng.multinomial(n_subjects, each) for each in chances])
    unit, interval = np.nonzero(counts)
    left, right = edges[interval], np.append(grid, np.inf)[interval]
    y = IntervalSurv.from_arrays(left, right, cluster=unit, count=counts[unit, interval])
    return X[unit], y


def make_mixture(
    n_samples: int = 300,
    *,
    weights: Any = (0.4, 0.6),
    shapes: Any = (2.0, 8.0),
    rates: Any = (2.0, 0.5),
    end: float = 8.0,
    labelled: float = 0.0,
    random_state: Any = None,
) -> tuple[Array, Array]:
    """Simulate a right-censored mixture of generalized exponentials.

    Component k has the distribution function ``(1 - exp(-rates[k] * t)) ** shapes[k]``.

    Parameters
    ----------
    n_samples : int, default=300
        The number of subjects.
    weights, shapes, rates : array-like of shape (n_components,)
        Each component's share, shape and rate.
    end : float, default=8.0
        The time at which follow-up ends.
    labelled : float, default=0.0
        The chance that an event's component is known.
    random_state : int, RandomState or None, default=None
        Pass an int for the same draws on every call.

    Returns
    -------
    X : ndarray of shape (n_samples, 0)
        No features.
    y : structured ndarray of shape (n_samples,)
        The target, with ``component`` if ``labelled`` is not 0.
    """
    rng = check_random_state(random_state)
    component = rng.choice(len(weights), n_samples, p=weights)
    shape, rate = np.asarray(shapes)[component], np.asarray(rates)[component]
    time = -np.log1p(-(rng.uniform(size=n_samples) ** (1 / shape))) / rate
    known = (time <= end) & (rng.uniform(size=n_samples) < labelled)
    y = IntervalSurv.from_arrays(
        np.minimum(time, end),
        np.where(time <= end, time, np.inf),
        component=np.where(known, component, -1) if labelled else None,
    )
    return np.zeros((n_samples, 0)), y
