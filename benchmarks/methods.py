"""Time and peak memory of every public method of every estimator, with the worst cases first.

Each call is the first after a fit, on one thread, and predicts for all training rows at three
times. Memory is what Python and NumPy allocate in a second run. Growth is per ten times the rows,
from 10,000 on. A call is left out where a straight line from the last size passes the time limit,
and one that is cut off there shows as inf and counts as the limit.
"""

import argparse
import inspect
import signal
import time
import tracemalloc
import warnings
from contextlib import suppress
from copy import deepcopy
from functools import partial
from timeit import repeat

import numpy as np
import pandas as pd
from scaling import sampled_cohort
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sksurv.tree import SurvivalTree
from threadpoolctl import threadpool_limits

import sksurv_ic as ic
from sksurv_ic import compare, datasets, metrics

# Shorter times and smaller peaks are mostly noise and overhead, so they show no growth.
LEAST_SECONDS, LEAST_MEGABYTES = 0.02, 1.0


def intervals(n, n_features=4, **design):
    coef = np.resize([0.6, -0.3, 0, 0.2], n_features) * min(1, 4 / n_features) ** 0.5
    return datasets.make_interval_censored(n, coef=coef, model="ph", random_state=7, **design)


def rounded(n):
    X, y = intervals(n, exact=1, baseline="weibull")
    days = np.ceil(y["left"] * 30)
    return X, ic.IntervalSurv.from_right_censored(days, np.isfinite(y["right"]), rounding="up")


def clustered(n):
    X, y = intervals(n)
    weight = np.random.default_rng(0).uniform(0.5, 2, n)
    return X, ic.IntervalSurv.from_arrays(
        y["left"], y["right"], cluster=np.arange(n) // 5, weight=weight
    )


def in_strata(n):
    X, y = intervals(n)
    return np.column_stack([X, np.arange(n) % 4]), y


def mostly_zeros(n):
    X, y = intervals(n)
    return sparse.hstack([X, sparse.random_array((n, 1000), density=0.003, rng=0)], "csr"), y


