"""What comes after a fit follows that fit, inside scikit-learn's wrappers too."""

import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import X, recorded, y

from sksurv_ic import (
    BoostedSurvival,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SurvivalEnsemble,
    unwrap,
)
from sksurv_ic.datasets import make_cure, make_interval_censored
from sksurv_ic.exceptions import SeenClusterWarning
from sksurv_ic.metrics import concordance_scorer
from sksurv_ic.model_selection import ClusterKFold, cross_val_curves

WEIGHT = 1 + np.arange(len(y)) % 4


def checks(model, y=y, **options):
    return np.hstack(
        [
            model.residuals(X, y, "dfbeta", **options).ravel(),
            model.likelihood_ratio_test(X, y, **options),
            model.proportionality_test(X, y, **options)["statistic"],
        ]
    )


def test_refits_have_the_weights_and_the_settings_of_the_fit():
    counted = recorded(y, count=WEIGHT)
    expected = checks(ParametricSurvival("ph").fit(X, counted), counted)
    model = ParametricSurvival("ph").fit(X, y, WEIGHT)
    assert_allclose(checks(model.set_params(model="aft", distribution="gamma")), expected)
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(checks(loaded, sample_weight=WEIGHT), expected)
    for own, rows in [(loaded, slice(None)), (model, slice(None, None, -1))]:
        with pytest.raises(ValueError, match="Pass sample_weight here too"):
            own.residuals(X[rows], y[rows], "dfbeta")


class LogNormalAFT(ParametricSurvival):
    def __init__(self):
        super().__init__(model="aft", distribution="lognormal")


def test_a_subclass_may_fix_a_parameter():
    model, plain = LogNormalAFT().fit(X, y), ParametricSurvival("aft", "lognormal").fit(X, y)
    assert model.summary().attrs["scale"] == "log time ratio"
    assert_allclose(model.predict(X), plain.predict(X))
    assert_allclose(model.baseline_summary(), plain.baseline_summary())


def test_a_pipeline_is_left_as_it_was_fitted():
    table = pd.DataFrame(X, columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler(), ParametricSurvival()).fit(table, y)
    pipeline.predict_quantile(table)
    assert list(unwrap(pipeline)[0].coef_names_) == ["a", "b"]
    assert list(pipeline[-1].coef_names_) == ["x0", "x1"]


def test_select_from_model_keeps_what_a_lasso_keeps():
    X, y = make_interval_censored(600, coef=[3, 0, 0.6, 0, -0.6, 0.6], random_state=0)
    lasso = ParametricSurvival("po", alpha=0.02, l1_ratio=1.0)
    for getter in ("auto", "feature_importances_"):
        selector = SelectFromModel(lasso, importance_getter=getter).fit(X, y)
        assert (selector.get_support() == (selector.estimator_.coef_ != 0)).all()
        assert selector.get_support()[[0, 2, 4, 5]].all()


def test_select_from_model_is_not_misled_by_as_many_coefficients_as_columns():
    rows = np.arange(len(y))
    table = pd.DataFrame({"site": rows % 2, "arm": np.array(list("abc"))[rows % 3], "x": X[:, 0]})
    with pytest.raises(ValueError, match="importance_getter"):
        SelectFromModel(ParametricSurvival(strata="site")).fit(table, y).get_support()


def test_selectors_see_both_parts_of_a_cure_model():
    X, y = make_cure(600, coef=[0, 0.3, 0], incidence_coef=[2.5, 0, 0], random_state=0)
    model = MixtureCureSurvival(n_pieces=2, variance=None)
    for selector in (SelectFromModel(model), RFE(model, n_features_to_select=1)):
        assert selector.fit(X, y).get_support().tolist() == [True, False, False]
        assert selector.importance_getter == "auto"


@pytest.mark.parametrize(
    "model",
    [
        ParametricSurvival("ph", time_varying=[0]),
        MixtureCureSurvival(latency_features=[0]),
        BoostedSurvival(monotonic_cst={"x0": 1}),
    ],
    ids=repr,
)
def test_rfe_refuses_a_setting_that_names_columns(model):
    for selector in (RFE(model), RFECV(model, cv=2)):
        with pytest.raises(ValueError, match="RFE cannot keep track of"):
            selector.fit(X, y)


def test_rfe_does_not_take_a_category_for_a_slope():
    table = pd.DataFrame({"x": X[:, 0], "grade": pd.Categorical(WEIGHT)})
    for selector in (RFE(ParametricSurvival()), RFECV(ParametricSurvival(), cv=2)):
        with pytest.raises(ValueError, match="Encode those first"):
            selector.fit(table, y)


@pytest.mark.parametrize("copies", [False, True])
def test_scoring_new_rows_of_known_clusters_warns(copies):
    cluster = np.arange(len(y)) % 30
    rows = cluster if copies else np.arange(len(y))
    features, target = X[rows], recorded(y[rows], cluster=cluster, resolution=0)
    model = ParametricSurvival(variance=None)
    for scoring in (None, concordance_scorer):
        with pytest.warns(SeenClusterWarning, match="ClusterKFold"):
            cross_val_score(model, features, target, scoring=scoring, cv=2)
        assert np.isfinite(cross_val_score(model, features, target, cv=ClusterKFold(2))).all()
    with pytest.warns(SeenClusterWarning):
        cross_val_curves(model, features, target, [1], cv=KFold(2))
    own = slice(None) if copies else slice(40)  # its own rows are not new
    assert np.isfinite(model.fit(features, target).score(features[own], target[own]))


def test_threads_leave_the_filters_of_warnings_alone():
    before = list(warnings.filters)
    members = [(name, ParametricSurvival(name)) for name in ("ph", "po", "aft")]
    with joblib.parallel_config(backend="threading"):
        SurvivalEnsemble(members, n_jobs=4).fit(X, y)
    assert warnings.filters == before


def test_contributions_count_repeated_rows():
    rows = np.repeat(np.arange(len(y)), np.where(X[:, 0] > 0.5, 20, 1))
    model = BoostedSurvival(early_stopping=False, n_estimators=30, max_depth=1)
    parts = model.fit(X[rows], y[rows]).predict_contributions(X[rows])
    assert_allclose(parts.sum(axis=1), model.predict(X[rows]), atol=1e-9)
    assert_allclose(parts.mean(axis=0), 0, atol=1e-6)
    assert np.abs(parts[:, 0]).max() > 0.1


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.SeparationWarning")
def test_a_cohorts_residuals_are_finite_where_its_curve_reaches_zero():
    n_at_zero = 0
    for seed in range(8):
        X, y = make_interval_censored(20, exact=1, coef=[1.5, -1], random_state=seed)
        model = SampledCohortSurvival().fit(X, y, np.random.default_rng(seed).uniform(0.3, 4, 20))
        just_before = model.predict_survival_function(X, times=0.999999 * y["left"])
        n_at_zero += (np.diag(just_before) == 0).sum()
        for kind in ("martingale", "deviance", "cox_snell"):
            assert np.abs(model.residuals(X, y, kind)).max() < 50
    assert n_at_zero > 0
