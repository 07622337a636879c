"""Tests and estimates with 6 treatments, 25 subjects a tank and 10 intervals."""

from functools import partial

import numpy as np
from scipy import stats

from sksurv_ic import GroupedTimeSurvival
from sksurv_ic.datasets import make_split_plot

EFFECTS = np.array([0.5, -0.5, 0.3, 0, 0.8])
UNEQUAL = [0.5, 1, 2, 3, 5, 6, 8, 9, 11, 14]


def rejections(n_units, unit_sd, seed):
    """Whether each test rejects a true null at 5%."""
    X, y = make_split_plot(n_units, unit_sd=unit_sd, random_state=seed)
    model = GroupedTimeSurvival().fit(X, y)
    tests = model.split_plot_table()["p_value"]
    wald = model.coef_ @ np.linalg.solve(model.covariance_, model.coef_) / 5
    ignoring = GroupedTimeSurvival().fit(X, y[["left", "right", "count"]])
    return {
        **{name: p_value < 0.05 for name, p_value in tests.items()},
        "plain Wald": stats.f.sf(wald, 5, 6 * n_units - 6) < 0.05,
        "tanks ignored": ignoring.wald_test().p_value < 0.05,
    }


def recovery(model, coef, design, seed):
    """With 6 tanks a treatment. A varying effect is judged by its fall from the first half."""
    model.fit(*make_split_plot(6, coef=coef, random_state=seed, **design))
    if np.ndim(coef) == 2:
        halves = (model.interval_coef_[0] - coef[0]).reshape(2, 5).mean(axis=1)
        return {"early error x 100": halves[0], "late error x 100": halves[1]}
    table = model.summary()
    inside = ((table["lower"] < coef) & (coef < table["upper"])).to_numpy()
    return {"intervals": inside, "share of the effect": model.coef_ @ coef / (coef @ coef)}


CASES = {
    f"Null, {n_units} tanks, sd {sd}": (rejections, n_units, sd)
    for n_units, sd in [(2, 0.4), (3, 0.4), (6, 0.4), (2, 0.0)]
}
CASES |= {
    "Likelihood": (recovery, GroupedTimeSurvival(), EFFECTS, {}),
    "Least squares": (recovery, GroupedTimeSurvival(method="least_squares"), EFFECTS, {}),
    "Additive, unequal grid": (
        recovery,
        GroupedTimeSurvival(link="log"),
        EFFECTS / 10,
        {"link": "log", "grid": UNEQUAL, "unit_sd": 0.02},
    ),
    "Time-varying": (
        recovery,
        GroupedTimeSurvival(time_varying=[0]),
        np.outer([1, 0, 0, 0, 0], np.repeat([0.7, -0.3], 5)),
        {},
    ),
}
STUDIES = {f"Split plot: {name}": partial(partial, *case) for name, case in CASES.items()}
