"""Coverage of contrasts between rows, and of the ratios of standardised estimates."""

from functools import partial

import numpy as np
from sklearn.base import clone

from sksurv_ic import (
    BernsteinSurvival,
    CompetingRisksSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
)
from sksurv_ic.compare import (
    standardized_incidence,
    standardized_restricted_mean,
    standardized_survival,
)
from sksurv_ic.datasets import make_competing_visits, make_interval_censored

ARMS = [0, 1]
TIMES = np.array([0.5, 1.0, 2.0])
HORIZON = 2.0
GRID = (np.arange(100) + 0.5) * HORIZON / 100


def covers(table, name, truth):
    """Whether the intervals of the second arm's ratios hold the true ones."""
    lower, upper = table.loc[table["value"] == 1, [f"{name}_lower", f"{name}_upper"]].to_numpy().T
    return (lower <= truth) & (truth <= upper)


def by_arm(X):
    """The rows with their first feature set to each arm."""
    return [np.column_stack([np.full(len(X), arm), X[:, 1:]]) for arm in ARMS]


def one_event(estimator, seed):
    """n = 300 with a Weibull baseline and four visits."""
    design = {"model": "ph", "baseline": "weibull", "random_state": seed}
    X, y, truth = make_interval_censored(300, return_truth=True, **design)
    model = clone(estimator).fit(X, y)
    control, treated = (truth.survival(rows, TIMES).mean(axis=0) for rows in by_arm(X))
    control_area, treated_area = (truth.survival(rows, GRID).mean() for rows in by_arm(X))
    curves = standardized_survival(model, X, 0, ARMS, TIMES)
    means = standardized_restricted_mean(model, X, 0, ARMS, HORIZON)
    lower, upper = model.contrast([1, 1], [0, -1])[["lower", "upper"]].to_numpy()[0]
    return {
        "contrast": lower <= truth.coef @ [1, 2] <= upper,
        "survival ratio": covers(curves, "ratio", treated / control),
        "risk ratio": covers(curves, "risk_ratio", (1 - treated) / (1 - control)),
        "ratio of restricted means": covers(means, "ratio", treated_area / control_area),
    }


def two_causes(seed):
    """n = 300 with five visits. The mean is over the first 20 rows, at one time."""
    X, y, truth = make_competing_visits(300, return_truth=True, random_state=seed)
    X = X.to_numpy()
    model = CompetingRisksSurvival("weibull").fit(X, y)
    control, treated = (truth.incidence(rows, [3.0]).mean(axis=0) for rows in by_arm(X[:20]))
    table = standardized_incidence(model, X[:20], 0, ARMS, [3.0])
    return {"ratio of incidences": covers(table, "ratio", np.ravel(treated / control))}


RUNS = {
    "Ratios: Weibull ph": (one_event, ParametricSurvival("ph")),
    "Ratios: Bernstein ph": (one_event, BernsteinSurvival("ph")),
    "Ratios: NPMLE ph": (one_event, SemiparametricSurvival("ph")),
    "Ratios: competing risks": (two_causes,),
}
STUDIES = {name: partial(partial, *run) for name, run in RUNS.items()}
