"""The 60 simulated cells of Guan's Tables 1 and 2, as our errors over the paper's Bernstein errors.

Coefficient error is the root mean squared error. Curve and density errors are the root of the mean
integrated squared error at x = 0. Separated samples are left out of both, as the paper leaves out
its failed runs, and are reported apart.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from sksurv_ic import BernsteinSurvival, ParametricSurvival, SemiparametricSurvival
from sksurv_ic.datasets import make_interval_censored
from sksurv_ic.exceptions import SeparationWarning

TABLES = Path(__file__).parents[2] / "shared" / "data" / "guan_simulation_tables.csv"
# The paper gives no range for its integrals.
ENDS = {"exponential": 15.0, "gamma": 50.0}
ROW = np.zeros((1, 2))


def run_cell(cell: dict[str, Any], n_runs: int, names: list[str]) -> list[dict[str, Any]]:
    X, y, truth = make_interval_censored(
        cell["n"] * n_runs,
        baseline=cell["baseline"],
        covariates=f"guan{cell['covariate_model']}",
        n_visits=cell["case"],
        left_censored=cell["left_censored"] if cell["case"] == 1 else None,
        return_truth=True,
        random_state=cell["index"],
    )
    models = {
        "bernstein": BernsteinSurvival(),
        "parametric": ParametricSurvival("po", cell["baseline"], reference=ROW),
        "npmle": SemiparametricSurvival("po"),
    }
    times = ENDS[cell["baseline"]] * (np.arange(500) + 0.5) / 500
    curves = {"survival": truth.survival(ROW, times), "density": truth.density(ROW, times)}
    return [
        {"cell": cell["index"], "model": name}
        | one_fit(models[name], X[rows], y[rows], truth.coef, times, curves)
        for rows in np.split(np.arange(len(y)), n_runs)
        for name in names
    ]


def one_fit(model: Any, X: Any, y: Any, coef: Any, times: Any, curves: Any) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        error = model.fit(X, y).coef_ - coef
    result = {
        "separated": any(each.category is SeparationWarning for each in caught),
        "converged": model.converged_,
        "coef1": error[0] ** 2,
        "coef2": error[1] ** 2,
        "inflation": np.mean(error / coef),
        "coverage": np.mean(np.abs(error) < 1.959964 * model.standard_errors_),
    }
    for name, curve in curves.items():
        predict = getattr(model, f"predict_{name}_function", None)
        miss = predict(ROW, times=times) - curve if predict else np.nan
        result[name] = (times[1] - times[0]) * np.sum(miss**2)
    return result


def by_cell(runs: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """The errors of one model, as ratios to the paper's Bernstein errors."""
    mean = runs.drop(columns="model").groupby("cell").mean()
    coef = [
        np.sqrt(mean[f"coef{j}"]) / np.hypot(cells[f"bernstein_bias{j}"], cells[f"bernstein_sd{j}"])
        for j in (1, 2)
    ]
    ratios = {"coef": np.sqrt(coef[0] * coef[1])}
    for part in ("survival", "density"):
        ratios[part] = np.sqrt(mean[part]) / cells[f"bernstein_{part}_rmise"]
    return mean[["inflation", "coverage"]].assign(**ratios, n=cells["n"])


def summarise(table: pd.DataFrame) -> dict[str, float]:
    ratios = np.exp(np.log(table[["survival", "coef", "density"]]).mean())
    return {**ratios, **(100 * table[["inflation", "coverage"]].mean())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["bernstein", "parametric", "npmle"])
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--tables", type=Path, default=TABLES, help="the paper's figures, as CSV")
    parser.add_argument("--save", type=Path, help="write every run to this CSV file")
    arguments = parser.parse_args()
    cells = pd.read_csv(arguments.tables)
    results = Parallel(n_jobs=-1)(
        delayed(run_cell)(cell, arguments.runs, arguments.models)
        for cell in cells.reset_index().to_dict("records")
    )
    everything = pd.DataFrame([result for run in results for result in run])
    if arguments.save:
        everything.to_csv(arguments.save, index=False)
    for name, runs in everything.groupby("model", sort=False):
        table = by_cell(runs[~runs["separated"]], cells)
        rows = {"all": summarise(table)}
        rows |= {f"n = {n}": summarise(part) for n, part in table.groupby("n")}
        rows["separated too"] = summarise(by_cell(runs, cells))
        separated, short = runs["separated"].sum(), (~runs["converged"]).sum()
        print(f"\n{name}: {len(runs)} runs, {separated} separated, {short} stopped short")
        print(pd.DataFrame(rows).T.round(3).to_string())
