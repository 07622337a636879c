"""The ensemble against its members' own curves and scores."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from support import TIMES, X, assert_valid_curves, y

from sksurv_ic import (
    BoostedSurvival,
    IntervalSurv,
    MidpointAdapter,
    ParametricSurvival,
    SemiparametricSurvival,
    SurvivalEnsemble,
    SurvivalForest,
    Turnbull,
)
from sksurv_ic._models.ensemble import default_members
from sksurv_ic.datasets import make_interval_censored

PAIR = [("ph", ParametricSurvival("ph")), ("po", ParametricSurvival("po"))]
FRAME = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "u", "v")})


def test_curves_and_likelihoods_are_the_weighted_means_of_the_members():
    by_name = make_column_transformer(("passthrough", ["a"]))
    members = [
        ("steps", SemiparametricSurvival()),
        ("strata", ParametricSurvival(strata="b")),
        ("piped", make_pipeline(by_name, ParametricSurvival())),
        ("cox", MidpointAdapter(CoxPHSurvivalAnalysis())),
    ]
    model = SurvivalEnsemble(members, cv=2).fit(FRAME, y)
    own = [*model.named_estimators_.values()]
    pairs = [(own[0], FRAME), (own[1], FRAME), (own[2][-1], X[:, :1]), (own[3], FRAME)]
    weights = [*model.weights_.values()]
    curves = [each.predict_survival_function(rows, times=TIMES) for each, rows in pairs]
    assert_allclose(
        model.predict_survival_function(FRAME, times=TIMES),
        np.average(curves, 0, weights),
        atol=1e-12,
    )
    chances = [np.exp(each.log_likelihood_samples(rows, y)) for each, rows in pairs]
    assert_allclose(np.exp(model.log_likelihood_samples(FRAME, y)), np.average(chances, 0, weights))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(FRAME), model.predict(FRAME))


def test_the_weights_maximise_the_held_out_likelihood_and_its_prior():
    model, chances = SurvivalEnsemble(PAIR, cv=KFold(3)).fit(X, y), np.zeros((2, len(y)))
    for train, test in KFold(3).split(X):
        for row, kind in zip(chances, ("ph", "po"), strict=True):
            fitted = ParametricSurvival(kind).fit(X[train], y[train])
            row[test] = np.exp(fitted.log_likelihood_samples(X[test], y[test]))
    best = minimize_scalar(
        lambda w: -np.log([w, 1 - w] @ chances).sum() - 2 * np.log(w * (1 - w)), bounds=(0, 1)
    )
    assert model.weights_["ph"] == pytest.approx(best.x, abs=1e-3)


def test_the_true_model_takes_the_weight_under_late_entry():
    X, y = make_interval_censored(
        1500, model="ph", baseline="weibull", entry=(0.2, 2), random_state=0
    )
    model = SurvivalEnsemble([PAIR[0], ("none", ParametricSurvival(formula="1"))], cv=2)
    assert model.fit(pd.DataFrame(X).add_prefix("x"), y).weights_["ph"] > 0.9
    assert model.start_time_ == y["entry"].min()


def test_counts_and_weights_agree_and_no_features_are_needed():
    count, members = 1 + np.arange(len(y)) % 3, [*PAIR, ("steps", Turnbull())]
    model = SurvivalEnsemble(members, cv=KFold(2))
    counted = model.fit(None, IntervalSurv.from_arrays(y["left"], y["right"], count=count)).weights_
    assert model.fit(None, y, count).weights_ == pytest.approx(counted)
    assert model.predict_survival_function(None, times=TIMES).shape == (1, len(TIMES))
    assert np.isfinite(model.score(None, y))


def test_the_default_members_take_missing_values_and_categories_in_any_unit_and_frame(monkeypatch):
    # The number of trees has no bearing on what they take.
    monkeypatch.setattr(default_members, "SurvivalForest", partial(SurvivalForest, n_estimators=8))
    few_trees = partial(BoostedSurvival, n_estimators=10, early_stopping=False)
    monkeypatch.setattr(default_members, "BoostedSurvival", few_trees)
    levels = [None if row % 11 == 0 else level for row, level in enumerate(FRAME["b"])]
    numbers = FRAME["a"].mask(FRAME.index % 7 == 0)
    in_pandas = pd.DataFrame({"a": numbers, "b": pd.Series(levels, dtype=object), "c": X[:, 1]})
    rescaled = in_pandas.assign(a=1e-3 * in_pandas["a"], c=1e4 * in_pandas["c"])
    in_polars = pl.DataFrame(rescaled.to_dict("list"))
    risks = []
    for frame in in_pandas, in_polars:
        model = SurvivalEnsemble(cv=2, random_state=0).fit(frame, y)
        assert_valid_curves(model, frame, TIMES)
        assert np.isfinite(model.predict(frame[:1])).all()
        assert model.score(frame, y) > Turnbull().fit(None, y).score(None, y)
        risks.append(model.predict(frame))
    assert_allclose(*risks, atol=1e-5)


@pytest.mark.parametrize(
    ("members", "cause"),
    [([], "estimators must"), (PAIR * 2, "distinct"), ([Turnbull()], "estimators must")],
)
def test_bad_members_are_refused(members, cause):
    with pytest.raises(ValueError, match=cause):
        SurvivalEnsemble(members).fit(X, y)


def test_its_own_folds_need_no_more_of_the_data_than_its_members_do():
    frame = FRAME.assign(b=FRAME["b"].mask(FRAME.index == 0, "seen once"))
    wards = IntervalSurv.from_arrays(y["left"], y["right"], cluster=np.arange(len(y)) % 3)
    members = [(kind, ParametricSurvival(kind, alpha=0.01)) for kind in ("ph", "po")]
    assert np.isfinite(SurvivalEnsemble(members).fit(frame, wards).score(frame, wards))
