"""A frailty whose clusters span strata, and strata in the cure model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from support import fit_once, recorded

from sksurv_ic import (
    BernsteinSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
)
from sksurv_ic._baselines.smooth.families import Gamma, Weibull
from sksurv_ic._baselines.smooth.parametric import ParametricFitter
from sksurv_ic._baselines.smooth.problem import SmoothProblem
from sksurv_ic._baselines.strata.shared_frailty import SharedFrailtyLikelihood
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.effects import PH
from sksurv_ic._likelihood.latent.frailty import Frailty
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic._optimize.solvers.newton import StoppingRule
from sksurv_ic.exceptions import NoPlateauWarning

TIMES = np.array([0.5, 1.0, 2.0])
SEXES = np.array(["female", "male"])


def simulate(n, cured=(0.0, 0.0), sd=0.0, seed=0):
    """Clusters of eight, and a Weibull baseline for each sex. Return X, times and clusters."""
    rng = np.random.RandomState(seed)
    cluster, sex, x = np.arange(n) // 8, rng.randint(2, size=n), rng.normal(size=n)
    level = rng.exponential(size=n) / np.exp(0.6 * x + sd * rng.normal(size=n)[cluster])
    time = (1.0 + sex) * level ** (1 / (1.2 + sex))
    time[rng.uniform(size=n) < np.take(cured, sex)] = np.inf
    return pd.DataFrame({"x": x, "sex": SEXES[sex]}), time, cluster


def at_visits(time, end, **fields):
    left = np.minimum(np.floor(time / 0.4) * 0.4, end)
    return IntervalSurv.from_arrays(left, np.where(time < end, left + 0.4, np.inf), **fields)


X, TIME, CLUSTER = simulate(160, sd=0.7)
y = at_visits(TIME, 2.8, cluster=CLUSTER)
IS_MALE = (X["sex"] == "male").to_numpy()
WEIBULL = ParametricSurvival("ph", strata="sex", frailty="normal")

CURE_X, CURE_TIME, _ = simulate(200, cured=(0.25, 0.5))
CURE_Y = at_visits(CURE_TIME, 14.0)
CURE = MixtureCureSurvival(knots=[1.2], strata="sex")


@pytest.mark.parametrize(("family", "joint_entry"), [(Weibull(), True), (Gamma(), False)])
def test_derivatives_match_finite_differences(family, joint_entry):
    rows = slice(48)
    target = y[rows].copy()
    target["right"][::5] = target["left"][::5] = TIME[rows][::5]
    target = recorded(target, entry=target["left"] / 3)
    sample = Sample.from_target(np.c_[X["x"][rows], np.zeros(48)], target)
    sample = Sample(**vars(sample) | {"frailty": Frailty(joint_entry, joint_entry)})
    samples = [sample.take(IS_MALE[rows]), sample.take(~IS_MALE[rows])]
    models = [ParametricFitter(PH, family, StoppingRule()).starting_model(s) for s in samples]
    problems = [SmoothProblem(Terms(each), StoppingRule()) for each in samples]
    places = [np.r_[0, 1, 2:5], np.r_[0, 1, 5:8]]
    likelihood = SharedFrailtyLikelihood(problems, models, places)

    def at(params):
        return likelihood([m.at(params[where]) for m, where in zip(models, places, strict=True)])

    params = np.r_[0.4, -0.1, models[0].params[2:], models[1].params[2:]]
    point = at(params)
    for step in 1e-4 * np.eye(8)[[0, 1, 2, 3, 5, 6]]:  # the one weight of a baseline is fixed
        above, below = at(params + step), at(params - step)
        assert_allclose(point.gradient @ step, (above.value - below.value) / 2, atol=2e-8)
        change = (above.gradient - below.gradient) / 2
        assert_allclose(np.delete(point.hessian @ step - change, [4, 7]), 0, atol=1e-7)


def test_a_direct_maximisation_of_the_integrated_likelihood_agrees():
    z = np.linspace(-7, 7, 71)
    prior = stats.norm.pdf(z) / stats.norm.pdf(z).sum()

    def joint_density(params):
        """Of each cluster's data and its effect, on the grid."""
        log_scale, shape = params[2:4][1 * IS_MALE], params[4:6][1 * IS_MALE]
        ratio = np.exp(params[0] * X[["x"]].to_numpy() + params[1] * z)
        left, right = (
            np.exp(-ratio * ((y[end] / np.exp(log_scale)) ** shape)[:, None])
            for end in ("left", "right")
        )
        return (left - right).reshape(-1, 8, len(z)).prod(axis=1) * prior

    best = optimize.minimize(
        lambda params: -np.log(joint_density(params).sum(axis=1)).sum(), [0.6, 0.7, 0, 0.7, 1, 2]
    )
    model = fit_once(WEIBULL, X, y)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-4)
    assert_allclose([*model.coef_, model.frailty_variance_**0.5], best.x[:2], atol=1e-4)
    density = joint_density(best.x)
    assert_allclose(model.cluster_effects_, best.x[1] * density @ z / density.sum(1), atol=1e-3)
    hazard = (TIMES / np.exp(best.x[3])) ** best.x[5] * np.exp(model.cluster_effects_[3])
    man = pd.DataFrame({"x": [0.0], "sex": "male"})
    assert_allclose(model.predict_cluster_survival(man, 3, TIMES)[0], np.exp(-hazard), atol=1e-4)

    steps = 1e-3 * np.eye(6)
    value = lambda move: np.log(joint_density(best.x + move).sum(axis=1)).sum()  # noqa: E731
    hessian = [
        [value(a + b) - value(a - b) - value(b - a) + value(-a - b) for a in steps] for b in steps
    ]
    covariance = np.linalg.inv(-np.array(hessian) / 4e-6)
    assert model.standard_errors_[0] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-3)


