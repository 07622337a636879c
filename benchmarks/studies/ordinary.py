"""Bias and coverage on rounded times, off-grid visits, a skewed feature and matched controls."""

from functools import partial

import numpy as np
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import (
    BernsteinSurvival,
    GroupedTimeSurvival,
    IntervalSurv,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
)

ROUND = {"up": np.ceil, "nearest": np.round, "down": np.floor}
ROW = np.zeros((1, 1))


def check(estimator, X, y, coef, times=None, curve=None):
    model = clone(estimator).fit(X, y)
    result = check_coefficients(model, coef)
    if times is None:
        return result
    return result | check_curve(model.predict_survival_interval, ROW, times, curve)


def whole_years(estimator, rounding, seed):
    """500 Weibull times of shape 1.5 and log hazard ratio 1, followed for five years."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=500)
    time = 2.5 * (rng.exponential(size=500) / np.exp(x)) ** (1 / 1.5)
    recorded = np.where(time < 5, ROUND[rounding](time), 5)
    y = IntervalSurv.from_right_censored(recorded, time < 5, rounding=rounding)
    coef = -2 / 3 if getattr(estimator, "model", "ph") == "aft" else 1
    times = np.arange(1, 5) + (rounding == "nearest") / 2
    return check(estimator, x[:, None], y, coef, times, np.exp(-((times / 2.5) ** 1.5)))


def off_the_grid(seed):
    """500 exponential times of mean 10, with visits 2.5 to 3.5 apart."""
    rng, grid = np.random.default_rng(seed), np.array([4, 8, 12, 16])
    X, visits = rng.normal(size=(500, 1)), np.cumsum(rng.uniform(2.5, 3.5, (500, 7)), axis=1)
    y = IntervalSurv.from_wide_visits(visits, visits > rng.exponential(10 * np.exp(-X / 2)))
    return check(GroupedTimeSurvival(grid), X, y, 0.5, grid, np.exp(-grid / 10))


def skewed(estimator, seed):
    """500 exact times under a log-normal feature with sigma 1.5."""
    rng = np.random.default_rng(seed)
    x, baseline = rng.lognormal(0, 1.5, 500), rng.exponential(size=500)
    time = (np.expm1(baseline) if estimator.model == "po" else baseline) * np.exp(-0.5 * x)
    return check(estimator, x[:, None], IntervalSurv.from_arrays(time, time), 0.5)


def matched(seed):
    """A cohort of 2,000 with two controls a case, matched on sex and on age within 0.5."""
    rng, coef = np.random.default_rng(seed), np.array([0.5, -1, 0.5])
    X = np.column_stack([rng.normal(size=2000), rng.integers(2, size=2000), rng.normal(size=2000)])
    time, end = rng.exponential(10 * np.exp(-X @ coef)), rng.uniform(0.5, 1.5, 2000)
    time, event = np.minimum(time, end), time < end
    measured = event.copy()
    for case in np.flatnonzero(event):
        pool = np.flatnonzero(
            (np.abs(X - X[case]) <= [np.inf, 0, 0.5]).all(1) & (time > time[case])
        )
        measured[rng.permutation(pool)[:2]] = True
    X[~measured, 0] = np.nan
    model = SampledCohortSurvival(
        None, "weighted", "nested_case_control", 2, matching={1: 0, 2: 0.5}
    )
    return check(model, X, IntervalSurv.from_right_censored(time, event), coef)


RUNS = {
    **{
        f"whole years {rounding}, Bernstein aft": partial(
            whole_years, BernsteinSurvival("aft"), rounding
        )
        for rounding in ROUND
    },
    "whole years up, NPMLE": partial(whole_years, SemiparametricSurvival(), "up"),
    "whole years up, cohort": partial(whole_years, SampledCohortSurvival(), "up"),
    "visits off the grid": off_the_grid,
    "skewed, NPMLE ph": partial(skewed, SemiparametricSurvival()),
    "skewed, Bernstein ph": partial(skewed, BernsteinSurvival("ph")),
    "skewed, Bernstein po": partial(skewed, BernsteinSurvival("po")),
    "skewed, Weibull ph": partial(skewed, ParametricSurvival("ph")),
    "matched controls": matched,
}
STUDIES = {f"Ordinary: {name}": partial(partial, run) for name, run in RUNS.items()}
