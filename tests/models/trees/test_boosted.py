import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import X, fit, fit_once, y
from threadpoolctl import threadpool_limits

from sksurv_ic import BernsteinSurvival, BoostedSurvival, IntervalSurv
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic._models.trees.predictor import ProportionalLikelihood, predictor_likelihood
from sksurv_ic._models.trees.trees import thread_count
from sksurv_ic.datasets import make_interval_censored, make_nonlinear

BOOSTED = BoostedSurvival(random_state=0)
kinds = pytest.mark.parametrize("kind", ["po", "ph"])


@kinds
def test_the_rows_likelihood_and_its_derivatives(kind):
    X, y = make_interval_censored(200, coef=[1], exact=0.3, entry=(0, 5), random_state=0)
    y["entry"][0] = 0
    model = BernsteinSurvival(kind, degree=4, reference=[0], fixed_coef=[1]).fit(X, y)
    sample = Sample.from_target(X, y)
    rows, eta = ProportionalLikelihood(model._curves.curves, Terms(sample)), sample.X[:, 0]
    assert rows(eta)[0].sum() == pytest.approx(model.log_likelihood_)
    assert_allclose((rows(eta + 1e-5) - rows(eta - 1e-5))[:2] / 2e-5, rows(eta)[1:], atol=1e-6)


def test_the_accelerated_rows_likelihood_and_its_derivatives():
    X, y = make_interval_censored(200, coef=[1], exact=0.3, entry=(0, 5), random_state=0)
    y["entry"][0] = 0
    model = BernsteinSurvival("aft", degree=2, reference=[0], fixed_coef=[1]).fit(X, y)
    sample = Sample.from_target(X, y)
    rows, eta = predictor_likelihood(model._curves.curves, Terms(sample)), sample.X[:, 0]
    assert rows(eta)[0].sum() == pytest.approx(model.log_likelihood_)
    assert_allclose((rows(eta + 1e-5) - rows(eta - 1e-5))[:2] / 2e-5, rows(eta)[1:], 0.01, 0.01)


@pytest.mark.parametrize("early_stopping", [True, False])
def test_accelerated_curves_are_as_wide_as_new_times_spread(early_stopping):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    time = np.exp(np.abs(X[:, 0]) + 0.3 * rng.normal(size=3000))
    y, trees = IntervalSurv.from_arrays(time, time), {} if early_stopping else {"n_estimators": 300}
    model = fit(BOOSTED, X[:400], y[:400], model="aft", early_stopping=early_stopping, **trees)
    lower, upper = model.predict_quantile(X[400:], [0.1, 0.9]).T
    assert np.mean((lower < time[400:]) & (time[400:] < upper)) == pytest.approx(0.8, abs=0.05)
    assert np.polyfit(np.abs(X[:, 0]), model.predict(X), 1)[0] == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize("kind", ["po", "ph", "aft"])
def test_it_beats_the_linear_model_on_bent_effects(kind):
    X, y = make_nonlinear(3000, model=kind, n_features=6, baseline="weibull", random_state=0)
    boosted, linear = (
        fit(m, X[:1200], y[:1200], model=kind) for m in (BOOSTED, BernsteinSurvival())
    )
    assert boosted.score(X[1200:], y[1200:]) > linear.score(X[1200:], y[1200:]) + 0.04
    assert boosted.feature_importances_[[0, 1, 4]].min() > boosted.feature_importances_[5]
    assert boosted.feature_importances_.sum() == pytest.approx(1)
    assert boosted.n_iter_ == boosted.validation_score_.argmax()


@kinds
def test_stumps_on_one_flag_reach_the_linear_fit(kind):
    X, y = make_interval_censored(400, coef=[1.5], exact=0.3, baseline="weibull", random_state=0)
    flag = X > 0
    boosted = fit(BOOSTED, flag, y, model=kind, early_stopping=False, n_estimators=200)
    linear = BernsteinSurvival(kind, bias_reduction=False).fit(flag, y)
    assert np.ptp(boosted.predict(flag)) == pytest.approx(linear.coef_[0], abs=0.03)
    assert boosted.n_iter_ == 200


def test_late_entry_is_honoured_where_ignoring_it_fails():
    X, y, truth = make_interval_censored(
        3000,
        model="ph",
        coef=[1],
        baseline="weibull",
        entry=(0.3, 3),
        return_truth=True,
        random_state=0,
    )
    model = fit(BOOSTED, X, y, model="ph")
    naive = fit(BOOSTED, X, IntervalSurv.from_arrays(y["left"], y["right"]), model="ph")
    rows = np.linspace(-1, 1, 21)[:, None]
    expected = truth.survival(rows, [2]) / truth.survival(rows, [model.start_time_])
    errors = [m.predict_survival_function(rows, times=[2]) - expected for m in (model, naive)]
    assert np.abs(errors[0]).mean() < 0.05 < 0.15 < errors[1].mean()


@pytest.mark.parametrize("design", ["weights", "clusters"])
def test_noise_is_not_learnt_from_copies_of_held_out_rows(design):
    rng = np.random.default_rng(0)
    noise, rows = rng.normal(size=(len(y), 4)), np.repeat(np.arange(len(y)), 6)
    if design == "weights":
        model = fit(BOOSTED, noise, y, np.full(len(y), 6.0))
    else:
        copies = IntervalSurv.from_arrays(y["left"][rows], y["right"][rows], cluster=rows)
        model = fit(BOOSTED, noise[rows] + rng.normal(0, 0.01, (len(rows), 4)), copies)
    assert model.validation_score_.max() < 0.1


