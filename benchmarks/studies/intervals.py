"""Bias, and the coverage of 95% intervals, on simulated data with n = 500 (cure: 400)."""

from functools import partial

from simulation import regression_study

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    MixtureCureSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.datasets import make_additive_hazards, make_cure

STATUS, LATE = {"n_visits": 1}, {"entry": (5, 10)}
CASES = {
    "Bernstein po: gamma": (BernsteinSurvival(), {}),
    "Bernstein po: heavy-tailed": (BernsteinSurvival(), {"baseline": "heavy_tailed"}),
    "Bernstein po: two-humped": (BernsteinSurvival(), {"baseline": "two_humped"}),
    "Bernstein po: burst": (BernsteinSurvival(), {"baseline": "burst"}),
    "Bernstein po: ages": (BernsteinSurvival(), {"baseline": "ages"}),
    "Bernstein po: current status, gamma": (BernsteinSurvival(), STATUS),
    "Bernstein po: current status, ages": (BernsteinSurvival(), {"baseline": "ages", **STATUS}),
    "Bernstein po: current status, burst": (BernsteinSurvival(), {"baseline": "burst", **STATUS}),
    "Bernstein po: current status, exponential": (
        BernsteinSurvival(),
        {"baseline": "exponential", **STATUS},
    ),
    "Bernstein po: late entry": (BernsteinSurvival(), LATE),
    "Bernstein po: late entry, ages": (
        BernsteinSurvival(),
        {"baseline": "ages", "entry": (65, 80)},
    ),
    "Bernstein po: very late entry": (BernsteinSurvival(), {"entry": (8, 12)}),
    "Bernstein ph: late entry": (BernsteinSurvival("ph"), LATE),
    "Bernstein po: bootstrap": (
        BernsteinSurvival(variance="bootstrap", n_bootstrap=100, random_state=0),
        {},
    ),
    "Bernstein aft: gamma": (BernsteinSurvival("aft"), {}),
    "Parametric aft: late entry": (ParametricSurvival("aft", "gamma"), LATE),
    "Parametric ph: current status": (ParametricSurvival("ph"), {"baseline": "weibull", **STATUS}),
    "NPMLE ph: late entry": (SemiparametricSurvival(), LATE),
    "NPMLE ph: half exact": (SemiparametricSurvival(), {"exact": 0.5}),
    "NPMLE po: gamma": (SemiparametricSurvival("po"), {}),
    "Turnbull: current status": (Turnbull(), {"coef": [0], **STATUS}),
}
for case, n_visits in [("I", 1), ("II", 2)]:
    for variance in ("hessian", "profile"):
        design = {"make": make_additive_hazards, "n_visits": n_visits, "entry": (0, 1)}
        CASES[f"Additive: case {case}, {variance}"] = (
            AdditiveHazardsSurvival(variance=variance),
            design,
        )
for name, window in [("narrow", 0.2), ("long", 1.6)]:
    for method in ("likelihood", "imputation"):
        design = {"make": make_cure, "origin_window": window, "times": [0.5, 1, 2, 3, 8]}
        CASES[f"Cure: {name} windows, {method}"] = MixtureCureSurvival(method=method), design
CASES["Cure: long windows, window_imputation"] = (
    MixtureCureSurvival(method="window_imputation"),
    design,
)
STUDIES = {
    name: partial(regression_study, model, **design) for name, (model, design) in CASES.items()
}
