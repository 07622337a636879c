"""Bias and coverage for recurrent events, and for weights that change over time."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from simulation import check_coefficients
from sklearn.base import clone

from sksurv_ic import (
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.compare import expected_events

TIMES = np.array([0.5, 1.5, 3.0])
LOG_RATIO = -0.5
FRAILTY_VARIANCE = 0.5
SHAPE = 1.3
N_VISITS = 6


def recurrent_table(rng, n, coef, in_days):
    """Each subject has a gamma frailty, and t ** SHAPE events by time t on average if x = 0.

    Follow-up ends between times 2 and 4. With `in_days`, times are rounded up to 1/365, a third of
    the subjects enter late, and nobody is at risk for a week after an event.
    """
    rows = []
    for subject in range(n):
        x = subject % 2
        rate = rng.gamma(1 / FRAILTY_VARIANCE, FRAILTY_VARIANCE) * np.exp(coef * x)
        end = rng.uniform(2, 4)
        start = 0.0
        if in_days:
            end = np.ceil(365 * end) / 365
            start = rng.integers(1, 365) / 365 if subject % 3 == 0 else 0.0
        while start < end - 1e-9:
            time = (start**SHAPE + rng.exponential() / rate) ** (1 / SHAPE)
            if in_days:
                time = np.ceil(365 * time) / 365
            rows.append((subject, x, start, min(time, end), time <= end))
            start = time + 7 / 365 if in_days else time
    return pd.DataFrame(rows, columns=["id", "x", "start", "stop", "event"])


def run_recurrent(estimator, options, seed):
    """Check the log rate ratio, and the mean number of events at x = 0."""
    has_features = not isinstance(estimator, Turnbull)
    coef = LOG_RATIO if has_features else 0.0
    rng = np.random.default_rng(seed)
    table = recurrent_table(rng, options.get("n", 200), coef, options.get("in_days", False))
    y = IntervalSurv.from_start_stop("id", "start", "stop", "event", table, recurrent=True)
    model = clone(estimator).fit(table[["x"]], y)

    mean = expected_events(model, pd.DataFrame({"x": [0]}), TIMES)
    truth = TIMES**SHAPE
    result = {
        "pointwise": ((mean["lower"] <= truth) & (truth <= mean["upper"])).to_numpy(),
        "mean estimate/truth": (mean["expected"] / truth).mean(),
    }
    return result | check_coefficients(model, coef) if has_features else result


def confounded_table(rng, n):
    """A marker predicts both the event and the treatment, and the treatment lowers the marker.

    Each subject has a time `untreated` at which the event would come without treatment. That time
    is exponential, and is used up exp(LOG_RATIO) times as fast under treatment. So the marginal
    structural model has that hazard ratio. The weights are the true, stabilised ones.
    """
    untreated = rng.exponential(6.0, n)
    remaining = untreated.copy()
    treated = np.zeros(n)
    weight = np.ones(n)
    periods = []
    for visit in range(N_VISITS):
        marker = rng.uniform(size=n) < expit(-0.7 + 2.0 * (untreated < 4) - 0.7 * treated)
        chance = expit(-1.2 + 1.2 * marker + treated)
        usual_chance = expit(-0.6 + treated)
        treated = 1.0 * (rng.uniform(size=n) < chance)
        weight = weight * np.where(
            treated, usual_chance / chance, (1 - usual_chance) / (1 - chance)
        )
        speed = np.exp(LOG_RATIO * treated)
        period = {
            "id": np.arange(n),
            "treated": treated,
            "weight": weight,
            "start": visit,
            "stop": visit + np.minimum(remaining / speed, 1.0),
            "event": remaining <= speed,
        }
        periods.append(pd.DataFrame(period)[remaining > 0])
        remaining = remaining - speed
    return pd.concat(periods, ignore_index=True)


def run_weighted(estimator, options, seed):
    """Check the causal log hazard ratio. With "at_visits", events are seen only at the visits."""
    table = confounded_table(np.random.default_rng(seed), 500)
    weight = "weight" if options.get("weighted", True) else None
    if options.get("at_visits"):
        last = table.groupby("id").transform("last")
        left = last["start"].where(last["event"], N_VISITS)
        right = (last["start"] + 1).where(last["event"], np.inf)
        y = IntervalSurv.from_episodes("id", "start", left, right, table, weight=weight)
    else:
        y = IntervalSurv.from_start_stop("id", "start", "stop", "event", table, weight=weight)
    return check_coefficients(clone(estimator).fit(table[["treated"]], y), LOG_RATIO)


RECURRENT_RUNS = {
    "NPMLE ph": (SemiparametricSurvival(), {}),
    "NPMLE ph, 40 subjects": (SemiparametricSurvival(), {"n": 40}),
    "NPMLE ph, days, gaps and late entry": (SemiparametricSurvival(), {"in_days": True}),
    "Turnbull": (Turnbull(), {}),
    "Bernstein ph": (BernsteinSurvival("ph"), {}),
    "Weibull frailty, days, gaps and late entry": (
        ParametricSurvival("ph", frailty="gamma"),
        {"in_days": True},
    ),
    "NPMLE frailty": (SemiparametricSurvival(frailty="gamma"), {"n": 100}),
}
WEIGHTED_RUNS = {
    "NPMLE ph, exact": (SemiparametricSurvival(), {}),
    "NPMLE ph, at visits": (SemiparametricSurvival(), {"at_visits": True}),
    "Bernstein ph, at visits": (BernsteinSurvival("ph"), {"at_visits": True}),
    "no weights, for comparison": (SemiparametricSurvival(), {"weighted": False}),
}
STUDIES = {
    f"Recurrent: {name}": partial(partial, run_recurrent, *design)
    for name, design in RECURRENT_RUNS.items()
} | {
    f"Changing weights: {name}": partial(partial, run_weighted, *design)
    for name, design in WEIGHTED_RUNS.items()
}
