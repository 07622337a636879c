"""Every estimator inside scikit-learn's and scikit-survival's machinery."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_array, column_or_1d
from sksurv import datasets
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_censored
from support import (
    adapt,
    all_estimators,
    cases_in_turn,
    estimators_having,
    quick,
    quick_classes,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    unwrap,
)
from sksurv_ic._baselines.smooth import degree_search
from sksurv_ic.datasets import load_hiv_denmark

ignore_data_warnings = pytest.mark.filterwarnings(
    "ignore::sksurv_ic.exceptions.CollinearityWarning",
    "ignore::sksurv_ic.exceptions.OverfittingWarning",
    "ignore::sksurv_ic.exceptions.SeparationWarning",
    "ignore::sksurv_ic.exceptions.IdentifiabilityWarning",
)


class FlatTarget:
    """Lets scikit-learn's checks, which make a 1-D y, run on a survival estimator."""

    def _read_target(self, y):
        if y is not None:
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=float), warn=True)
            time = np.exp(np.arcsinh(y))
            left, right = time, time if hasattr(self, "ties") else 1.5 * time
            if hasattr(self, "grid"):
                left, right = np.floor(np.log1p(time)), np.floor(np.log1p(time)) + 1
            y = IntervalSurv.from_arrays(left, right)
        return super()._read_target(y)


def with_flat_target(estimator):
    name = f"Flat{type(estimator).__name__}"
    # Pickling finds a class by its name in the module.
    cls = globals().setdefault(
        name, type(name, (FlatTarget, type(estimator)), {"__module__": __name__})
    )
    settings = estimator.get_params()
    if "variance" in settings:
        settings["variance"] = None  # no check asks for an interval
    if "n_components" in settings:
        settings["method"] = "mle"
    else:
        # No check needs the exact maximum, and on separated data the last steps to it are many.
        settings["tol"] = 0.05
    if "n_estimators" in settings:
        settings["n_estimators"] = 2
    if "early_stopping" in settings:
        settings["early_stopping"] = False
    return cls(**settings)


def expected_failures(estimator):
    scattered = {
        "check_estimators_pickle": "It scatters NaN, and partly measured rows are refused."
    }
    return scattered if hasattr(estimator, "ties") else {}


@ignore_data_warnings
@parametrize_with_checks(
    [with_flat_target(estimator) for estimator in quick_classes()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check, monkeypatch):
    # The tree models have no parameter that shortens their search for a baseline.
    for name in ("ROUNDS", "_COARSE_ROUNDS"):
        monkeypatch.setattr(degree_search, name, ((0, 1),))
    monkeypatch.setattr(degree_search, "_MAX_REFINEMENTS", 0)
    check(estimator)


FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame}


def one_hot_pipeline(estimator, frame):
    """Return a pipeline that codes both levels of a category, and the HIV table that it takes."""
    X, _ = load_hiv_denmark()
    table = frame({"us": np.where(X["us"], "yes", "no"), "age": X["age"], "pyr": X["pyr"]})
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder=StandardScaler())
    return make_pipeline(encode, clone(estimator)), table


@ignore_data_warnings
@cases_in_turn(estimators_having("wald_test", among=quick_classes), "frame", FRAMES)
def test_a_pipeline_with_a_full_one_hot_encoding(estimator, frame):
    X, y = load_hiv_denmark()
    estimator, y = adapt(estimator, y)
    pipe, table = one_hot_pipeline(estimator, frame)
    restored = pickle.loads(pickle.dumps(pipe.fit(table, y)))
    plain = clone(estimator).fit(X, y)
    expected = plain.predict_survival_function(X, times=[365, 2000])
    assert_allclose(restored.predict_survival_function(table, times=[365, 2000]), expected, 1e-6)
    assert_allclose(restored.score(table, y), plain.score(X, y), 1e-6)


@ignore_data_warnings
# permutation_importance turns a polars frame into an array, for any estimator.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_such_a_pipeline_is_cross_validated_and_its_features_are_permuted(frame):
    X, y = load_hiv_denmark()
    plain = ParametricSurvival(variance=None)
    pipe, table = one_hot_pipeline(plain, frame)
    assert_allclose(cross_val_score(pipe, table, y, cv=3), cross_val_score(plain, X, y, cv=3), 1e-6)
    importance = permutation_importance(pipe.fit(table, y), table, y, n_repeats=3, random_state=0)
    assert importance.importances_mean[2] > 0


def test_unwrap_of_a_search_inside_a_pipeline():
    X, y = load_hiv_denmark()
    search = GridSearchCV(BernsteinSurvival(), {"degree": [0, 3]}, cv=2)
    pipe = make_pipeline(StandardScaler(), search).fit(X, y)
    model, scaled = unwrap(pipe, X)
    assert model is search.best_estimator_
    assert_allclose(scaled.std(axis=0), 1)
    with pytest.raises(ValueError, match="refit=False"):
        unwrap(clone(search).set_params(refit=False).fit(X, y), X)


@cache
def data_with_coxs_fit(name):
    """Return one of scikit-survival's data sets as (X, y), and Cox's model fitted to it."""
    X, y = getattr(datasets, f"load_{name}")()
    step = 1 + len(y) // 2000  # flchain has nearly 8,000 rows, and a quarter of them will do
    X, y = X[::step], y[::step]
    X = pd.get_dummies(X.drop(columns="chapter", errors="ignore"), drop_first=True, dtype=float)
    X = StandardScaler().fit_transform(SimpleImputer().fit_transform(X))
    return X, y, CoxPHSurvivalAnalysis(alpha=1e-6).fit(X, y)


@ignore_data_warnings
@cases_in_turn(
    estimators_having("wald_test", among=all_estimators),
    "name",
    ["gbsg2", "whas500", "flchain", "veterans_lung_cancer"],
)
def test_the_data_and_metrics_of_scikit_survival(estimator, name):
    X, y, cox = data_with_coxs_fit(name)
    event, time = (y[field] for field in y.dtype.names)
    estimator, _ = adapt(estimator, IntervalSurv.from_right_censored(time, event))
    model = clone(estimator).fit(X, y)
    assert model.converged_
    ours, theirs = (concordance_index_censored(event, time, m.predict(X))[0] for m in (model, cox))
    # Hazards that add up cannot follow effects this strong and stay positive.
    slack = 0.06 if isinstance(model, AdditiveHazardsSurvival) else 0.01
    assert ours > theirs - slack
    times = np.quantile(time[event], [0.3, 0.6])
    theirs = np.array([function(times) for function in cox.predict_survival_function(X[:700])])
    ours = model.predict_survival_function(X[:700], times=times)
    inside = time[:700] < time.max()
    scores = [brier_score(y, y[:700][inside], each[inside], times)[1] for each in (ours, theirs)]
    assert (scores[0] < scores[1] + slack).all()
    # Rows in order of time put each held-out fold outside the training range.
    rows = np.argsort(time)[:: 1 + len(time) // 700]
    estimator = quick(estimator).set_params(variance=None)
    assert np.isfinite(cross_val_score(estimator, X[rows], y[rows], cv=KFold(3))).all()
