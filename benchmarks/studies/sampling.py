"""Bias and coverage under survey weights, and with few clusters."""

from functools import partial

import numpy as np
from scipy.special import log_ndtr
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    GroupedTimeSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)

COEF, TIMES = np.array([0.5, -0.3]), np.array([1.0, 2.0, 3.0])
ROW = np.zeros((1, 2))
MODELS = {
    "Weibull": ParametricSurvival("ph"),
    "Bernstein": BernsteinSurvival("ph"),
    "NPMLE": SemiparametricSurvival(),
    "additive": AdditiveHazardsSurvival(),
    "grouped": GroupedTimeSurvival(grid=[1, 2, 3, 4, 5, 6]),
    "Turnbull": Turnbull(),
}


def run(name, X, latent, rng, **fields):
    """Exponential times of mean 3 from standard normals, seen at five visits."""
    coef = COEF * {"additive": 0.3, "Turnbull": 0}.get(name, 1)
    time = -log_ndtr(latent) / (1 / 3 + X @ coef if name == "additive" else np.exp(X @ coef) / 3)
    visits = np.cumsum(rng.uniform(0.3, 1.2, (len(X), 5)), axis=1)
    left = np.where(visits < time[:, None], visits, 0).max(axis=1)
    right = np.where(visits >= time[:, None], visits, np.inf).min(axis=1)
    model = clone(MODELS[name]).fit(X, IntervalSurv.from_arrays(left, right, **fields))
    result = check_curve(model.predict_survival_interval, ROW, TIMES, np.exp(-TIMES / 3))
    return result | (check_coefficients(model, coef) if coef.any() else {})


def survey(name, seed):
    """About 600 of 20,000, with log-normal chances that are higher for an early event."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=20_000), rng.uniform(-1, 1, 20_000)])
    latent = rng.normal(size=20_000)
    chance = np.exp(0.4 * latent + 0.5 * rng.normal(size=20_000) + 0.3 * X[:, 0])
    chance *= 600 / chance.sum()
    drawn = rng.uniform(size=20_000) < chance
    return run(name, X[drawn], latent[drawn], rng, weight=1 / chance[drawn])


def clustered(name, sizes, n_treated, correlation, seed):
    """The first feature belongs to the cluster. A normal copula ties its subjects' times."""
    rng, cluster = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    treated = rng.permutation(len(sizes)) < n_treated
    X = np.column_stack([treated[cluster], rng.uniform(-1, 1, len(cluster))])
    shared, own = rng.normal(size=len(sizes))[cluster], rng.normal(size=len(cluster))
    latent = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return run(name, X, latent, rng, cluster=cluster)


def small_units(n_units, size, seed):
    """A normal effect of 1 on the log hazard of each unit, and five yearly visits."""
    rng, unit = np.random.default_rng(seed), np.repeat(np.arange(n_units), size)
    X = np.column_stack([unit % 2, rng.uniform(-1, 1, len(unit))])
    time = rng.exponential(3 * np.exp(-X @ COEF - rng.normal(size=n_units)[unit]))
    ends = np.minimum(np.floor(time), 5), np.where(time < 5, np.ceil(time), np.inf)
    model = GroupedTimeSurvival().fit(X, IntervalSurv.from_arrays(*ends, cluster=unit))
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    curve = np.exp(-np.outer(TIMES / 3, np.exp(nodes))) @ weights / weights.sum()
    result = check_curve(model.predict_survival_interval, ROW, TIMES, curve)
    return result | check_coefficients(model, COEF)


RUNS = {f"Survey: {name}": (survey, name) for name in MODELS}
for n in (4, 6, 10):
    for name in ("Weibull", "Bernstein", "NPMLE", "Turnbull"):
        RUNS[f"Clusters: {n} of 40, {name}"] = clustered, name, [40] * n, n // 2, 0.15
RUNS |= {
    "Clusters: 10 of 40, additive": (clustered, "additive", [40] * 10, 5, 0.15),
    "Clusters: 10, 2 treated": (clustered, "Weibull", [40] * 10, 2, 0.15),
    "Clusters: 10 of 5 to 200": (
        clustered,
        "Weibull",
        np.geomspace(5, 200, 10, dtype=int),
        5,
        0.15,
    ),
    "Clusters: 50 of 10, Bernstein": (clustered, "Bernstein", [10] * 50, 25, 0.15),
    "Clusters: 50 of 10, NPMLE": (clustered, "NPMLE", [10] * 50, 25, 0.15),
    "Clusters: 50 of 2 to 40": (clustered, "Weibull", np.geomspace(2, 40, 50, dtype=int), 25, 0.02),
    "Small units: 200 of 2": (small_units, 200, 2),
    "Small units: 20 of 5": (small_units, 20, 5),
}
STUDIES = {name: partial(partial, *design) for name, design in RUNS.items()}
