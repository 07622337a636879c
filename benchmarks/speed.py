"""Fit times on one thread, beside icenReg on the same data where R has that package."""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    GeneralizedExponentialMixture,
    GroupedTimeSurvival,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.datasets import (
    load_hiv_denmark,
    make_additive_hazards,
    make_competing_risks,
    make_cure,
    make_interval_censored,
    make_mixture,
    make_split_plot,
)
from sksurv_ic.sampling import sample_case_cohort

R_PROGRAM = """
suppressMessages(library(icenReg))
d <- read.csv(commandArgs(TRUE)[1])
f <- cbind(left, right) ~ x0 + x1 + x2 + x3 + x4
seconds <- system.time(fit <- {call})[["elapsed"]]
cat(seconds, fit$llk)
"""
R_SECONDS = 240
PAPER = BernsteinSurvival(
    degree=range(3, 15), selection="change_point", tau=5500, reference=(0, 72, 0)
)

# Name: our estimator, the simulated design (None for the HIV data), and icenReg's call.
CASES: dict[str, tuple[Any, dict[str, Any] | None, str | None]] = {
    "Bernstein po, the paper's HIV fit": (PAPER, None, None)
}
for baseline in ("weibull", "gamma", "two_humped"):
    design = {"n_samples": 100_000, "baseline": baseline}
    CASES[f"Bernstein po, {baseline}"] = BernsteinSurvival(), design, "ic_sp(f, d, model='po')"
for model, n, exact in [
    ("ph", 10_000, 0),
    ("po", 10_000, 0),
    ("ph", 100_000, 0),
    ("po", 100_000, 0),
    ("ph", 10_000, 0.5),
    ("ph", 100_000, 0.5),
]:
    CASES[f"NPMLE {model}, n = {n}, exact {exact}"] = (
        SemiparametricSurvival(model, variance=None),
        {"n_samples": n, "model": model, "exact": exact},
        f"ic_sp(f, d, model='{model}')",
    )
for exact in (0, 0.5):
    design = {"n_samples": 100_000, "exact": exact}
    CASES[f"Turnbull, exact {exact}"] = Turnbull(), design, "ic_np(d[, c('left', 'right')])"
for model, ours, theirs in [
    ("aft", "weibull", "weibull"),
    ("aft", "lognormal", "lnorm"),
    ("ph", "exponential", "exponential"),
    ("ph", "weibull", "weibull"),
    ("po", "loglogistic", "loglogistic"),
    ("po", "gamma", "gamma"),
]:
    CASES[f"Parametric {model}, {ours}"] = (
        ParametricSurvival(model, ours),
        {"n_samples": 100_000, "model": model},
        f"ic_par(f, d, model='{model}', dist='{theirs}')",
    )

CASES["Additive, n = 100000"] = (
    AdditiveHazardsSurvival(),
    {
        "make": make_additive_hazards,
        "n_samples": 100_000,
        "coef": [0.4, -0.2, 0.1, 0, 0.2],
        "entry": (0, 1),
    },
    None,
)
for window in (0.2, 1.6):
    CASES[f"Cure, n = 10000, origin window {window}"] = (
        MixtureCureSurvival(),
        {"make": make_cure, "n_samples": 10_000, "coef": [0.5, -0.5], "origin_window": window},
        None,
    )


def make_sampled_cohort(n_samples: int, n_measured: int, **design: Any) -> tuple[Any, Any]:
    """Two causes, two expensive and two known covariates. Half of the measured rows are cases."""
    rates = np.full(2, n_measured / n_samples / 7)
    X, y = make_competing_risks(n_samples, rates=rates, correlation=0.3, **design)
    X[~sample_case_cohort(y, n_measured // 2, random_state=0), :2] = np.nan
    return X, y


for n, measured in [(100_000, 5000), (1_000_000, 10_000)]:
    design = {
        "n_samples": n,
        "n_measured": measured,
        "coef": [[0.7, 0, 0.3, 0.2], [-0.5, 0.4, 0.5, 0]],
    }
    CASES[f"Cohort, n = {n}, {measured} measured"] = (
        SampledCohortSurvival(),
        {"make": make_sampled_cohort, **design},
        None,
    )
CASES["Grouped, 1000 units of 100"] = (
    GroupedTimeSurvival(),
    {"make": make_split_plot, "n_units": 200, "n_subjects": 100, "coef": [0.5, -0.5, 0, 0.2]},
    None,
)
CASES["Mixture, n = 1000"] = (
    GeneralizedExponentialMixture(),
    {"make": make_mixture, "n_samples": 1000},
    None,
)


def time_ours(estimator: Any, X: Any, y: Any) -> str:
    """The best of up to three fits, and the peak memory of the whole process."""
    seconds: list[float] = []
    with threadpool_limits(1):
        while len(seconds) < 3 and sum(seconds) < 8:
            start = time.perf_counter()
            estimator.fit(X, y)
            seconds.append(time.perf_counter() - start)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{min(seconds):.3f} s, {megabytes:.0f} MB, loglik {estimator.log_likelihood_:.3f}"


def time_icenreg(call: str, X: Any, y: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(X).add_prefix("x").assign(left=y["left"], right=y["right"])
        table.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "fit.R").write_text(R_PROGRAM.format(call=call))
        command = ["Rscript", "fit.R", "data.csv"]
        try:
            run = subprocess.run(command, cwd=folder, capture_output=True, timeout=R_SECONDS)
        except subprocess.TimeoutExpired:
            return f"over {R_SECONDS} s"
    if run.returncode:
        return run.stderr.decode().strip().splitlines()[0]
    return "{:.2f} s, loglik {:.1f}".format(*np.array(run.stdout.split()[-2:], dtype=float))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the cases with one")
    parser.add_argument("--alone", action="store_true", help="leave R out")
    arguments = parser.parse_args()
    for name, (estimator, design, call) in CASES.items():
        if not any(word in name for word in arguments.words):
            continue
        if design is None:
            X, y = load_hiv_denmark()
        else:
            design = (
                dict(design) if "make" in design else {"coef": [0.5, -0.5, 0.3, 0, 1], **design}
            )
            X, y = design.pop("make", make_interval_censored)(random_state=0, **design)
        with ProcessPoolExecutor(1) as fresh:
            line = f"{name} | {fresh.submit(time_ours, estimator, X, y).result()}"
        if call and not arguments.alone and shutil.which("Rscript"):
            line += f" | icenReg {time_icenreg(call, X, y)}"
        print(line, flush=True)
