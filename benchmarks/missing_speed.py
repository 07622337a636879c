"""Time 20 imputations of 2,000 rows, with 30% of a feature missing, in plain fits."""

import time

import numpy as np

from sksurv_ic import (
    BernsteinSurvival,
    MultipleImputation,
    ParametricSurvival,
    SemiparametricSurvival,
)
from sksurv_ic.datasets import make_interval_censored


def seconds(model, X, y, repeats):
    """Return the median processor time of a fit."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        model.fit(X, y)
        times.append(time.process_time() - start)
    return np.median(times)


if __name__ == "__main__":
    X, y = make_interval_censored(2000, coef=[0.5, -0.5, 0.3], random_state=0)
    incomplete = X.copy()
    incomplete[np.random.default_rng(0).uniform(size=len(X)) < 0.3, 1] = np.nan
    for estimator in [BernsteinSurvival(), ParametricSurvival(), SemiparametricSurvival()]:
        plain = seconds(estimator, X, y, repeats=7)
        imputed = seconds(MultipleImputation(estimator, random_state=0), incomplete, y, repeats=1)
        print(f"{estimator}: {plain:.3f} s, imputed {imputed:.2f} s, {imputed / plain:.0f} fits")
