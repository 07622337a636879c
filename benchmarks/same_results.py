"""Check that a change to the code has left the results and the timings as they were.

Run this script with ``--save FILE`` before the change, and with ``--against FILE`` after it. For
each design it fits a model, reads every fitted attribute, and calls every public method. It
records the numbers, the kinds of warning, and the processor time.
"""

import argparse
import pickle
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from methods import CASES, calls, intervals, made_by, rounded
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import sksurv_ic as ic
from sksurv_ic import compare, datasets

TOLERANCE = 1e-6
# Predictions are made for this many rows, which keeps the script quick.
N_PREDICTED = 6


def loaded(loader):
    return lambda n: loader()


def with_fields(make, **makers):
    """The same design with further fields in y. Each maker takes y and a random generator."""

    def made(n):
        X, y = make(n)
        rng = np.random.default_rng(1)
        fields = {name: maker(y, rng) for name, maker in makers.items()}
        return X, ic.IntervalSurv.from_arrays(y["left"], y["right"], **fields)

    return made


def as_table(n):
    """A frame with a skewed feature, a category, a stratum and one outlier."""
    X, y = intervals(n, exact=0.2)
    table = pd.DataFrame({"age": X[:, 0], "dose": np.exp(X[:, 1]), "site": np.arange(n) % 3})
    table["arm"] = np.array(["a", "b", "c"])[np.digitize(X[:, 2], [-0.4, 0.4])]
    table.loc[np.argmax(y["left"]), "age"] = -999.0
    return table, y


def separated(n):
    X, y = intervals(n)
    is_marked = np.isinf(y["right"]) & (np.arange(n) % 2 == 0)
    return np.column_stack([X, is_marked]), y


def current_status(n):
    X, y = intervals(n, exact=1, baseline="weibull")
    visit = np.random.default_rng(2).uniform(0.1, 3, n)
    return X, ic.IntervalSurv.from_current_status(visit, y["right"] <= visit)


def without_features(make):
    return lambda n: (None, make(n)[1])


def truncated(n):
    """Events in intervals of a week, of which only those before a random cutoff are seen."""
    rng = np.random.default_rng(7)
    X = rng.normal(size=(2 * n, 2))
    right = np.ceil(5 * rng.weibull(1.5, 2 * n) * np.exp(-0.3 * X[:, 0]))
    cutoff = np.where(rng.uniform(size=2 * n) < 0.3, np.inf, rng.integers(2, 12, size=2 * n))
    seen = np.flatnonzero(right <= cutoff)[:n]
    return X[seen], ic.IntervalSurv.from_arrays(right[seen] - 1, right[seen], cutoff=cutoff[seen])


counted = with_fields(intervals, count=lambda y, rng: rng.integers(1, 4, len(y)))
few_clusters = with_fields(intervals, cluster=lambda y, rng: rng.integers(12, size=len(y)))
frailties = made_by(datasets.make_frailty, 4)
changing = made_by(datasets.make_changing_effect)
episodes = made_by(datasets.make_episodes, 3)
competing = made_by(datasets.make_competing_visits)
plots = made_by(datasets.make_split_plot, 25)
resampled = {"variance": "bootstrap", "n_bootstrap": 5, "random_state": 0}
Bernstein = ic.BernsteinSurvival
Semiparametric = ic.SemiparametricSurvival
Parametric = ic.ParametricSurvival

