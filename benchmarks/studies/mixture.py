"""Credible intervals of an unlabelled mixture, and three ways to treat censored times."""

from functools import partial

import numpy as np

from sksurv_ic import GeneralizedExponentialMixture, IntervalSurv
from sksurv_ic.datasets import make_mixture


def credible(shapes, rates, seed):
    """At n = 300 with the weights 0.4 and 0.6."""
    model = GeneralizedExponentialMixture(random_state=seed)
    table = model.fit(*make_mixture(shapes=shapes, rates=rates, random_state=seed)).summary()
    truth, times = np.r_[0.4, 0.6, shapes, rates], np.array([0.5, 1, 2, 4, 6])
    curve = 1 - (-np.expm1(-np.outer(times, rates))) ** shapes @ [0.4, 0.6]
    (lower, upper), band = (
        model.predict_survival_interval(None, times, band=b) for b in (False, True)
    )
    return {
        "parameters": ((table["lower"] < truth) & (truth < table["upper"])).to_numpy()[1:],
        "pointwise": ((lower < curve) & (curve < upper))[0],
        "band": ((band[0] < curve) & (curve < band[1])).all(),
    }


def censoring(seed):
    """Estimates in percent of the true shape 2 and rate 1, at n = 300 with 30% censored."""
    X, y = make_mixture(weights=[1], shapes=[2], rates=[1], end=1.81, random_state=seed)
    result = {}
    for name, scheme, target in [
        ("likelihood", "likelihood", y),
        ("expectation", "conditional_expectation", y),
        ("censoring time", "likelihood", IntervalSurv.from_arrays(y["left"], y["left"])),
    ]:
        model = GeneralizedExponentialMixture(1, "mle", censoring=scheme, variance=None).fit(
            X, target
        )
        result |= {f"{name} shape": model.shapes_[0] / 2, f"{name} rate": model.rates_[0]}
    return result


CASES = {
    "Apart": (credible, (2.0, 8.0), (2.0, 0.5)),
    "Overlapping": (credible, (1.5, 4.0), (1.5, 0.5)),
    "Censoring": (censoring,),
}
STUDIES = {f"Mixture: {name}": partial(partial, *case) for name, case in CASES.items()}
