"""Saving with skops, and the other habits of scikit-learn's ecosystem."""

import numpy as np
import pandas as pd
import pytest
import skops.io
import support
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.functions import StepFunction
from support import TIMES, adapt, all_estimators, y

from sksurv_ic import (
    BernsteinSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
    SurvivalEnsemble,
    unwrap,
)

X = pd.DataFrame(support.X).set_axis(["a", "b"], axis=1)
X = X.assign(g=pd.Categorical(np.resize(list("uvw"), len(X))), k=np.resize([5, 7], len(X)))
OPTIONS = [
    SemiparametricSurvival(strata=["g", "k"]),
    ParametricSurvival(formula="a + bs(b, df=4) + g + C(k, contr.sum)"),
    BernsteinSurvival("ph", degree=2, time_varying="a"),
    SurvivalEnsemble([("one", ParametricSurvival()), ("other", ParametricSurvival("po"))], cv=2),
]


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@pytest.mark.parametrize("estimator", [*all_estimators(), *OPTIONS], ids=lambda e: type(e).__name__)
def test_skops_saves_a_model_that_has_been_used(estimator):
    estimator, own = adapt(estimator)
    model = clone(estimator).fit(X, own)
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