FURTHER_CASES = {
    "Bernstein, table": (Bernstein("ph", formula="age + log(dose) + arm", strata="site"), as_table),
    "Bernstein, separated": (Bernstein(), separated),
    "Bernstein, current status": (Bernstein("ph"), current_status),
    "Bernstein, cutoffs": (Bernstein(), truncated),
    "Bernstein, few clusters": (Bernstein("ph", variance="profile"), few_clusters),
    "Bernstein, bootstrap": (Bernstein(**resampled), counted),
    "Bernstein, corner": (Bernstein(tau=1e3, reference="corner", degree=5), intervals),
    "Bernstein, fixed": (Bernstein(fixed_coef=[0.5, 0, 0, 0.1]), intervals),
    "Bernstein, fixed baseline": (Bernstein(variance="fixed_baseline"), intervals),
    "Bernstein, ridge": (Bernstein("ph", alpha="cv", random_state=0), intervals),
    "Bernstein, frailty": (Bernstein("ph", frailty="normal"), frailties),
    "Bernstein, changing effect": (Bernstein("ph", time_varying=True), changing),
    "Bernstein, episodes": (Bernstein("ph"), episodes),
    "Bernstein, ages": (Bernstein(), loaded(datasets.load_channing_house)),
    "Bernstein aft, strata": (Bernstein("aft", strata="site"), as_table),
    "parametric, gamma": (Parametric("ph", "gamma", variance="profile"), few_clusters),
    "parametric, table": (Parametric("po", "lognormal", strata="site"), as_table),
    "parametric, origins": (Parametric(), loaded(datasets.load_h1n1_incubation)),
    "parametric, lasso": (Parametric("ph", alpha=0.02, l1_ratio=1, strata="site"), as_table),
    "parametric, unadjusted": (Parametric(distribution="exponential", adjust=False), rounded),
    "semiparametric, odds": (Semiparametric("po", **resampled), counted),
    "semiparametric, table": (Semiparametric(strata="site"), as_table),
    "semiparametric, separated": (Semiparametric(), separated),
    "semiparametric, cutoffs": (Semiparametric(variance="profile"), truncated),
    "semiparametric, frailty": (Semiparametric(frailty="gamma"), frailties),
    "semiparametric, changing effect": (Semiparametric(time_varying=0), changing),
    "semiparametric, lasso": (Semiparametric(alpha="cv", l1_ratio=1, random_state=0), intervals),
    "Turnbull, strata": (ic.Turnbull(strata="site"), as_table),
    "Turnbull, ages": (ic.Turnbull(), loaded(datasets.load_channing_house)),
    "Turnbull, clusters": (ic.Turnbull(), few_clusters),
    "additive, table": (ic.AdditiveHazardsSurvival(strata="site", random_state=0), as_table),
    "additive, bootstrap": (ic.AdditiveHazardsSurvival(selection="cv", **resampled), counted),
    "cure, imputation": (
        ic.MixtureCureSurvival(method="imputation", n_imputations=3, random_state=0),
        made_by(datasets.make_cure, origin_window=1.6),
    ),
    "cure, clusters": (ic.MixtureCureSurvival(latency_features=[0, 1]), few_clusters),
    "cohort, weighted": (
        ic.SampledCohortSurvival(method="weighted", design="case_cohort"),
        CASES["cohort, sampled"][1],
    ),
    "grouped, logit": (ic.GroupedTimeSurvival(link="logit", time_varying=0), plots),
    "grouped, additive": (ic.GroupedTimeSurvival(link="log"), plots),
    "grouped, least squares": (ic.GroupedTimeSurvival(method="least_squares"), plots),
    "mixture, maximum": (ic.GeneralizedExponentialMixture(method="mle"), CASES["mixture"][1]),
    "competing risks, Weibull": (ic.CompetingRisksSurvival("weibull"), competing),
    "competing risks, steps": (ic.CompetingRisksSurvival("step"), without_features(competing)),
    "boosted, table": (ic.BoostedSurvival("ph", random_state=0, n_iter_no_change=5), as_table),
}
# These scorers and searches fit further models, and the other calls already cover their parts.
LEFT_OUT = ("cross_val_score", "compare_estimates", "penalty_path")


def numbers_in(value):
    """All the numbers in a result, however it is nested, as one flat array."""
    if isinstance(value, pd.DataFrame):
        value = value.select_dtypes(["number", "bool"]).to_numpy(float)
    elif isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return np.hstack([np.zeros(0), *map(numbers_in, value)])
    array = np.asarray(value)
    return array.astype(float).ravel() if array.dtype.kind in "biuf" else np.zeros(0)