def test_a_single_cluster_is_learnt_from():
    together = IntervalSurv.from_arrays(y["left"], y["right"], cluster=["ward"] * len(y))
    assert fit(BOOSTED, X, together).n_iter_ == fit_once(BOOSTED).n_iter_ > 0


def test_a_table_of_counts_is_learnt_from():
    count = [600, 300, 100, 100, 300, 600]
    y = IntervalSurv.from_arrays([0, 1, 2] * 2, [1, 2, np.inf] * 2, count=count)
    model = fit(BOOSTED, np.repeat([[0], [1]], 3, axis=0), y)
    expected = [[0.4, 0.1], [0.9, 0.6]]
    assert_allclose(model.predict_survival_function([[0], [1]], times=[1, 2]), expected, atol=0.02)


def test_a_large_sample_keeps_the_trees_up_to_the_best(monkeypatch):
    monkeypatch.setattr("sksurv_ic._models.trees.boosting._MAX_ROWS_TO_REGROW", 0)
    model = fit(BOOSTED)
    assert model.n_iter_ == model.validation_score_.argmax() > 0
    assert model.score(X, y) * len(y) == pytest.approx(model.log_likelihood_)


def test_too_few_trees_are_reported():
    with pytest.warns(ConvergenceWarning, match="Raise n_estimators"):
        assert not fit(BOOSTED, n_estimators=2).converged_


def test_threads_change_nothing():
    one, two = (
        fit(BOOSTED, n_jobs=n, max_features=0.5, n_estimators=12, early_stopping=False).predict(X)
        for n in (1, 2)
    )
    assert_array_equal(one, two)


def test_members_without_a_meaning_are_absent():
    model = fit_once(BOOSTED)
    names = ["coef_", "standard_errors_", "summary", "predict_survival_interval", "variance"]
    assert not any(hasattr(model, name) for name in names)


@pytest.mark.parametrize(
    ("name", "value"),
    [("model", "cox"), ("learning_rate", 0), ("max_depth", 0.5), ("validation_fraction", 1)],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        fit(BOOSTED, **{name: value})


def test_weights_that_sum_to_one_grow_the_same_trees():
    one, other = (
        fit(BOOSTED, X, y, w, early_stopping=False, n_estimators=10) for w in (1, 1 / 128)
    )
    assert_allclose(other.predict(X), one.predict(X), atol=1e-6)
    assert other.log_likelihood_ == pytest.approx(one.log_likelihood_)


@pytest.mark.parametrize("kind", [float, "category"])
def test_a_missing_value_is_learnt_from(kind):
    X, y = make_interval_censored(1500, coef=[1.5], baseline="weibull", random_state=0)
    missing, other = X[:, 0] > 0.5, np.arange(1500) % 3
    frame = pd.DataFrame({"x": np.where(missing, np.nan, other)}).astype(kind)
    risk = fit(BOOSTED, frame, y, early_stopping=False, n_estimators=100).predict(frame)
    flag = BernsteinSurvival().fit(missing[:, None], y)
    assert risk[missing].mean() - risk[~missing].mean() == pytest.approx(flag.coef_[0], abs=0.05)


def test_a_value_that_was_never_missing_counts_as_the_median():
    model = fit(BOOSTED, X[:149], y[:149], early_stopping=False, n_estimators=20)
    assert model.predict([[np.nan, 0.0]]) == model.predict([[np.median(X[:149, 0]), 0.0]])


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_constraint_holds_against_the_data(direction, sign):
    x = np.linspace(-2, 2, 400)
    time = np.random.default_rng(0).exponential(np.exp(x**2 + sign * x / 2))
    frame, y = pd.DataFrame({"x": x}), IntervalSurv.from_arrays(time, time)
    free = BoostedSurvival(random_state=0, early_stopping=False, n_estimators=40)
    steps = direction * np.diff(fit(free, frame, y, monotonic_cst={"x": direction}).predict(frame))
    assert steps.min() >= 0 < steps.max()
    assert (direction * np.diff(fit_once(free, frame, y).predict(frame))).min() < 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"monotonic_cst": {"z": 1}}, "which X lacks"),
        ({"monotonic_cst": [1]}, "each of 2"),
        ({"monotonic_cst": [0, 1]}, "'b' is a category"),
        ({"monotonic_cst": [1, 0], "formula": "a"}, "formula"),
    ],
)
def test_bad_constraints_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(BOOSTED, pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "u", "v")}), **options)


@pytest.mark.parametrize("formula", [None, "a * b"])
def test_contributions_add_up_to_the_risk(formula):
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "u", "v"), "unused": 1.0})
    model = fit(BOOSTED, frame, formula=formula, early_stopping=False, n_estimators=20)
    parts = model.predict_contributions(frame)
    assert_allclose(parts.sum(axis=1), model.predict(frame), atol=1e-10)
    assert_array_equal(np.ptp(parts, axis=0) > 0, [True, True, False, False])


def test_threads_stay_within_a_workers_limit():
    thread_count(1)
    with threadpool_limits(1):
        assert thread_count(-1) == thread_count(2) == 1
