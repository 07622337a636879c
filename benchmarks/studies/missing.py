"""Bias and coverage of multiple imputation, beside those of the complete cases.

About 30% of a feature is missing, more often after an early event and depending on another feature.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import IntervalSurv, MultipleImputation, ParametricSurvival, SemiparametricSurvival

SHAPE, SCALE = 1.4, 3.0
TIMES = np.array([1.0, 2.0, 3.0])
CLUSTER_SIZE = 5


def with_a_number(rng, n):
    z = rng.normal(size=n)
    x = 0.6 * z + 0.8 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z}), 0.7 * x - 0.5 * z, None, [0.7, -0.5], 0.0


def with_a_category(rng, n):
    z = rng.normal(size=n)
    chances = softmax(np.outer(z, [0.0, 0.6, -0.6]), axis=1)
    level = (rng.uniform(size=(n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    X = pd.DataFrame({"x": np.array(["a", "b", "c"])[level], "z": z})
    return X, np.array([0.0, 0.8, -0.6])[level] - 0.5 * z, None, [0.8, -0.6, -0.5], "a"


def with_an_interaction(rng, n):
    z = 1.0 * (rng.uniform(size=n) < 0.5)
    x = 0.8 * z + rng.normal(size=n) - 0.4
    predictor = 0.3 * x - 0.5 * z + 0.7 * x * z
    return pd.DataFrame({"x": x, "z": z}), predictor, "x * z", [0.3, -0.5, 0.7], 0.0


def with_a_skewed_number(rng, n):
    z = rng.exponential(size=n) - 1
    x = rng.gamma(2.0, np.exp(0.4 * z) / 2)
    return pd.DataFrame({"x": x, "z": z}), 0.7 * np.log(x) - 0.5 * z, "log(x) + z", [0.7, -0.5], 1.0


def with_a_number_alike_in_clusters(rng, n):
    z = rng.normal(size=n)
    x = 0.4 * z + 0.9 * np.repeat(rng.normal(size=n // CLUSTER_SIZE), CLUSTER_SIZE)
    x += 0.3 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z}), 0.7 * x - 0.5 * z, None, [0.7, -0.5], 0.0


def simulate(rng, design, n, *, late=False, clustered=False):
    """Return X, y, the formula, the coefficients, and the x at which the predictor is 0."""
    X, predictor, formula, coef, x_at_zero = design(rng, n)
    level = rng.exponential(size=n)
    if clustered:
        # Most subjects share their cluster's quantile, which leaves each one's hazard as it was.
        shared = np.repeat(rng.exponential(size=n // CLUSTER_SIZE), CLUSTER_SIZE)
        level = np.where(rng.uniform(size=n) < 0.6, shared, level)
    time = SCALE * (level / np.exp(predictor)) ** (1 / SHAPE)
    entry = np.maximum(rng.uniform(-0.5, 2.5, n), 0) * late
    visits = entry[:, None] + np.cumsum(rng.uniform(0.3, 1.2, (n, 5)), axis=1)
    left = np.where(visits < time[:, None], visits, entry[:, None]).max(axis=1)
    right = np.where(visits >= time[:, None], visits, np.inf).min(axis=1)
    z = X["z"].to_numpy()
    log_odds = -1.75 + 1.7 * (right - entry < 2.3) + 0.7 * (z - z.mean()) / z.std()
    X["x"] = X["x"].mask(rng.uniform(size=n) < expit(log_odds))

    seen = time > entry
    fields = {"entry": entry[seen]} if late else {}
    if clustered:
        fields["cluster"] = np.arange(n) // CLUSTER_SIZE
    y = IntervalSurv.from_arrays(left[seen], right[seen], **fields)
    return X[seen], y, formula, coef, x_at_zero


def run(design, seed, estimator=None, n=400, **sampling):
    X, y, formula, coef, x_at_zero = simulate(np.random.default_rng(seed), design, n, **sampling)
    estimator = clone(estimator or ParametricSurvival("ph")).set_params(formula=formula)
    model = MultipleImputation(estimator, n_imputations=5, random_state=seed, n_rounds=2).fit(X, y)
    row = pd.DataFrame({"x": [x_at_zero], "z": [0.0]})
    truth = np.exp(-((TIMES / SCALE) ** SHAPE))
    result = check_curve(model.predict_survival_interval, row, TIMES, truth, band=False)
    result |= check_coefficients(model, coef)

    keep = X["x"].notna().to_numpy()
    complete = check_coefficients(estimator.fit(X[keep], y[keep]), coef)
    result |= {"missing": 1 - keep.mean(), "complete cases": complete["coef"]}
    for name, pooled, dropped in zip(
        model.coef_names_, result["error"], complete["error"], strict=True
    ):
        result |= {f"mean bias {name}": pooled, f"mean complete-case bias {name}": dropped}
    return result


RUNS = {
    "number": partial(run, with_a_number),
    "category": partial(run, with_a_category),
    "interaction": partial(run, with_an_interaction),
    "skewed, in a logarithm": partial(run, with_a_skewed_number),
    "late entry": partial(run, with_a_number, n=500, late=True),
    "clusters": partial(run, with_a_number_alike_in_clusters, clustered=True),
    "NPMLE": partial(run, with_a_number, estimator=SemiparametricSurvival()),
}
STUDIES = {f"Missing: {name}": partial(partial, study) for name, study in RUNS.items()}