def recorded(call):
    """The numbers that a call gives, the kinds of its warnings or error, and its seconds."""
    start = time.process_time()
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = call()
            messages = sorted({each.category.__name__ for each in caught})
        except Exception as error:
            result, messages = None, [type(error).__name__]
    return numbers_in(result), messages, time.process_time() - start


def records_of(estimator, make, n_rows):
    X, y = make(n_rows)
    model = clone(estimator)
    records = {"fit": recorded(lambda: model.fit(X, y).start_time_)}
    if records["fit"][1] == ["ValueError"]:
        return records
    for name in [name for name in vars(model) if name.endswith("_") and name[0] != "_"]:
        records[name] = recorded(partial(getattr, model, name))

    some_rows = None if X is None else X[:N_PREDICTED]
    on_some_rows = calls(model, some_rows, y[:N_PREDICTED])
    for name, call in calls(model, X, y).items():
        if name in LEFT_OUT or not (hasattr(model, name) or name == "standardized_survival"):
            continue
        is_prediction = name.startswith("predict") and "X" in call.keywords
        records[name] = recorded(partial(on_some_rows[name] if is_prediction else call, model))
    records["dfbeta"] = recorded(partial(model.residuals, X, y, "dfbeta"))
    records["saved"] = recorded(lambda: pickle.loads(pickle.dumps(model)).score(X, y))
    return records


def records_of_functions(n_rows):
    X, y = as_table(n_rows)
    model = Bernstein("ph").fit(X, y)
    found = {name: call for name, call in calls(model, X, y).items() if name.endswith("_scorer")}
    found["penalty_path"] = lambda model: model.penalty_path(X, y, alphas=4).coefs
    found["logrank_test"] = lambda model: compare.logrank_test(y, X["arm"]).statistic
    found["standardized_restricted_mean"] = partial(
        compare.standardized_restricted_mean, X=X, feature="arm", values=["a", "b"], horizon=2
    )
    return {name: recorded(partial(call, model)) for name, call in found.items()}


def difference(new, old):
    """The largest difference, relative to the old value where that exceeds 1."""
    if new.shape != old.shape:
        return np.inf
    differs = (new != old) & ~(np.isnan(new) & np.isnan(old))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(new - old)[differs] / np.maximum(np.abs(old[differs]), 1.0)
    return np.nan_to_num(gaps, nan=np.inf).max(initial=0.0)


def report(new, old, show_timings):
    """Print what has changed, and return the number of results that have."""
    n_changed, n_results, largest = 0, 0, 0.0
    for case, records in new.items():
        for name, (numbers, messages, _) in old[case].items():
            new_numbers, new_messages, _ = records.get(name, (np.zeros(0), ["missing"], 0.0))
            gap = difference(new_numbers, numbers)
            n_results += 1
            largest = max(largest, gap)
            if gap > TOLERANCE or new_messages != messages:
                n_changed += 1
                print(f"{case}: {name} differs by {gap:.2g}; {messages} became {new_messages}")
        if show_timings:
            fits = [each["fit"][2] for each in (old[case], records) if "fit" in each]
            totals = [sum(one[2] for one in each.values()) for each in (old[case], records)]
            print(f"{case:45} fit {np.round(fits, 3)}  all calls {np.round(totals, 3)} seconds")
    print(f"{n_changed} of {n_results} results changed. The largest difference is {largest:.2g}.")
    return n_changed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the cases with one")
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--save", type=Path, help="the file to record the results in")
    parser.add_argument("--against", type=Path, help="a file that an earlier run saved")
    parser.add_argument("--timings", action="store_true", help="print the old and new seconds")
    options = parser.parse_args()

    cases = {name: partial(records_of, *case) for name, case in (CASES | FURTHER_CASES).items()}
    cases["functions"] = records_of_functions
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        found = {
            name: run(options.rows)
            for name, run in cases.items()
            if any(word in name for word in options.words)
        }
    if options.save:
        options.save.write_bytes(pickle.dumps(found))
    if options.against:
        earlier = pickle.loads(options.against.read_bytes())
        sys.exit(report(found, earlier, options.timings) > 0)
