"""Whether each score prefers the truth; the lasso's choice of features; the concordance's speed."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV
from timing import chosen

from sksurv_ic import BernsteinSurvival, IntervalSurv
from sksurv_ic.datasets import make_interval_censored
from sksurv_ic.metrics import (
    calibration_error,
    concordance_index,
    integrated_brier_score,
    log_likelihood,
)

GRID = np.linspace(0, 8, 161)[1:]
RIVALS = {
    "halved": lambda truth, X: truth.survival(X, GRID) ** 0.5,
    "doubled": lambda truth, X: truth.survival(X, GRID) ** 2,
    "earlier": lambda truth, X: truth.survival(X, GRID + 0.4),
    "later": lambda truth, X: truth.survival(X, np.maximum(GRID - 0.4, 0)),
    "shrunk": lambda truth, X: truth.survival(X / 2, GRID),
    "inflated": lambda truth, X: truth.survival(X * 1.5, GRID),
}


def brier(y: Any, curves: Any, impute: bool) -> float:
    """Minus the mean over times. An unknown status is dropped, or is the model's own chance."""
    alive, dead = y["left"][:, None] >= GRID, y["right"][:, None] <= GRID
    if not impute:
        return -np.mean(np.average((alive - curves) ** 2, axis=0, weights=alive | dead))
    padded = np.column_stack([np.ones(len(y)), curves, np.zeros(len(y))])
    before = padded[np.arange(len(y)), alive.sum(axis=1), None]
    after = padded[np.arange(len(y)), 1 + (~dead).sum(axis=1), None]
    chance = np.clip((curves - after) / np.maximum(before - after, 1e-12), 0, 1)
    return -np.mean(chance * (1 - curves) ** 2 + (1 - chance) * curves**2)


SCORES = {
    "log-likelihood": lambda y, curves: log_likelihood(y, curves, GRID),
    "calibration": lambda y, curves: -calibration_error(y, curves, GRID),
    "Brier": lambda y, curves: -integrated_brier_score(y, curves, GRID),
    "Brier, unknown dropped": partial(brier, impute=False),
    "Brier, unknown imputed": partial(brier, impute=True),
}


def truth_wins(seed: int, design: dict[str, Any], yearly: bool) -> pd.DataFrame:
    X, y, truth = make_interval_censored(
        2000, model="ph", baseline="weibull", return_truth=True, random_state=seed, **design
    )
    if yearly:
        y = IntervalSurv.from_arrays(np.floor(y["left"]), np.ceil(y["right"]))
    curves = {name: rival(truth, X) for name, rival in RIVALS.items()}
    curves["truth"] = truth.survival(X, GRID)
    usable = [name for name in SCORES if "entry" not in design or "unknown" not in name]
    table = pd.DataFrame(
        [[SCORES[name](y, each) for each in curves.values()] for name in usable], usable, [*curves]
    )
    return table[[*RIVALS]].lt(table["truth"], axis=0)


def rivals(yearly: bool = False, **design: Any) -> str:
    wins = Parallel(n_jobs=-1)(delayed(truth_wins)(seed, design, yearly) for seed in range(100))
    return f"samples of 100 in which the truth wins\n{sum(wins).to_string()}"


def kept_by_lasso(seed: int, model: str) -> tuple[int, int]:
    coef = np.r_[1, -1, 0.8, -0.8, 0.6, np.zeros(500)]
    X, y = make_interval_censored(300, model=model, coef=coef, random_state=seed)
    lasso = BernsteinSurvival(model, l1_ratio=1)
    alphas = lasso.penalty_path(X, y, alphas=10, eps=0.12).alphas
    kept = GridSearchCV(lasso, {"alpha": alphas}).fit(X, y).best_estimator_.coef_ != 0
    return kept[:5].sum(), kept[5:].sum()


def lasso(model: str) -> str:
    true, noise = np.transpose(Parallel(-1)(delayed(kept_by_lasso)(s, model) for s in range(20)))
    return f"all 5 found in {(true == 5).sum()} of 20 | noise kept, of 500: {np.sort(noise)}"


def concordance_time(**design: Any) -> str:
    X, y = make_interval_censored(100_000, random_state=0, **design)
    start = time.perf_counter()
    concordance_index(y, X @ [0.5, -0.5])
    return f"{time.perf_counter() - start:.2f} s for 100,000 rows"


CASES = {
    "Rivals: four visits": rivals,
    "Rivals: current status": partial(rivals, n_visits=1),
    "Rivals: late entry, a third exact": partial(rivals, entry=(0, 1.5), exact=0.3),
    "Rivals: yearly visits": partial(rivals, yearly=True, exact=1, follow_up=(5, 5 + 1e-9)),
    "Lasso: ph": partial(lasso, "ph"),
    "Lasso: po": partial(lasso, "po"),
    "Concordance: right-censored": partial(concordance_time, exact=1),
    "Concordance: intervals": concordance_time,
    "Concordance: late entry": partial(concordance_time, entry=(0, 5)),
}

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        print(name, CASES[name](), sep=" | ", flush=True)
