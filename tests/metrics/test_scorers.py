"""The scorers inside scikit-learn's tools."""

from copy import copy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.inspection import PartialDependenceDisplay
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    cross_validate,
    learning_curve,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.datasets import load_whas500
from sksurv.ensemble import RandomSurvivalForest

from sksurv_ic import (
    BernsteinSurvival,
    BoostedSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    Turnbull,
)
from sksurv_ic.datasets import make_competing_risks, make_interval_censored
from sksurv_ic.metrics import calibration_scorer, concordance_scorer, log_likelihood_scorer

X, y = make_interval_censored(300, coef=[1.5, 0, -1.5], baseline="weibull", random_state=0)
X = pd.DataFrame(X, columns=["a", "noise", "b"])
WEIGHT = np.random.default_rng(0).integers(0, 4, len(y))
SCORERS = {"fit": log_likelihood_scorer, "c": concordance_scorer, "cal": calibration_scorer}
models = pytest.mark.parametrize(
    "model",
    [ParametricSurvival(), BoostedSurvival(early_stopping=False, n_estimators=20)],
    ids=repr,
)


@pytest.mark.parametrize("scorer", SCORERS.values(), ids=SCORERS)
def test_a_scorer_sees_through_searches_and_pipelines(scorer):
    pipe = make_pipeline(StandardScaler(), BernsteinSurvival())
    search = GridSearchCV(pipe, {"bernsteinsurvival__degree": [2]}, scoring=scorer, cv=2).fit(X, y)
    expected = scorer(BernsteinSurvival(degree=2).fit(X, y), X, y)
    assert scorer(search, X, y) == pytest.approx(expected) == search.score(X, y)
    assert np.isfinite(scorer(Turnbull().fit(None, y), None, y))


def test_the_scorers_take_another_librarys_estimator():
    X, y = load_whas500()
    X = X.select_dtypes("number")
    forest = RandomSurvivalForest(20, min_samples_leaf=15, random_state=0)
    folds = KFold(2, shuffle=True, random_state=0)
    theirs, ours = (
        cross_validate(model, X, y, cv=folds, scoring=SCORERS)
        for model in (forest, BernsteinSurvival("ph"))
    )
    for name, tolerance in [("fit", 0.4), ("c", 0.05), ("cal", 0.05)]:
        assert_allclose(theirs[f"test_{name}"], ours[f"test_{name}"], atol=tolerance)


@pytest.mark.parametrize("routing", [True, False])
def test_weights_reach_the_fit_and_every_scorer(routing):
    train, test = np.arange(150), np.arange(150, 300)
    with config_context(enable_metadata_routing=routing):
        model = ParametricSurvival()
        model = model.set_fit_request(sample_weight=True) if routing else model
        search = GridSearchCV(model, {}, scoring=SCORERS, refit=False, cv=[(train, test)])
        results = search.fit(X, y, sample_weight=WEIGHT).cv_results_
    train, test = (np.repeat(rows, WEIGHT[rows]) for rows in (train, test))
    model = ParametricSurvival().fit(X.iloc[train], y[train])
    for name, scorer in SCORERS.items():
        assert_allclose(results[f"mean_test_{name}"], scorer(model, X.iloc[test], y[test]), 1e-4)


def test_a_scorer_can_decline_routed_weights():
    with config_context(enable_metadata_routing=True):
        model = ParametricSurvival().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        declining = copy(log_likelihood_scorer)
        assert declining.set_score_request(sample_weight=False) is declining
        own, scorer = (
            cross_validate(model, X, y, cv=2, scoring=scoring, params={"sample_weight": WEIGHT})
            for scoring in (None, declining)
        )
    assert_allclose(scorer["test_score"], own["test_score"])
    assert log_likelihood_scorer.weight_request is True


@models
def test_feature_selectors_find_the_true_features(model):
    recursive = RFECV(model, cv=2, scoring=log_likelihood_scorer).fit(X, y)
    assert recursive.support_[[0, 2]].all()
    assert log_likelihood_scorer(recursive, X, y) == pytest.approx(recursive.score(X, y))
    forward = SequentialFeatureSelector(model, n_features_to_select=2, cv=2).fit(X, y)
    assert list(forward.get_feature_names_out()) == ["a", "b"]


def test_halving_search_and_learning_curve():
    search = HalvingGridSearchCV(
        ParametricSurvival("ph"), {"alpha": [100, 0.001, 10]}, cv=2, random_state=0
    ).fit(X, y)
    assert search.best_params_ == {"alpha": 0.001}
    _, _, scores = learning_curve(
        ParametricSurvival(), X, y, cv=3, train_sizes=[25, 200], scoring=log_likelihood_scorer
    )
    assert scores[1].mean() > scores[0].mean()


@models
def test_partial_dependence(model):
    display = PartialDependenceDisplay.from_estimator(
        model.fit(X, y), X, ["a", "b"], grid_resolution=5
    )
    plt.close(display.figure_)
    rising, falling = (part.average[0] for part in display.pd_results)
    assert rising[-1] > rising[0]
    assert falling[-1] < falling[0]


def test_competing_causes_are_calibrated_as_one_event():
    X, y = make_competing_risks(3000, rates=[0.3, 0.3], random_state=0)
    model = SampledCohortSurvival().fit(X, y)
    assert calibration_scorer(model, 3 * X, y) < -0.1 < -0.03 < calibration_scorer(model, X, y)
