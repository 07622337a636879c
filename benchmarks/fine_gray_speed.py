"""Fine-Gray regression: pseudo_hiv beside intccr, and 100,000 rows beside a plain PH fit."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from studies.fine_gray import make_fine_gray
from timing import chosen, timed

from sksurv_ic import BernsteinSurvival, FineGraySurvival, IntervalSurv

PSEUDO_HIV = Path(__file__).parents[2] / "shared" / "data" / "pseudo_hiv.csv"
# With nboot = 0, intccr computes standard errors by least squares, which is its quickest way.
INTCCR = f"""
suppressMessages(library(intccr)); data <- read.csv("{PSEUDO_HIV}")
cat("", system.time(ciregic(Surv2(v = left, u = right, event = cause) ~ male + age + cd4,
  data = data, alpha = c(0, 0), nboot = 0, do.par = FALSE))[["elapsed"]])
"""


def fit(estimator, X, y):
    return estimator.fit(X, y).degree_


def pseudo_hiv():
    data = pd.read_csv(PSEUDO_HIV)
    y = IntervalSurv.from_arrays(data["left"], data["right"], cause=data["cause"])
    theirs = float(subprocess.check_output(["Rscript", "-e", INTCCR], text=True).split()[-1])
    yield f"intccr {theirs:.3g} s"
    for cause in (1, 2):
        ours = timed(fit, FineGraySurvival(cause), data[["male", "age", "cd4"]], y).seconds
        yield f"cause {cause} {ours:.3g} s, {theirs / ours:.3g} times"


def many_rows(visits):
    """The plain fit takes the competing events as censored."""
    X, y = make_fine_gray(100_000, seed=0, visits=visits)
    censored = IntervalSurv.from_arrays(y["left"], np.where(y["cause"] == 1, y["right"], np.inf))
    ours = timed(fit, FineGraySurvival(), X, y)
    plain = timed(fit, BernsteinSurvival("ph"), X, censored)
    yield f"{ours.seconds:.3g} s, {ours.megabytes:.0f} MB"
    yield f"plain PH {plain.seconds:.3g} s, {ours.seconds / plain.seconds:.3g} times"


CASES = {
    "pseudo_hiv": (pseudo_hiv,),
    "100,000 rows, visits": (many_rows, "random"),
    "100,000 rows, exact times": (many_rows, None),
}

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        study, *arguments = CASES[name]
        print(name, *study(*arguments), sep=" | ", flush=True)
