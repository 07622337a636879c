"""Helpers shared by the tests."""

import inspect
import io
import json
import pickle
from itertools import cycle, islice
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

import sksurv_ic
from sksurv_ic.datasets import (
    load_breast_cosmesis,
    make_additive_hazards,
    make_cure,
    make_interval_censored,
)
from sksurv_ic.target.fields import competing_risks
from sksurv_ic.target.validation import build_target

SHARED = Path(__file__).parents[2] / "shared" / "data"
X, y = make_interval_censored(150, baseline="weibull", exact=0.2, random_state=0)
TIMES = np.array([0.5, 1.0, 2.0, 3.0, 20.0])
# They hold other estimators, and have tests of their own.
WRAPPERS = {sksurv_ic.MidpointAdapter, sksurv_ic.MultipleImputation, sksurv_ic.SurvivalEnsemble}
# By default these classes fit many baselines and choose one, or search from many starts.
QUICK_SETTINGS = {
    sksurv_ic.AdditiveHazardsSurvival: {"n_pieces": 3},
    sksurv_ic.BernsteinSurvival: {"degree": 2},
    sksurv_ic.CompetingRisksSurvival: {"baseline": "weibull"},
    sksurv_ic.FineGraySurvival: {"degree": 2},
    sksurv_ic.GeneralizedExponentialMixture: {"n_components": 1},
    sksurv_ic.IllnessDeathSurvival: {"baseline": "weibull"},
    sksurv_ic.MixtureCureSurvival: {"n_pieces": 3},
}
SHARED_FITS = {}


def takes_intervals(estimator):
    return not isinstance(estimator, sksurv_ic.SampledCohortSurvival)


def adapt(estimator, y=y):
    """(estimator, y) that suit each other: with a grid over y, or with exact times, if needed."""
    if hasattr(estimator, "grid"):
        ends = np.r_[y["left"], y["right"]]
        grid = np.quantile(np.unique(ends[(ends > 0) & (ends < np.inf)]), np.arange(1, 7) / 6)
        return clone(estimator).set_params(grid=grid.tolist()), y
    if not takes_intervals(estimator):
        y, event = y.copy(), np.isfinite(y["right"])
        y["left"][event] = y["right"][event] = (y["left"] + y["right"])[event] / 2
    return estimator, y


def simulate_for(estimator, n, coef=(0.5, -0.5), **design):
    """Data that follow the estimator's own model."""
    if not takes_intervals(estimator):
        design["exact"] = 1
    if hasattr(estimator, "predict_cure_probability"):
        return make_cure(n, coef=coef, incidence_coef=coef, **design)
    if isinstance(estimator, sksurv_ic.AdditiveHazardsSurvival):
        return make_additive_hazards(n, coef=np.abs(coef), **design)
    kind = getattr(estimator, "model", "ph")
    return make_interval_censored(n, model=kind, coef=coef, baseline="weibull", **design)


def fit(estimator, X=X, y=None, sample_weight=None, **params):
    """A fitted clone. Only the default y is adapted, so that no test's own is changed unseen."""
    if y is None:
        estimator, y = adapt(estimator)
    return clone(estimator).set_params(**params).fit(X, y, sample_weight)


def fit_once(estimator, X=X, y=None):
    """Return a fit that is shared by all tests with these settings and data.

    A test must not change the model, and must not rely on the warnings of its fit.
    """
    key = joblib.hash((estimator, X, y))
    if key not in SHARED_FITS:
        SHARED_FITS[key] = fit(estimator, X, y)
    return SHARED_FITS[key]


def all_estimators():
    """Every public estimator with its defaults, and with each other `model` that it offers."""
    for name in sksurv_ic.__all__:
        cls = getattr(sksurv_ic, name)
        if cls is sksurv_ic.BoostedSurvival:
            # It is random, and slow: one model, two folds and short runs.
            yield cls(
                random_state=0, learning_rate=0.25, n_iter_no_change=4, validation_fraction=0.5
            )
        elif cls is sksurv_ic.SurvivalForest:
            yield cls(random_state=0, n_estimators=8)
        elif cls in WRAPPERS:
            continue
        elif inspect.isclass(cls) and issubclass(cls, BaseEstimator):
            for model in getattr(cls, "_models", None) or [None]:
                yield cls() if model is None else cls(model=model)


def one_of_each_class(estimators=None):
    """Return one estimator of each class, for checks on code that all values of `model` share."""
    by_class = {}
    for estimator in estimators or all_estimators():
        by_class.setdefault(type(estimator), estimator)
    return list(by_class.values())


def quick(estimator):
    """Return a clone with a small, fixed baseline, for checks that do not concern its choice."""
    settings = QUICK_SETTINGS.get(type(estimator), {})
    return clone(estimator).set_params(**settings)


def quick_estimators():
    """Return every estimator, under each `model`, with quick settings."""
    return [quick(estimator) for estimator in all_estimators()]


def quick_classes():
    """Return one estimator of each class, with quick settings."""
    return [quick(estimator) for estimator in one_of_each_class()]


def interval_estimators():
    """The estimators that take the common y as it is."""
    return [adapt(each)[0] for each in all_estimators() if takes_intervals(each)]


