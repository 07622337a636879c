"""The metrics for one cause against their values on the hidden exact times.

Each run draws a feature x, and scores one prediction of the first cause: the true incidence, the
other cause's ("swapped"), or the incidence at a noisy copy of x ("weak").
"""

from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.integrate import cumulative_trapezoid
from sklearn.metrics import roc_auc_score
from timing import chosen

from sksurv_ic import IntervalSurv
from sksurv_ic.metrics import brier_score, concordance_index, time_dependent_auc

HORIZONS = np.array([1.0, 2.0, 3.0])
# Each gives the Weibull shape and scale of the scored cause and of the other, from the feature x.
TRUTHS = {
    "opposite effects": lambda x: (1.5, 3 * np.exp(-x / 2), 1.0, 4 * np.exp(x / 2)),
    "same effects": lambda x: (1.2, 3 * np.exp(-x / 2), 1.5, 3 * np.exp(-x / 1.5)),
    "crossing": lambda x: (np.where(x > 0, 4.0, 0.7), np.where(x > 0, 2.4, 4.0), 1.0, 5.0),
    "rare": lambda x: (1.2, 20 * np.exp(-x / 1.5), 1.2, 3 * np.exp(-x / 4)),
}
# The truth, how it is observed, the prediction, and the number of subjects.
DESIGNS = [
    ("opposite effects", "four visits", "true", 200),
    ("opposite effects", "four visits", "true", 4000),
    ("opposite effects", "four visits", "swapped", 1000),
    ("opposite effects", "current status", "true", 1000),
    ("opposite effects", "unknown causes", "true", 1000),
    ("opposite effects", "late entry", "true", 1000),
    ("same effects", "right-censored", "true", 200),
    ("same effects", "dropout by risk", "true", 1000),
    ("same effects", "dropout by risk", "weak", 1000),
    ("same effects", "current status", "weak", 200),
    ("crossing", "two visits", "true", 1000),
    ("crossing", "current status", "true", 1000),
    ("rare", "four visits", "true", 300),
    ("rare", "two visits", "true", 2000),
    ("opposite effects", "illness-death", "true", 200),
    ("same effects", "illness-death", "true", 1000),
    ("same effects", "illness-death", "weak", 1000),
    ("crossing", "illness-death", "true", 1000),
    ("rare", "illness-death", "true", 1000),
    ("opposite effects", "illness-death", "swapped", 500),
]
N_VISITS = {"two visits": 2, "current status": 1}
# A design gets at least so many runs, and enough for so many subjects in all.
MIN_RUNS = 20
MIN_SUBJECTS = 16_000


