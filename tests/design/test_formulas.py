"""A formula is the same as the columns made by hand."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import (
    TIMES,
    X,
    adapt,
    cases_in_turn,
    estimators_having,
    fit,
    quick_classes,
    y,
)

from sksurv_ic import MixtureCureSurvival, ParametricSurvival, SampledCohortSurvival, unwrap
from sksurv_ic.datasets import load_wilms_tumour
from sksurv_ic.exceptions import UnseenLevelWarning

ARM = np.array(["a", "b", "c"])[np.arange(len(y)) % 3]
TABLE = pd.DataFrame({"id": [f"s{i}" for i in range(len(y))], "arm": ARM, "dose": np.exp(X[:, 0])})
TABLE = TABLE.assign(age=X[:, 1], grade=np.arange(len(y)) // 50)
FORMULA = "C(arm, contr.treatment('b')) + log(dose) * center(age)"


def model(formula, X=TABLE, **params):
    return ParametricSurvival(formula=formula, **params).fit(X, y)


def curves(fitted, X):
    return fitted.predict_survival_function(X, times=TIMES)


@cases_in_turn(
    estimators_having("formula", among=quick_classes),
    "frame",
    {"pandas": pd.DataFrame, "polars": pl.DataFrame},
)
def test_it_is_the_fit_to_hand_made_columns(estimator, frame):
    estimator, y = adapt(clone(estimator))
    if hasattr(estimator, "variance"):
        estimator.set_params(variance=None)
    age = X[:, 1] - X[:, 1].mean()
    made = np.column_stack([ARM == "a", ARM == "c", X[:, 0], age, X[:, 0] * age])
    table = frame(TABLE.to_dict("list"))
    fitted = pickle.loads(pickle.dumps(fit(estimator, table, y, formula=FORMULA)))
    assert_allclose(curves(fitted, table[:4]), curves(fit(estimator, made, y), made[:4]), atol=1e-6)
    assert len(fitted.feature_importances_) == 5
    assert fitted.feature_importances_[[0, 4]].tolist() == [0, 0]


def test_a_search_over_formulas_keeps_splines_for_rows_outside_their_range():
    grid = {
        "formula": ["1", "log(dose) + age", "bs(dose, df=4) + cr(age, df=3, constraints='center')"]
    }
    search = GridSearchCV(ParametricSurvival(), grid, error_score="raise").fit(TABLE, y)
    assert search.best_params_ == {"formula": "log(dose) + age"}
    splines = model(grid["formula"][2])
    assert_allclose(curves(splines, TABLE[["age", "dose"]][:2]), curves(splines, TABLE)[:2])


def test_tests_take_a_term_or_a_variable():
    fitted = model("arm * age + bs(dose, df=3) - 1")
    assert list(fitted.summary().index[:3]) == ["arm[T.b]", "arm[T.c]", "age"]
    names = ["arm", "age : arm", "bs(dose,df=3)", "dose", "arm[T.c]"]
    assert [fitted.wald_test(name).df for name in names] == [2, 2, 3, 3, 1]
    gain = fitted.log_likelihood_ - model("arm + age + bs(dose, df=3)").log_likelihood_
    assert fitted.likelihood_ratio_test(TABLE, y, "arm:age").statistic == pytest.approx(2 * gain)


def test_strata_a_dot_and_a_reference():
    table = TABLE.drop(columns="id")
    fitted = model(".", table, strata="grade", reference={"arm": "c", "dose": 1, "age": 0})
    assert fitted.reference_.tolist() == [0, 1, 1, 0]
    plain = ParametricSurvival(strata="grade").fit(table, y)
    assert_allclose(curves(fitted, table.iloc[:, ::-1]), curves(plain, table), atol=1e-6)
    with pytest.raises(ValueError, match="lacks the stratum 'grade'"):
        fitted.predict(table.drop(columns="grade"))


def test_each_part_of_a_cure_model_has_its_own():
    fitted = MixtureCureSurvival(incidence_formula="arm", latency_formula="age").fit(TABLE, y)
    chosen = {"incidence_features": ["arm"], "latency_features": ["age"]}
    plain = MixtureCureSurvival(**chosen).fit(TABLE[["arm", "age"]], y)
    assert_allclose(fitted.summary(), plain.summary(), 1e-4)


def test_unmeasured_values_stay_unmeasured_in_a_cohort():
    X, y = load_wilms_tumour(case_cohort=True)
    formula = " + ".join(f"center({name})" for name in X)
    assert_allclose(
        *(SampledCohortSurvival(formula=f).fit(X, y).coef_ for f in (formula, None)), 1e-4
    )


def test_names_and_labels_are_never_evaluated():
    code = "__import__('sys').exit(1)"
    table = pd.DataFrame(
        {code: X[:, 0], "a-b c": np.where(ARM == "a", code, "{1/0}"), "np": X[:, 1]}
    )
    expected = ParametricSurvival().fit(table, y).coef_
    for formula in ".", f"`{code}` + `a-b c` + `np`":
        assert_allclose(model(formula, table).coef_, expected)


def test_a_declared_level_that_no_row_had_gets_the_mean():
    table = TABLE.assign(arm=pd.Categorical(ARM, list("abcd")))
    fitted, rows = model("arm * age", table), table[:4].assign(age=1.0)
    rows.loc[3, "arm"] = "d"
    with pytest.warns(UnseenLevelWarning):
        risk = fitted.predict(rows)
    assert risk[3] == pytest.approx(risk[:3].mean())


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("arm", {"arm": ["a", "z"]}, "'arm' has a level that fit did not see in row 1"),
        (
            "C(grade)",
            {"grade": [7, 0]},
            r"'grade' has a level that C\(grade\) does not know in row 0",
        ),
        ("arm:age", {"age": [1, None]}, "'age' is missing in row 1"),
        ("arm", {"arm": [None, "a"]}, "'arm' is missing in row 0"),
        ("log(dose)", {"dose": [1, 0]}, r"log\(dose\) is NaN or inf in row 1"),
        ("weight", {}, "uses 'weight', but X has no column"),
        ("time ~ age", {}, "right side alone"),
        ("age +* (", {}, "cannot be read"),
        (["age"], {}, "must be text"),
    ],
)
def test_errors_name_the_column_and_the_rows(formula, change, message):
    with pytest.raises(ValueError, match=message):
        model(formula).predict(TABLE[:2].assign(**change))


def test_feature_selection_is_right_or_refused():
    table, estimator = TABLE[["dose", "grade"]], ParametricSurvival(formula="grade + log(dose)")
    with pytest.raises(ValueError, match="RFE cannot"):
        RFE(estimator).fit(table, y)
    with pytest.raises(ValueError, match="importance_getter"):
        SelectFromModel(estimator).fit(table, y).get_support()
    selector = SelectFromModel(clone(estimator), importance_getter="feature_importances_")
    assert selector.fit(table, y).get_support().tolist() == [True, False]


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_names_survive_a_column_transformer(output):
    steps = (StandardScaler(), ["age"]), (OneHotEncoder(drop="first", sparse_output=False), ["arm"])
    columns = make_column_transformer(*steps, verbose_feature_names_out=False)
    pipeline = make_pipeline(columns.set_output(transform=output), ParametricSurvival())
    fitted = unwrap(pipeline.fit(TABLE, y))[0]
    assert list(fitted.summary().index) == ["age", "arm_b", "arm_c"]
    assert fitted.wald_test(["arm_b", "arm_c"]).df == 2
