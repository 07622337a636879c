"""Bias, and the coverage of 95% intervals, on simulated data with n = 500."""

from functools import partial

from simulation import main, regression_study

from sksurv_ic import BernsteinSurvival

DESIGNS = {
    "gamma": {},
    "heavy-tailed": {"baseline": "heavy_tailed"},
    "two-humped": {"baseline": "two_humped"},
    "burst": {"baseline": "burst"},
    "ages": {"baseline": "ages"},
    "gamma, current status": {"n_visits": 1},
    "heavy-tailed, current status": {"baseline": "heavy_tailed", "n_visits": 1},
    "two-humped, current status": {"baseline": "two_humped", "n_visits": 1},
    "burst, current status": {"baseline": "burst", "n_visits": 1},
    "ages, current status": {"baseline": "ages", "n_visits": 1},
    "gamma, half exact": {"exact": 0.5},
    "gamma, late entry": {"entry": (5, 10)},
    "ages, late entry": {"baseline": "ages", "entry": (65, 80)},
}
COMMON = ["gamma", "two-humped", "gamma, current status", "gamma, half exact", "gamma, late entry"]

STUDIES = {
    f"Bernstein {model}: {name}": partial(
        regression_study, BernsteinSurvival(model), **DESIGNS[name]
    )
    for model, names in [("po", DESIGNS), ("ph", COMMON), ("aft", COMMON)]
    for name in names
}

if __name__ == "__main__":
    main(STUDIES, __doc__)
