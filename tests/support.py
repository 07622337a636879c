"""Helpers shared by the tests."""

import inspect
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

import sksurv_ic
from sksurv_ic.datasets import make_additive_hazards, make_cure, make_interval_censored
from sksurv_ic.target.rules import build_target, competing_risks

SHARED = Path(__file__).parents[2] / "shared" / "data"
X, y = make_interval_censored(150, baseline="weibull", exact=0.2, random_state=0)
# These refuse the common data, so their own files check the same properties.
OWN_DESIGNS = (sksurv_ic.SampledCohortSurvival, sksurv_ic.GroupedTimeSurvival)
TIMES = np.array([0.5, 1.0, 2.0, 3.0, 20.0])


def simulate_for(estimator, n, coef=(0.5, -0.5), **design):
    """Data that follow the estimator's own model."""
    if hasattr(estimator, "predict_cure_probability"):
        return make_cure(n, coef=coef, incidence_coef=coef, **design)
    if isinstance(estimator, sksurv_ic.AdditiveHazardsSurvival):
        return make_additive_hazards(n, coef=np.abs(coef), **design)
    kind = getattr(estimator, "model", "ph")
    return make_interval_censored(n, model=kind, coef=coef, baseline="weibull", **design)


def fit(estimator, X=X, y=y, sample_weight=None, **params):
    return clone(estimator).set_params(**params).fit(X, y, sample_weight)


def all_estimators():
    """Every public estimator with its defaults, and with each other `model` that it offers."""
    for name in sksurv_ic.__all__:
        cls = getattr(sksurv_ic, name)
        if cls is sksurv_ic.BoostedSurvival:
            # It is random, and slow: one model, two folds and short runs.
            yield cls(
                random_state=0, learning_rate=0.25, n_iter_no_change=4, validation_fraction=0.5
            )
        elif inspect.isclass(cls) and issubclass(cls, BaseEstimator):
            for model in getattr(cls, "_models", None) or [None]:
                yield cls() if model is None else cls(model=model)


def interval_estimators():
    return [each for each in all_estimators() if not isinstance(each, OWN_DESIGNS)]


def estimators_with(*members, among=interval_estimators):
    chosen = [each for each in among() if all(hasattr(each, m) for m in members)]
    return pytest.mark.parametrize("estimator", chosen, ids=repr)


def shared_data(name, resolution=None):
    """(X, y, reference answers) of a validation data set."""
    if not SHARED.is_dir():
        pytest.skip("the validation data are not beside the checkout")
    data = pd.read_csv(SHARED / f"{name}.csv")
    if "time" in data:
        data = data.assign(**competing_risks(data["cause"], data.pop("time").to_numpy(float)))
    fields = ["cause", "origin_left", "origin_right", "left", "right", "entry"]
    y = build_target({name: data[name] for name in fields if name in data})
    reference = json.loads((SHARED / "reference.json").read_text()).get(name)
    X = data.drop(columns=list(y.dtype.names))
    return X, y if resolution is None else recorded(y, resolution=resolution), reference


def recorded(y, **fields):
    """y with further constant fields, such as its resolution."""
    columns = {name: y[name] for name in y.dtype.names}
    return build_target(columns | {name: np.full(len(y), v) for name, v in fields.items()})


def assert_same_fit(one, other, X, times, tolerance=1e-6, other_X=None, time_factor=1.0):
    other_X = X if other_X is None else other_X
    assert_allclose(
        other.predict_survival_function(other_X, times=np.multiply(times, time_factor)),
        one.predict_survival_function(X, times=times),
        atol=tolerance,
    )
    # A hazard difference is per unit of time, and a mean time is in that unit.
    power = {"AdditiveHazardsSurvival": 1, "MixtureCureSurvival": -1}.get(type(one).__name__, 0)
    assert_allclose(
        other.predict(other_X) * time_factor**power, one.predict(X), atol=10 * tolerance
    )


def assert_valid_curves(model, X, times):
    curves = model.predict_survival_function(X, times=np.r_[0.0, np.sort(times)])
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves, axis=1) <= 0).all()
    assert (curves >= 0).all()