@pytest.mark.parametrize(
    "estimator", [WEIBULL, BernsteinSurvival("ph", degree=2), SemiparametricSurvival()], ids=repr
)
def test_a_saved_model_keeps_its_test_and_its_curves_lie_in_their_intervals(estimator):
    model = fit_once(estimator.set_params(strata="sex", frailty="normal"), X, y)
    weibull = fit_once(WEIBULL, X, y)
    assert_allclose(model.cluster_effects_, weibull.cluster_effects_, atol=0.15)
    assert model.frailty_test().statistic == pytest.approx(weibull.frailty_test().statistic, 0.2)
    rows = X[:1]
    lower, upper = model.predict_survival_interval(rows, [1.2])
    assert lower < model.predict_survival_function(rows, times=[1.2]) < upper
    assert_allclose(upper - lower, np.ptp(weibull.predict_survival_interval(rows, [1.2])), 0.3)
    if estimator is WEIBULL:
        saved = pickle.loads(pickle.dumps(model))
        pd.testing.assert_frame_equal(saved.frailty_summary(), model.frailty_summary())


def test_exact_times_are_near_coxph():
    """coxph(Surv(time, event) ~ x + strata(sex) + frailty(cluster), ties = "breslow")."""
    time = np.minimum(TIME, 2.8)
    target = IntervalSurv.from_arrays(time, np.where(TIME < 2.8, time, np.inf), cluster=CLUSTER)
    model = SemiparametricSurvival(strata="sex", frailty="gamma").fit(X, target)
    assert model.coef_[0] == pytest.approx(0.4934, rel=0.05)
    assert model.frailty_variance_ == pytest.approx(0.2937, rel=0.1)


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.floats(0.1, 50), st.randoms(use_true_random=True))
def test_each_stratum_may_have_its_own_unit_of_time_and_rows_any_order(factor, random):
    order = np.array(random.sample(range(len(y)), len(y)))
    target = y.copy()
    for end in ("left", "right"):
        target[end][IS_MALE] *= factor
    model = fit_once(WEIBULL, X.iloc[order], target[order])
    assert_allclose(model.cluster_effects_, fit_once(WEIBULL, X, y).cluster_effects_, atol=1e-4)


