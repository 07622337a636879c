"""The Gompertz and generalized gamma families."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_derivatives, assert_valid_curves, shared_data

from sksurv_ic import IntervalSurv, ParametricSurvival
from sksurv_ic._baselines.extended.generalized_gamma import GeneralizedGamma
from sksurv_ic._baselines.extended.gompertz import Gompertz
from sksurv_ic._baselines.extended.log_gamma import log_hazards
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.effects import EFFECTS
from sksurv_ic._likelihood.likelihood import Likelihood
from sksurv_ic._likelihood.model import Model
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic.datasets import load_channing_house, load_mgus, make_interval_censored

FAMILIES = ["gompertz", "generalized_gamma"]


@pytest.mark.parametrize(("kind", "family"), [("ph", "gompertz"), ("aft", "generalized_gamma")])
def test_the_fits_of_flexsurv(kind, family):
    X, y, reference = shared_data("breast_cosmesis", resolution=0)
    expected = reference[family]
    model = ParametricSurvival(kind, family, reference=[0]).fit(X, y)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-5)
    fitted = model.baseline_params_ | {"chemo": model.coef_[0]}
    assert fitted == pytest.approx(expected["params"], rel=1e-3)

    table = model.baseline_summary()
    on_log_scale = table.index.isin(["rate", "sigma"])
    table[on_log_scale] = np.log(table[on_log_scale])
    errors = (table["upper"] - table["lower"]) / (2 * stats.norm.ppf(0.975))
    errors["chemo"] = model.standard_errors_[0]
    assert errors.to_dict() == pytest.approx(expected["working_se"], rel=2e-3)
    for row in expected["predictions"]:
        curve = model.predict_survival_function(X[:1].assign(**row["features"]), times=row["times"])
        assert_allclose(curve[0], row["survival"], atol=1e-4)


@pytest.mark.parametrize("kind", EFFECTS)
@pytest.mark.parametrize(
    "baseline",
    [Gompertz(2.0, 1.5, -0.5, growth, start=0.1) for growth in (-0.8, 0.0, 0.05)]
    + [GeneralizedGamma(0.5, 1.2, 0.1, -0.2, shape) for shape in (-1.0, 0.0, 0.01, 1.0)],
    ids=repr,
)
def test_the_derivatives(kind, baseline):
    sample = Sample(
        X=np.array([[0.3, -1], [1, 0.5], [-0.7, 0.2], [0.1, 1], [-1, -0.4]]),
        left=np.array([0.0, 1.0, 2.0, 3.0, 0.7]),
        right=np.array([1.5, 2.5, 2.0, np.inf, 4.0]),
        entry=np.array([0.0, 0.5, 0.0, 1.0, 0.0]),
        weight=np.array([1.0, 2.0, 1.0, 1.0, 0.5]),
        row=np.arange(5),
    )
    model = Model(EFFECTS[kind], np.array([0.4, -0.3]), baseline)
    assert_derivatives(Likelihood(Terms(sample)), model, h=1e-4)


@pytest.mark.parametrize("kind", EFFECTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_reported_parameters_give_the_obvious_likelihood(kind, family):
    X, y = make_interval_censored(150, model=kind, coef=[0.6], entry=(1, 4), random_state=0)
    model = ParametricSurvival(kind, family).fit(X, y)
    ratio = np.exp(model.coef_ * (X[:, 0] - model.reference_))
    if family == "gompertz":
        shape, rate = model.baseline_params_.values()
        baseline = stats.gompertz(rate / shape, scale=1 / shape)
    else:
        mu, sigma, q = model.baseline_params_.values()
        baseline = stats.gengamma(q**-2, q / sigma, scale=np.exp(mu) * (q**2) ** (sigma / q))

    def survival(t):
        s = baseline.sf(t / ratio if kind == "aft" else t)
        return {"aft": s, "ph": s**ratio, "po": s / (ratio + (1 - ratio) * s)}[kind]

    expected = np.log((survival(y["left"]) - survival(y["right"])) / survival(y["entry"]))
    assert model.log_likelihood_ == pytest.approx(expected.sum())
    assert model.score(X, y) == pytest.approx(expected.mean())
    assert model.aic_ == pytest.approx(2 * (1 + len(model.baseline_params_) - expected.sum()))


@pytest.mark.parametrize(
    ("q", "nested"),
    [
        (1.0, stats.weibull_min(2.5)),
        (0.4, stats.gamma(6.25, scale=0.16)),
        (-1.0, stats.invweibull(2.5)),
        *[(q, stats.lognorm(0.4)) for q in (-1e-13, 0.0, 1e-13)],
    ],
)
def test_the_generalized_gamma_nests_the_simpler_families(q, nested):
    baseline = GeneralizedGamma(origin=0.0, unit=0.4, shape=np.arcsinh(q))
    times = np.array([0.1, 0.5, 1.0, 2.0, 30.0])
    assert_allclose(baseline.cumulative_hazard(times), -nested.logsf(times), 1e-9, 1e-16)
    assert_allclose(baseline.log_hazard(times), nested.logpdf(times) - nested.logsf(times), 1e-9)


# Q, w, the log cumulative hazard and the log hazard, by mpmath with 25 digits
@pytest.mark.parametrize(
    ("q", "w", "cumulative", "rate"),
    [
        (0.0001, 5.0, 2.712528995752392, 1.6463104638088772),
        (-0.0001, -8.0, -35.02237239843609, -32.92747357431111),
        (0.0099, 13.5, 4.594297124332566, 2.6756681378539104),
        (-0.0101, 2.0, 1.3242327983711226, 0.8537520069789576),
        (0.003, 300.0, 11.037872786205071, 6.187317937736215),
        (-0.3, -40.0, -1808256.2572815467, -1808243.0533143335),
        (3.0, -300.0, -100.18964328718894, -101.28825557585705),
        (-10.0, 6.0, -0.44572258400871323, -2.302585092994046),
    ],
)
def test_the_generalized_gamma_near_zero_and_in_the_tails(q, w, cumulative, rate):
    assert_allclose(np.ravel(log_hazards(np.array([w]), q)), [cumulative, rate], rtol=1e-11)


def test_a_gompertz_curve_that_levels_off_has_infinite_quantiles():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(400, 1))
    left_over = 1 - rng.exponential(size=400) / (0.5 * np.exp(0.7 * x[:, 0]))
    times = -np.log(np.maximum(left_over, 1e-9))
    y = IntervalSurv.from_right_censored(event=times < 4, time=np.minimum(times, 4))
    model = ParametricSurvival("ph", "gompertz", reference=[0]).fit(x, y)
    shape, rate = model.baseline_params_.values()
    plateau = np.exp(rate / shape)
    assert model.predict_survival_function([[0]], times=[np.inf]) == pytest.approx(plateau)
    early, late = model.predict_quantile([[0]], [0.2, 0.9])[0]
    assert early == pytest.approx(np.log1p(-np.log(0.8) * shape / rate) / shape)
    assert late == np.inf
    lower, upper = model.predict_quantile_interval([[0]], [0.2, 0.9])
    assert lower[0, 0] < early < upper[0, 0] < np.inf
    assert lower[0, 1] == upper[0, 1] == np.inf
    gained = model.predict_restricted_mean([[0]], 200) - model.predict_restricted_mean([[0]], 100)
    assert gained == pytest.approx(100 * plateau, rel=1e-4)


def test_a_falling_gompertz_hazard_long_after_time_zero_keeps_its_digits():
    times = stats.lomax(3).ppf(np.arange(0.5, 100) / 100)
    early = IntervalSurv.from_arrays(times, times)
    late = IntervalSurv.from_arrays(times + 300, times + 300, entry=np.full(100, 300))
    one, other = (ParametricSurvival("ph", "gompertz").fit(None, y) for y in (early, late))
    assert other.log_likelihood_ == pytest.approx(one.log_likelihood_)
    assert other.baseline_params_["shape"] == pytest.approx(one.baseline_params_["shape"])


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.floats(-12, 12), st.sampled_from(FAMILIES), st.sampled_from(list(EFFECTS)))
def test_the_unit_of_time_changes_no_prediction(exponent, family, kind):
    X, y = load_channing_house()
    predictions = []
    for unit in (1.0, 10**exponent):
        scaled = IntervalSurv.from_arrays(
            y["left"] * unit, y["right"] * unit, entry=y["entry"] * unit
        )
        model = ParametricSurvival(kind, family, adjust=False).fit(X, scaled)
        predictions.append(model.predict_survival_interval(X[:1], [900 * unit, 1100 * unit]))
    assert_allclose(*predictions, atol=1e-5)


def test_a_q_without_a_finite_maximum_gives_valid_curves_and_a_warning():
    """Uniform times are the limit of the family as Q grows."""
    times = np.arange(1, 41) / 40
    y = IntervalSurv.from_arrays(times, times)
    with pytest.warns(UserWarning, match="do not determine the generalized gamma's Q"):
        model = ParametricSurvival(distribution="generalized_gamma", adjust=False).fit(None, y)
    assert_valid_curves(model, None, [0.5, 1, 2, np.inf])
    assert model.predict_quantile(None)[0] == pytest.approx(0.5, abs=0.03)
    assert model.log_likelihood_ > ParametricSurvival(adjust=False).fit(None, y).log_likelihood_


def test_a_likelihood_that_is_level_in_q_is_not_taken_for_a_maximum():
    """The profile likelihood is the same to three decimals from Q = 3 on."""
    _, y = load_mgus()
    has_event = (y["cause"] > 0) & (y["left"] <= 60)
    y = IntervalSurv.from_right_censored(event=has_event, time=y["left"].clip(max=60))
    with pytest.warns(UserWarning, match="do not determine the generalized gamma's Q"):
        ParametricSurvival(distribution="generalized_gamma").fit(None, y)


@pytest.mark.parametrize("shape", [0.05, 1.0])
def test_gompertz_bounds_do_not_flip_where_the_hazard_overflows(shape):
    times = np.log1p(shape * stats.expon.ppf((np.arange(300) + 0.5) / 300) / 0.06) / shape
    y = IntervalSurv.from_right_censored(event=times < 5, time=np.minimum(times, 5))
    model = ParametricSurvival("ph", "gompertz").fit(None, y)
    may_level_off = model.baseline_summary().loc["shape", "lower"] < 0
    assert may_level_off == (shape < 0.1)
    _, upper = model.predict_survival_interval(None, [1e3, 1e4, 1e6, 1e12])
    assert_allclose(upper, float(may_level_off), atol=1e-6)
    assert np.isinf(model.predict_quantile_interval(None, 0.9)[1]).all() == may_level_off
