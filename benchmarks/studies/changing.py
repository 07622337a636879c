"""Bias and coverage with features or effects that change over time, and with frailties."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
)
from sksurv_ic.datasets import make_changing_effect, make_episodes, make_frailty

MODELS = {
    "Weibull": ParametricSurvival("ph"),
    "Bernstein": BernsteinSurvival("ph"),
    "NPMLE": SemiparametricSurvival(),
}
COEF, TIMES, VARIANCE = (0.7, -0.5), np.array([1.0, 2.0, 3.0, 4.0]), 0.5
EFFECTS = {
    "straight": lambda t: np.maximum(1 - t / 5, 0),
    "exponential": lambda t: np.exp(-t / 1.2),
    "logistic": lambda t: 1 / (1 + np.exp(3 * (t - 2.5))),
}


def baseline(times):
    return (times / 4) ** 1.5


def episodes(estimator, design, seed):
    """The curve is along a path on which the feature goes from 0 to 1 at time 2."""
    X, y = make_episodes(design=design, random_state=seed)
    model, path = clone(estimator).fit(X, y), {"subject": 0, "start": [0, 2]}
    early, late = baseline(np.minimum(TIMES, 2)), baseline(np.maximum(TIMES, 2)) - baseline(2)
    interval = partial(model.predict_survival_interval, episodes=path)
    rows, truth = pd.DataFrame({design: [0, 1], "x": 0}), np.exp(-early - np.exp(COEF[0]) * late)
    return check_curve(interval, rows, TIMES, truth, band=False) | check_coefficients(model, COEF)


def other_effect(estimator, seed, n=500):
    """A treatment that starts between visits, under an effect that is not "ph"."""
    rng, kind = np.random.default_rng(seed), getattr(estimator, "model", "additive")
    grid, start = np.linspace(0, 8, 801), rng.uniform(0.01, 5, (n, 1)).round(2)
    coef, treated = {
        "po": (0.7, np.log1p(np.exp(0.7) * np.expm1(baseline(grid)))),
        "aft": (-0.4, baseline(grid * np.exp(0.4))),
        "additive": (0.2, baseline(grid) + 0.2 * grid),
    }[kind]
    steps = np.where(grid[1:] > start + 0.005, np.diff(treated), np.diff(baseline(grid)))
    time = 0.01 * (steps.cumsum(axis=1) < rng.exponential(size=(n, 1))).sum(axis=1, keepdims=True)
    visits = rng.uniform(0.5, 1.5, (n, 5)).cumsum(axis=1).round(2)
    left = np.where(visits < time + 0.005, visits, 0).max(axis=1)
    right = np.where(visits > time + 0.005, visits, np.inf).min(axis=1)
    subject, starts = np.repeat(np.arange(n), 2), np.hstack([0 * start, start]).ravel()
    y = IntervalSurv.from_episodes(subject, starts, left[subject], right[subject])
    return check_coefficients(clone(estimator).fit(1.0 * (starts[:, None] > 0), y), coef)


def late_entry(kind, seed, n=1500):
    """Pairs with a gamma frailty, seen if both reach their entries, or else each that does."""
    rng, cluster = np.random.default_rng(seed), np.arange(n) // 2
    x, entry = rng.standard_normal(n), rng.uniform(0, 2, n)
    ratio = rng.gamma(1 / VARIANCE, VARIANCE, n)[cluster] * np.exp(COEF[0] * x)
    time = 4 * (rng.exponential(size=n) / ratio) ** (1 / 1.5)
    seen, left = time > entry, entry + np.clip(np.floor(time - entry), 0, 5)
    seen = seen.reshape(-1, 2).all(axis=1)[cluster] if kind == "cluster" else seen
    right = np.where(time > entry + 5, np.inf, left + 1)
    y = IntervalSurv.from_arrays(left, right, entry=entry, cluster=cluster)[seen]
    model = BernsteinSurvival("ph", frailty="gamma", frailty_entry=kind).fit(x[seen, None], y)
    return check_coefficients(model, COEF[0]) | {"mean of the variance": model.frailty_variance_}


def baseline_only(design, seed):
    """The marker as it was at time 0, or whether the treatment began before the outcome."""
    X, y = make_episodes(design=design, random_state=seed)
    first = y["start"] == 0
    if design == "treatment":
        last_seen = np.where(y["right"] < np.inf, y["right"], y["left"])
        X.loc[first, design] = 1.0 * (y["start"] < last_seen)[~first]
    plain = IntervalSurv.from_arrays(y["left"][first], y["right"][first])
    model = BernsteinSurvival("ph").fit(X[first], plain)
    covers = check_coefficients(model, COEF)["coef"][0]
    return {"mean of the estimate": model.coef_[0], "coef": covers}


def changing_effect(estimator, effect, seed):
    X, y = make_changing_effect(effect=EFFECTS[effect], random_state=seed)
    model = clone(estimator).set_params(time_varying=True).fit(X, y)
    table = model.effect_over_time(times := np.arange(0.5, 5, 0.5))
    truth = np.append(EFFECTS[effect](times), np.full(len(times), -0.5))
    covers = ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()
    fine = np.arange(0.005, 4, 0.01)
    hazard = np.cumsum(np.exp(EFFECTS[effect](fine)) * np.diff(baseline(fine + 0.005), prepend=0))
    row, curve = pd.DataFrame({"arm": [1], "x": 0}), np.exp(-hazard[99::100])
    found, false = model.constancy_test()["p_value"].iloc[:2] < 0.05
    result = {"effect": covers[: len(times)], "change found": found, "false change": false}
    return result | check_curve(model.predict_survival_interval, row, TIMES, curve, band=False)


def frailty(estimator, kind, design, variance, seed):
    X, y = make_frailty(*design, frailty=kind, variance=variance, random_state=seed)
    model = clone(estimator).set_params(frailty=kind).fit(X, y)
    result = check_coefficients(model, COEF) | {
        "zero rejected": model.frailty_test().p_value < 0.05
    }
    if not variance:
        return result
    _, lower, upper = model.frailty_summary().loc["variance"]
    result |= {
        "mean of the variance": model.frailty_variance_,
        "variance": lower < variance < upper,
    }
    curve = (1 + variance * baseline(TIMES)) ** (-1 / variance)
    if kind == "normal":
        factors = np.exp(stats.norm.ppf(np.arange(0.5, 2000) / 2000, scale=np.sqrt(variance)))
        curve = np.exp(-np.outer(factors, baseline(TIMES))).mean(axis=0)
    return result | check_curve(
        model.predict_survival_interval, 0 * X[:1], TIMES, curve, band=False
    )


RUNS = {f"Baseline only: {design}": (baseline_only, design) for design in ("marker", "treatment")}
for name, model in MODELS.items():
    RUNS |= {f"Episodes: {name}, {d}": (episodes, model, d) for d in ("marker", "treatment")}
    RUNS |= {f"Changing effect: {name}, {e}": (changing_effect, model, e) for e in EFFECTS}
    for kind in ("normal", "gamma"):
        for design in ((100, 4), (30, 50)):
            label = "Frailty: {}, {}, {} clusters of {}".format(name, kind, *design)
            RUNS[label] = frailty, model, kind, design, VARIANCE
    RUNS[f"Frailty: {name}, none"] = frailty, model, "normal", (100, 4), 0.0
OTHERS = {
    "Bernstein po": BernsteinSurvival("po"),
    "NPMLE po": SemiparametricSurvival("po"),
    "Bernstein aft": BernsteinSurvival("aft"),
    "additive": AdditiveHazardsSurvival(),
}
RUNS |= {f"Other effects: {name}": (other_effect, model) for name, model in OTHERS.items()}
RUNS |= {f"Hard frailty: entry by {kind}": (late_entry, kind) for kind in ("cluster", "subject")}
RUNS["Hard frailty: 8 clusters of 30"] = frailty, MODELS["Weibull"], "normal", (8, 30), VARIANCE
STUDIES = {name: partial(partial, *run) for name, run in RUNS.items()}
