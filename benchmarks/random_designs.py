"""The coverage of default coefficient intervals, on designs that are drawn at random.

Methods were settled on the designs of seed 0. The manual reports those of seed 1.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from simulation import check_coefficients, run_quietly

from sksurv_ic import BernsteinSurvival, IntervalSurv, ParametricSurvival, SemiparametricSurvival


def two_parts(first_share: float, first: Any, second: Any) -> Any:
    """The quantile function of a mixture of two distributions."""
    times = np.geomspace(1e-4, 1e3, 5000)
    shares = first_share * first.cdf(times) + (1 - first_share) * second.cdf(times)
    return partial(np.interp, xp=shares, fp=times)


# Quantile functions, each with a median near 1.
BASELINES = {
    "exponential": stats.expon(scale=1.44).ppf,
    "falling Weibull": stats.weibull_min(0.7, scale=1.7).ppf,
    "rising Weibull": stats.weibull_min(2.5, scale=1.16).ppf,
    "gamma": stats.gamma(3, scale=0.37).ppf,
    "log-normal": stats.lognorm(1.2).ppf,
    "two humps": two_parts(0.45, stats.lognorm(0.3, scale=0.5), stats.lognorm(0.2, scale=1.6)),
    "burst": two_parts(0.4, stats.lognorm(0.12, scale=0.7), stats.expon(scale=3)),
}
FEATURES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: 1.0 * (rng.random(n) < 0.5),
    "rare": lambda rng, n: 1.0 * (rng.random(n) < 0.1),
    "skewed": lambda rng, n: rng.lognormal(0, 0.7, n) - 1,
}
VISITS = ["exact", "days", "months", "heaped", "one visit", "2 visits", "5 visits", "schedule"]
# The median time is about two years.
DAY, MONTH, YEAR = 1 / 730, 1 / 24, 1 / 2


@dataclass(frozen=True)
class Design:
    """`followed` is the share of the baseline's events that follow-up can reach."""

    estimator: str
    model: str
    baseline: str
    n: int
    visits: str
    followed: float
    features: tuple[str, ...]
    coef: tuple[float, ...]
    late_entry: bool
    n_strata: int

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Design:
        baseline = str(rng.choice(list(BASELINES)))
        model = str(rng.choice(["ph", "ph", "po", "aft"]))
        is_weibull = baseline.endswith(("Weibull", "exponential")) and model != "po"
        estimators = ["Bernstein"] + ["NPMLE"] * (model != "aft") + ["Weibull"] * is_weibull
        features = tuple(rng.choice(list(FEATURES), rng.integers(1, 4)).tolist())
        return cls(
            estimator=str(rng.choice(estimators)),
            model=model,
            baseline=baseline,
            n=round(np.exp(rng.uniform(np.log(80), np.log(1000)))),
            visits=str(rng.choice(VISITS)),
            followed=round(rng.uniform(0.3, 0.97), 2),
            features=features,
            coef=tuple(rng.choice([0, -0.3, 0.5, -0.8, 1], len(features)).tolist()),
            late_entry=bool(rng.random() < 0.3),
            n_strata=int(rng.choice([1, 1, 1, 1, 1, 2, 3, 5])),
        )

    def event_times(self, rng: np.random.Generator, predictor: np.ndarray) -> np.ndarray:
        level = rng.exponential(size=len(predictor))
        if self.model == "ph":
            level /= np.exp(predictor)
        if self.model == "po":
            level = np.log1p(np.expm1(level) / np.exp(predictor))
        time = BASELINES[self.baseline](np.minimum(-np.expm1(-level), 1 - 1e-12))
        return time * np.exp(predictor) if self.model == "aft" else time

    def target(self, rng: np.random.Generator, time: np.ndarray, entry: np.ndarray) -> np.ndarray:
        n, span = len(time), BASELINES[self.baseline](self.followed)
        unit = {"exact": 0, "days": DAY, "months": MONTH, "heaped": MONTH}.get(self.visits)
        if unit is not None:
            end = entry + span * rng.uniform(0.5, 1, n)
            if unit:
                step = np.where((self.visits == "heaped") & (rng.random(n) < 0.3), YEAR, unit)
                time, end = np.ceil(time / step) * step, np.ceil(end / step) * step
            return IntervalSurv.from_right_censored(np.minimum(time, end), time <= end, entry=entry)
        if self.visits == "schedule":
            gaps = np.full((n, 4), span / 4)
        else:
            n_visits = {"one visit": 1, "2 visits": 2, "5 visits": 5}[self.visits]
            gaps = rng.uniform(0.05, 1.2, (n, n_visits)) * span / n_visits
        visits = entry[:, None] + gaps.cumsum(axis=1)
        left = np.where(visits < time[:, None], visits, entry[:, None]).max(axis=1)
        right = np.where(visits >= time[:, None], visits, np.inf).min(axis=1)
        return IntervalSurv.from_arrays(left, right, entry=entry)

    def run(self, number: int, seed: int) -> dict[str, Any]:
        rng, size = np.random.default_rng([number, seed]), 5 * self.n
        X = np.column_stack([FEATURES[kind](rng, size) for kind in self.features])
        stratum = rng.integers(self.n_strata, size=size)
        time = self.event_times(rng, X @ self.coef) * 1.2**stratum
        # Entries are in whole months, and before the baseline's median.
        entry = np.floor(rng.uniform(0, 1, size) / MONTH) * MONTH * self.late_entry
        seen = np.flatnonzero(time > entry)[: self.n]
        y = self.target(rng, time[seen], entry[seen])
        kind = {
            "Bernstein": BernsteinSurvival,
            "NPMLE": SemiparametricSurvival,
            "Weibull": ParametricSurvival,
        }[self.estimator]
        if self.n_strata == 1:
            return check_coefficients(kind(self.model).fit(X[seen], y), self.coef)
        X = np.column_stack([X, stratum])
        return check_coefficients(kind(self.model, strata=-1).fit(X[seen], y), self.coef)


def evaluate(design: Design, number: int, runs: int) -> dict[str, Any]:
    """The coverage and the bias, in standard deviations, of the design's worst coefficient."""
    results = [run_quietly(partial(design.run, number), seed) for seed in range(runs)]
    row = vars(design) | {"refused": 100 * results.count(None) / runs}
    if not (fits := [each for each in results if each is not None]):
        return row
    errors, covered, widths = (
        np.array([each[key] for each in fits]) for key in ("error", "coef", "coef width")
    )
    worst = covered.mean(axis=0).argmin()
    return row | {
        "coverage": 100 * covered[:, worst].mean(),
        "bias": errors[:, worst].mean() / errors[:, worst].std(),
        "width": np.nanmedian(widths[:, worst]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--designs", type=int, default=100)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--csv", help="a file for the results of every design")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    designs = [Design.draw(rng) for _ in range(arguments.designs)]
    first = 1000 * arguments.seed
    tasks = (delayed(evaluate)(each, i, arguments.runs) for i, each in enumerate(designs, first))
    table = pd.DataFrame(Parallel(n_jobs=-1, verbose=5)(tasks))
    if arguments.csv:
        table.to_csv(arguments.csv)
    print(table["coverage"].describe().round(1).to_string())
    print(table.nsmallest(10, "coverage").round(2).to_string())
