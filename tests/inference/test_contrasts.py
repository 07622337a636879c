"""A contrast between two rows must be the coefficient of the fit that is recoded to show it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import recorded

from sksurv_ic import (
    AdditiveHazardsSurvival,
    CompetingRisksSurvival,
    GroupedTimeSurvival,
    IllnessDeathSurvival,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    datasets,
    unwrap,
)
from sksurv_ic.exceptions import CollinearityWarning, IdentifiabilityWarning, SeparationWarning

X, y = datasets.make_interval_censored(120, model="ph", baseline="weibull", random_state=0)
rng = np.random.default_rng(0)
TRIAL = pd.DataFrame(
    {
        "arm": np.where(X[:, 0] > 0, "drug", "control"),
        "sex": rng.choice(["female", "male"], 120),
        "age": 60 + 10 * X[:, 1],
    }
)
CENTRES = recorded(y, cluster=np.arange(120) % 8)
MAN = {"arm": "drug", "sex": "male", "age": 50}
WEIBULL = ParametricSurvival("ph", formula="arm * sex + age").fit(TRIAL, y)


def assert_same_rows(contrast, summary, tolerance=1e-4):
    assert list(contrast.columns) == list(summary.columns)
    assert_allclose(contrast.to_numpy(), summary.to_numpy(), rtol=tolerance, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "target", "weight"),
    [
        ({}, y, None),
        ({}, CENTRES, None),
        ({}, y, rng.uniform(0.2, 3, 120)),
        ({"strata": "sex", "formula": "arm + arm:sex + age"}, CENTRES, None),
        ({"frailty": "gamma"}, CENTRES, None),
        ({"variance": "bootstrap", "n_bootstrap": 5, "random_state": 0}, CENTRES, None),
        ({"variance": None}, y, None),
    ],
)
@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.CollinearityWarning")
def test_the_effect_in_men_is_the_coefficient_when_men_are_the_reference(options, target, weight):
    options = {"formula": "arm * sex + age"} | options
    men_first = TRIAL.assign(sex=pd.Categorical(TRIAL["sex"], ["male", "female"]))
    model = ParametricSurvival("ph", **options).fit(TRIAL, target, weight)
    recoded = ParametricSurvival("ph", **options).fit(men_first, target, weight)
    contrast = model.contrast(MAN, {"arm": "control"}, level=0.9)
    assert_same_rows(contrast, recoded.summary(0.9).iloc[[0]])


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (SemiparametricSurvival(), (X, CENTRES)),
        (ParametricSurvival("aft"), (X, y)),
        (ParametricSurvival("ph", time_varying=True, time_varying_df=2), (X, y)),
        (AdditiveHazardsSurvival(n_pieces=2), datasets.make_additive_hazards(150, random_state=0)),
        (GroupedTimeSurvival(), datasets.make_split_plot(coef=(0.3, 0.1), random_state=0)),
        (MixtureCureSurvival(n_pieces=2), datasets.make_cure(200, random_state=0)),
        (CompetingRisksSurvival("weibull"), datasets.make_competing_visits(100, random_state=0)),
        (IllnessDeathSurvival("weibull"), datasets.make_illness_death(100, random_state=0)),
        (SampledCohortSurvival(), datasets.make_competing_risks(300, random_state=0)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_family_gives_the_recoded_coefficient_of_each_linear_predictor(estimator, data):
    features, target = data
    contrast = estimator.fit(features, target).contrast([3.0, 1.0], [1.0, 2.0])
    # The difference (2, -1) becomes (1, 0).
    recoded = estimator.fit(features @ [[0.5, 1.0], [0.0, 2.0]], target).summary()
    expected = recoded[recoded.index.get_level_values("feature") == "x0"]
    assert_same_rows(contrast, expected, tolerance=2e-3)
    if expected.index.nlevels > 1:
        assert contrast.index.droplevel(-1).equals(expected.index.droplevel(-1))


def test_a_separated_contrast_takes_the_profile_likelihood_and_a_saved_model_says_so():
    features = TRIAL[["arm", "age"]].copy()
    features.loc[np.flatnonzero(np.isinf(y["right"]))[:5], "arm"] = "rare"
    drug_first = features.assign(arm=pd.Categorical(features["arm"], ["drug", "control", "rare"]))
    with pytest.warns(SeparationWarning):
        model, recoded = (ParametricSurvival("ph").fit(each, y) for each in (features, drug_first))
    rows = {"arm": ["control", "rare"], "age": 60}
    contrast = model.contrast(rows, {"arm": "drug"})
    assert contrast.attrs["profile"] == [1]
    assert_allclose(
        contrast[["upper", "p_value"]], recoded.summary()[["upper", "p_value"]][:2], 0.01
    )

    saved = pickle.loads(pickle.dumps(model))
    assert_same_rows(saved.contrast(["control", 60], ["drug", 60]), contrast[:1])
    with pytest.raises(ValueError, match="keep_data=True"):
        saved.contrast(rows, {"arm": "drug"})


def test_collinear_columns_leave_only_some_contrasts_determined():
    with pytest.warns(CollinearityWarning):
        model = ParametricSurvival("ph").fit(np.c_[X, X @ [1, 2], (1 + X[:, 0]) - X[:, 0]], y)
    with pytest.warns(IdentifiabilityWarning, match="rows 1, 2"):
        table = model.contrast([[1, 1, 3, 1], [1, 0, 0, 1], [1, 1, 3, 2]], [0, 0, 0, 1])
    assert_same_rows(table[:1], ParametricSurvival("ph").fit(X, y).contrast([1, 1], [0, 0]))
    assert table[1:].isna().all(axis=None)


def test_a_wald_test_of_the_same_combination_agrees_under_few_clusters():
    model = ParametricSurvival("ph").fit(X, CENTRES)
    p_value = model.contrast([1, 2], [0, 0])["p_value"].item()
    assert model.wald_test(contrast=[1, 2]).p_value == pytest.approx(p_value)


def test_a_row_does_not_differ_from_itself():
    model = ParametricSurvival("ph", formula="arm + bs(age, df=3)").fit(TRIAL, CENTRES)
    table = model.contrast(TRIAL[5:9], TRIAL.iloc[7])
    assert list(table.index) == [5, 6, 7, 8]
    assert table.loc[7, ["coef", "se", "lower", "exp_upper"]].tolist() == [0, 0, 0, 1]
    assert table["p_value"].isna().tolist() == [False, False, True, False]
    assert "hazard ratio" in repr(table)


@pytest.mark.parametrize("features", [X, sparse.csr_array(X)])
def test_a_penalised_contrast_has_no_interval(features):
    model = ParametricSurvival("ph", alpha=0.02, l1_ratio=1.0).fit(features, y)
    table = model.contrast(features[:3], [0, 1])
    assert_allclose(table["coef"], (X[:3] - [0, 1]) @ model.coef_)
    assert table[["se", "lower", "p_value"]].isna().all(axis=None)


def test_every_way_to_type_the_rows_gives_the_same_table():
    model = ParametricSurvival("ph").fit(TRIAL, y)
    rows = pd.DataFrame([MAN, MAN])
    control = rows.assign(arm="control")
    references = [control, control[:1], control.iloc[0], ["control", "male", 50]]
    references += [{"arm": "control"}, {"age": 50, "arm": ["control"] * 2}, control.iloc[0][::-1]]
    for reference in references:
        assert_allclose(model.contrast(rows, reference)["coef"], [model.coef_[0]] * 2)


def test_a_pipeline_is_reached_through_unwrap():
    scaler = make_column_transformer((StandardScaler(), [0, 1]))
    pipeline = make_pipeline(scaler, ParametricSurvival("ph")).fit(X, y)
    model, rows = unwrap(pipeline, X[:3])
    expected = ParametricSurvival("ph").fit(X, y).contrast(X[1:3], X[0])
    assert_same_rows(model.contrast(rows[1:], rows[0]), expected)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"treatment": "control"}, "reference names 'treatment'"),
        ({"arm": "placebo"}, "reference.*'placebo'"),
        ({"age": np.nan}, "reference.*age"),
        (TRIAL[:2], "one for each of the 3"),
        ({"age": [50, 60]}, "one for every row"),
        (["control", 50], "2 values"),
        (None, "reference is None"),
    ],
)
def test_a_bad_reference_is_refused(reference, message):
    with pytest.raises(ValueError, match=message):
        WEIBULL.contrast(TRIAL[:3], reference)


def test_rows_of_different_strata_are_refused():
    model = ParametricSurvival("ph", strata="sex").fit(TRIAL, y)
    with pytest.raises(ValueError, match="different strata in row 1"):
        model.contrast(MAN | {"sex": ["male", "female"]}, MAN)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 119), min_size=3, max_size=3))
def test_contrasts_add_up_along_a_path(positions):
    first, second, third = (TRIAL.iloc[position] for position in positions)
    loop = WEIBULL.contrast(
        pd.DataFrame([first, second, third]), pd.DataFrame([second, third, first])
    )
    assert loop["coef"].sum() == pytest.approx(0, abs=1e-10)