def test_a_direct_maximisation_of_the_stratified_cure_model_agrees():
    model = fit_once(CURE, CURE_X, CURE_Y)
    sex = 1 * (CURE_X["sex"] == "male").to_numpy()
    x = (CURE_X["x"] - CURE_X["x"].mean()).to_numpy()
    event = np.isfinite(CURE_Y["right"])
    end = np.array([CURE_Y["right"][event & (sex == s)].max() for s in (0, 1)])
    middle = CURE_Y["left"] + 0.2
    typical = np.array([middle[event & (sex == s)].mean() for s in (0, 1)])
    spread = CURE_X["x"].groupby(sex).transform(lambda part: part - part.mean()).std(ddof=0)

    def objective(params):
        intercepts, (gamma, beta), log_rates = params[:2], params[2:4], params[4:].reshape(2, 2)

        def susceptible_survival(time):
            exposure = np.c_[np.minimum(time, 1.2), np.clip(time - 1.2, 0, 99)]
            hazard = (exposure * np.exp(log_rates[sex])).sum(axis=1) * np.exp(beta * x)
            return np.where(time < end[sex] - 1e-9, np.exp(-hazard), 0)

        share = expit(intercepts[sex] + gamma * x)
        within = susceptible_survival(CURE_Y["left"]) - susceptible_survival(CURE_Y["right"])
        penalty = (intercepts @ intercepts + (gamma * spread) ** 2) / 2.5**2
        penalty += (np.diff(log_rates) ** 2).sum() / 3**2
        penalty += ((log_rates + np.log(typical)[:, None]) ** 2).sum() / 30**2
        return penalty / 2 - np.log(share * within + (1 - share) * ~event).sum()

    best = optimize.minimize(objective, np.zeros(8)).x
    intercepts = best[:2] - best[2] * CURE_X["x"].mean()
    table = model.summary()
    assert_allclose(table["coef"], [*intercepts, *best[2:4]], atol=1e-4)
    assert list(table.loc["incidence"].index) == ["intercept[female]", "intercept[male]", "x"]
    assert_allclose(model.baseline_hazards_["male"], np.exp(best[6:]), rtol=1e-3)
    rows = pd.DataFrame({"x": 0.0, "sex": SEXES[::-1]})
    assert_allclose(model.predict_cure_probability(rows), expit(-intercepts[::-1]), atol=1e-4)

    steps = 1e-3 * np.eye(8)
    value = lambda move: objective(best + move)  # noqa: E731
    hessian = [
        [value(a + b) - value(a - b) - value(b - a) + value(-a - b) for a in steps] for b in steps
    ]
    errors = np.diag(np.linalg.inv(np.array(hessian) / 4e-6)) ** 0.5
    assert_allclose(table["se"].iloc[2:], errors[2:4], rtol=1e-3)


def test_without_features_the_cure_strata_are_separate_fits():
    model = fit_once(CURE, CURE_X[["sex"]], CURE_Y)
    is_male = (CURE_X["sex"] == "male").to_numpy()
    alone = MixtureCureSurvival(knots=[1.2]).fit(None, CURE_Y[is_male])
    men = CURE_X[["sex"]][is_male]
    assert model.score(men, CURE_Y[is_male]) == pytest.approx(alone.score(None, CURE_Y[is_male]))
    assert_allclose(
        model.predict_cure_probability_interval(men[:1]),
        alone.predict_cure_probability_interval(None),
        atol=1e-5,
    )
    assert_allclose(
        model.predict_susceptible_survival(men[:1], TIMES),
        alone.predict_susceptible_survival(None, TIMES),
        atol=1e-5,
    )


def test_the_cure_models_wald_test_covers_both_parts():
    model = fit_once(CURE, CURE_X, CURE_Y)
    labels = [("incidence", "x"), ("latency", "x")]
    table = model.summary().loc[labels]
    covariance = model.joint_covariance_.loc[labels, labels]
    statistic = table["coef"] @ np.linalg.solve(covariance, table["coef"])
    assert model.wald_test("x")[:2] == pytest.approx((statistic, 2))
    for part, name in labels:
        assert model.wald_test(name, part=part).statistic == pytest.approx(
            table["z"][part, name] ** 2
        )
    assert model.wald_test("x", value=model.coef_).p_value == pytest.approx(1)


def test_a_stratum_without_a_plateau_or_without_events_is_named():
    is_male = (CURE_X["sex"] == "male").to_numpy()
    target = np.where(is_male, at_visits(CURE_TIME, 1.6), CURE_Y)
    with pytest.warns(NoPlateauWarning, match="in stratum 'male':"):
        model = MixtureCureSurvival(n_pieces=2, strata="sex").fit(CURE_X, target)
    lower, _ = model.predict_cure_probability_interval(pd.DataFrame({"x": 0.0, "sex": SEXES}))
    assert lower[0] > 0.1
    assert lower[1] == 0
    target["right"][is_male] = np.inf
    with pytest.raises(ValueError, match="Stratum 'male' has no event"):
        model.fit(CURE_X, target)
