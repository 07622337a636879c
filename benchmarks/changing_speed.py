"""Episodes, changing effects and frailties on 100,000 subjects, against the plain fit."""

from functools import partial

from sklearn.base import clone
from timing import chosen, fit_ours, timed

import sksurv_ic as ic
from sksurv_ic.datasets import make_changing_effect, make_episodes, make_frailty

N = 100_000
MODELS = {
    "Weibull": ic.ParametricSurvival("ph"),
    "Bernstein": ic.BernsteinSurvival("ph"),
    "NPMLE": ic.SemiparametricSurvival(),
    "additive": ic.AdditiveHazardsSurvival(),
}


def plain(y):
    return ic.IntervalSurv.from_arrays(y["left"], y["right"])


def episodes(estimator, between_visits):
    """Five episodes each. Early starts lie inside intervals, and nearly all before the outcome."""
    X, y = make_episodes(N, coef=(0.2, -0.2), random_state=0)
    start = y["start"] * (0.3 if between_visits else 1.0)
    y = ic.IntervalSurv.from_episodes(y["subject"], start, y["left"], y["right"])
    return (estimator, X[start == 0], plain(y[start == 0])), (estimator, X, y)


def changing_effect(estimator):
    X, y = make_changing_effect(N, random_state=0)
    return (estimator, X, y), (clone(estimator).set_params(time_varying="arm"), X, y)


def frailty(estimator, kind):
    X, y = make_frailty(N // 4, 4, frailty=kind, random_state=0)
    return (estimator, X, plain(y)), (clone(estimator).set_params(frailty=kind), X, y)


CASES = {}
for name, model in MODELS.items():
    CASES[f"Episodes at visits: {name}"] = partial(episodes, model, False)
    CASES[f"Episodes between visits: {name}"] = partial(episodes, model, True)
    if name != "additive":
        CASES[f"Changing effect: {name}"] = partial(changing_effect, model)
        CASES |= {f"Frailty, {k}: {name}": partial(frailty, model, k) for k in ("normal", "gamma")}

if __name__ == "__main__":
    for name in chosen(CASES, __doc__):
        before, after = (timed(fit_ours, *arguments) for arguments in CASES[name]())
        print(
            f"{name} | {before.seconds:.3g} s | {after.seconds:.3g} s | "
            f"{after.seconds / before.seconds:.3g} times | {after.megabytes:.0f} MB",
            flush=True,
        )