def made_by(maker, per_unit=1, **design):
    return lambda n: maker(max(n // per_unit, 2), random_state=7, **design)


DESIGNS = {
    "visits": intervals,
    "half exact, late entry": partial(intervals, exact=0.5, entry=(0, 2)),
    "rounded": rounded,
    "40 features": partial(intervals, n_features=40),
    "clusters and weights": clustered,
}
CASES = {
    f"{name}, {design}": (estimator, make)
    for name, estimator in [
        ("Bernstein", ic.BernsteinSurvival()),
        ("semiparametric", ic.SemiparametricSurvival()),
    ]
    for design, make in DESIGNS.items()
} | {
    "Bernstein aft": (ic.BernsteinSurvival("aft"), intervals),
    "Bernstein, strata": (ic.BernsteinSurvival(strata=-1), in_strata),
    "parametric": (ic.ParametricSurvival(), intervals),
    "parametric, sparse lasso": (ic.ParametricSurvival("ph", alpha=0.01, l1_ratio=1), mostly_zeros),
    "parametric, frailty": (
        ic.ParametricSurvival("ph", frailty="gamma"),
        made_by(datasets.make_frailty, 4),
    ),
    "parametric, changing effect": (
        ic.ParametricSurvival("ph", time_varying=0),
        made_by(datasets.make_changing_effect),
    ),
    "semiparametric, episodes": (ic.SemiparametricSurvival(), made_by(datasets.make_episodes, 3)),
    "Turnbull": (ic.Turnbull(), partial(intervals, exact=0.2)),
    "additive": (ic.AdditiveHazardsSurvival(), made_by(datasets.make_additive_hazards)),
    "cure": (ic.MixtureCureSurvival(), made_by(datasets.make_cure)),
    "cohort, sampled": (ic.SampledCohortSurvival(), sampled_cohort),
    "cohort, whole": (ic.SampledCohortSurvival(), made_by(datasets.make_competing_risks)),
    "grouped": (ic.GroupedTimeSurvival(), made_by(datasets.make_split_plot, 55)),
    "mixture": (ic.GeneralizedExponentialMixture(), made_by(datasets.make_mixture)),
    "competing risks": (ic.CompetingRisksSurvival(), made_by(datasets.make_competing_visits)),
    "illness-death": (ic.IllnessDeathSurvival(), made_by(datasets.make_illness_death)),
    "boosted": (ic.BoostedSurvival(random_state=0), intervals),
    "forest": (ic.SurvivalForest(random_state=0), intervals),
    "ensemble": (ic.SurvivalEnsemble(random_state=0), intervals),
    "midpoints": (ic.MidpointAdapter(SurvivalTree(max_depth=3)), rounded),
}


def calls(model, X, y):
    """By name, functions of the fitted model."""
    times = np.quantile(model.unique_times_, [0.2, 0.4, 0.6])
    known = {"X": X, "y": y, "times": times, "horizon": times[-1]}
    known |= {"cluster": y["cluster"]} if "cluster" in y.dtype.names else {}
    found = {}
    for name, method in inspect.getmembers(type(model), inspect.isfunction):
        wanted = list(inspect.signature(method).parameters.values())[1:]
        needed = {p.name for p in wanted if p.default is p.empty or p.name == "times"}
        if not name.startswith(("_", "get_", "set_")) and name != "fit" and needed <= known.keys():
            found[name] = partial(method, **{each: known[each] for each in needed})
    for name in metrics.__all__:
        if name.endswith("_scorer"):
            found[name] = partial(getattr(metrics, name), X=X, y=y)
    standardized = {"X": X, "feature": 0, "values": [0, 1], "times": times}
    found["standardized_survival"] = partial(compare.standardized_survival, **standardized)
    found["cross_val_score"] = partial(cross_val_score, X=X, y=y, cv=2, error_score="raise")
    return found


def measured(call, make_model, limit):
    """Seconds and peak megabytes; inf past the limit."""
    try:
        model = make_model()
        signal.alarm(limit)
        start = time.process_time()
        call(model)
        seconds, model = time.process_time() - start, make_model()
        signal.alarm(3 * limit)
        tracemalloc.start()
        call(model)
        return seconds, tracemalloc.get_traced_memory()[1] / 1e6
    except TimeoutError:
        return np.inf, np.nan
    finally:
        signal.alarm(0)
        tracemalloc.stop()


def time_is_up(*_):
    raise TimeoutError


def rows_of(case, sizes, limit, methods):
    (estimator, make), pace = CASES[case], {}
    for n in sizes:
        if pace.get("fit", 0) * n > limit:
            return
        (X, y), model = make(n), clone(estimator)
        fit = measured(partial(type(model).fit, X=X, y=y), lambda model=model: model, limit)
        found = {"fit": fit}
        for name, call in calls(model, X, y).items() if fit[0] < np.inf else ():
            if pace.get(name, 0) * n <= limit and any(word in name for word in methods):
                with suppress(ValueError):  # the model refuses what has no meaning for it
                    found[name] = measured(call, partial(deepcopy, model), limit)
        for name, (seconds, megabytes) in found.items():
            pace[name] = seconds / n * (n >= 10_000)
            yield {"case": case, "method": name, "rows": n, "seconds": seconds, "MB": megabytes}


def growth(table, least):
    """Per ten times the rows, with a column for each size but the first."""
    table = table.loc[:, table.columns >= 10_000].clip(lower=least)
    steps = np.diff(np.log10(table), axis=1) / np.diff(np.log10(table.columns))
    return pd.DataFrame(10**steps, table.index, table.columns[1:])


def sort_seconds(n):
    return min(repeat(np.random.default_rng(0).random(n).argsort, number=1, repeat=9))


def report(rows, most, limit):
    table = pd.DataFrame(rows).pivot(index=["case", "method"], columns="rows")
    seconds, megabytes = table["seconds"], table["MB"]
    slower, larger = (
        growth(seconds.clip(upper=limit), LEAST_SECONDS),
        growth(megabytes, LEAST_MEGABYTES),
    )
    shown = seconds.assign(
        MB=megabytes.max(axis=1), time=slower.max(axis=1), memory=larger.max(axis=1)
    )
    per_row = (seconds.clip(upper=limit) / seconds.columns).ffill(axis=1).iloc[:, -1]
    orders = {"Slowest per row": per_row, "Time": shown["time"], "Memory": shown["memory"]}
    for title, order in orders.items():
        worst = shown.loc[order.nlargest(most).index]
        print(title, worst.to_string(float_format="{:.3g}".format), "", sep="\n")
    sort = growth(pd.DataFrame([{n: sort_seconds(n) for n in seconds.columns}]), 0).iloc[0]
    counts = {"sort": sort.round(1), "calls": slower.count(), "memory over 12": (larger > 12).sum()}
    counts["time over 12 and 1.2 sorts"] = (slower > np.maximum(1.2 * sort, 12)).sum()
    print(pd.DataFrame(counts).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the cases with one")
    parser.add_argument("--methods", nargs="*", default=[""], help="and the methods with one")
    parser.add_argument("--sizes", nargs="*", type=int, default=[100, 10**4, 10**5, 10**6])
    parser.add_argument("--limit", type=int, default=60, help="seconds for one call")
    parser.add_argument("--show", type=int, default=25, help="lines in each list")
    parser.add_argument("--save", help="a CSV file for every measurement")
    options, rows = parser.parse_args(), []
    signal.signal(signal.SIGALRM, time_is_up)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for case in [name for name in CASES if any(word in name for word in options.words)]:
            rows += rows_of(case, options.sizes, options.limit, options.methods)
            if options.save:
                pd.DataFrame(rows).to_csv(options.save, index=False)
        report(rows, options.show, options.limit)
