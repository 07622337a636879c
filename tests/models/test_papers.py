"""The sources' own variants, each against a calculation that shares no code with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from sksurv_ic import (
    BernsteinSurvival,
    GeneralizedExponentialMixture,
    GroupedTimeSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    Turnbull,
)
from sksurv_ic.datasets import (
    load_hiv_denmark,
    make_cure,
    make_interval_censored,
    make_mixture,
    make_split_plot,
)

GUAN = {"tau": 5500, "reference": "corner", "variance": "fixed_baseline"}


@pytest.mark.parametrize(
    ("kind", "degree", "coef", "errors"),
    [
        ("po", 7, [0.596, -0.021, 0.012], [0.297, 0.005, 0.005]),
        ("ph", 22, [0.486, -0.024, 0.012], [0.26, 0.004, 0.004]),
    ],
)
def test_guans_printed_rows(kind, degree, coef, errors):
    model = BernsteinSurvival(kind, degree=degree, **GUAN).fit(*load_hiv_denmark())
    assert_array_equal(model.reference_, [0, 72, 0])
    assert_allclose(model.coef_, coef, atol=1e-3)
    assert_allclose(model.standard_errors_, errors, atol=5e-4)


def test_the_corner_has_the_lowest_predictor_and_the_errors_are_those_of_theorem_3_4():
    X, y = make_interval_censored(200, coef=[1, -0.5, 0], exact=0.3, random_state=0)
    model = BernsteinSurvival(degree=6, **GUAN | {"tau": 80}).fit(X, y)
    centred = X - model.reference_
    assert (centred @ model.coef_).min() >= 0
    ends = (model.predict_survival_function(X, times=y[end]) for end in ("left", "right"))
    weight = sum(np.diag(curves) * (1 - np.diag(curves)) for curves in ends)
    assert_allclose(np.linalg.inv(model.covariance_), centred.T * weight @ centred, 1e-4)


@pytest.mark.parametrize("reference", ["corner", (0, 72, 0)])
def test_guans_accelerated_fit_is_the_direct_maximum_and_beats_the_printed_row(reference):
    X, y = load_hiv_denmark()
    model = BernsteinSurvival("aft", degree=12, tau=5500, reference=reference).fit(X, y)
    centred, spread, j = X.to_numpy() - model.reference_, X.std().to_numpy(), np.arange(13)

    def loss(params):
        clock = np.exp(-centred @ (params[:3] / spread)) / model.tau_
        left, right = (
            special.betainc(j + 1, 13 - j, np.minimum(y[end] * clock, 1)[:, None])
            for end in ("left", "right")
        )
        return (
            -np.log(np.maximum((right - left) @ params[3:], 1e-300)).sum()
            + 297 * params[3:].sum()
            - 297
        )

    def maximum(coef, held):
        bounds = [(c, c) if held else (-5, 5) for c in coef * spread] + [(1e-9, 1)] * 13
        start = np.r_[coef * spread, np.full(13, 1 / 13)]
        return -optimize.minimize(loss, start, method="SLSQP", bounds=bounds, tol=1e-9).fun

    assert -loss(np.r_[model.coef_ * spread, model.weights_]) == pytest.approx(
        model.log_likelihood_
    )
    assert maximum(0.9 * model.coef_, False) == pytest.approx(model.log_likelihood_, abs=1e-3)
    for sign in (1, -1):
        assert maximum(sign * np.array([0.542, 0.015, 0.004]), True) < model.log_likelihood_ - 1


@pytest.mark.parametrize(
    "options",
    [
        {"reference": "corner", "alpha": 0.1},
        {"reference": "mean"},
        {"variance": "fixed_baseline", "strata": "us"},
    ],
)
def test_guans_options_are_refused_where_they_have_no_meaning(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BernsteinSurvival(**options).fit(*load_hiv_denmark())


def test_the_cure_model_without_priors_and_its_joint_covariance():
    X, y = make_cure(300, random_state=0)
    model = MixtureCureSurvival(1, latency_features=[0], priors=False).fit(X, y)

    def loss(params):
        rate, chance = (
            np.exp(params[4] + params[3] * X[:, 0]),
            special.expit(params[0] + X @ params[1:3]),
        )
        left, right = (np.exp(-rate * y[e]) * (y[e] < model.end_time_) for e in ("left", "right"))
        return -np.log(chance * (left - right) + (1 - chance) * np.isinf(y["right"])).sum()

    best = optimize.minimize(loss, np.zeros(5), tol=1e-9)
    steps = 1e-3 * np.eye(5)
    hessian = [
        [sum(s * t * loss(best.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    assert_allclose(model.summary()["coef"], best.x[:4], atol=1e-5)
    assert_allclose(model.joint_covariance_, 4e-6 * np.linalg.inv(hessian)[:4, :4], atol=1e-6)
    assert model.joint_covariance_.index.equals(model.summary().index)
    shrunk = MixtureCureSurvival(1, latency_features=[0]).fit(X, y)
    assert shrunk.log_likelihood_ < model.log_likelihood_


def test_the_origins_follow_turnbulls_estimate():
    start, end, count = [0, 0, 1, 2], [1, 2, 2, 3], [10, 20, 30, 40]
    y = IntervalSurv.from_doubly_censored(start, end, [4, 5, 6, 20], [5, 6, 7, np.inf], count=count)
    model = MixtureCureSurvival(1).fit(None, y)
    assert_array_equal(model.origin_support_, [[0, 1], [1, 2], [2, 3]])
    assert_allclose(model.origin_probabilities_, [0.15, 0.45, 0.4], atol=1e-6)
    plain = Turnbull().fit(None, IntervalSurv.from_arrays(start, end, count=count))
    assert_allclose(model.origin_probabilities_, plain.probabilities_, atol=1e-6)


def test_sadiqs_taylor_form():
    X, y = make_split_plot(30, coef=[0.5], unit_sd=0.25, random_state=0)
    model, times = GroupedTimeSurvival().fit(X, y), [2, 5, 9]
    ratio = np.exp(model.cluster_effects_.iloc[0])
    hazard = -np.log(model.predict_cluster_survival(X[:1], y["cluster"][0], times)) / ratio
    expected = np.exp(-hazard) * (1 + model.cluster_sd_**2 * hazard * (hazard - 1) / 2)
    assert_allclose(model.predict_taylor_survival(X[:1], times), expected, atol=1e-7)
    exact = model.predict_survival_function(X[:1], times=times)
    assert np.abs(expected - exact).max() < np.abs(np.exp(-hazard) - exact).max() / 10


def test_sadiqs_binomial_variances():
    left, right, tank = [0, 1, 2] * 2, [1, 2, np.inf] * 2, list("aaabbb")
    y = IntervalSurv.from_arrays(left, right, count=[4, 6, 10, 8, 3, 9], cluster=tank)
    table = GroupedTimeSurvival().fit(None, y).binomial_table(None, y)
    at_risk, share = np.array([20, 16, 20, 12]), np.array([0.8, 10 / 16, 0.6, 0.75])
    assert list(table.index) == list("aabb")
    assert_allclose(table[["at_risk", "survival"]].T, [at_risk, share])
    assert_allclose(table["variance"], stats.binom.var(at_risk, share) / at_risk**2)
    pooled = np.tile([28.5 / 41, 19.5 / 29], 2)
    assert_allclose(table["link_variance"], (1 - pooled) / (at_risk * pooled * np.log(pooled) ** 2))


def test_censored_times_replaced_by_the_largest_observed():
    y = IntervalSurv.from_right_censored([1.1, 2.3, 4.7, 3, 9], [1, 1, 1, 0, 0])
    model = GeneralizedExponentialMixture(1, "mle", censoring="largest_observed", fixed_shape=1)
    assert model.fit(None, y).rates_ == pytest.approx(5 / (1.1 + 2.3 + 3 * 4.7), rel=1e-5)


def test_the_two_families_under_each_method_and_loss():
    y = make_mixture(200, weights=[1], shapes=[3], rates=[1], end=100, random_state=0)[1]
    table, times = GeneralizedExponentialMixture(1, prior="flat").compare_estimates(y), y["left"]
    assert len(table) == 16
    for _, row in table.iterrows():
        expected = stats.exponweib.logpdf(times, row["shape_0"], 1, scale=1 / row["rate_0"]).sum()
        assert row["log_likelihood"] == pytest.approx(expected)
    assert (table["aic"].unstack().diff(axis=1)["generalized"] < 0).all()
    # Under a flat prior the exponential's rate is Gamma(n + 1, the total time).
    rates = table.xs("exponential", level="family")["rate_0"].unstack() * times.sum()
    assert_allclose(rates[["squared", "entropy"]], [[201, 200]] * 2, atol=0.4)
