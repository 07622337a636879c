"""The Brier score and the AUC against their values on the hidden exact times."""

from functools import partial
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from timing import chosen

from sksurv_ic import IntervalSurv
from sksurv_ic.metrics import brier_score, time_dependent_auc

HORIZONS = np.array([1.0, 2.0, 3.0])
# Each gives the shape and the scale of a Weibull law, from a standard normal feature.
TRUTHS = {
    "proportional hazards": lambda x: (1.5 + 0 * x, 2 * np.exp(-x / 1.5)),
    "two curves that cross": lambda x: (np.where(x > 0, 4.0, 0.6), np.where(x > 0, 2.4, 3.0)),
    "a rare curve that crosses": lambda x: (np.where(x > 1, 5.0, 0.8), np.where(x > 1, 1.8, 4.0)),
    "a shape that varies": lambda x: (1.5 * np.exp(0.8 * x), 2.5 + 0 * x),
    "shape and scale vary": lambda x: (1.5 * np.exp(0.6 * x), 2.5 * np.exp(0.3 * x)),
}
# The number of visits, or None for exact times; and the latest entry.
DESIGNS = {
    "four visits": (4, 0.0),
    "two visits": (2, 0.0),
    "current status": (1, 0.0),
    "right-censored": (None, 0.0),
    "late entry": (4, 2.0),
}
RUNS_BY_SIZE = {200: 200, 1000: 50, 4000: 20}


def observe(rng: np.random.Generator, time: np.ndarray, design: str) -> tuple[np.ndarray, ...]:
    """The subjects who enter the study, and their target."""
    n_visits, latest_entry = DESIGNS[design]
    entry = rng.uniform(0, latest_entry, len(time)) * (np.arange(len(time)) % 2)
    seen = time > entry
    if n_visits is None:
        end = rng.uniform(0, 6, len(time))
        return seen, IntervalSurv.from_right_censored(np.minimum(time, end), time <= end)
    visits = entry[:, None] + rng.uniform(0, 7 / n_visits, (len(time), n_visits)).cumsum(axis=1)
    passed = visits >= time[:, None]
    left = np.where(passed, 0, visits).max(axis=1)
    right = np.where(passed, visits, np.inf).min(axis=1)
    return seen, IntervalSurv.from_arrays(left[seen], right[seen], entry=entry[seen])


def errors(seed: int, truth: str, design: str, n: int) -> list[np.ndarray]:
    """Of the two scores of the true curves, at each horizon."""
    rng = np.random.default_rng([n, seed])
    shape, scale = TRUTHS[truth](rng.standard_normal(n))
    time = scale * rng.weibull(shape)
    seen, y = observe(rng, time, design)
    survival = np.exp(-((HORIZONS / scale[:, None]) ** shape[:, None]))
    alive = time[:, None] > HORIZONS
    brier = ((alive - survival) ** 2).mean(axis=0)
    auc = [roc_auc_score(*columns) for columns in zip(alive.T, survival.T, strict=True)]
    return [
        brier_score(y, survival[seen], HORIZONS) - brier,
        time_dependent_auc(y, -survival[seen], HORIZONS) - auc,
    ]


def worst_bias(truth: str, design: str) -> str:
    """The mean errors at the worst horizon, with their Monte Carlo standard errors."""
    parts = []
    for n, runs in RUNS_BY_SIZE.items():
        found = np.array(Parallel(-1)(delayed(errors)(s, truth, design, n) for s in range(runs)))
        bias = found.mean(axis=0)
        worst = np.arange(2), np.abs(bias).argmax(axis=1)
        brier, auc = zip(bias[worst], found.std(axis=0)[worst] / runs**0.5, strict=True)
        parts.append("n={}: Brier {:+.4f} ({:.4f}), AUC {:+.4f} ({:.4f})".format(n, *brier, *auc))
    return " | ".join(parts)


CASES = {
    f"{design}: {truth}": partial(worst_bias, truth, design)
    for design, truth in product(DESIGNS, TRUTHS)
}

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        print(name, CASES[name](), sep=" | ", flush=True)
