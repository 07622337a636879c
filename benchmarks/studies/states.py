"""Bias and coverage of competing risks and illness-death. Few true baselines are Weibulls."""

from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats
from simulation import check_coefficients

from sksurv_ic import CompetingRisksSurvival, IllnessDeathSurvival
from sksurv_ic.compare import standardized_restricted_mean, standardized_survival
from sksurv_ic.datasets import _states, make_competing_visits, make_illness_death

ROW = pd.DataFrame({"arm": [1], "x": 0.0})
POPULATION = pd.DataFrame({"arm": 0, "x": [-1.0, 0.0, 1.0]})


def covers(bounds, truth):
    return ((bounds[0] <= truth) & (truth <= bounds[1])).ravel()


def run(estimator, make, design, times, seed):
    X, y, truth = make(return_truth=True, random_state=seed, **design)
    model = estimator().fit(X, y)
    start, result = model.start_time_, check_coefficients(model, truth.coef)
    bounds = model.predict_cumulative_incidence_interval(ROW, times)
    result["incidence"] = covers(bounds, truth.incidence(ROW, times, start))
    if make is make_illness_death:
        bounds = model.predict_state_probabilities_interval(ROW, times)
        result["states"] = covers(bounds, truth.state_probabilities(ROW, times, start))
    return result


def npmle(n_visits, seed, times=(3.0,)):
    _, y, truth = make_competing_visits(
        500, coef=np.zeros(4), n_visits=n_visits, return_truth=True, random_state=seed
    )
    bounds = (
        CompetingRisksSurvival("step")
        .fit(None, y)
        .predict_cumulative_incidence_interval(None, times)
    )
    return {"incidence": covers(bounds, truth.incidence(ROW, times))}


def exits_for(baseline):
    """A context in which the simulated exits are Weibulls, if the fitted ones are."""
    weibulls = (stats.weibull_min(1.5, scale=5), stats.weibull_min(1.3, scale=8))
    exits = weibulls if baseline == "weibull" else _states._BASELINES[:2]
    return patch.object(_states, "_BASELINES", (*exits, _states._BASELINES[2]))


@cache
def true_endpoints(baseline):
    """By endpoint and arm: the mean survival of POPULATION at 2 and 4, and its area up to 4."""
    truth = make_illness_death(10, clock="reset", return_truth=True, random_state=0)[2]
    nodes, weights = np.polynomial.legendre.leggauss(20)
    values = np.empty((2, 2, 3))
    for arm in (0, 1):
        with exits_for(baseline):
            rows = POPULATION.assign(arm=arm)
            states = truth.state_probabilities(rows, [2, 4, *(2 * nodes + 2)])
        curves = states.mean(axis=0)[:2].cumsum(axis=0)  # progression-free, and overall
        values[:, arm] = np.column_stack([curves[:, :2], curves[:, 2:] @ weights * 2])
    return values


def trial(baseline, n_visits, seed):
    """The reset clock, with both endpoints by arm and the survival of the ill."""
    with exits_for(baseline):
        X, y, truth = make_illness_death(
            400, clock="reset", n_visits=n_visits, return_truth=True, random_state=seed
        )
    model = IllnessDeathSurvival(baseline, clock="reset").fit(X, y)
    return check_coefficients(model, truth.coef) | check_endpoints(model)


def default_reset_clock(seed):
    """The coefficients alone, which is much quicker than checking the endpoints too."""
    X, y, truth = make_illness_death(400, clock="reset", return_truth=True, random_state=seed)
    return check_coefficients(IllnessDeathSurvival(clock="reset").fit(X, y), truth.coef)


def check_endpoints(model):
    result = {}
    endpoints = {"progression-free": model, "overall": model.overall_survival()}
    for (name, endpoint), (control, treated) in zip(
        endpoints.items(), true_endpoints(model.baseline), strict=True
    ):
        curves = standardized_survival(endpoint, POPULATION, "arm", [0, 1], [2, 4])
        areas = standardized_restricted_mean(endpoint, POPULATION, "arm", [0, 1], 4)
        table = pd.concat([curves, areas]).query("value == 1")
        result[name] = covers(table[["lower", "upper"]].to_numpy().T, treated)
        for kind, value in {"difference": treated - control, "ratio": treated / control}.items():
            bounds = table[[f"{kind}_lower", f"{kind}_upper"]].to_numpy().T
            result[f"{name} {kind}"] = covers(bounds, value)

    # The arm and x = 0 leave the baseline as it is. The onset is at 1, and the start at 1.5.
    alive = stats.weibull_min(0.8, scale=3).sf([0.5, 1, 3])
    bounds = model.predict_survival_after_illness_interval(ROW, [2, 4], onset=1, start=1.5)
    return result | {"after illness": covers(bounds, alive[1:] / alive[0])}


COMPETING = CompetingRisksSurvival, make_competing_visits
ILLNESS = IllnessDeathSurvival, make_illness_death
RUNS = {
    "Competing risks: five visits": (run, *COMPETING, {}, [1.5, 3, 4.5]),
    "Competing risks: current status, a fifth unknown": (
        run,
        *COMPETING,
        {"n_visits": 1, "unknown": 0.2},
        [3, 4.5, 6],
    ),
    "Illness-death: five visits": (run, *ILLNESS, {}, [1.5, 3, 4.5]),
    "Illness-death: two visits, late entry": (
        run,
        *ILLNESS,
        {"n_visits": 2, "entry": (0, 2)},
        [3, 4.5, 6],
    ),
    "Illness-death: reset clock, default coefficients": (default_reset_clock,),
    "Illness-death: reset clock, Bernstein, five visits": (trial, "bernstein", 5),
    "Illness-death: reset clock, Weibull, five visits": (trial, "weibull", 5),
    "Illness-death: reset clock, Weibull, fifteen visits": (trial, "weibull", 15),
    "Competing risks: NPMLE, five visits": (npmle, 5),
}
STUDIES = {name: partial(partial, *own) for name, own in RUNS.items()}
