"""Bias, and the coverage of 95% intervals, on simulated data with n = 500."""

from functools import partial

from simulation import main, regression_study

from sksurv_ic import BernsteinSurvival, ParametricSurvival, SemiparametricSurvival, Turnbull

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
    "Bernstein po: late entry": (BernsteinSurvival(), LATE),
    "Bernstein ph: late entry": (BernsteinSurvival("ph"), LATE),
    "Bernstein aft: gamma": (BernsteinSurvival("aft"), {}),
    "Parametric aft: late entry": (ParametricSurvival("aft", "gamma"), LATE),
    "Parametric ph: current status": (ParametricSurvival("ph"), {"baseline": "weibull", **STATUS}),
    "NPMLE ph: late entry": (SemiparametricSurvival(), LATE),
    "NPMLE ph: half exact": (SemiparametricSurvival(), {"exact": 0.5}),
    "NPMLE po: gamma": (SemiparametricSurvival("po"), {}),
    "Turnbull: current status": (Turnbull(), {"coef": [0], **STATUS}),
}
STUDIES = {
    name: partial(regression_study, model, **design) for name, (model, design) in CASES.items()
}

if __name__ == "__main__":
    main(STUDIES, __doc__)
