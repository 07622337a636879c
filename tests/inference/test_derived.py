"""Restricted means, quantile and hazard intervals, standardised curves and the summary."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    SHARED,
    X,
    adapt,
    all_estimators,
    cases_in_turn,
    estimators_having,
    estimators_with,
    every_class_and_case,
    fit,
    fit_once,
    one_of_each_class,
    quick_estimators,
    recorded,
    shared_data,
    y,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.compare import standardized_restricted_mean, standardized_survival

with_intervals = estimators_with("predict_survival_interval", among=one_of_each_class)
TIME = np.random.default_rng(0).exponential(2, 400)
EXACT = IntervalSurv.from_right_censored(np.minimum(TIME, 4), TIME < 4)
RATE, EVENTS = (TIME < 4).sum() / np.minimum(TIME, 4).sum(), (TIME < 4).sum()
RATES = RATE * np.exp(stats.norm.ppf([0.025, 0.975]) / np.sqrt(EVENTS))


@cases_in_turn(all_estimators(), "horizon", [2.5, 40])
def test_a_restricted_mean_is_the_area_under_the_curve(estimator, horizon):
    model, times = fit_once(estimator), (np.arange(20_000) + 0.5) * horizon / 20_000
    area = horizon * model.predict_survival_function(X[:3], times=times).mean(axis=1)
    assert_allclose(model.predict_restricted_mean(X[:3], horizon), area, 5e-4)


@with_intervals
def test_intervals_hold_their_estimates_and_grow_with_the_level(estimator):
    model = fit_once(estimator)
    cases = [("restricted_mean", 3, model.predict_restricted_mean(X[:3], 3))]
    cases.append(("quantile", [0.3, 0.5], model.predict_quantile(X[:3], [0.3, 0.5])))
    if hasattr(model, "predict_hazard_interval"):
        cases.append(("hazard", [1, 2], model.predict_hazard_function(X[:3], times=[1, 2])))
    for name, where, estimate in cases:
        wide, narrow = (
            getattr(model, f"predict_{name}_interval")(X[:3], where, level=v) for v in (0.95, 0.5)
        )
        nested = np.array([wide[0], narrow[0], estimate, narrow[1], wide[1]])
        assert (nested[:-1] <= nested[1:]).all()
        assert 1.1 < np.median(wide[1] / wide[0]) < 10


def test_the_exponential_by_hand():
    model = ParametricSurvival(distribution="exponential").fit(None, EXACT)
    assert_allclose(model.baseline_summary().loc["rate"], [RATE, *RATES], 1e-5)
    assert_allclose(np.ravel(model.predict_hazard_interval(None, [1])), RATES, 1e-5)
    assert_allclose(np.ravel(model.predict_quantile_interval(None)), np.log(2) / RATES[::-1], 1e-6)
    means = -np.expm1(-3 * RATES[::-1]) / RATES[::-1]
    assert_allclose(np.ravel(model.predict_restricted_mean_interval(None, 3)), means, 2e-3)
    assert np.ravel(model.predict_quantile_interval(None, [0, 1])).tolist() == [0, np.inf] * 2


@pytest.mark.parametrize("estimator", [Turnbull(), SampledCohortSurvival()], ids=repr)
def test_kaplan_meiers_restricted_mean_is_the_sample_mean_with_its_error(estimator):
    model, capped = fit(estimator, None, EXACT), np.minimum(TIME, 3)
    assert model.predict_restricted_mean(None, 3) == pytest.approx(capped.mean())
    width = np.ptp(model.predict_restricted_mean_interval(None, 3))
    assert width == pytest.approx(2 * 1.96 * capped.std() / 20, rel=0.02)


def test_turnbulls_median_is_between_order_statistics_or_infinite():
    model = Turnbull().fit(None, EXACT)
    assert_allclose(
        np.ravel(model.predict_quantile_interval(None)), np.sort(TIME)[[180, 219]], 0.02
    )
    assert np.ravel(model.predict_quantile_interval(None, 0.95)).tolist() == [4, np.inf]
    schedule = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, None], count=[10, 70, 10, 10])
    model = Turnbull().fit(None, schedule)
    assert np.ravel(model.predict_quantile_interval(None)).tolist() == [1, 2]
    lower, upper = model.predict_restricted_mean_interval(None, 3)
    assert 1.0 < lower < 1.2 < 2.1 < upper < 2.3  # with each drop at either end of its year


def test_tooth_emergence_matches_the_reference():
    X, y, reference = shared_data("tooth_emergence")
    model, expected = (
        ParametricSurvival("ph", strata="girl").fit(X, y),
        reference["weibull_ph_by_girl"],
    )
    table = standardized_restricted_mean(model, X, "dmf84", [0, 1], 7)
    assert_allclose(table["estimate"], expected["restricted_mean_to_7_by_dmf84"], atol=2e-5)
    assert table["difference_se"][1] == pytest.approx(expected["difference_se"], rel=1e-3)
    assert model.baseline_summary().index.tolist()[::3] == [(0, "shape"), (1, "scale")]


def test_hepatitis_matches_the_reference():
    if not SHARED.is_dir():
        pytest.skip("the validation data are not beside the checkout")
    table = pd.read_csv(SHARED / "hepatitis_a.csv")
    expected = json.loads((SHARED / "reference.json").read_text())["hepatitis_a"]["exponential"]
    counts = np.r_[table["positive"], table["tested"] - table["positive"]]
    y = IntervalSurv.from_current_status(
        np.tile(table["age"], 2), np.repeat([1, 0], len(table)), count=counts
    )
    found = ParametricSurvival(distribution="exponential").fit(None, y).baseline_summary()
    assert_allclose(found.loc["rate"], [expected["rate"], *expected["interval"]], 2e-3)


@every_class_and_case(
    estimators_having("wald_test", among=quick_estimators),
    "fields",
    {"rows": {}, "clusters": {"cluster": np.arange(len(y)) % 12}},
)
def test_a_standardised_curve_is_the_mean_and_its_test_the_coefficients(estimator, fields):
    estimator, own = adapt(estimator, recorded(y, **fields))
    model = fit(estimator, X, own)
    table = standardized_survival(model, X, 0, [-0.3, 0.3], [1, 2])
    given = np.column_stack([np.full(len(X), 0.3), X[:, 1]])
    assert_allclose(
        table["estimate"][2:], model.predict_survival_function(given, times=[1, 2]).mean(axis=0)
    )
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    if not hasattr(model, "incidence_coef_"):
        z = abs(model.coef_.ravel()[0]) / model.standard_errors_.ravel()[0]
        assert_allclose(abs(table["difference"] / table["difference_se"])[2:].mean(), z, 0.25)


def test_standardising_sees_through_pipelines_and_takes_strata_and_polars():
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "site": np.where(np.arange(len(y)) % 2, "n", "s")}
    )
    plain = standardized_survival(ParametricSurvival().fit(X, y), X, 0, [0, 1], [2])
    pipeline = make_pipeline(StandardScaler(), ParametricSurvival()).fit(table[["a", "b"]], y)
    assert_allclose(
        standardized_survival(pipeline, table[["a", "b"]], "a", [0, 1], [2]), plain, 1e-3, 1e-6
    )
    frame = pl.DataFrame(table.to_dict("list"))
    model = Turnbull(strata="site").fit(frame, y)
    by_site = standardized_restricted_mean(model, frame, "site", ["n", "s"], 3)
    alone = [Turnbull().fit(None, y[table["site"] == site]) for site in "ns"]
    errors = [
        np.diff(m.predict_restricted_mean_interval(None, 3), axis=0).item() / 3.92 for m in alone
    ]
    assert by_site["difference_se"][1] == pytest.approx(np.hypot(*errors), rel=0.1)
    penalised = standardized_survival(BernsteinSurvival(alpha=0.1).fit(X, y), X, 0, [0, 1], [2])
    assert penalised.notna().sum().tolist() == [2, 2, 2, 0, 0, 2, 0, 0, 0, 0] + [2, 0, 0] * 2
    with pytest.raises(ValueError, match="feature is 'c', but X has 'a'"):
        standardized_survival(model, table, "c", [0], [1])


@pytest.mark.parametrize(("effect", "name"), [("ph", "hazard"), ("po", "odds"), ("aft", "time")])
def test_a_summary_prints_the_ratio_by_name_beside_its_interval(effect, name):
    table = ParametricSurvival(effect).fit(X, y).summary(0.9)
    headings, _, first_row = map(str.split, repr(table).splitlines()[2:5])
    assert " ".join(headings) == f"coef se 90% interval {name} ratio 90% interval z p_value"
    ratio, lower, upper = table[["exp_coef", "exp_lower", "exp_upper"]].iloc[0]
    assert f"{ratio:.3f} {lower:.3f} to {upper:.3f}" in " ".join(first_row)


def test_a_printed_summary_keeps_small_numbers_and_follows_the_user():
    table = ParametricSurvival("ph").fit(1e5 * X, y).summary()
    printed_coef = float(repr(table).splitlines()[4].split()[1])
    assert printed_coef == pytest.approx(table["coef"].iloc[0], abs=table["se"].iloc[0] / 10)
    assert repr(table.assign(df=9.7e7)).endswith(">1000")
    assert f" {table['z'].iloc[0]:.5f} " in repr(table.round(5))
    assert repr(ParametricSurvival().fit(None, y).summary()).endswith("no coefficients to show.")
    assert "exp_lower" in repr(table[["exp_coef", "exp_lower"]])


def test_a_summary_says_what_it_is():
    target = IntervalSurv.from_arrays(
        [0, 1, 2, 3, 1], [1, 1, 4, None, 3], count=[2, 3, 4, 5, 1], resolution=0
    )
    features = pd.DataFrame({"<b>": [0, 1, 0, 1, 0.5]})
    table = ParametricSurvival("ph").fit(features, target).summary(0.9)
    assert repr(table.round(2)).splitlines()[:2] == [
        "ParametricSurvival(model='ph', distribution='weibull'); "
        "coef is a log hazard ratio; 90% intervals",
        "15 subjects, 10 events (3 exact, 2 left-censored, 5 interval-censored, 5 right-censored)",
    ]
    assert "15 subjects" in table._repr_html_()
    assert "<b>" not in table._repr_html_()
    assert_allclose(table[["exp_lower", "exp_upper"]], np.exp(table[["lower", "upper"]]))
    assert "exp_coef" not in AdditiveHazardsSurvival().fit(X, y).summary()
    assert SemiparametricSurvival("po").fit(X, y).summary().attrs["scale"] == "log odds ratio"
