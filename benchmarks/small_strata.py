"""How much too large coefficients are when every stratum has few events."""

import numpy as np

from sksurv_ic import ParametricSurvival, SemiparametricSurvival
from sksurv_ic.datasets import make_interval_censored

COEF, N_STRATA, RUNS = np.array([0.5, -0.5, 0.5]), 200, 10
CASES = {
    "Step baseline, intervals": SemiparametricSurvival,
    "Weibull baseline, intervals": ParametricSurvival,
}


def run(estimator, size, seed):
    """The events per stratum, and the coefficients' excess over those without strata."""
    n = size * N_STRATA
    X, y = make_interval_censored(n, model="ph", coef=COEF, baseline="weibull", random_state=seed)
    model = estimator("ph", strata=-1, adjust=False).fit(
        np.column_stack([X, np.arange(n) % N_STRATA]), y
    )
    return model.strata_["n_events"].mean(), np.mean(
        model.coef_ / estimator("ph").fit(X, y).coef_
    ) - 1


if __name__ == "__main__":
    for name, estimator in CASES.items():
        means = (
            np.mean([run(estimator, size, seed) for seed in range(RUNS)], axis=0)
            for size in (16, 25, 50, 100, 250)
        )
        print(name, *(f"{events:.0f} events: {excess:.0%}" for events, excess in means), sep=" | ")
