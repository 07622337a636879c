"""Fit times beside icenReg, mable, surpyval and lifelines, on the same data, where installed."""

import multiprocessing
import subprocess
from functools import partial
from typing import Any

from peers import fit_lifelines, fit_surpyval, time_in_r
from timing import MOST_SECONDS, chosen, fit_ours, timed

import sksurv_ic as ic
from sksurv_ic import datasets

PAPER = {"degree": range(3, 15), "selection": "change_point", "tau": 5500, "reference": (0, 72, 0)}
MABLE = (
    "mable.po(f, d, M = c(3, 14), g = c(0.6, -0.02, 0.01), tau = 5500, "
    "x0 = data.frame(x0 = 0, x1 = 72, x2 = 0), progress = FALSE)"
)
SPLINE = {"baseline_estimation_method": "spline", "n_baseline_knots": 4}
FIVE = [0.5, -0.5, 0.3, 0, 1]


def intervals(n: int = 100_000, **design: Any) -> Any:
    return partial(datasets.make_interval_censored, n, random_state=0, **{"coef": FIVE, **design})


def tanks() -> tuple[Any, Any]:
    return datasets.make_split_plot(200, n_subjects=100, coef=FIVE[:4], random_state=0)


def tanks_ignored() -> tuple[Any, Any]:
    X, y = tanks()
    return X, y[["left", "right", "count"]]


def icenreg(call: str) -> tuple:
    return "icenReg", call


def surpyval(name: str, **options: Any) -> tuple:
    return "surpyval", name, options


def lifelines(name: str, **options: Any) -> tuple:
    return "lifelines", name, options


# Name: our estimator, what makes the data, and the nearest matches.
CASES: dict[str, tuple] = {
    "Bernstein po, the paper's HIV fit": (
        ic.BernsteinSurvival(**PAPER),
        datasets.load_hiv_denmark,
        ("mable", MABLE),
    ),
    "Bernstein ph, gamma": (
        ic.BernsteinSurvival("ph"),
        intervals(model="ph"),
        surpyval("RoystonParmarPH"),
        lifelines("CoxPHFitter", **SPLINE),
    ),
}
for baseline in ("weibull", "gamma", "two_humped", "burst"):
    CASES[f"Bernstein po, {baseline}"] = (
        ic.BernsteinSurvival(),
        intervals(baseline=baseline),
        icenreg("ic_sp(f, d, model='po')"),
        *[surpyval("RoystonParmarPO")] * (baseline == "gamma"),
    )
for model, n, exact in [("ph", 10**4, 0), ("ph", 10**5, 0), ("po", 10**5, 0), ("ph", 10**5, 0.5)]:
    CASES[f"NPMLE {model}, n = {n}, exact {exact}"] = (
        ic.SemiparametricSurvival(model),
        intervals(n, model=model, exact=exact),
        icenreg(f"ic_sp(f, d, model='{model}')"),
        *[surpyval("IntervalCoxPH")] * (model == "ph" and not exact),
    )
for model, ours, theirs, *others in [
    ("aft", "weibull", "weibull", surpyval("WeibullAFT"), lifelines("WeibullAFTFitter")),
    ("aft", "lognormal", "lnorm", surpyval("LogNormalAFT"), lifelines("LogNormalAFTFitter")),
    ("ph", "weibull", "weibull", surpyval("WeibullPH")),
    ("po", "gamma", "gamma", surpyval("GammaPO")),
]:
    CASES[f"Parametric {model}, {ours}"] = (
        ic.ParametricSurvival(model, ours),
        intervals(model=model),
        icenreg(f"ic_par(f, d, model='{model}', dist='{theirs}')"),
        *others,
    )
CASES |= {
    "Turnbull, n = 300": (
        ic.Turnbull(),
        intervals(300, coef=[]),
        surpyval("Turnbull"),
        lifelines("KaplanMeierFitter"),
    ),
    "Turnbull, n = 100000": (
        ic.Turnbull(),
        intervals(coef=[]),
        surpyval("Turnbull"),
        icenreg("ic_np(d)"),
    ),
    "Additive": (
        ic.AdditiveHazardsSurvival(),
        partial(
            datasets.make_additive_hazards, 100_000, coef=[0.4, -0.2, 0.1, 0, 0.2], random_state=0
        ),
        surpyval("WeibullAH"),
    ),
    "Cure, known origins": (
        ic.MixtureCureSurvival(),
        partial(datasets.make_cure, 100_000, random_state=0),
        surpyval("WeibullMixtureCure"),
    ),
    "Cure, n = 10000, unknown origins": (
        ic.MixtureCureSurvival(),
        partial(datasets.make_cure, 10_000, origin_window=1.6, random_state=0),
    ),
    "Competing risks": (
        ic.SampledCohortSurvival(),
        partial(datasets.make_competing_risks, 100_000, random_state=0),
        surpyval("CompetingRisksProportionalHazards"),
        lifelines("CoxPHFitter"),
    ),
    "Grouped, 1000 units of 100": (
        ic.GroupedTimeSurvival(),
        tanks,
    ),
    "Grouped, the same without unit effects": (
        ic.GroupedTimeSurvival(),
        tanks_ignored,
        surpyval("DiscreteTimeRegression"),
    ),
    "Mixture, n = 1000": (
        ic.GeneralizedExponentialMixture(method="mle"),
        partial(datasets.make_mixture, 1000, random_state=0),
        surpyval("MixtureModel", dist="Weibull"),
    ),
}


def time_peer(X: Any, y: Any, library: str, *call: Any) -> str:
    try:
        if library in ("icenReg", "mable"):
            seconds, log_likelihood = time_in_r(library, call[0], X, y)
        else:
            fit = fit_surpyval if library == "surpyval" else fit_lifelines
            seconds, _, log_likelihood = timed(fit, *call, X, y)
    except subprocess.TimeoutExpired, multiprocessing.TimeoutError:
        return f"{library} over {MOST_SECONDS} s"
    except Exception as error:  # a peer may be absent, or fail on these data
        return f"{library}: {type(error).__name__} {' '.join(str(error).split())[:90]}"
    reached = f" ({log_likelihood:.1f})" if isinstance(log_likelihood, float) else ""
    return f"{library} {seconds:.3f} s{reached}"


if __name__ == "__main__":
    print("Seconds (log-likelihood)")
    for name in chosen(CASES, __doc__):
        estimator, make, *matches = CASES[name]
        X, y = make()
        ours = timed(fit_ours, estimator, X, y)
        others = [time_peer(X, y, *match) for match in matches]
        print(name, f"{ours.seconds:.3f} s ({ours.returned:.1f})", *others, sep=" | ", flush=True)
