"""Coverage of quantiles, restricted means and adjusted differences; the proportionality test."""

from functools import partial

import numpy as np
from sklearn.base import clone

from sksurv_ic import BernsteinSurvival, IntervalSurv, SemiparametricSurvival
from sksurv_ic.compare import standardized_restricted_mean, standardized_survival
from sksurv_ic.datasets import make_interval_censored

HORIZON, TIME, ROW = 12.0, 9.0, np.array([[0.5, 0.0]])
GRID = (np.arange(400) + 0.5) * HORIZON / 400


def intervals(estimator, n_visits, seed):
    """n = 500 with the gamma baseline. The groups have the first feature at 0 and at 1."""
    design = {"model": estimator.model, "n_visits": n_visits, "random_state": seed}
    X, y, truth = make_interval_censored(return_truth=True, **design)
    model, groups = clone(estimator).fit(X, y), [np.c_[0 * X[:, 0] + v, X[:, 1]] for v in (0, 1)]

    def holds(bounds, value):
        return np.all((bounds[0] <= value) & (value <= bounds[1]))

    fine = np.linspace(0, 30, 3000)
    median = np.interp(0.5, 1 - truth.survival(ROW, fine)[0], fine)
    mean = HORIZON * truth.survival(ROW, GRID).mean()
    result = {
        "median": holds(model.predict_quantile_interval(ROW), median),
        "mean": holds(model.predict_restricted_mean_interval(ROW, HORIZON), mean),
    }
    for name, table, times, scale in [
        ("curve", standardized_survival(model, X, 0, [0, 1], [TIME]), [TIME], 1),
        ("mean", standardized_restricted_mean(model, X, 0, [0, 1], HORIZON), GRID[2::5], HORIZON),
    ]:
        first, second = (scale * truth.survival(rows, times).mean() for rows in groups)
        result[f"adjusted {name}"] = holds(table[["lower", "upper"]].to_numpy()[1], second)
        bounds = table[["difference_lower", "difference_upper"]].to_numpy()[1]
        result[f"difference in {name}"] = holds(bounds, second - first)
    return result


def rejections(estimator, n_visits, seed):
    """At 5%: of a true model, and of Weibull shapes of 0.9 and 1.5 with the same scale."""
    X, y = make_interval_censored(model=estimator.model, n_visits=n_visits, random_state=seed)
    true = clone(estimator).fit(X, y).proportionality_test(X, y)["p_value"] < 0.05
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(500, 1))
    time, visits = (
        rng.weibull(np.where(X, 1.5, 0.9)),
        rng.uniform(0, 2.5 / n_visits, (500, n_visits)).cumsum(1),
    )
    ends = (
        np.where(visits < time, visits, 0).max(1),
        np.where(visits >= time, visits, np.inf).min(1),
    )
    y = IntervalSurv.from_arrays(*ends)
    crossing = clone(estimator).fit(X, y).proportionality_test(X, y)["p_value"]["global"] < 0.05
    return {"true model": true.to_numpy(), "crossing": crossing}


RUNS = {}
for design, n_visits in [("four visits", 4), ("current status", 1)]:
    for name, cls in [("Bernstein", BernsteinSurvival), ("NPMLE", SemiparametricSurvival)]:
        RUNS[f"Derived: {name} ph, {design}"] = intervals, cls("ph"), n_visits
    for name, model in [
        ("Bernstein po", BernsteinSurvival()),
        ("NPMLE ph", SemiparametricSurvival()),
    ]:
        RUNS[f"Proportionality: {name}, {design}"] = (
            rejections,
            model.set_params(variance=None),
            n_visits,
        )
STUDIES = {name: partial(partial, *run) for name, run in RUNS.items()}