def estimators_having(*members, without=(), among=interval_estimators):
    """Return the estimators that have all these members, and none of those in `without`."""
    chosen = [each for each in among() if all(hasattr(each, m) for m in members)]
    chosen = [each for each in chosen if not any(hasattr(each, m) for m in without)]
    assert chosen, f"no estimator has {members}"
    return chosen


def estimators_with(*members, without=(), among=interval_estimators):
    """Run a test on each estimator that `estimators_having` returns."""
    chosen = estimators_having(*members, without=without, among=among)
    return pytest.mark.parametrize("estimator", chosen, ids=one_line)


def every_class_and_case(estimators, name, cases):
    """Run a test on every case for every class, whose values of `model` take turns.

    The test gets the case as its argument `name`. A dict of cases gives each a label.
    """
    by_class = {}
    for estimator in estimators:
        by_class.setdefault(type(estimator), []).append(estimator)
    marks = []
    for variants in by_class.values():
        marks += pair_in_turn(variants, cases)
    return pytest.mark.parametrize(("estimator", name), marks)


def cases_in_turn(estimators, name, cases):
    """Run a test on every estimator and on every case, but not on every pair of them.

    This suits cases that differ only in code that the estimators share.
    """
    return pytest.mark.parametrize(("estimator", name), pair_in_turn(estimators, cases))


def pair_in_turn(estimators, cases):
    """Return pytest's parameters for pairs from both lists, of which the shorter is recycled."""
    if not isinstance(cases, dict):
        cases = {one_line(case): case for case in cases}
    estimators = list(estimators)
    n_pairs = max(len(estimators), len(cases))
    pairs = islice(zip(cycle(estimators), cycle(cases)), n_pairs)
    return [
        pytest.param(estimator, cases[label], id=f"{label}-{one_line(estimator)}")
        for estimator, label in pairs
    ]


def one_line(value):
    """Return the value's repr without line breaks, as part of a test's name."""
    return " ".join(repr(value).split())


def known_fault(request, applies, reason):
    """Expect this case of a test to fail an assertion, and fail once it no longer does."""
    request.applymarker(
        pytest.mark.xfail(applies, reason=reason, raises=AssertionError, strict=True)
    )


def load_mable_cosmesis():
    """The 94-row copy that published figures use, by the changes that the loader states."""
    X, y = load_breast_cosmesis()
    left, right, y = y["left"], y["right"], y.copy()
    y["left"][(left == 18) & (right == 26) & (X["chemo"] == 0)] = 19
    y["right"][(left == 48) & (right == 48)] = np.inf
    kept = (left != 34) | (right != 34)
    return X[kept].reset_index(drop=True), y[kept]


def shared_table(name):
    """A validation table and its reference answers. Skips where those are absent."""
    if not SHARED.is_dir():
        pytest.skip("the validation data are not beside the checkout")
    reference = json.loads((SHARED / "reference.json").read_text()).get(name)
    return pd.read_csv(SHARED / f"{name}.csv"), reference


def shared_data(name, resolution=None):
    """(X, y, reference answers) of a validation data set."""
    data, reference = shared_table(name)
    if "time" in data:
        data = data.assign(**competing_risks(data["cause"], data.pop("time").to_numpy(float)))
    fields = ["cause", "origin_left", "origin_right", "left", "right", "entry"]
    y = build_target({name: data[name] for name in fields if name in data})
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
    powers = {"AdditiveHazardsSurvival": 1, "MixtureCureSurvival": -1, "SurvivalForest": -1}
    predicts_mean_time = hasattr(one, "causes_") and not isinstance(one, sksurv_ic.FineGraySurvival)
    power = -1 if predicts_mean_time else powers.get(type(one).__name__, 0)
    assert_allclose(
        other.predict(other_X) * time_factor**power, one.predict(X), atol=10 * tolerance
    )


def assert_valid_curves(model, X, times):
    curves = model.predict_survival_function(X, times=np.r_[0.0, np.sort(times)])
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves, axis=1) <= 0).all()
    assert (curves >= 0).all()


def assert_derivatives(likelihood, model, directions=None, h=1e-6):
    """Against finite differences; and the rows' values and scores against the totals."""
    directions = np.eye(len(model.params)) if directions is None else directions
    at, sample = likelihood(model), likelihood.terms.sample
    for direction in directions:
        up, down = (likelihood(model.at(model.params + sign * h * direction)) for sign in (1, -1))
        assert_allclose(at.gradient @ direction, (up.value - down.value) / (2 * h), 1e-6, 1e-6)
        curvature = directions @ (up.gradient - down.gradient) / (2 * h)
        assert_allclose(directions @ at.hessian @ direction, curvature, 1e-5, 1e-5)
    if not sample.frailty:
        assert_allclose(likelihood.scores(model, sample.row % 3).sum(axis=1), at.gradient)
    assert sample.weight @ likelihood.row_values(model) == pytest.approx(at.value)


def saved_arrays(model):
    """Every array of floats that a pickle of the model holds, however deep."""
    found = []

    class Collector(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                found.append(value)
            return NotImplemented

    Collector(io.BytesIO()).dump(model)
    return found
