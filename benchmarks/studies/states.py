"""Bias and coverage of competing risks and illness-death, with baselines that are no Weibulls."""

from functools import partial

import numpy as np
import pandas as pd
from simulation import check_coefficients

from sksurv_ic import CompetingRisksSurvival, IllnessDeathSurvival
from sksurv_ic.datasets import make_competing_visits, make_illness_death

ROW = pd.DataFrame({"arm": [1], "x": 0.0})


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
    "Competing risks: NPMLE, five visits": (npmle, 5),
}
STUDIES = {name: partial(partial, *own) for name, own in RUNS.items()}
