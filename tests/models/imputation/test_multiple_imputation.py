"""Multiple imputation: its draws, its pooling, and how it predicts for incomplete rows."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import saved_arrays

from sksurv_ic import (
    CompetingRisksSurvival,
    IntervalSurv,
    MultipleImputation,
    ParametricSurvival,
    SampledCohortSurvival,
    SurvivalForest,
)
from sksurv_ic._models.imputation.feature_model import FeatureModel
from sksurv_ic._models.imputation.training import TrainingData
from sksurv_ic.compare import standardized_survival
from sksurv_ic.datasets import make_interval_censored

N = 120
RNG = np.random.default_rng(0)
NUMBERS, y = make_interval_censored(N, model="ph", baseline="weibull", random_state=0)
COMPLETE = pd.DataFrame(
    {"z": NUMBERS[:, 0], "dose": np.exp(NUMBERS[:, 1]), "arm": RNG.choice(["a", "b", "c"], N)}
)
X = COMPLETE.mask((RNG.uniform(size=(N, 3)) < 0.25) & [False, True, True])
TIMES = [1.0, 2.0]


def imputing(estimator=None, n_imputations=2, **options):
    estimator = estimator or ParametricSurvival("ph")
    return MultipleImputation(estimator, n_imputations, random_state=0, n_rounds=1, **options)


@pytest.fixture(scope="module")
def model():
    return imputing(n_imputations=3).fit(X, y)


def test_the_feature_models_derivatives_match_finite_differences():
    rng = np.random.default_rng(1)
    feature = FeatureModel(
        rng.normal(size=(30, 3)), rng.normal(size=(4, 2)), np.arange(30) % 4, rng.uniform(size=30)
    )

    def at(params):
        chances = feature.chances(params)
        return feature.loss(params, chances), *feature.derivatives(params, chances)

    params = rng.normal(size=10)
    _, gradient, hessian = at(params)
    for index, step in enumerate(1e-6 * np.eye(10)):
        up, down = at(params + step), at(params - step)
        assert_allclose((up[0] - down[0]) / 2e-6, gradient[index], atol=1e-6)
        assert_allclose((up[1] - down[1]) / 2e-6, hessian[index], atol=1e-6)


def test_the_outcome_undoes_the_bias_of_the_complete_cases():
    rng = np.random.default_rng(2)
    x = 1.0 * (rng.uniform(size=3000) < 0.4)
    has_event = rng.exponential(size=3000) < 0.4 * np.exp(1.2 * x)
    target = IntervalSurv.from_arrays(1.0 * ~has_event, np.where(has_event, 1.0, np.inf))
    is_seen = rng.uniform(size=3000) < np.where(has_event, 0.3, 0.9)
    exponential = ParametricSurvival("ph", "exponential")
    pooled = imputing(exponential, 4).set_params(n_rounds=3)
    pooled.fit(np.where(is_seen, x, np.nan)[:, None], target)

    # By hand, the maximum likelihood estimate shares out each outcome as its complete rows do.
    events, others = (
        rows.sum() * np.bincount(x[rows & is_seen].astype(int)) / (rows & is_seen).sum()
        for rows in (has_event, ~has_event)
    )
    by_hand = np.diff(np.log(np.log1p(events / others)))
    assert_allclose(pooled.coef_, by_hand, atol=0.1)
    assert exponential.fit(x[is_seen, None], target[is_seen]).coef_ > by_hand + 0.1


def test_the_table_and_the_test_follow_rubins_rules(model):
    coefs = np.array([fit.coef_ for fit in model.estimators_])
    between = 4 / 3 * coefs.var(axis=0, ddof=1)
    total = between + np.mean([fit.standard_errors_**2 for fit in model.estimators_], axis=0)
    share = between / total
    complete_df = np.isfinite(y["right"]).sum() - 4
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    df = 1 / (share**2 / 2 + 1 / observed_df)

    table = model.summary()
    assert_allclose(table["coef"], model.coef_)
    assert_allclose([table["se"], model.standard_errors_], [np.sqrt(total)] * 2)
    assert_allclose([table["missing_information"], model.missing_information_], [share] * 2)
    assert_allclose(table["upper"], coefs.mean(axis=0) + stats.t.ppf(0.975, df) * np.sqrt(total))
    assert model.wald_test("dose").p_value == pytest.approx(table["p_value"]["dose"])
    assert model.wald_test("arm").df == 2
    assert "imputed 3 times: dose" in repr(table)


def test_a_contrast_equals_the_recoded_fit_whatever_n_jobs(model):
    recoded = X.assign(arm=pd.Categorical(X["arm"], ["b", "c", "a"]))
    with joblib.parallel_config("threading"):
        expected = imputing(n_imputations=3, n_jobs=2).fit(recoded, y).summary().loc["arm_c"]
    table = model.contrast({"z": 0, "dose": 1, "arm": ["c", "b"]}, {"arm": "b"})
    assert_allclose(table.iloc[0], expected, rtol=1e-4)
    assert (table.iloc[1][["coef", "lower", "upper"]] == 0).all()
    with pytest.raises(ValueError, match="needs every feature"):
        model.contrast(X, COMPLETE)


def test_with_nothing_missing_it_is_the_plain_fit():
    plain = ParametricSurvival("ph").fit(COMPLETE, y)
    pooled = imputing().fit(COMPLETE, y)
    assert pooled.summary().drop(columns="missing_information").equals(plain.summary())
    assert pooled.score(COMPLETE, y) == pytest.approx(plain.score(COMPLETE, y), rel=1e-14)
    assert_array_equal(pooled.predict_quantile(COMPLETE), plain.predict_quantile(COMPLETE))
    assert_array_equal(
        pooled.predict_survival_interval(COMPLETE[:2], TIMES),
        plain.predict_survival_interval(COMPLETE[:2], TIMES),
    )
    assert np.isfinite(pooled.score(X, y))


def test_held_out_outcomes_never_reach_the_imputation(model):
    """The likelihood of any outcome is what the curves say, and those never see an outcome."""
    survival = model.predict_survival_function(X, times=TIMES)
    for left, right, chance in [(2, np.inf, survival[:, 1]), (1, 2, -np.diff(survival)[:, 0])]:
        outcome = IntervalSurv.from_arrays([left] * N, [right] * N)
        assert_allclose(model.log_likelihood_samples(X, outcome), np.log(chance))


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 19), min_size=1, max_size=8))
def test_a_prediction_depends_on_its_own_row_alone(model, rows):
    assert_allclose(model.predict(X.iloc[rows]), model.predict(X[:20])[rows])


def test_a_new_rows_other_features_inform_its_missing_one():
    twins = np.column_stack([NUMBERS[:, 1], NUMBERS[:, 1] + RNG.normal(0, 0.3, N)])
    pooled = imputing(n_imputations=5).fit(twins, y)
    pairs = pooled._fits_and_rows(np.array([[np.nan, -1.0], [np.nan, 1.0]]))
    assert_allclose(np.mean([rows[:, 0] for _, rows in pairs], axis=0), [-0.9, 0.9], atol=0.25)


def test_imputations_share_a_splines_knots():
    pooled = imputing(ParametricSurvival("ph", formula="bs(log(dose), df=4)")).fit(X, y)
    first, second = (fit._read_rows(COMPLETE).X for fit in pooled.estimators_)
    assert_array_equal(first, second)
    assert list(pooled.missing_shares_) == ["dose"]


def test_incidences_are_pooled_inside_their_intervals():
    cause = np.isfinite(y["right"]) * (1 + np.arange(N) % 2)
    target = IntervalSurv.from_arrays(y["left"], y["right"], cause=cause)
    pooled = imputing(CompetingRisksSurvival("weibull")).fit(X[["dose"]], target)
    row = pd.DataFrame({"dose": [np.nan]})
    incidence = pooled.predict_cumulative_incidence(row, TIMES)
    lower, upper = pooled.predict_cumulative_incidence_interval(row, TIMES)
    assert ((lower < incidence) & (incidence < upper)).all()
    assert_allclose(incidence.sum(axis=1), 1 - pooled.predict_survival_function(row, times=TIMES))
    assert not hasattr(pooled, "predict_cure_probability")


def test_each_counted_subject_gets_its_own_draw():
    counts = np.arange(N) % 3
    data = TrainingData.read(ParametricSurvival(), X, y, counts, RNG)
    assert data.sample.count.sum() == counts.sum()
    assert data.incomplete.sum() == counts[X.isna().any(axis=1)].sum()


def test_it_is_saved_without_rows_and_cross_validated(model):
    assert all(N not in array.shape for array in saved_arrays(model))
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.summary().equals(model.summary())
    assert np.isfinite(cross_val_score(imputing(), X[["arm"]], y, cv=2)).all()


@pytest.mark.parametrize(
    ("estimator", "features", "message"),
    [
        (SurvivalForest(), X, "needs an estimator with coefficients"),
        (make_pipeline(ParametricSurvival()), X, "pipeline's last step"),
        (SampledCohortSurvival(), X, "unmeasured features itself"),
        (ParametricSurvival("ph", frailty="gamma"), X, "ties the rows of a cluster"),
        (ParametricSurvival(strata="arm"), X, "stratum 'arm' is missing"),
        (ParametricSurvival(), X.assign(z=np.nan), "'z' is missing in every row"),
    ],
)
def test_refusals_name_their_cause(estimator, features, message):
    clustered = IntervalSurv.from_arrays(y["left"], y["right"], cluster=np.arange(N) // 4)
    with pytest.raises(ValueError, match=message):
        MultipleImputation(estimator).fit(features, clustered)


def test_standardisation_is_refused(model):
    with pytest.raises(ValueError, match="not pooled"):
        standardized_survival(model, X, "arm", ["a", "b"], TIMES)


@pytest.mark.parametrize("formula", [None, "dose + arm"])
def test_the_error_on_a_missing_value_shows_both_ways(formula):
    with pytest.raises(ValueError, match=r"MultipleImputation\(model\).* X\[keep\] and y\[keep\]"):
        ParametricSurvival(formula=formula).fit(X, y)


def test_a_pooled_test_names_no_clusters_that_the_data_lack():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((60, 2)) < 0.1, np.nan, rng.normal(size=(60, 2)))
    times = rng.exponential(size=60)
    y = IntervalSurv.from_arrays(times, times)
    test = MultipleImputation(ParametricSurvival(), 2, 0).fit(X, y).wald_test()
    assert "F distribution" in repr(test)
    assert "clusters" not in repr(test)
