"""Coverage where the visits or the events say little."""

from functools import partial

import numpy as np
from scipy import stats
from simulation import check_coefficients, check_curve, regression_study
from sklearn.base import clone

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)

WEIBULL, LATE_ONSET = stats.weibull_min(1.5, scale=4), stats.expon(2, 2)


def scheduled(estimator, truth, schedule, jitter, times, seed):
    """500 subjects without features, whose visits miss a schedule by a normal error."""
    rng = np.random.default_rng(seed)
    time = truth.rvs((500, 1), random_state=rng)
    visits = np.abs(schedule + jitter * rng.normal(size=(500, len(schedule))))
    left = np.where(visits < time, visits, 0).max(axis=1)
    right = np.where(visits >= time, visits, np.inf).min(axis=1)
    model = clone(estimator).fit(None, IntervalSurv.from_arrays(left, right))
    return check_curve(model.predict_survival_interval, None, times, truth.sf(times))


def life_test(estimator, seed):
    """2,000 units with a Weibull life of shape 2, of which 7 are expected to fail by time 1."""
    rng, truth = np.random.default_rng(seed), stats.weibull_min(2, scale=np.sqrt(2000 / 7))
    while (time := truth.rvs(2000, random_state=rng)).min() >= 1:
        pass
    y = IntervalSurv.from_right_censored(np.minimum(time, 1), time < 1)
    model, times = clone(estimator).fit(None, y), [0.5, 1, 3, 9]
    return check_curve(model.predict_survival_interval, None, times, truth.sf(times))


def rare_exposure(estimator, seed):
    """15 of 300 subjects have four times the odds, and one inspection finds a third of the rest."""
    rng, x = np.random.default_rng(seed), 1.0 * (np.arange(300) < 15)
    time, visit = np.exp(rng.logistic(size=300)) / 4**x, rng.uniform(0.1, 1, 300)
    model = clone(estimator).fit(x[:, None], IntervalSurv.from_current_status(visit, time < visit))
    return check_coefficients(model, np.log(4))


YEARS, BURST_TIMES = [1, 2, 3, 4, 5], [0.3, 0.45, 0.6, 0.8, 1.2, 2.4, 5]
MODELS = {"Bernstein": BernsteinSurvival(), "additive": AdditiveHazardsSurvival()}
MODELS["Turnbull"] = Turnbull()
RUNS = {}
for name, model in MODELS.items():
    RUNS[f"first visit at 3, {name}"] = scheduled, model, LATE_ONSET, [3, 4, 5], 0, [1, 2, 3, 4, 7]
    RUNS[f"one visit time, {name}"] = scheduled, model, LATE_ONSET, [3], 0, [1, 2, 3, 4, 7]
    RUNS[f"yearly visits, {name}"] = scheduled, model, WEIBULL, YEARS, 0, [1, 1.5, 2, 3.5, 5]
for jitter in (0.02, 0.1, 0.2):
    RUNS[f"yearly visits ± {jitter}, Turnbull"] = (
        scheduled,
        Turnbull(),
        WEIBULL,
        YEARS,
        jitter,
        YEARS,
    )
RUNS |= {
    "life test, Weibull": (life_test, ParametricSurvival()),
    "life test, Bernstein": (life_test, BernsteinSurvival()),
    "rare exposure, Bernstein": (rare_exposure, BernsteinSurvival()),
    "rare exposure, log-logistic": (rare_exposure, ParametricSurvival("po", "loglogistic")),
}
STUDIES = {f"Sparse: {name}": partial(partial, *design) for name, design in RUNS.items()}
burst = partial(regression_study, times=BURST_TIMES, baseline="burst", n_visits=1)
STUDIES |= {
    "Sparse: burst, Bernstein po": partial(burst, BernsteinSurvival()),
    "Sparse: burst, NPMLE po": partial(burst, SemiparametricSurvival("po")),
    "Sparse: burst, Bernstein, no effects": partial(burst, BernsteinSurvival("ph"), coef=[0]),
    "Sparse: burst, additive, no effects": partial(burst, AdditiveHazardsSurvival(), coef=[0]),
    "Sparse: burst, Turnbull": partial(burst, Turnbull(), coef=[0]),
}
