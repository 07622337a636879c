"""Saving with pickle and skops, and the other habits of scikit-learn's ecosystem."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
import support
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.functions import StepFunction
from support import TIMES, adapt, quick_classes, saved_arrays, y

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    SurvivalEnsemble,
    unwrap,
)
from sksurv_ic.datasets import load_hiv_denmark, make_frailty

X = pd.DataFrame(support.X).set_axis(["a", "b"], axis=1)
X = X.assign(g=pd.Categorical(np.resize(list("uvw"), len(X))), k=np.resize([5, 7], len(X)))
OPTIONS = [
    # These two also keep the table of their search for a baseline.
    BernsteinSurvival(),
    AdditiveHazardsSurvival(),
    SemiparametricSurvival(strata=["g", "k"]),
    ParametricSurvival(formula="a + bs(b, df=4) + g + C(k, contr.sum)"),
    BernsteinSurvival("ph", degree=2, time_varying="a"),
    SurvivalEnsemble([("one", ParametricSurvival()), ("other", ParametricSurvival("po"))], cv=2),
]


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@pytest.mark.parametrize("estimator", [*quick_classes(), *OPTIONS], ids=lambda e: type(e).__name__)
def test_skops_saves_a_model_that_has_been_used(estimator):
    estimator, own = adapt(estimator)
    model = clone(estimator)
    if isinstance(model, MixtureCureSurvival):
        # Here it would profile most coefficients. Saved profiles have a test of their own.
        model.set_params(variance="hessian")
    model.fit(X, own)
    score, curves = model.score(X, own), model.predict_survival_function(X[-2:], times=TIMES)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert loaded.score(X, own) == score
    assert_array_equal(loaded.predict_survival_function(X[-2:], times=TIMES), curves)
    for name, table in vars(model).items():
        if isinstance(table, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(loaded, name), table)


def test_a_search_forwards_what_its_final_estimator_predicts():
    pipeline = make_pipeline(StandardScaler(), ParametricSurvival())
    search = GridSearchCV(pipeline, {"parametricsurvival__model": ["ph", "po"]}, cv=2)
    model, rows = unwrap(search.fit(support.X, y), support.X)
    for name in ("predict_survival_function", "predict_hazard_function"):
        found = getattr(search, name)(support.X, times=TIMES)
        assert_array_equal(found, getattr(model, name)(rows, times=TIMES))
    assert_array_equal(search.predict_quantile(support.X, 0.3), model.predict_quantile(rows, 0.3))
    assert not hasattr(search, "predict_cure_probability")
    assert not hasattr(GridSearchCV(Ridge(), {}), "predict_survival_function")


def test_curves_compare_and_have_a_domain_as_step_functions_do():
    model = ParametricSurvival().fit(support.X, y)
    first, second = model.predict_survival_function(support.X[:2])
    plain = StepFunction(first.x, first.y)
    assert first == plain == model.predict_survival_function(support.X[:1])[0]
    assert first not in [second, StepFunction(first.x[:3], first.y[:3]), 1.0]
    assert first.domain == plain.domain


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def test_the_first_example_is_saved_without_its_patients():
    X, y = load_hiv_denmark()
    model = BernsteinSurvival("po").fit(X, y)
    assert not [each for each in saved_arrays(model) if len(y) in each.shape]
    pd.testing.assert_frame_equal(reloaded(model).summary(0.5), model.summary(0.5))


def test_profile_intervals_survive_saving():
    count = [50, 150, 100, 100, 0, 12, 1, 11]  # one of the exposed has the event
    y = IntervalSurv.from_current_status([1, 1, 2, 2] * 2, [1, 0] * 4, count=count)
    model = ParametricSurvival("po", "loglogistic").fit(np.repeat([[0], [1]], 4, axis=0), y)
    saved = skops.io.dumps(model)
    by_skops = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for loaded in (reloaded(reloaded(model)), by_skops):
        assert loaded.summary().attrs["profile"]
        for level in (0.9, 0.95, 0.99):
            pd.testing.assert_frame_equal(loaded.summary(level), model.summary(level))
        with pytest.raises(ValueError, match="keep_data=True"):
            loaded.summary(0.5)


def test_a_frailtys_interval_and_test_survive_saving():
    model = ParametricSurvival("ph", frailty="gamma").fit(*make_frailty(random_state=0))
    loaded = reloaded(model)
    pd.testing.assert_frame_equal(loaded.frailty_summary(), model.frailty_summary())
    assert loaded.frailty_test() == model.frailty_test()


def curve_interval(model):
    return model.predict_survival_interval(X[:2], [1.0, 2.0])


@pytest.mark.parametrize(
    ("estimator", "fields"),
    [
        (SemiparametricSurvival(strata="k"), {}),
        (ParametricSurvival(), {"weight": 1 + np.arange(len(y)) % 3}),
    ],
    ids=["steps", "weights"],
)
def test_an_interval_that_needs_the_rows_says_so_and_a_copy_loses_nothing(estimator, fields):
    model = clone(estimator).fit(X, support.recorded(y, **fields))
    with pytest.raises(ValueError, match="keep_data=True"):
        curve_interval(reloaded(model))
    expected = curve_interval(model)
    for twin in (copy.copy(model), copy.deepcopy(model)):
        assert_allclose(curve_interval(twin), expected)
    saved = skops.io.dumps(model.set_params(keep_data=True))
    by_skops = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for loaded in (reloaded(model), by_skops):
        assert_allclose(curve_interval(loaded), expected)


def test_a_cohort_needs_its_rows_for_unmeasured_subjects_alone():
    hidden = support.X.copy()
    hidden[::2, 0] = np.nan
    estimator, target = adapt(SampledCohortSurvival())
    model = estimator.fit(hidden, target)
    measured = hidden[1:6:2]
    assert not [each for each in saved_arrays(model) if each.shape == (len(y) // 2, 1)]
    assert_array_equal(
        reloaded(model).predict_cumulative_incidence_interval(measured, TIMES),
        model.predict_cumulative_incidence_interval(measured, TIMES),
    )
    with pytest.raises(ValueError, match=r"unmeasured rows.*keep_data=True"):
        reloaded(model).predict(hidden[:1])
