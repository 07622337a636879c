"""How often the proportionality test of the multistate models rejects at 5%.

Under "true model" every hazard is proportional. Under "fading", the arm's log hazard ratio for the
first transition is 1.2 until time 2 and 0 afterwards, and all other effects are constant.
"""

from functools import partial

import numpy as np
import pandas as pd

from sksurv_ic import CompetingRisksSurvival, IllnessDeathSurvival, IntervalSurv
from sksurv_ic.datasets import make_competing_visits, make_illness_death

N_SUBJECTS = 500
CHANGE_TIME = 2.0
# The arm's log hazard ratio for the first transition, before and after that time.
CONSTANT = (0.6, 0.6)
FADING = (1.2, 0.0)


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


def weibull_hazards(clock, log_ratios, seed):
    """Weibull baselines, and five visits about one unit apart. Without a clock, two causes."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.integers(2, size=N_SUBJECTS), "x": rng.normal(size=N_SUBJECTS)})
    arm, x = X.to_numpy().T
    early_ratio, late_ratio = np.exp(np.outer(log_ratios, arm) - 0.5 * x)
    at_change = (CHANGE_TIME / 6) ** 1.5
    hazard = rng.exponential(size=N_SUBJECTS)
    beyond_change = np.maximum(hazard - early_ratio * at_change, 0) / late_ratio
    onset = 6 * (np.minimum(hazard / early_ratio, at_change) + beyond_change) ** (1 / 1.5)
    other_exit = 8 * rng.weibull(1.3, N_SUBJECTS) * np.exp(0.2 * arm - 0.3 * x)

    exit_time = np.minimum(onset, other_exit)[:, None]
    visits = rng.uniform(0.5, 1.5, (N_SUBJECTS, 5)).cumsum(axis=1)
    left = np.where(visits < exit_time, visits, 0).max(axis=1)
    right = np.where(visits >= exit_time, visits, np.inf).min(axis=1)
    if clock is None:
        cause = np.where(right == np.inf, 0, np.where(onset < other_exit, 1, 2))
        y = IntervalSurv.from_arrays(left, right, cause=cause)
        return rejections(CompetingRisksSurvival("weibull", variance=None), X, y)

    hazard = rng.exponential(size=N_SUBJECTS) * np.exp(-0.3 * x)
    if clock == "reset":
        death_if_ill = onset + 3 * hazard ** (1 / 0.8)
    else:
        death_if_ill = 3 * ((onset / 3) ** 1.2 + hazard) ** (1 / 1.2)
    death = np.where(onset < other_exit, death_if_ill, other_exit)
    end = visits[:, -1] + 0.5
    seen_ill = np.where(right < death, right, np.inf)
    y = IntervalSurv.from_illness_death(left, seen_ill, np.minimum(death, end), death < end)
    return rejections(IllnessDeathSurvival("weibull", clock=clock, variance=None), X, y)


def other_hazards(baseline, seed):
    """The package's illness-death simulation, whose baselines are not Weibull's."""
    X, y = make_illness_death(N_SUBJECTS, random_state=seed)
    return rejections(IllnessDeathSurvival(baseline, variance=None), X, y)


def survey(seed):
    """Late entry, unknown causes, two strata, sampling weights, and 100 clusters.

    Every subject is in its cluster twice, so a test that ignored that would reject far too often.
    """
    X, y = make_competing_visits(400, entry=(0, 2), unknown=0.1, random_state=seed)
    rng = np.random.default_rng(seed)
    X["centre"] = np.arange(len(X)) % 2
    table = pd.DataFrame(y).assign(cluster=np.arange(len(X)) // 4, weight=rng.uniform(1, 3, len(X)))
    twice = np.arange(len(X)).repeat(2)
    model = CompetingRisksSurvival("weibull", strata="centre", variance=None)
    return rejections(model, X.iloc[twice], table.iloc[twice])


RUNS = {
    "true model, competing risks": partial(weibull_hazards, None, CONSTANT),
    "true model, forward clock": partial(weibull_hazards, "forward", CONSTANT),
    "true model, reset clock": partial(weibull_hazards, "reset", CONSTANT),
    "true model, Bernstein illness-death": partial(other_hazards, "bernstein"),
    "wrong baselines, illness-death": partial(other_hazards, "weibull"),
    "wrong baselines, survey": survey,
    "fading, competing risks": partial(weibull_hazards, None, FADING),
    "fading, illness-death": partial(weibull_hazards, "forward", FADING),
}
STUDIES = {f"Transition tests: {name}": partial(partial, run) for name, run in RUNS.items()}
