"""Errors in large samples, held-out scores, and the size of the log-rank test."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV

from sksurv_ic import BernsteinSurvival, IntervalSurv, SemiparametricSurvival
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import make_interval_censored

BASELINES = ["heavy_tailed", "two_humped", "burst", "ages"]


def errors(seed, **design):
    """The largest errors of the coefficients and of the curve, at n = 20,000."""
    X, y, truth = make_interval_censored(20_000, return_truth=True, random_state=seed, **design)
    model, row = BernsteinSurvival(variance=None).fit(X, y), [[0, 0]]
    times = np.quantile(model.unique_times_, np.linspace(0.02, 0.98, 49))
    curve = truth.survival(row, times) / truth.survival(row, [model.start_time_])
    curve_error = model.predict_survival_function(row, times=times) - curve
    return np.abs(model.coef_ - truth.coef).max(), np.abs(curve_error).max()


def score_gap(seed, model, **design):
    """The step model's held-out score minus the smooth model's, both fitted to 2,000 rows."""
    X, y = make_interval_censored(10_000, model=model, random_state=seed, **design)
    step, smooth = (
        kind(model, variance=None).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
        for kind in (SemiparametricSurvival, BernsteinSurvival)
    )
    return step - smooth


def true_model_wins(seed, kind):
    model = ["po", "ph"][seed % 2]
    X, y = make_interval_censored(1000, model=model, coef=[1, -1], random_state=seed)
    search = GridSearchCV(kind(variance=None), {"model": ["po", "ph"]}, refit=False).fit(X, y)
    return search.best_params_["model"] == model


def rejects_a_true_null(seed, visits, **options):
    """Two groups of 100 with one curve, inspected so many times each."""
    parts = [
        make_interval_censored(100, coef=[0], n_visits=n, random_state=2 * seed + group)[1]
        for group, n in enumerate(visits)
    ]
    y = IntervalSurv.from_arrays(*(np.concatenate(parts)[end] for end in ("left", "right")))
    return logrank_test(y, np.repeat([0, 1], 100), **options).p_value < 0.05


def repeat(runs, function, **options):
    with warnings.catch_warnings(action="ignore"):
        return np.array(Parallel(-1)(delayed(function)(seed, **options) for seed in range(runs)))


if __name__ == "__main__":
    for design in [*({"baseline": name} for name in BASELINES), {"entry": (5, 10)}]:
        found = repeat(10, errors, **design)
        print(design, "mean", found.mean(axis=0).round(3), "worst", found.max(axis=0).round(3))
    for model, exact in [("ph", 0), ("po", 1)]:
        gaps = [repeat(2, score_gap, model=model, exact=exact, baseline=name) for name in BASELINES]
        print(f"Score gap, {model}, exact {exact}: {np.min(gaps):.3f} to {np.max(gaps):.3f}")
    for kind in (BernsteinSurvival, SemiparametricSurvival):
        print(
            f"True model wins, {kind.__name__}: {repeat(20, true_model_wins, kind=kind).sum()}/20"
        )
    for visits, scores in [((4, 4), "finkelstein"), ((4, 4), "sun"), ((1, 8), "finkelstein")]:
        size = repeat(1000, rejects_a_true_null, visits=visits, scores=scores).mean()
        print(f"Log-rank size, visits {visits}, {scores}: {size:.1%}")
