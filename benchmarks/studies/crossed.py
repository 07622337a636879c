"""Bias and coverage of a frailty whose clusters span strata, and of a cure model with strata."""

from functools import partial

import numpy as np
from scipy.special import expit
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import (
    BernsteinSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
)

# The Weibull baselines of the two strata.
SHAPES, SCALES = np.array([0.9, 1.8]), np.array([2.0, 3.0])
TIMES = np.array([1.0, 2.0, 3.0])
COEF = np.array([0.7, -0.5])
FRAILTY_VARIANCE = 0.5
INTERCEPTS, INCIDENCE_COEF = np.array([0.2, 1.2]), np.array([0.6, -0.4])


def seen_at_visits(time, n_visits, rng):
    visits = np.cumsum(rng.uniform(0.3, 1.2, (len(time), n_visits)), axis=1)
    left = np.where(visits < time[:, None], visits, 0).max(axis=1)
    return left, np.where(visits >= time[:, None], visits, np.inf).min(axis=1)


def run_frailty(estimator, n_clusters, size, seed):
    """A gamma frailty. The first feature is a cluster's, and each subject's stratum is random."""
    rng, cluster = np.random.default_rng(seed), np.repeat(np.arange(n_clusters), size)
    n = len(cluster)
    stratum = rng.integers(2, size=n)
    X = np.column_stack([cluster % 2, rng.normal(size=n)])
    frailty = rng.gamma(1 / FRAILTY_VARIANCE, FRAILTY_VARIANCE, n_clusters)[cluster]
    level = rng.exponential(size=n) / (frailty * np.exp(X @ COEF))
    time = SCALES[stratum] * level ** (1 / SHAPES[stratum])
    y = IntervalSurv.from_arrays(*seen_at_visits(time, 6, rng), cluster=cluster)
    model = clone(estimator).set_params(strata=2, frailty="gamma")
    model.fit(np.column_stack([X, stratum]), y)

    checked = seed % 2  # the stratum whose curve is checked
    hazard = (TIMES / SCALES[checked]) ** SHAPES[checked]
    truth = (1 + FRAILTY_VARIANCE * hazard) ** (-1 / FRAILTY_VARIANCE)
    row = np.array([[0.0, 0.0, checked]])
    result = check_curve(model.predict_survival_interval, row, TIMES, truth, band=False)
    result["mean curve error"] = model.predict_survival_function(row, times=TIMES) - truth
    result["mean variance"] = model.frailty_variance_
    return result | check_coefficients(model, COEF)


def run_cure(stratified, n, seed):
    """Each stratum has its own cure fraction. Without strata, all rows are like the second's."""
    rng = np.random.default_rng(seed)
    stratum = np.arange(n) % 2 if stratified else np.ones(n, dtype=int)
    X = np.column_stack([rng.uniform(size=n) < 0.3 + 0.3 * stratum, rng.normal(size=n)])
    level = rng.exponential(size=n) / np.exp(X @ COEF)
    time = SCALES[stratum] / 2 * level ** (1 / SHAPES[stratum])
    time[rng.uniform(size=n) > expit(INTERCEPTS[stratum] + X @ INCIDENCE_COEF)] = np.inf
    y = IntervalSurv.from_arrays(*seen_at_visits(time, 24, rng))
    model = MixtureCureSurvival(strata=2 if stratified else None)
    model.fit(np.column_stack([X, stratum]) if stratified else X, y)

    checked = stratum[seed % 2]
    row = np.array([[0.0, 0.0, checked]])[:, : model.n_features_in_]
    cured = expit(-INTERCEPTS[checked])
    times = TIMES / 2
    truth = cured + (1 - cured) * np.exp(-((TIMES / SCALES[checked]) ** SHAPES[checked]))
    result = check_curve(model.predict_survival_interval, row, times, truth, band=False)
    lower, upper = model.predict_cure_probability_interval(row)
    result["cure probability"] = (lower <= cured) & (cured <= upper)
    result["cure width"] = upper - lower
    result["mean cure error"] = model.predict_cure_probability(row) - cured
    intercepts = INTERCEPTS[np.unique(stratum)]
    return result | check_coefficients(model, [*intercepts, *INCIDENCE_COEF, *COEF])


RUNS = {
    "frailty, Weibull, 100 clusters of 4": (run_frailty, ParametricSurvival("ph"), 100, 4),
    "frailty, Weibull, 12 clusters of 30": (run_frailty, ParametricSurvival("ph"), 12, 30),
    "frailty, Bernstein, 40 clusters of 10": (run_frailty, BernsteinSurvival("ph"), 40, 10),
    "frailty, NPMLE, 40 clusters of 10": (run_frailty, SemiparametricSurvival(), 40, 10),
    "cure, two strata": (run_cure, True, 600),
    "cure, no strata": (run_cure, False, 300),
}
STUDIES = {f"Crossed: {name}": partial(partial, *design) for name, design in RUNS.items()}
