"""Repeat a simulated study, and compare an estimator's intervals with the truth."""

import argparse
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

from sksurv_ic.datasets import make_interval_censored

Study = Callable[[int], dict[str, Any]]
# Curves are checked at these quantiles of the observed times.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def regression_study(
    estimator: Any, make: Any = make_interval_censored, times: Any = None, **design: Any
) -> Study:
    """One run fits `estimator` to `make(**design)`, and checks its curve at x = 0."""
    if make is make_interval_censored:
        design = {"model": getattr(estimator, "model", "ph"), **design}
    if times is None:
        _, y = make(5000, random_state=0, **design)
        ends = np.concatenate([y["left"], y["right"]])
        entry = np.tile(y["entry"], 2) if "entry" in y.dtype.names else 0
        times = np.quantile(ends[(ends > entry) & np.isfinite(ends)], QUANTILES)

    def run(seed: int) -> dict[str, Any]:
        X, y, truth = make(return_truth=True, random_state=seed, **design)
        model = clone(estimator).set_params(random_state=seed).fit(X, y)
        row = np.zeros((1, X.shape[1]))
        curve = truth.survival(row, times) / truth.survival(row, [model.start_time_])
        result = check_curve(model.predict_survival_interval, row, times, curve)
        if truth.incidence is not None:
            result |= check_coefficients(model, [*truth.incidence, *truth.coef])
            result["latency ratio"] = np.mean(model.coef_ / truth.coef)
        elif hasattr(model, "coef_"):
            result |= check_coefficients(model, truth.coef)
        return result

    return run


def check_coefficients(model: Any, truth: Any) -> dict[str, Any]:
    """By the intervals in `summary`. Where it has none, nothing is ruled out."""
    table, truth = model.summary(), np.ravel(truth)
    coef, lower, upper = table[["coef", "lower", "upper"]].to_numpy().T
    missed = (truth < lower) | (upper < truth)
    return {"error": coef - truth, "coef": ~missed, "coef width": upper - lower}


def check_curve(
    interval: Any, row: Any, times: Any, curve: Any, band: bool = True
) -> dict[str, Any]:
    def covers(lower: Any, upper: Any) -> Any:
        return ((lower <= curve + 1e-9) & (curve - 1e-9 <= upper)).ravel()

    lower, upper = interval(row, times)
    result = {"pointwise": covers(lower, upper), "curve width": upper - lower}
    return result | {"band": covers(*interval(row, times, band=True)).all()} if band else result


def run_quietly(study: Study, seed: int) -> dict[str, Any] | None:
    """None if the estimator refuses the sample."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return study(seed) | {"warned": bool(caught)}
        except ValueError as error:
            if type(error) is not ValueError:  # such as a failure of linear algebra
                raise
            return None


def summarise(study: Study, runs: int) -> dict[str, Any]:
    """Widths are means. Shares are percentages, with their range over coefficients or times."""
    results = Parallel(n_jobs=-1)(delayed(run_quietly)(study, seed) for seed in range(runs))
    refused = {"refused": f"{100 * results.count(None) / runs:.1f}"} if None in results else {}
    if not (results := [result for result in results if result is not None]):
        return refused
    values = {key: np.array([result[key] for result in results]) for key in results[0]}

    def percent(hits: Any) -> str:
        shares = 100 * hits.mean(axis=0)
        span = f" ({shares.min():.1f}-{shares.max():.1f})" if shares.size > 1 else ""
        return f"{shares.mean():.1f}{span}"

    summary: dict[str, Any] = {}
    if "error" in values:
        error = values.pop("error")
        summary["bias/sd"] = f"{np.abs(error.mean(axis=0) / error.std(axis=0)).max():.2f}"
        summary["sd"] = f"{error.std(axis=0).mean():.3g}"
    means = [key for key in values if "width" in key or key.startswith("mean")]
    summary |= {key: f"{values.pop(key).mean():.4g}" for key in means}
    return summary | {key: percent(hits) for key, hits in values.items()} | refused


def main(studies: Mapping[str, Callable[[], Study]], description: str | None) -> None:
    """Run the studies whose names hold one of the words on the command line, or all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    for name, study in studies.items():
        if any(word in name for word in arguments.words):
            summary = summarise(study(), arguments.runs)
            print(
                name, *(f"{key} {value}" for key, value in summary.items()), sep=" | ", flush=True
            )
