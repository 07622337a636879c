"""How often two arms with one law are found to differ, when they were not observed alike."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from timing import chosen

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.compare import standardized_restricted_mean, standardized_survival

RUNS, PER_ARM = 1000, 150
TIMES, HORIZONS = [6, 12, 14, 15, 24, 36], [13, 36]
MODELS = {
    "Turnbull": Turnbull(strata="arm"),
    "NPMLE": SemiparametricSurvival(strata="arm"),
    "Bernstein": BernsteinSurvival("ph", strata="arm"),
    "Weibull": ParametricSurvival("ph", strata="arm"),
    "additive": AdditiveHazardsSurvival(strata="arm"),
    "changing effect": BernsteinSurvival("ph", time_varying="arm"),
    "changing effect, NPMLE": SemiparametricSurvival(time_varying="arm"),
}
# How the first arm is observed. The second is followed from 0 to 48 months.
DESIGNS = {
    "short follow-up": {"end": 14.0},
    "late entry": {"entries": (10.0, 20.0)},
    "cutoff": {"cutoff": 30.0},
}


def one_arm(
    rng: np.random.Generator,
    visits: bool,
    end: float = 48.0,
    entries: tuple[float, float] = (0.0, 0.0),
    cutoff: float = np.inf,
) -> pd.DataFrame:
    """Weibull times, with a hazard ratio of 1.65 for the feature."""
    n = 10 * PER_ARM
    x, entry = rng.integers(2, size=n), rng.uniform(*entries, n)
    time = 35 * (rng.exponential(size=n) / np.exp(0.5 * x)) ** (1 / 1.3)
    left, right = np.minimum(time, end), np.where(time <= end, time, np.inf)
    if visits:
        seen = entry[:, None] + rng.uniform(1, 5, (n, 48)).cumsum(axis=1)
        seen = np.minimum(seen, min(end, cutoff))
        left = np.where(seen < time[:, None], seen, entry[:, None]).max(axis=1)
        right = np.where(seen >= time[:, None], seen, np.inf).min(axis=1)
    table = pd.DataFrame({"x": x, "left": left, "right": right, "entry": entry, "cutoff": cutoff})
    return table[(entry < time) & (time <= cutoff)][:PER_ARM]


def p_values(seed: int, model: str, design: str, visits: bool) -> np.ndarray:
    rng = np.random.default_rng([PER_ARM, seed])
    table = pd.concat([one_arm(rng, visits, **DESIGNS[design]), one_arm(rng, visits)])
    X = pd.DataFrame({"arm": np.repeat([0, 1], PER_ARM), "x": table["x"].to_numpy()})
    y = IntervalSurv.from_dataframe("left", "right", table, entry="entry", cutoff="cutoff")
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(MODELS[model]).fit(X, y)
    tables = [standardized_survival(fitted, X, "arm", [0, 1], TIMES)]
    tables += [standardized_restricted_mean(fitted, X, "arm", [0, 1], each) for each in HORIZONS]
    return pd.concat(tables).query("value == 1")["p_value"].to_numpy()


def rejections(model: str, design: str, visits: bool) -> str:
    found = Parallel(-1)(delayed(p_values)(seed, model, design, visits) for seed in range(RUNS))
    shares = (100 * np.mean(np.array(found) < 0.05, axis=0)).round(1).tolist()
    return f"% rejected: survival at {TIMES}: {shares[:-2]}, means to {HORIZONS}: {shares[-2:]}"


CASES = {
    f"{model}, {design}, {'visits' if visits else 'exact'}": partial(
        rejections, model, design, visits
    )
    for model, design, visits in product(MODELS, DESIGNS, [False, True])
    if not (design == "cutoff" and model.startswith("changing"))  # that pair is refused
}

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        print(name, CASES[name](), sep=" | ", flush=True)
