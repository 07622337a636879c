"""Default boosting against the linear models and a tuned XGBoost, on non-linear, two-humped data.

Scores are the mean log-likelihood of 20,000 new rows. XGBoost's distribution, scale and depth are
tuned on a fifth of the training rows, which also stop it. Its time is that of one fit.
"""

import time
from itertools import product
from typing import Any

import numpy as np
import xgboost
from scipy import stats
from threadpoolctl import threadpool_limits
from timing import chosen

from sksurv_ic import BernsteinSurvival, BoostedSurvival, ParametricSurvival
from sksurv_ic.datasets import make_nonlinear
from sksurv_ic.metrics import log_likelihood

NOISE = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
GRID = np.linspace(0, 13, 521)[1:]
ROWS_FOR_TUNING = 10_000


def labelled(X: Any, y: Any) -> Any:
    return xgboost.DMatrix(X, label_lower_bound=y["left"], label_upper_bound=y["right"])


def fit_xgboost(X: Any, y: Any, noise: str, scale: float, depth: int) -> Any:
    settings = {"objective": "survival:aft", "eta": 0.1, "max_depth": depth, "nthread": 1}
    settings |= {"aft_loss_distribution": noise, "aft_loss_distribution_scale": scale}
    settings["eval_metric"] = "aft-nloglik"  # unless it is named, it ignores the two above
    settings["base_score"] = np.median(y["left"][y["left"] > 0])
    cut = int(0.8 * len(y))
    train, held_out = labelled(X[:cut], y[:cut]), [(labelled(X[cut:], y[cut:]), "validation")]
    options = {"evals": held_out, "early_stopping_rounds": 30, "verbose_eval": False}
    return xgboost.train(settings, train, 3000, **options)


def tune_xgboost(X: Any, y: Any) -> tuple[str, float, int]:
    tried = product(NOISE, (0.3, 0.45, 0.6, 0.8, 1.0, 1.3), (2, 3, 4, 6))
    X, y = X[:ROWS_FOR_TUNING], y[:ROWS_FOR_TUNING]
    return min(tried, key=lambda settings: held_out_loss(X, y, *settings))


def held_out_loss(X: Any, y: Any, noise: str, scale: float, depth: int) -> float:
    booster, cut = fit_xgboost(X, y, noise, scale, depth), int(0.8 * len(y))
    return -score_xgboost(booster, noise, scale, X[cut:], y[cut:])


def score_xgboost(booster: Any, noise: str, scale: float, X: Any, y: Any) -> float:
    centre = booster[: booster.best_iteration + 1].predict(xgboost.DMatrix(X), output_margin=True)
    return log_likelihood(y, NOISE[noise].sf((np.log(GRID) - centre[:, None]) / scale), GRID)


def compare(model: str, n: int) -> dict[str, str]:
    X, y = make_nonlinear(n, model=model, random_state=0)
    X_new, y_new, truth = make_nonlinear(20_000, model=model, return_truth=True, random_state=1)
    results = {"truth": f"{log_likelihood(y_new, truth.survival(X_new, GRID), GRID):.3f}"}
    for name, estimator in [
        ("boosted", BoostedSurvival(random_state=0)),
        *[("boosted aft", BoostedSurvival("aft", random_state=0))] * (model == "aft"),
        ("Bernstein po", BernsteinSurvival("po")),
        ("Bernstein ph", BernsteinSurvival("ph")),
        ("Weibull", ParametricSurvival()),
    ]:
        start = time.perf_counter()
        estimator.fit(X, y)
        seconds = time.perf_counter() - start
        results[name] = f"{estimator.score(X_new, y_new):.3f} in {seconds:.1f} s"
    noise, scale, depth = tune_xgboost(X, y)
    start = time.perf_counter()
    booster = fit_xgboost(X, y, noise, scale, depth)
    seconds = time.perf_counter() - start
    score = score_xgboost(booster, noise, scale, X_new, y_new)
    name = f"XGBoost ({noise}, scale {scale:.2f}, depth {depth})"
    return results | {name: f"{score:.3f} in {seconds:.1f} s"}


CASES = {
    f"{model}, n = {n}": (model, n)
    for model, n in [("po", 2000), ("ph", 2000), ("aft", 2000), ("po", 100_000)]
}

if __name__ == "__main__":
    with threadpool_limits(1):
        for case in chosen(CASES, __doc__):
            parts = (f"{name} {result}" for name, result in compare(*CASES[case]).items())
            print(case, *parts, sep=" | ", flush=True)
