"""Milliseconds for what follows from a fit, beside the fit, at 1,000 and at 10,000 rows.

Each call is the first after a fit.
"""

from functools import partial
from timeit import repeat

import pandas as pd

from sksurv_ic import BernsteinSurvival, ParametricSurvival, SemiparametricSurvival
from sksurv_ic.compare import standardized_restricted_mean, standardized_survival
from sksurv_ic.datasets import make_interval_censored


def jobs(model, X, y):
    return {
        "fit": partial(model.fit, X, y),
        "summary": model.summary,
        "restricted mean": partial(model.predict_restricted_mean, X, 12),
        "its interval": partial(model.predict_restricted_mean_interval, X, 12),
        "quantile interval": partial(model.predict_quantile_interval, X),
        "hazard interval": lambda: model.predict_hazard_interval(X, [4, 8, 12]),
        "standardised curve": partial(standardized_survival, model, X, 0, [0, 1], [4, 8, 12]),
        "standardised mean": partial(standardized_restricted_mean, model, X, 0, [0, 1], 12),
        "proportionality": partial(model.proportionality_test, X, y),
        "residuals": partial(model.residuals, X, y),
        "dfbeta": partial(model.residuals, X, y, "dfbeta"),
    }


if __name__ == "__main__":
    table = {}
    for cls in ParametricSurvival, BernsteinSurvival, SemiparametricSurvival:
        for n in 1000, 10_000:
            data = make_interval_censored(n, model="ph", random_state=0)
            model = cls("ph").fit(*data)
            table[cls.__name__, n] = {
                name: 1000 * min(repeat(job, partial(model.fit, *data), number=1, repeat=3))
                for name, job in jobs(model, *data).items()
                if name != "hazard interval" or hasattr(model, "predict_hazard_interval")
            }
    print(pd.DataFrame(table).round(1).to_string())
