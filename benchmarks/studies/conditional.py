"""Coverage of the intervals for those who are still event-free at a start."""

from functools import partial

import numpy as np
from sklearn.base import clone

from sksurv_ic import (
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)

N_SUBJECTS = 300
SHAPE = 1.5
COEF = np.array([0.5, -0.5])
ROW = np.array([[0.5, 0.0]])
# About three quarters and one half of the subjects reach these starts.
STARTS = np.array([0.4, 0.75])
WINDOW = 0.5


def cumulative_hazard(effect, eta, times):
    """A Weibull baseline under proportional hazards or odds."""
    if effect == "ph":
        return np.exp(eta) * times**SHAPE
    return np.log1p(np.exp(eta) * np.expm1(times**SHAPE))


def time_of(effect, eta, hazard):
    """Invert `cumulative_hazard`."""
    if effect == "ph":
        return (hazard / np.exp(eta)) ** (1 / SHAPE)
    return np.log1p(np.expm1(hazard) / np.exp(eta)) ** (1 / SHAPE)


def simulate(design, effect, coef, rng):
    """The times are seen exactly, or at visits that end at about time 2.4."""
    X = rng.normal(size=(N_SUBJECTS, 2))
    time = time_of(effect, X @ coef, rng.exponential(size=N_SUBJECTS))
    if design == "exact times":
        end = rng.uniform(0, 4, N_SUBJECTS)
        return X, IntervalSurv.from_right_censored(time=np.minimum(time, end), event=time <= end)
    visits = rng.uniform(0, 0.8, (N_SUBJECTS, 6)).cumsum(axis=1)
    left = np.where(visits < time[:, None], visits, 0).max(axis=1)
    right = np.where(visits >= time[:, None], visits, np.inf).min(axis=1)
    return X, IntervalSurv.from_arrays(left, right)


def intervals(estimator, design, seed):
    """Check the survival and the restricted mean one window after each start, and the median."""
    effect, coef = ("ph", 0 * COEF) if isinstance(estimator, Turnbull) else (estimator.model, COEF)
    X, y = simulate(design, effect, coef, np.random.default_rng(seed))
    model = clone(estimator).fit(X, y)
    rows = ROW.repeat(len(STARTS), axis=0)
    eta = ROW[0] @ coef
    at_starts = cumulative_hazard(effect, eta, STARTS)

    def survival(times):
        return np.exp(at_starts[:, None] - cumulative_hazard(effect, eta, times))

    ends = STARTS[:, None] + WINDOW
    nodes = STARTS[:, None] + WINDOW * (np.arange(200) + 0.5) / 200
    medians = time_of(effect, eta, at_starts + np.log(2))
    means = STARTS + WINDOW * survival(nodes).mean(axis=1)
    checks = {
        "survival": (model.predict_survival_interval, ends, survival(ends)[:, 0]),
        "median": (model.predict_quantile_interval, 0.5, medians),
        "restricted mean": (model.predict_restricted_mean_interval, ends, means),
    }
    if isinstance(model, Turnbull | SemiparametricSurvival):
        # A median's interval holds the times at which the curve's holds 0.5. Searching for its ends
        # takes ten times as many refits as this check at the true median.
        checks["median"] = (model.predict_survival_interval, medians[:, None], 0.5)
    result = {}
    for name, (interval, argument, truth) in checks.items():
        lower, upper = np.reshape(interval(rows, argument, start=STARTS), (2, -1))
        result[name] = (lower <= truth) & (truth <= upper)
    return result


ESTIMATORS = {
    "Weibull ph": ParametricSurvival("ph"),
    "Bernstein po": BernsteinSurvival(),
    "Turnbull": Turnbull(),
    "NPMLE ph": SemiparametricSurvival("ph"),
    "NPMLE po": SemiparametricSurvival("po"),
}
STUDIES = {
    f"Conditional: {name}, {design}": partial(partial, intervals, estimator, design)
    for name, estimator in ESTIMATORS.items()
    for design in ["exact times", "six visits"]
}
