"""Time and peak memory by the number of rows, with 10 features; and what a second worker gains."""

import time
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from timing import chosen, fit_ours, timed

import sksurv_ic as ic
from sksurv_ic.datasets import make_additive_hazards, make_competing_risks, make_interval_censored
from sksurv_ic.sampling import sample_case_cohort

SIZES = (10_000, 100_000, 1_000_000)
TEN = np.array([0.4, -0.2, 0.1, 0, 0.2] * 2) / 2
intervals = partial(make_interval_censored, coef=2 * TEN, baseline="weibull", random_state=0)


def in_whole_years(n: int) -> tuple[Any, Any]:
    """Few distinct rows, as in a register."""
    X, y = intervals(n, coef=[0.5, -0.5], baseline="gamma")
    return X > 0, ic.IntervalSurv.from_arrays(np.floor(y["left"]), np.ceil(y["right"]))


def sampled_cohort(n: int) -> tuple[Any, Any]:
    """Two causes, two expensive and two known covariates; 5% are measured, half of them cases."""
    coef = [[0.7, 0, 0.3, 0.2], [-0.5, 0.4, 0.5, 0]]
    X, y = make_competing_risks(n, coef=coef, rates=[0.007] * 2, correlation=0.3, random_state=0)
    X[~sample_case_cohort(y, n // 40, random_state=0), :2] = np.nan
    return X, y


def sparse_lasso() -> str:
    """5,000 rows by 20,000 columns, of which 1 in 500 is not zero."""
    X, y = intervals(5000, model="ph")
    X = sparse.hstack([X, sparse.random_array((5000, 19_990), density=0.002, rng=0)], "csr")
    timing = timed(fit_ours, ic.BernsteinSurvival("ph", alpha=0.001, l1_ratio=1), X, y)
    return f"{timing.seconds:.3g} s, {timing.megabytes:.0f} MB"


def by_rows(estimator: Any, make: Any, sizes: tuple[int, ...] = SIZES) -> str:
    timings = {n: timed(fit_ours, estimator, *make(n)) for n in sizes}
    return " | ".join(f"{n}: {t.seconds:.3g} s, {t.megabytes:.0f} MB" for n, t in timings.items())


def by_strata(estimator: Any, make: Any) -> str:
    """100,000 rows, without strata and in 200."""
    X, y = make(100_000)
    plain = timed(fit_ours, estimator, X, y).seconds
    X = np.column_stack([X, np.arange(len(y)) % 200])
    stratified = timed(fit_ours, clone(estimator).set_params(strata=-1), X, y).seconds
    return f"{plain:.3g} s | {stratified:.3g} s | {stratified / plain:.2g} times"


def by_workers(estimator: Any, make: Any, n: int) -> str:
    """The first fit with two workers pays for starting them, if no earlier case has."""
    (X, y), seconds, coefs = make(n), [], []
    with threadpool_limits(1):
        for n_jobs in (1, 2, 2, 1):
            start = time.perf_counter()
            coefs.append(clone(estimator).set_params(n_jobs=n_jobs).fit(X, y).coef_)
            seconds.append(f"n_jobs={n_jobs}: {time.perf_counter() - start:.3g} s")
    return " | ".join([*seconds, f"largest difference {np.ptp(coefs, axis=0).max():.1g}"])


additive = partial(make_additive_hazards, coef=TEN, entry=(0, 1), random_state=0)
humps = partial(intervals, baseline="two_humped")
CASES = {
    "Rows: Bernstein, gamma": (
        by_rows,
        ic.BernsteinSurvival(),
        partial(intervals, baseline="gamma"),
    ),
    "Rows: Bernstein, two-humped": (by_rows, ic.BernsteinSurvival(), humps),
    "Rows: Bernstein, whole years": (by_rows, ic.BernsteinSurvival(), in_whole_years),
    "Rows: NPMLE": (by_rows, ic.SemiparametricSurvival(), partial(intervals, model="ph")),
    "Rows: NPMLE, half exact": (
        by_rows,
        ic.SemiparametricSurvival(),
        partial(intervals, model="ph", exact=0.5),
    ),
    "Rows: parametric": (by_rows, ic.ParametricSurvival(), intervals),
    "Rows: additive": (by_rows, ic.AdditiveHazardsSurvival(), additive),
    "Rows: sampled cohort": (by_rows, ic.SampledCohortSurvival(), sampled_cohort),
    "Sparse lasso": (sparse_lasso,),
    "Strata: NPMLE": (by_strata, ic.SemiparametricSurvival(), partial(intervals, model="ph")),
    "Strata: NPMLE, half exact": (
        by_strata,
        ic.SemiparametricSurvival(),
        partial(intervals, model="ph", exact=0.5),
    ),
    "Strata: Turnbull": (by_strata, ic.Turnbull(), intervals),
    "Strata: parametric": (by_strata, ic.ParametricSurvival(), intervals),
    "Strata: Bernstein": (by_strata, ic.BernsteinSurvival(), intervals),
    "Workers: degrees 1 to 60": (
        by_workers,
        ic.BernsteinSurvival(degree=range(1, 61)),
        humps,
        50_000,
    ),
    "Workers: automatic search": (by_workers, ic.BernsteinSurvival(), humps, 200_000),
    "Workers: 1 to 36 pieces": (
        by_workers,
        ic.AdditiveHazardsSurvival(range(1, 37)),
        additive,
        100_000,
    ),
    "Workers: bootstrap": (
        by_workers,
        ic.BernsteinSurvival(variance="bootstrap", random_state=0),
        intervals,
        500,
    ),
}

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        study, *arguments = CASES[name]
        print(name, study(*arguments), sep=" | ", flush=True)
