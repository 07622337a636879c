"""How often the proportionality test of the multistate models rejects at 5%.

Under "true model" every hazard is proportional. Under "fading", the arm's log hazard ratio for the
first transition is 1.2 until time 2 and 0 afterwards, and all other effects are constant.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from sksurv_ic import CompetingRisksSurvival, IllnessDeathSurvival, IntervalSurv
from sksurv_ic.datasets import make_competing_visits, make_illness_death

N_SUBJECTS = 500
EARLY_LOG_RATIO = 1.2
CHANGE_TIME = 2.0


def rejections(model, X, y):
    """Of the overall test, each transition's, each coefficient's, and that of the first one."""
    rejects = model.fit(X, y).proportionality_test(X, y)["p_value"] < 0.05
    is_global = rejects.index.get_level_values("feature") == "global"
    return {
        "overall": rejects.iloc[-1],
        "by transition": rejects[is_global].to_numpy()[:-1],
        "by coefficient": rejects[~is_global].to_numpy(),
        "first arm": rejects.iloc[0],
        "other coefficients": rejects[~is_global].to_numpy()[1:],
    }


def competing(seed):
    X, y = make_competing_visits(N_SUBJECTS, random_state=seed)
    return rejections(CompetingRisksSurvival("weibull", variance=None), X, y)


def illness_death(clock, seed):
    X, y = make_illness_death(N_SUBJECTS, clock=clock, random_state=seed)
    return rejections(IllnessDeathSurvival("weibull", clock=clock, variance=None), X, y)


def survey(seed):
    """Late entry, two strata, sampling weights, and 100 clusters that each hold two twin pairs.

    Twins are copies of each other, so a test that ignored the clusters would reject far too often.
    """
    X, y = make_competing_visits(400, entry=(0, 2), unknown=0.1, random_state=seed)
    rng = np.random.default_rng(seed)
    X["centre"] = np.arange(len(X)) % 2
    table = pd.DataFrame(y).assign(cluster=np.arange(len(X)) // 4, weight=rng.uniform(1, 3, len(X)))
    twins = np.arange(len(X)).repeat(2)
    model = CompetingRisksSurvival("weibull", strata="centre", variance=None)
    return rejections(model, X.iloc[twins], table.iloc[twins])


def fading(has_illness, seed):
    """Five visits about one unit apart, and deaths that are timed exactly."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.integers(2, size=N_SUBJECTS), "x": rng.normal(size=N_SUBJECTS)})
    arm, x = X.to_numpy().T
    baseline = stats.fisk(2.5, scale=5)
    hazard_at_onset = rng.exponential(size=N_SUBJECTS) * np.exp(0.5 * x)
    early_ratio = np.exp(EARLY_LOG_RATIO * arm)
    baseline_at_onset = np.maximum(
        hazard_at_onset / early_ratio,
        hazard_at_onset + (early_ratio - 1) * baseline.logsf(CHANGE_TIME),
    )
    onset = baseline.isf(np.exp(-baseline_at_onset))
    other_exit = 8 * rng.weibull(1.5, N_SUBJECTS) * np.exp(0.2 * arm - 0.3 * x)
    exit_time = np.minimum(onset, other_exit)[:, None]
    visits = rng.uniform(0.5, 1.5, (N_SUBJECTS, 5)).cumsum(axis=1)
    left = np.where(visits < exit_time, visits, 0).max(axis=1)
    right = np.where(visits >= exit_time, visits, np.inf).min(axis=1)
    if not has_illness:
        cause = np.where(right == np.inf, 0, np.where(onset < other_exit, 1, 2))
        y = IntervalSurv.from_arrays(left, right, cause=cause)
        return rejections(CompetingRisksSurvival("weibull", variance=None), X, y)
    death = np.where(onset < other_exit, onset + rng.exponential(3, N_SUBJECTS), other_exit)
    end = visits[:, -1]
    seen_ill = np.where(right < death, right, np.inf)
    y = IntervalSurv.from_illness_death(left, seen_ill, np.minimum(death, end), death < end)
    return rejections(IllnessDeathSurvival("weibull", variance=None), X, y)


RUNS = {
    "true model, competing risks": competing,
    "true model, illness-death": partial(illness_death, "forward"),
    "true model, reset clock": partial(illness_death, "reset"),
    "true model, survey": survey,
    "fading, competing risks": partial(fading, False),
    "fading, illness-death": partial(fading, True),
}
STUDIES = {f"Proportionality: {name}": partial(partial, run) for name, run in RUNS.items()}