def incidences(truth: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the scored cause and of the other, at the horizons."""
    grid = np.union1d(np.linspace(0, 1, 100) ** 3 * HORIZONS[-1], HORIZONS)
    shape, scale, other_shape, other_scale = TRUTHS[truth](x[:, None])
    hazard = (grid / scale) ** shape
    survival = np.exp(-hazard - (grid / other_scale) ** other_shape)
    at_horizons = np.searchsorted(grid, HORIZONS)
    scored = cumulative_trapezoid(survival, hazard, initial=0)[:, at_horizons]
    other = 1 - survival[:, at_horizons] - scored
    return np.minimum(scored, 1), np.maximum.accumulate(other.clip(0, 1), axis=1)


def observe(
    rng: np.random.Generator, time: np.ndarray, cause: np.ndarray, x: np.ndarray, design: str
) -> tuple[np.ndarray, np.ndarray]:
    """The subjects who enter the study, and their target."""
    n = len(time)
    entry = rng.uniform(0, 2, n) * (np.arange(n) % 2) * (design == "late entry")
    seen = time > entry
    if design == "right-censored":
        end = rng.uniform(0, 6, n)
        return seen, IntervalSurv.from_competing_risks(cause * (time <= end), np.minimum(time, end))

    n_visits = N_VISITS.get(design, 4)
    visits = entry[:, None] + rng.uniform(0, 9 / (n_visits + 1), (n, n_visits)).cumsum(axis=1)
    end = visits[:, -1]
    if design == "dropout by risk":
        end = rng.exponential(5 * np.exp(-0.7 * x))
    if design == "illness-death":
        # The ill die faster than the healthy, and the more so with a high x.
        death = np.where(cause == 1, time + rng.exponential(2 * np.exp(-0.3 * x)), time)
        is_dead = death <= end
        end = np.minimum(death, end)
    is_held = visits <= end[:, None]
    has_passed = visits >= time[:, None]
    left = np.where(is_held & ~has_passed, visits, entry[:, None]).max(axis=1)
    right = np.where(is_held & has_passed, visits, np.inf).min(axis=1)
    if design == "illness-death":
        return seen, IntervalSurv.from_illness_death(left, right, end, is_dead)
    if design == "unknown causes":
        cause = np.where(rng.random(n) < 0.3, -1, cause)
    cause = cause * np.isfinite(right)
    y = IntervalSurv.from_arrays(left[seen], right[seen], cause=cause[seen], entry=entry[seen])
    return seen, y


def hidden_concordance(onset: np.ndarray, risk: np.ndarray, last: float) -> float:
    """Of the cases by the last time, against all who have the cause later or never."""
    is_case = onset <= last
    is_comparable = onset[is_case, None] < onset
    return float((1 + np.sign(risk[is_case, None] - risk)[is_comparable].mean()) / 2)


def errors(seed: int, truth: str, design: str, prediction: str, n: int) -> np.ndarray:
    """Of the Brier score and the AUC at each horizon, and then of the concordance."""
    rng = np.random.default_rng([n, seed])
    x = rng.standard_normal(n)
    shape, scale, other_shape, other_scale = TRUTHS[truth](x)
    scored_time = scale * rng.weibull(shape, n)
    other_time = other_scale * rng.weibull(other_shape, n)
    cause = np.where(scored_time < other_time, 1, 2)
    seen, y = observe(rng, np.minimum(scored_time, other_time), cause, x, design)

    weak_feature = 0.5 * x + 0.87 * rng.standard_normal(n)
    of_scored, of_other = incidences(truth, weak_feature if prediction == "weak" else x)
    risk = of_other if prediction == "swapped" else of_scored
    onset = np.where(cause == 1, scored_time, np.inf)
    is_case = onset[:, None] <= HORIZONS
    brier = ((is_case - risk) ** 2).mean(axis=0)
    auc = [roc_auc_score(*columns) for columns in zip(is_case.T, risk.T, strict=True)]

    is_illness_death = design == "illness-death"
    label = "illness" if is_illness_death else 1
    is_found = np.isfinite(y["right"]) if is_illness_death else y["cause"] == 1
    concordance = hidden_concordance(onset, risk[:, 1], last=y["right"][is_found].max())
    return np.hstack(
        [
            brier_score(y, 1 - risk[seen], HORIZONS, cause=label) - brier,
            time_dependent_auc(y, risk[seen], HORIZONS, cause=label) - auc,
            concordance_index(y, risk[seen, 1], cause=label) - concordance,
        ]
    )


def worst_bias(truth: str, design: str, prediction: str, n: int) -> str:
    """The mean errors at the worst horizon, with their Monte Carlo standard errors."""
    n_runs = max(MIN_RUNS, MIN_SUBJECTS // n)
    runs = (delayed(errors)(seed, truth, design, prediction, n) for seed in range(n_runs))
    found = np.array(Parallel(-1)(runs))
    bias = found.mean(axis=0)
    standard_error = found.std(axis=0, ddof=1) / n_runs**0.5
    worst = [np.abs(bias[:3]).argmax(), 3 + np.abs(bias[3:6]).argmax(), 6]
    return " | ".join(f"{bias[i]:+.4f} ({standard_error[i]:.4f})" for i in worst)


CASES = {" | ".join(map(str, design)): partial(worst_bias, *design) for design in DESIGNS}

if __name__ == "__main__":
    print("Truth | Seen by | Prediction | Subjects | Brier | AUC | Concordance")
    for name in chosen(CASES, __doc__):
        print(name, CASES[name](), sep=" | ", flush=True)
