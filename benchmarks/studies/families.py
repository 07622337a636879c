"""Bias and coverage of the Gompertz and generalized gamma families, under each effect."""

from functools import partial

import numpy as np
from scipy import stats
from simulation import check_coefficients, check_curve

from sksurv_ic import IntervalSurv, ParametricSurvival

COEF = np.array([0.5, -0.3])


def baseline_quantile(truth, survival):
    """The time at which the baseline falls to this survival; inf if it levels off before then."""
    if "rate" in truth:
        shape, rate = truth.values()
        if shape == 0:
            return -np.log(survival) / rate
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(1 - np.log(survival) * shape / rate, 0)) / shape
    mu, sigma, q = truth.values()
    if q == 0:
        return stats.lognorm(sigma, scale=np.exp(mu)).isf(survival)
    scale = np.exp(mu) * (q**2) ** (sigma / q)
    return stats.gengamma(q**-2, q / sigma, scale=scale).isf(survival)


def simulate(seed, model, truth, *, n=300, entry=0.0, follow_up=6.0, n_visits=5):
    """Subjects enter between `entry` and 1.5 times that, and are seen at random visits."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=4 * n) - 0.5, rng.normal(size=4 * n)])
    ratio = np.exp(X @ COEF)
    u = rng.uniform(size=4 * n)
    survival = {"aft": u, "ph": u ** (1 / ratio), "po": u * ratio / (1 - u + u * ratio)}[model]
    times = baseline_quantile(truth, survival) * (ratio if model == "aft" else 1)
    entries = entry * rng.uniform(1, 1.5, 4 * n)
    kept = np.flatnonzero(times > entries)[:n]
    X, times, entries = X[kept], times[kept, None], entries[kept]
    visits = entries[:, None] + rng.uniform(0, follow_up, (n, n_visits))
    left = np.where(visits < times, visits, entries[:, None]).max(axis=1)
    right = np.where(visits >= times, visits, np.inf).min(axis=1)
    return X, IntervalSurv.from_arrays(left, right, entry=entries)


def run(model, truth, design, seed):
    distribution = "gompertz" if "rate" in truth else "generalized_gamma"
    estimator = ParametricSurvival(model, distribution, reference=[0, 0])
    fit = estimator.fit(*simulate(seed, model, truth, **design))

    # The curve is checked where the baseline has these values, given survival to the first entry.
    survival = np.array([0.8, 0.6, 0.4])
    times = baseline_quantile(truth, survival)
    if fit.start_time_ > 0:
        shape, rate = truth.values()
        survival = survival * np.exp(rate * np.expm1(shape * fit.start_time_) / shape)
    row = np.zeros((1, 2))
    result = check_curve(fit.predict_survival_interval, row, times, survival, band=False)

    table = fit.baseline_summary()
    values = list(truth.values())
    result["parameters"] = ((table["lower"] <= values) & (values <= table["upper"])).to_numpy()
    shape_name = "shape" if distribution == "gompertz" else "Q"
    result["mean shape"] = fit.baseline_params_[shape_name]
    return result | check_coefficients(fit, COEF)


DESIGNS = {
    "Gompertz ph, ages with late entry": (
        "ph",
        {"shape": 0.09, "rate": 5e-5},
        {"entry": 60.0, "follow_up": 20.0},
    ),
    "Gompertz aft, levels off": ("aft", {"shape": -0.4, "rate": 0.5}, {}),
    "Gompertz po, shape 0": ("po", {"shape": 0.0, "rate": 0.3}, {}),
    "generalized gamma aft, Q = 0": ("aft", {"mu": 0.8, "sigma": 0.7, "Q": 0.0}, {}),
    "generalized gamma ph, Q = -0.5": ("ph", {"mu": 0.6, "sigma": 0.7, "Q": -0.5}, {}),
    "generalized gamma po, Q = 1.5": ("po", {"mu": 1.2, "sigma": 0.5, "Q": 1.5}, {}),
    "generalized gamma aft, 100 seen once": (
        "aft",
        {"mu": 1.0, "sigma": 0.7, "Q": 0.5},
        {"n": 100, "n_visits": 1},
    ),
}
STUDIES = {f"Families: {name}": partial(partial, run, *design) for name, design in DESIGNS.items()}
