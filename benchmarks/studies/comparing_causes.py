"""The level and power of the tests for one cause, and coverage of nonparametric differences."""

from functools import partial

import numpy as np
import pandas as pd

from sksurv_ic import CompetingRisksSurvival, IntervalSurv
from sksurv_ic.compare import gray_test, logrank_test, standardized_incidence

# The first cause's incidence is CEILING * (1 - exp(-t)) in the control arm.
CEILING = 0.4
END = 3.0


def by_incidence(rng, arm, ratio=1.0, other_rates=(1.0, 1.0), rank=None):
    """Times and causes with this subdistribution hazard ratio, whatever the other cause does."""
    rank = rng.random(len(arm)) if rank is None else rank
    incidence = 1 - (1 - rank) ** (1 / ratio**arm)
    is_first = incidence < CEILING
    first = -np.log1p(-np.where(is_first, incidence, 0) / CEILING)
    other = rng.exponential(1 / np.take(other_rates, arm))
    return np.where(is_first, first, other), np.where(is_first, 1, 2)


def by_hazard(rng, arm, ratio=1.0, other_rates=(0.15, 1.0)):
    """Times and causes with this ratio of a rising Weibull hazard, and a constant other hazard."""
    first = 1.8 * (rng.exponential(size=len(arm)) / ratio**arm) ** (1 / 1.5)
    other = rng.exponential(1 / np.take(other_rates, arm))
    return np.minimum(first, other), np.where(first < other, 1, 2)


def observe(rng, arm, time, cause, gaps=(0.5, 0.5), dropout=(0.15, 0.15), fixed=False, **fields):
    """y as seen at visits with each arm's mean gap and rate of dropout, and y with exact times."""
    steps = np.ones((len(arm), 40)) if fixed else rng.uniform(0.4, 1.6, (len(arm), 40))
    visits = np.cumsum(steps, axis=1) * np.take(gaps, arm)[:, None]
    leaves = np.minimum(rng.exponential(1 / np.take(dropout, arm)), END)
    attended = visits <= leaves[:, None]
    left = np.where(attended & (visits < time[:, None]), visits, 0).max(axis=1)
    right = np.where(attended & (visits >= time[:, None]), visits, np.inf).min(axis=1)
    seen = np.isfinite(right)
    build = partial(IntervalSurv.from_arrays, cause=cause * seen, **fields)
    # The exact times are censored at the last visit, which does not depend on the event.
    return build(left, right), build(np.where(seen, time, left), np.where(seen, time, np.inf))


def rejections(test, law, seed, sizes=(150, 150), **visits):
    """Whether the 5% test rejects, on the intervals and on the hidden exact times."""
    rng = np.random.default_rng(seed)
    arm = np.repeat(np.arange(len(sizes)), sizes)
    y, exact = observe(rng, arm, *law(rng, arm), **visits)
    return {
        "rejects": test(y, arm, cause=1).p_value < 0.05,
        "on exact times": test(exact, arm, cause=1).p_value < 0.05,
    }


def clustered(seed):
    """Forty clusters of eight, each in one arm, in which half the subjects share their outcome."""
    rng = np.random.default_rng(seed)
    cluster = np.arange(320) // 8
    arm = cluster % 2
    rank = np.where(rng.random(320) < 0.5, rng.random(40)[cluster], rng.random(320))
    outcomes = by_incidence(rng, arm, other_rates=OTHER_DIFFERS, rank=rank)
    y, _ = observe(rng, arm, *outcomes, cluster=cluster, **UNEQUAL)
    return {"rejects": gray_test(y, arm, cause=1).p_value < 0.05}


def differences(seed):
    """Whether the intervals for the arms' difference and ratio at time 1.5 hold the truth."""
    rng = np.random.default_rng(seed)
    arm = np.repeat([0, 1], 150)
    y, _ = observe(rng, arm, *by_incidence(rng, arm, ratio=1.5))
    X = pd.DataFrame({"arm": arm})
    model = CompetingRisksSurvival("step", strata="arm").fit(X, y)
    table = standardized_incidence(model, X, "arm", [0, 1], [1.5]).query("value == 1")
    share = -np.expm1(-1.5)
    control = np.array([CEILING, 1 - CEILING]) * share
    treated = np.array([1 - (1 - control[0]) ** 1.5, (1 - CEILING) ** 1.5 * share])
    truths = {"difference": treated - control, "ratio": treated / control}
    return {
        name: ((table[f"{name}_lower"] <= truth) & (truth <= table[f"{name}_upper"])).to_numpy()
        for name, truth in truths.items()
    }


OTHER_DIFFERS = (0.2, 1.5)
UNEQUAL = {"gaps": (0.3, 1.0), "dropout": (0.05, 0.4)}
FIXED = {"gaps": (0.5, 1.0), "dropout": (0.4, 0.05), "fixed": True}
gray = partial(rejections, gray_test, partial(by_incidence, other_rates=OTHER_DIFFERS))
logrank = partial(rejections, logrank_test, by_hazard)
RUNS = {
    "Gray level: unequal visits and dropout": partial(gray, **UNEQUAL),
    "Gray level: unequal fixed visits": partial(gray, **FIXED),
    "Gray level: 30 against 120": partial(gray, sizes=(120, 30), **UNEQUAL),
    "Gray level: clusters": clustered,
    "Gray power": partial(rejections, gray_test, partial(by_incidence, ratio=1.6)),
    "Cause log-rank level: unequal visits and dropout": partial(logrank, **UNEQUAL),
    "Cause log-rank level: unequal fixed visits": partial(logrank, **FIXED),
    "Cause log-rank level: three shared visits": partial(logrank, gaps=(1.0, 1.0), fixed=True),
    "Cause log-rank power": partial(rejections, logrank_test, partial(by_hazard, ratio=1.6)),
    "Step incidences: differences": differences,
}
STUDIES = {name: partial(partial, run) for name, run in RUNS.items()}
