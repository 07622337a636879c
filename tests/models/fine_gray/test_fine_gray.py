"""Fine-Gray regression: against R, against hand derivations, and what it refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import assert_derivatives, shared_table

from sksurv_ic import BernsteinSurvival, FineGraySurvival, IntervalSurv
from sksurv_ic._baselines.smooth.families import Weibull
from sksurv_ic._baselines.smooth.parametric import ParametricFitter
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.effects import PH
from sksurv_ic._likelihood.likelihood import Likelihood
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic._models.fine_gray.dropout import chances_of_leaving
from sksurv_ic._models.fine_gray.last_visits import censor_competing_events
from sksurv_ic._optimize.solvers.newton import StoppingRule
from sksurv_ic.compare import standardized_incidence
from sksurv_ic.datasets import make_competing_visits
from sksurv_ic.plotting import StateProbabilityDisplay

X, y = make_competing_visits(200, random_state=0)
LEFT, RIGHT, CAUSE = y["left"], y["right"], y["cause"]
TIMES = [1.0, 3.0]


def fit(X=X, y=y, sample_weight=None, **params):
    return FineGraySurvival(degree=0, **params).fit(X, y, sample_weight)


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.mark.parametrize("cause", [1, 2])
def test_mgus2_agrees_with_cmprsk(cause):
    data, reference = shared_table("mgus2")
    target = IntervalSurv.from_competing_risks(data["cause"], data["months"])
    model = FineGraySurvival(cause).fit(data[["age", "male"]], target)
    coef, se = (pd.Series(reference[f"fine_gray_cause{cause}"][key]) for key in ("coef", "se"))
    assert (np.abs(model.coef_ - coef) < se / 4).all()
    assert_allclose(model.standard_errors_, se, rtol=0.02)


def test_intervals_agree_with_the_joint_likelihood_of_both_causes():
    data, reference = shared_table("pseudo_hiv")
    target = IntervalSurv.from_arrays(data["left"], data["right"], cause=data["cause"])
    coef = pd.Series(reference["fine_gray"]["coef"]["cause1"])
    model = FineGraySurvival().fit(data[coef.index], target)
    assert (np.abs(model.coef_ - coef) < model.standard_errors_ / 4).all()


def test_the_last_visit_follows_kaplan_meiers_curve_of_the_censoring_times():
    # Follow-up ends at 2 for one of four, and at 4 for one of two. The tied event comes first.
    target = IntervalSurv.from_competing_risks([2, 2, 0, 2, 0, 1], [1, 2, 2, 3, 4, 5])
    sample = censor_competing_events(Sample.from_target(np.zeros((6, 0)), target))
    times, chances = sample.last_visits[[0, 1, 3], :, :3].transpose(1, 0, 2)
    assert (times == [2, 4, 5]).all()
    assert_allclose(chances, [[1 / 4, 3 / 8, 3 / 8], [1 / 4, 3 / 8, 3 / 8], [0, 1 / 2, 1 / 2]])


def test_an_interval_is_shared_as_the_other_events_of_its_cause_are():
    # Three exact competing events precede the censoring at 2, and one follows it.
    left, right = [1, 1, 1, 3, 0, 2, 4], [1, 1, 1, 3, 4, np.inf, np.inf]
    target = IntervalSurv.from_arrays(left, right, cause=[2, 2, 2, 2, 2, 0, 0])
    sample = Sample.from_target(np.zeros((7, 0)), target).coded_by([1])
    # If the interval has the share q after 2, Aalen and Johansen's masses before and after 2 are as
    # 4 - q to (3 + q) (1 + q) / (2 + q). They must be as 1 - q to q, so 5 q² + 7 q - 3 = 0.
    q = np.roots([5, 7, -3]).max()
    assert_allclose(censor_competing_events(sample).last_visits[4, 1, 0], (1 - q) / (3 + q))


def test_dropout_may_depend_on_a_feature_at_some_times_only():
    arm = np.array([[-1.0], [1.0]])
    chances = np.array([[0.05, 0.3], [0.05, 0.3], [0.5, 0.5], [1.0, 1.0]])
    followed = np.full((4, 2), 1e4)
    assert_allclose(chances_of_leaving(arm, followed, chances * followed), chances, atol=0.002)


def test_derivatives():
    sample = censor_competing_events(Sample.from_target(X.to_numpy(), y))
    start = ParametricFitter(PH, Weibull(), StoppingRule()).starting_model(sample)
    at = start.with_coef(np.array([0.3, -0.2]))
    assert_derivatives(Likelihood(Terms(sample)), at, np.eye(len(at.params))[:-1])


@pytest.mark.parametrize("design", ["one closing date", "no censoring", "current status"])
def test_a_known_last_visit_gives_the_plain_fit_to_rows_censored_there(design):
    rng = np.random.default_rng(0)
    time, cause = rng.exponential(2, len(X)), rng.integers(1, 3, len(X))
    last_visit = {
        "one closing date": 3.0,
        "no censoring": time.max(),
        "current status": rng.uniform(1, 4, len(X)),
    }[design]
    is_seen = time <= last_visit
    ends = (0.0, last_visit) if design == "current status" else (time, time)

    def target(is_event, **fields):
        left, right = np.where(is_event, ends[0], last_visit), np.where(is_event, ends[1], np.inf)
        return IntervalSurv.from_arrays(left, right, **fields)

    plain = BernsteinSurvival("ph", degree=0).fit(X, target(is_seen & (cause == 1)))
    model = fit(X, target(is_seen, cause=cause * is_seen))
    assert_allclose(
        model.predict_cumulative_incidence(X, TIMES)[:, 0],
        1 - plain.predict_survival_function(X, times=TIMES),
        atol=1e-6,
    )


@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), unit=st.floats(1e-3, 1e3))
def test_counts_are_repeated_rows_in_any_order_and_units(seed, unit):
    rng = np.random.default_rng(seed)
    count = rng.integers(0, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), count))
    rescaled = IntervalSurv.from_arrays(LEFT * unit, RIGHT * unit, cause=CAUSE)
    counted, repeated = fit(sample_weight=count), fit(X.iloc[rows] / unit + 5, rescaled[rows])
    assert_allclose(repeated.coef_ / unit, counted.coef_, rtol=1e-5)
    assert_allclose(repeated.standard_errors_ / unit, counted.standard_errors_, rtol=1e-5)


def test_other_causes_are_pooled_and_names_are_kept(model):
    names = np.array(["", "relapse", "death"], dtype=object)[CAUSE]
    names[(CAUSE == 2) & (np.arange(len(y)) % 2 == 0)] = "transplant"
    named = fit(y=IntervalSurv.from_arrays(LEFT, RIGHT, cause=names), cause="relapse")
    assert_allclose(named.coef_, model.coef_)
    assert named.summary().attrs["n_events"] == (CAUSE == 1).sum()

    table = standardized_incidence(named, X, "arm", [0, 1], TIMES)
    assert (table["cause"] == "relapse").all()
    expected = model.predict_cumulative_incidence(X.assign(arm=1), TIMES).mean(axis=0)[0]
    assert_allclose(table["estimate"][2:], expected)


def test_each_stratum_has_its_own_last_visits():
    stratified = fit(X[["arm"]], strata="arm")
    alone = fit(None, y[X["arm"] == 1])
    for method in ("predict_cumulative_incidence", "predict_cumulative_incidence_interval"):
        expected = getattr(alone, method)(None, TIMES)
        assert_allclose(getattr(stratified, method)(pd.DataFrame({"arm": [1.0]}), TIMES), expected)


def test_the_terms_that_impute_features_are_close_to_those_of_the_fit():
    # Censored where its event was found, a competing row would pull imputed values too little.
    model = fit()
    sample = model._read_sample(X, y, None, reset=True)
    fitted = Likelihood(Terms(model._whitened(sample))).row_values(model._curves.curves)
    rough = model._row_scores(model._curves, model._transformed(sample))
    assert rough[CAUSE == 2].sum() == pytest.approx(fitted[CAUSE == 2].sum(), rel=0.05)


def test_a_saved_model_has_the_same_intervals_around_its_incidence(model):
    lower, upper = pickle.loads(pickle.dumps(model)).predict_cumulative_incidence_interval(X, TIMES)
    incidence = model.predict_cumulative_incidence(X, TIMES)
    assert ((lower < incidence) & (incidence < upper)).all()
    assert_allclose(lower, model.predict_cumulative_incidence_interval(X, TIMES)[0])


def test_what_the_model_cannot_know_is_refused(model):
    assert not hasattr(model, "log_likelihood_")
    assert not hasattr(model, "aic_")
    for method in (model.score, model.log_likelihood_samples, model.residuals):
        with pytest.raises(ValueError, match="brier_scorer"):
            method(X, y)
    with pytest.raises(ValueError, match="later start"):
        model.predict_cumulative_incidence(X, TIMES, start=0.5)
    with pytest.raises(ValueError, match="other states"):
        StateProbabilityDisplay.from_estimator(model, X)
    with pytest.raises(ValueError, match=r"one of \[1, 2\]; got 3"):
        fit(cause=3)
    with pytest.raises(ValueError, match="unknown in rows"):
        fit(*make_competing_visits(50, unknown=0.5, random_state=0))
    with pytest.raises(ValueError, match="takes no late entry"):
        fit(*make_competing_visits(50, entry=(0, 1), random_state=0))
