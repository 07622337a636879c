"""Bias and coverage of Fine-Gray regression, on data whose incidence follows that model."""

from functools import partial

import numpy as np
from simulation import check_coefficients

from sksurv_ic import FineGraySurvival, IntervalSurv

COEF = np.array([0.6, -0.5])
# The share of subjects at x = 0 whose event will be of cause 1.
SHARE = 0.45
END_OF_STUDY = 4.0
# The incidence is checked at these times, in both arms.
TIMES = np.array([1.0, 2.0, 3.0])
ROWS = np.array([[0.0, 0.0], [1.0, 0.0]])


def true_incidence(X, times):
    return 1 - (1 + SHARE * np.expm1(-times / 1.5)) ** np.exp(X @ COEF)[:, None]


def make_fine_gray(n, seed, gap=0.5, dropout=0.2, dropout_coef=(0, 0), visits="random"):
    """X holds an arm and a normal feature. Competing events tend to come before those of cause 1.

    Follow-up ends at an exponential time of dropout, or at the end of the study. `visits` is
    "random" for gaps of 0.5 to 1.5 times `gap`, "fixed" for one schedule, "single" for current
    status, or None for exact times.
    """
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=n), rng.normal(size=n)])
    # Invert the incidence of cause 1. A draw above its limit means a competing event.
    baseline_share = (1 - rng.uniform(size=n) ** np.exp(-X @ COEF)) / SHARE
    cause = np.where(baseline_share < 1, 1, 2)
    time = rng.exponential(np.exp(-X @ [-0.3, 0.3]))
    time[cause == 1] = -1.5 * np.log1p(-baseline_share[cause == 1])

    end = np.minimum(rng.exponential(np.exp(-X @ dropout_coef) / dropout), END_OF_STUDY)
    if visits is None:
        return X, IntervalSurv.from_competing_risks(cause * (time <= end), np.minimum(time, end))
    if visits == "single":
        schedule = np.maximum(end, gap)[:, None]
    else:
        shape = n, int(2 * END_OF_STUDY / gap)
        gaps = rng.uniform(0.5, 1.5, shape) if visits == "random" else np.ones(shape)
        schedule = gap * gaps.cumsum(axis=1)
        schedule[schedule > end[:, None]] = np.nan
    left = np.where(schedule < time[:, None], schedule, 0.0).max(axis=1)
    right = np.where(schedule >= time[:, None], schedule, np.inf).min(axis=1)
    return X, IntervalSurv.from_arrays(left, right, cause=cause * np.isfinite(right))


def run(design, seed):
    """Ratios to the truth are reported as percentages."""
    model = FineGraySurvival().fit(*make_fine_gray(500, seed, **design))
    truth = true_incidence(ROWS, TIMES)
    incidence = model.predict_cumulative_incidence(ROWS, TIMES)[:, 0]
    lower, upper = model.predict_cumulative_incidence_interval(ROWS, TIMES)
    return check_coefficients(model, COEF) | {
        "coef/truth": model.coef_ / COEF,
        "incidence/truth": (incidence / truth).ravel(),
        "pointwise": ((lower[:, 0] <= truth) & (truth <= upper[:, 0])).ravel(),
    }


BY_ARM = {"dropout": 0.1, "dropout_coef": (1.5, 0)}
DESIGNS = {
    "visits with dropout": {},
    "wide gaps": {"gap": 1.5},
    "dropout by arm": BY_ARM,
    "wide gaps, dropout by both features": {"gap": 1.5, "dropout": 0.1, "dropout_coef": (1, 0.5)},
    "one schedule, dropout by arm": {"gap": 1.0, "visits": "fixed", **BY_ARM},
    "exact times, dropout by arm": {"visits": None, **BY_ARM},
    "current status": {"visits": "single", "dropout": 0.3},
}
STUDIES = {f"Fine-Gray: {name}": partial(partial, run, design) for name, design in DESIGNS.items()}
