"""Competing risks and illness-death: time and memory by size, and paquid beside SmoothHazard."""

import subprocess
from pathlib import Path

import pandas as pd
from timing import chosen, fit_ours, timed

import sksurv_ic as ic
from sksurv_ic.datasets import make_competing_visits, make_illness_death

PAQUID = Path(__file__).parents[2] / "shared" / "data" / "paquid_dementia.csv"
SMOOTH_HAZARD = """
suppressMessages({library(SmoothHazard); library(prodlim)}); data(Paq1000)
cat(system.time(idm(
  formula01 = Hist(time = list(l, r), event = dementia, entry = e) ~ certif + gender,
  formula02 = Hist(time = t, event = death, entry = e) ~ certif + gender,
  formula12 = ~ certif + gender, data = Paq1000))[["elapsed"]])
"""


def paquid():
    data = pd.read_csv(PAQUID)
    y = ic.IntervalSurv.from_illness_death("left", "right", "time", "dead", data, entry="entry")
    theirs = subprocess.check_output(["Rscript", "-e", SMOOTH_HAZARD], text=True).split()[-1]
    found = [f"SmoothHazard {float(theirs):.3g} s"]
    for baseline in ("weibull", "bernstein"):
        ours = timed(fit_ours, ic.IllnessDeathSurvival(baseline), data[["certificate", "male"]], y)
        found.append(f"{baseline} {ours.seconds:.3g} s, {float(theirs) / ours.seconds:.3g} times")
    return found


def by_rows(estimator, make):
    for n in (10_000, 100_000):
        X, y = make(n, random_state=0)
        own = timed(fit_ours, estimator, None if estimator.baseline == "step" else X, y)
        yield f"{n}: {own.seconds:.3g} s, {own.megabytes:.0f} MB"


CASES = {"Paquid": (paquid,)}
for baseline in ("weibull", "bernstein", "step"):
    model = ic.CompetingRisksSurvival(baseline)
    CASES[f"Competing risks, {baseline}"] = by_rows, model, make_competing_visits
for baseline in ("weibull", "bernstein"):
    model = ic.IllnessDeathSurvival(baseline)
    CASES[f"Illness-death, {baseline}"] = by_rows, model, make_illness_death

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        study, *arguments = CASES[name]
        print(name, *study(*arguments), sep=" | ", flush=True)
