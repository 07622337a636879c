"""Bias and coverage under strata with baselines of different shapes."""

from functools import partial

import numpy as np
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
)

SHAPES, SCALES = np.array([0.9, 1.4, 2.0]), np.array([2.0, 3.0, 2.5])
TIMES = np.array([1.0, 2.0, 3.0])


def run(estimator, coef, seed, n=600):
    """Three strata, five visits, and a feature that is 1 more often in the later strata."""
    rng, stratum = np.random.default_rng(seed), np.arange(n) % 3
    x, level = 1.0 * (rng.uniform(size=n) < 0.3 + 0.2 * stratum), rng.exponential(size=n)
    kind = getattr(estimator, "model", "additive")
    level /= np.exp(coef * x * (kind == "ph"))
    time = SCALES[stratum] * level ** (1 / SHAPES[stratum]) * np.exp(coef * x * (kind == "aft"))
    if kind == "additive":
        time = np.where(x, np.minimum(time, rng.exponential(1 / coef, n)), time)
    visits = np.cumsum(rng.uniform(0.3, 1.2, (n, 5)), axis=1)
    left = np.where(visits < time[:, None], visits, 0).max(axis=1)
    right = np.where(visits >= time[:, None], visits, np.inf).min(axis=1)
    model = clone(estimator).set_params(strata=1)
    model.fit(np.column_stack([x, stratum]), IntervalSurv.from_arrays(left, right))
    truth = np.exp(-((TIMES / SCALES[1]) ** SHAPES[1]))
    result = check_curve(model.predict_survival_interval, np.array([[0.0, 1.0]]), TIMES, truth)
    return result | check_coefficients(model, coef)


RUNS = {
    "Weibull aft": (ParametricSurvival(), 0.3),
    "Bernstein ph": (BernsteinSurvival("ph"), 0.5),
    "NPMLE ph": (SemiparametricSurvival(), 0.5),
    "additive": (AdditiveHazardsSurvival(), 0.2),
}
STUDIES = {f"Strata: {name}": partial(partial, run, *design) for name, design in RUNS.items()}
