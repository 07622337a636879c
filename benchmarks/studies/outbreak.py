"""Bias and coverage for delays that the end of an outbreak cuts off."""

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
    Turnbull,
)

# Infections grow by 10% a day until day 40. The mean delay is 6 days, and 4.7 among those seen.
GROWTH, END, SHAPE, SCALE = 0.1, 40.0, 2.0, 7.0
TIMES = np.array([2.0, 4.0, 6.0, 9.0, 12.0])
COEF = {"aft": 0.3, "ph": 0.5, "po": 0.5, "additive": 0.05, None: 0.0}


def outbreak(kind, recording, rng, n=500):
    """n cases whose symptoms began by the end, with one feature that is 0 or 1."""
    x, level = 1.0 * rng.integers(2, size=20 * n), rng.exponential(size=20 * n)
    eta = COEF[kind] * (x - 0.5 if kind == "po" else x)
    level = {"ph": level / np.exp(eta), "po": np.log1p(np.expm1(level) / np.exp(eta))}.get(
        kind, level
    )
    delay = SCALE * level ** (1 / SHAPE) * np.exp(eta if kind == "aft" else 0)
    if kind == "additive":
        delay = np.minimum(delay, rng.exponential(size=20 * n) / np.maximum(eta, 1e-300))
    infected = np.log1p(rng.uniform(size=20 * n) * np.expm1(GROWTH * END)) / GROWTH
    seen = np.flatnonzero(infected + delay <= END)[:n]
    x, delay, infected = x[seen, None], delay[seen], infected[seen]
    if recording == "doubly censored":
        day, onset = np.floor(infected), np.floor(infected + delay)
        return x, IntervalSurv.from_doubly_censored(day, day + 1, onset, onset + 1, cutoff=END)
    ends = (delay, delay) if recording == "exact" else (np.floor(delay), np.ceil(delay))
    return x, IntervalSurv.from_arrays(*ends, cutoff=END - infected)


def run(estimator, recording, seed):
    kind = "additive" if hasattr(estimator, "knots") else getattr(estimator, "model", None)
    X, y = outbreak(kind, recording, np.random.default_rng(seed))
    model, row = clone(estimator).fit(X, y), np.array([[0.5 if kind == "po" else 0.0]])
    at_cutoff, *curve = np.exp(-((np.r_[model.cutoff_, TIMES] / SCALE) ** SHAPE))
    result = check_curve(
        model.predict_survival_interval, row, TIMES, (curve - at_cutoff) / (1 - at_cutoff)
    )
    if kind is None:
        return result
    return result | check_coefficients(model, COEF[kind])


RUNS = {
    "Weibull aft, exact": (ParametricSurvival(), "exact"),
    "Weibull aft, whole days": (ParametricSurvival(), "days"),
    "Weibull aft, doubly censored": (ParametricSurvival(), "doubly censored"),
    "Bernstein aft": (BernsteinSurvival("aft"), "days"),
    "Bernstein ph": (BernsteinSurvival("ph"), "days"),
    "Bernstein po": (BernsteinSurvival("po"), "days"),
    "NPMLE ph": (SemiparametricSurvival(), "days"),
    "NPMLE ph, exact": (SemiparametricSurvival(), "exact"),
    "NPMLE po": (SemiparametricSurvival("po"), "days"),
    "additive": (AdditiveHazardsSurvival(), "days"),
    "Turnbull": (Turnbull(), "days"),
    "Turnbull, exact": (Turnbull(), "exact"),
}
STUDIES = {f"Outbreak: {name}": partial(partial, run, *design) for name, design in RUNS.items()}
