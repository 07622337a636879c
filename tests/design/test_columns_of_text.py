"""Labels stay as written, and what may be either a label or a number is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import X, y

from sksurv_ic import IntervalSurv, ParametricSurvival, Turnbull
from sksurv_ic.compare import logrank_test, standardized_survival
from sksurv_ic.model_selection import cross_val_curves
from sksurv_ic.plotting import FitDisplay

GROUP = np.arange(len(y)) % 3
BY_GROUP = ParametricSurvival().fit(np.eye(3)[GROUP][:, 1:], y)


def column(*labels):
    return pd.DataFrame({"code": np.resize(labels, len(y))})


@pytest.mark.parametrize(
    "labels",
    [("001", "002", "010"), ("14", "24", "34"), ("1,5", "2,5", "4,0"), ("250.1", "250.10", "300")],
)
def test_text_that_looks_like_numbers_is_refused_until_it_is_settled(labels):
    table = column(*labels)
    for given, formula in [(table, None), (table, "code"), (table.to_numpy(), None)]:
        with pytest.raises(ValueError, match=r"to_numeric.*astype\('category'\).*C\(\)"):
            ParametricSurvival(formula=formula).fit(given, y)
    arrow = pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
    settled = [table.astype("category"), table.astype(arrow)]
    settled += [pl.from_pandas(table).cast(kind) for kind in (pl.Categorical, pl.Enum(labels))]
    for given, formula in [(table, "C(code)"), *((each, None) for each in settled)]:
        model = ParametricSurvival(formula=formula).fit(given, y)
        assert_allclose(model.coef_, BY_GROUP.coef_)
        assert labels[1] in model.coef_names_[0]


@pytest.mark.parametrize("formula", [None, "C(code)"])
def test_a_few_numbers_among_other_labels_are_labels(formula):
    model = ParametricSurvival(formula=formula).fit(column("1", "2-4", ">4"), y)
    assert_allclose(model.coef_, BY_GROUP.coef_)


def test_one_word_in_two_spellings_is_refused_but_codes_keep_their_case():
    table = column("North", "South", "south.")
    for options in ({}, {"strata": "code"}):
        with pytest.raises(ValueError, match=r"'South', but also 'south\.' in rows 2, 5"):
            ParametricSurvival(**options).fit(table, y)
    accented = column("a", "b\u00e9", "c", "a", "be\u0301", "c")
    for given in (table.astype("category"), column("AA", "Aa", "aa"), accented):
        assert_allclose(ParametricSurvival().fit(given, y).coef_, BY_GROUP.coef_)


def test_headers_may_differ_in_case_and_outer_spaces():
    clean = pd.DataFrame({"age": X[:, 0], "site": GROUP})
    typed = clean.set_axis([" AGE", "Site "], axis=1)
    model = ParametricSurvival(formula="age + I(age^2)", strata="site")
    expected = model.fit(clean, y).predict(clean)
    assert_allclose(model.predict(typed.rename(columns={"Site ": "site"})), expected)
    assert_allclose(model.fit(typed, y).predict(typed), expected)
    assert model.wald_test("age").df == 1


def test_two_values_give_one_fit_and_arithmetic_asks_for_numbers():
    flag = ParametricSurvival().fit(column(0, 1), y)
    for labels, name in [(("0", "1"), "code"), (("14", "24"), "code_24"), (("9", "10"), "code_10")]:
        assert ParametricSurvival().fit(column(*labels), y).summary()["coef"][name] == (
            pytest.approx(flag.coef_[0])
        )
    fits = [ParametricSurvival(formula="log(code)").fit(column(*v), y) for v in ("125", [1, 2, 5])]
    assert_allclose(fits[0].coef_, fits[1].coef_)


def test_a_category_of_numbers_stays_one_in_cross_validation():
    curves = [
        cross_val_curves(ParametricSurvival(), table, y, [2.0], cv=2)
        for table in (column(1, 2, 3).astype("category"), column("a", "b", "c"))
    ]
    assert_allclose(*curves)


def test_a_number_that_is_one_columns_label_and_anothers_position_is_refused():
    table = pd.DataFrame({1: GROUP, 2: np.arange(len(y)) % 2, 3: X[:, 0]})
    for option in ("strata", "time_varying"):
        with pytest.raises(ValueError, match=f"{option} holds 1, .* as text, '1'"):
            ParametricSurvival("ph", **{option: 1}).fit(table, y)
    model = ParametricSurvival("ph", strata="1").fit(table, y)
    assert_allclose(model.coef_, ParametricSurvival("ph", strata=0).fit(table.to_numpy(), y).coef_)
    with pytest.raises(ValueError, match="feature holds 2"):
        standardized_survival(model, table, 2, [0, 1], [1.0])
    with pytest.raises(ValueError, match="features holds 2"):
        model.wald_test(2)
    assert model.wald_test("2") == model.wald_test(0)
    with pytest.raises(ValueError, match="in the order 1, 2, 3"):
        model.predict(table[[1, 3, 2]])
    varying = ParametricSurvival("ph", time_varying=3, time_varying_df=2).fit(table, y)
    assert set(varying.effect_over_time([1.0])["feature"]) == {"x2"}


def test_tables_and_plots_keep_the_order_of_a_category():
    order = ["low", "medium", "high"]
    table = pd.DataFrame({"dose": pd.Categorical.from_codes(GROUP, order)})
    assert list(logrank_test(y, table["dose"]).groups.index) == order
    model = Turnbull(strata="dose", variance=None).fit(table, y)
    assert list(model.strata_.index) == order
    display = FitDisplay.from_estimator(model, table, y, table["dose"]).add_at_risk(
        y, table["dose"]
    )
    labels = [f"dose = {level}" for level in order]
    assert [observed.label for observed, _, _ in display.groups] == labels
    assert list(display.at_risk_.index) == labels


def test_a_refusal_names_no_field_that_the_user_never_gave():
    episodes = IntervalSurv.from_start_stop([1, 1, 2], [0, 1, 0], [1, 2, 3], [0, 1, 1])
    for refused in (episodes, episodes[["left", "right", "subject", "start"]]):
        with pytest.raises(ValueError, match="episodes") as caught:
            logrank_test(refused, [0, 0, 1])
        assert "n_episodes" not in str(caught.value)


@pytest.mark.parametrize("formula", [None, "code"])
def test_rows_and_levels_that_are_typed_wrongly_get_advice(formula):
    table = column("a", "b")
    model = ParametricSurvival(formula=formula).fit(table, y)
    with pytest.raises(TypeError, match="X is a dict"):
        model.predict({"code": ["a", "b"]})
    with pytest.raises(ValueError, match="X is a Series"):
        model.predict(table.iloc[0])
    with pytest.raises(ValueError, match="The known levels are 'a', 'b'"):
        model.contrast({"code": "a"}, {"code": "B"})
    with pytest.raises(ValueError, match="To name a level"):
        ParametricSurvival(formula=formula, reference=["a"]).fit(table, y)
