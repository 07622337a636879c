"""Designs on which ordinary maximum likelihood, or its usual intervals, go wrong."""

from functools import partial

import numpy as np
from scipy import stats
from simulation import check_coefficients, check_curve
from sklearn.base import clone

from sksurv_ic import (
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)

COEF = 0.7


def weibull_times(rng, x, scale, shape=1.5):
    return scale * (rng.exponential(size=len(x)) / np.exp(COEF * x)) ** (1 / shape)


def small_strata(estimator, n_strata, size, recording, seed):
    """Each stratum has a scale of its own. `recording` is a unit of time, 0 or "visits"."""
    rng = np.random.default_rng(seed)
    stratum = np.repeat(np.arange(n_strata), size)
    x = rng.normal(size=len(stratum))
    time = weibull_times(rng, x, 700 * rng.lognormal(0, 0.3, n_strata)[stratum])
    if recording == "visits":
        visits = rng.uniform(100, 400, (len(x), 5)).cumsum(axis=1)
        y = IntervalSurv.from_wide_visits(visits, visits > time[:, None])
    else:
        end = np.ceil(rng.uniform(0, 3000, len(x)) / 365) * 365
        recorded = np.ceil(time / recording) * recording if recording else time
        y = IntervalSurv.from_right_censored(np.minimum(recorded, end), time <= end)
    model = clone(estimator).set_params(strata=1).fit(np.column_stack([x, stratum]), y)
    return check_coefficients(model, COEF)


def heaped(estimator, rounding, seed):
    """1,000 times in whole months, half of which are recalled in whole years."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=1000)
    time = weibull_times(rng, x, 24)
    recalled = np.maximum(12 * rounding(time / 12), 1)
    recorded = np.where(rng.random(1000) < 0.5, recalled, np.ceil(time))
    y = IntervalSurv.from_right_censored(np.minimum(recorded, 72), recorded <= 72)
    return check_coefficients(clone(estimator).fit(x[:, None], y), COEF)


def cut_short(estimator, last_cutoff, seed):
    """The events that came by a cutoff, among 1,000 subjects whose scale is 1."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=1000)
    time = weibull_times(rng, x, 1)
    cutoff = rng.uniform(last_cutoff / 2, last_cutoff, 1000)
    seen = time <= cutoff
    y = IntervalSurv.from_arrays(time[seen], time[seen], cutoff=cutoff[seen])
    return check_coefficients(clone(estimator).fit(x[seen, None], y), COEF)


def few_events(seed):
    """About 16 events among 400 subjects. The standard errors are compared with Cox's."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 2))
    time, end = weibull_times(rng, X[:, 0], 6), rng.uniform(0, 1.1, 400)
    y = IntervalSurv.from_right_censored(np.minimum(time, end), time <= end)
    model = BernsteinSurvival("ph").fit(X, y)
    ratio = model.standard_errors_ / SemiparametricSurvival().fit(X, y).standard_errors_
    return check_coefficients(model, [COEF, 0]) | {"error within 25% of Cox's": ratio < 1.25}


def few_exposed(estimator, design, seed):
    """An exposure without effect in 4 of 300 subjects, who often have no event."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.arange(300) < 4, rng.normal(size=300)])
    time = weibull_times(rng, X[:, 1], 2.5)
    options = {"weight": rng.uniform(0.5, 2, 300), "cluster": np.arange(300) % 60}
    y = IntervalSurv.from_right_censored(
        np.minimum(time, 1), time <= 1, **{design: options[design]}
    )
    return check_coefficients(clone(estimator).fit(X, y), [0, COEF])


def burst_among_slow_events(estimator, seed):
    """One visit each for 500 subjects. Half of the events come near time 3."""
    rng = np.random.default_rng(seed)
    burst, slow = stats.norm(3, 0.15), stats.expon(scale=12)
    time = np.where(rng.random(500) < 0.5, burst.rvs(500, rng), slow.rvs(500, rng))
    visit, times = rng.uniform(0, 10, 500), np.array([2.7, 3.3])
    model = clone(estimator).fit(None, IntervalSurv.from_current_status(visit, time <= visit))
    truth = (burst.sf(times) + slow.sf(times)) / 2
    return check_curve(model.predict_survival_interval, None, times, truth, band=False)


def entering_one_by_one(n_clusters, size, last_entry, seed):
    """Clusters with a gamma frailty of variance 0.5, whose members enter if free of the event."""
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(n_clusters), size)
    x = rng.normal(size=len(cluster))
    time = weibull_times(rng, x, rng.gamma(2, 0.5, n_clusters)[cluster] ** (-1 / 1.5))
    entry = rng.uniform(0, last_entry, len(x))
    seen, end = time > entry, entry + 2
    y = IntervalSurv.from_right_censored(
        np.minimum(time, end)[seen], (time <= end)[seen], entry=entry[seen], cluster=cluster[seen]
    )
    model = ParametricSurvival("ph", frailty="gamma", frailty_entry="subject")
    return check_coefficients(model.fit(x[seen, None], y), COEF)


COX, WEIBULL = SemiparametricSurvival(), ParametricSurvival("ph")
RUNS = {
    "100 strata of 6, exact": (small_strata, COX, 100, 6, 0),
    "100 strata of 6, whole days": (small_strata, COX, 100, 6, 1),
    "100 strata of 6, whole years": (small_strata, COX, 100, 6, 365),
    "100 strata of 20, visits": (small_strata, COX, 100, 20, "visits"),
    "10 strata of 60, visits": (small_strata, COX, 10, 60, "visits"),
    "4 strata of 150, visits": (small_strata, COX, 4, 150, "visits"),
    "heaps, rounded up": (heaped, COX, np.ceil),
    "heaps, rounded to the nearest": (heaped, COX, np.round),
    "cutoffs to 1.7": (cut_short, COX, 1.7),
    "cutoffs to 3": (cut_short, COX, 3),
    "cutoffs to 5": (cut_short, COX, 5),
    "cutoffs to 10": (cut_short, COX, 10),
    "16 events, Bernstein": (few_events,),
    "4 exposed, weights, Weibull": (few_exposed, WEIBULL, "weight"),
    "4 exposed, clusters, Cox": (few_exposed, COX, "cluster"),
    "4 exposed, clusters, Bernstein": (few_exposed, BernsteinSurvival("ph"), "cluster"),
    "burst among slow events, Bernstein": (burst_among_slow_events, BernsteinSurvival()),
    "burst among slow events, Turnbull": (burst_among_slow_events, Turnbull()),
    "entry by subject, 3,000 pairs": (entering_one_by_one, 3000, 2, 1.5),
    "entry by subject, 300 pairs": (entering_one_by_one, 300, 2, 1.5),
    "entry by subject, 300 pairs, early": (entering_one_by_one, 300, 2, 0.5),
    "entry by subject, 40 clusters of 30": (entering_one_by_one, 40, 30, 1.5),
}
STUDIES = {f"Hard: {name}": partial(partial, *design) for name, design in RUNS.items()}
