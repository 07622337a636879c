"""Rounded times, categories, skewed features and outliers, for every estimator."""

import copy
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.model_selection import cross_val_score
from sksurv.datasets import load_gbsg2, load_whas500
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from support import (
    all_estimators,
    cases_in_turn,
    estimators_having,
    estimators_with,
    every_class_and_case,
    fit,
    fit_once,
    quick_classes,
    quick_estimators,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    CompetingRisksSurvival,
    GroupedTimeSurvival,
    IntervalSurv,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    Turnbull,
    metrics,
)
from sksurv_ic.datasets import load_channing_house, load_hiv_denmark, make_interval_censored
from sksurv_ic.exceptions import (
    IdentifiabilityWarning,
    OutlierWarning,
    RoundingWarning,
    UnseenLevelWarning,
)

inf = np.inf
every_estimator = estimators_with(among=all_estimators)
every_quick_class = estimators_with(among=quick_classes)
STEP_MODELS = [Turnbull(), SemiparametricSurvival(), SampledCohortSurvival()]
ROUND = {"up": np.ceil, "nearest": np.round, "down": np.floor}


def taking_features(estimators):
    """Return those of the estimators whose curves depend on X."""
    return [
        estimator
        for estimator in estimators
        if hasattr(estimator, "n_jobs") and not isinstance(estimator, Turnbull)
    ]


with_features = estimators_with(among=lambda: taking_features(quick_classes()))


def truth(X, time, last):
    """The log hazard ratio is 1, and the log time ratio -2/3."""
    return np.exp(-((2 * time / last) ** 1.5) * np.exp(X[:, 0]))


def whole_years(n=400, last=5, rounding="up", seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    time = last / 2 * (rng.exponential(size=n) / np.exp(x)) ** (1 / 1.5)
    return x[:, None], np.where(time < last, ROUND[rounding](time), last), time < last


X, TIME, EVENT = whole_years()
y = IntervalSurv.from_right_censored(TIME, EVENT, rounding="up")
YEARS = np.arange(1.0, 6)


def curves(model, X=X, times=YEARS):
    return model.predict_survival_function(X[:5], times=times)


@cases_in_turn(
    [*quick_estimators(), BernsteinSurvival(), AdditiveHazardsSurvival()], "last", [3, 10]
)
def test_whole_years_are_fitted_as_intervals_and_do_not_beat_the_truth(estimator, last):
    X, time, event = whole_years(2000, last)
    with warnings.catch_warnings(action="ignore", category=RoundingWarning):
        model = fit(estimator, X, Surv.from_arrays(event, time))
    assert (model.resolution_, model.rounding_) == (1, "up")
    twin = SemiparametricSurvival() if isinstance(model, SampledCohortSurvival) else estimator
    twin = fit(twin, X, IntervalSurv.from_arrays(time - event, np.where(event, time, inf)))
    # Cox's form for ties differs from the intervals by about one subject's worth at each time.
    in_cox_form = isinstance(model, SemiparametricSurvival) and model.model == "ph"
    tolerance = last / len(time) if in_cox_form else 1e-4
    assert_allclose(curves(model, X), curves(twin, X), atol=tolerance)
    if hasattr(model, "wald_test"):
        assert_allclose(np.ravel(model.coef_), np.ravel(twin.coef_), atol=tolerance)
        errors = np.ravel(model.standard_errors_), np.ravel(twin.standard_errors_)
        assert_allclose(*errors, rtol=max(tolerance, 1e-3))
    X, time, event = whole_years(2000, last, seed=1)
    best = np.log(truth(X, time - event, last) - event * truth(X, time, last))
    new = Surv.from_arrays(event, time)
    gains = [
        model.score(X[rows], new[rows]) - best[rows].mean()
        for rows in np.split(np.arange(2000), 20)
    ]
    assert np.mean(gains) < 2 * np.std(gains, ddof=1) / np.sqrt(20)


@pytest.mark.parametrize("rounding", ROUND)
@pytest.mark.parametrize(
    "estimator",
    [
        BernsteinSurvival("aft"),
        BernsteinSurvival("ph"),
        ParametricSurvival(),
        GroupedTimeSurvival(),
        *STEP_MODELS[1:],
    ],
    ids=repr,
)
def test_each_stated_rounding_recovers_the_truth(estimator, rounding):
    X, time, event = whole_years(4000, rounding=rounding)
    model = fit(estimator, X, IntervalSurv.from_right_censored(time, event, rounding=rounding))
    expected = -2 / 3 if getattr(model, "model", "") == "aft" else 1
    assert abs(model.coef_.item() - expected) < 3 * model.standard_errors_.item()
    times = YEARS[:-1] + (rounding == "nearest") / 2
    assert_allclose(curves(model, [[0]], times)[0], truth(np.zeros((1, 1)), times, 5), atol=0.03)


def test_the_reading_is_named_where_its_direction_matters():
    with pytest.warns(RoundingWarning, match=r"rounded up.*rounding='up', 'nearest' or 'down'"):
        ParametricSurvival().fit(X, Surv.from_arrays(EVENT, TIME))
    with pytest.warns(RoundingWarning, match="rounded down"):
        ParametricSurvival().fit(X, Surv.from_arrays(EVENT, TIME - EVENT))


@every_quick_class
def test_a_rounded_time_scores_as_a_density_in_any_unit(estimator):
    in_months = IntervalSurv.from_right_censored(12 * TIME, EVENT, rounding="up")
    model = fit_once(estimator, X, y)
    other = fit(estimator, X, in_months)
    score = other.score(X, in_months)
    assert score == pytest.approx(model.score(X, y) - EVENT.mean() * np.log(12), abs=1e-3)
    if hasattr(other, "predict_density_function"):
        assert score * len(y) == pytest.approx(other.log_likelihood_)
        assert metrics.log_likelihood(
            in_months, other.predict_survival_function(X)
        ) == pytest.approx(score)
    # A single row shows no tie of its own.
    rows = [other.score(X[[row]], in_months[["left", "right"]][[row]]) for row in range(9)]
    assert np.mean(rows) == pytest.approx(other.score(X[:9], in_months[:9]))


@pytest.mark.parametrize(
    ("estimator", "limit", "load"),
    [
        (BernsteinSurvival("ph"), 0.1, load_whas500),
        (ParametricSurvival("ph"), 0.1, load_gbsg2),
        (SemiparametricSurvival(), 0.1, load_whas500),
        (SampledCohortSurvival(), 0.1, load_gbsg2),
        (BernsteinSurvival("aft", degree=6), 0.5, load_gbsg2),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
def test_light_ties_hardly_move_the_coefficients(estimator, limit, load):
    X, y = load()
    event, time = (y[name] for name in y.dtype.names)
    exact = fit(estimator, X, IntervalSurv.from_right_censored(time, event, resolution=0))
    assert (np.abs(fit(estimator, X, y).coef_ - exact.coef_) < limit * exact.standard_errors_).all()


@every_estimator
@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.RoundingWarning")
def test_those_alive_at_the_last_inspection_stay_alive(estimator):
    y = IntervalSurv.from_arrays([3, 7, 9, 21, 21], [3, 7, 9, 21, None], count=[1, 8, 6, 10, 70])
    assert curves(fit(estimator, None, y), [[]], [21.1]) == pytest.approx(70 / 95, abs=0.02)


@pytest.mark.parametrize("estimator", STEP_MODELS, ids=repr)
@pytest.mark.parametrize("copies", [1, 7])
def test_step_curves_are_kaplan_meier_with_events_at_time_zero(estimator, copies):
    time, event = np.tile([[0, 0, 0, 5, 8, 9, 9, 12], [1, 1, 0, 1, 0, 1, 0, 0]], copies)
    times, expected = kaplan_meier_estimator(event == 1, time)
    model = fit(estimator, None, Surv.from_arrays(event, time))
    assert_allclose(
        curves(model, [[]], [0, 1e-9, 4, *times[1:]])[0], [1, *[expected[0]] * 2, *expected[1:]]
    )
    assert np.isfinite(model.score(None, Surv.from_arrays(event, time)))


@pytest.mark.parametrize("estimator", [*STEP_MODELS, GroupedTimeSurvival()], ids=repr)
def test_a_few_early_entrants_do_not_take_the_curve_to_zero(estimator):
    X, y = load_channing_house()
    men = y[X["male"] == 1]
    with pytest.warns(IdentifiabilityWarning, match="up to time 781,.* those who reach"):
        model = fit(estimator, None, men)
    later = men[men["left"] > men["entry"].clip(781)]
    times, expected = kaplan_meier_estimator(later["right"] < inf, later["left"], later["entry"])
    expected = expected[np.searchsorted(times, [900, 1000], side="right") - 1]
    assert model.start_time_ == 781
    assert_allclose(curves(model, [[]], [900, 1000])[0], expected, atol=0.01)
    lower, upper = model.predict_survival_interval(None, [900, 1000])
    assert ((expected - 0.4 < lower) & (upper < expected + 0.25)).all()


@cases_in_turn(quick_classes(), "as_intervals", [False, True])
def test_round_off_in_the_times_changes_nothing(estimator, as_intervals):
    rng = np.random.default_rng(0)
    as_intervals = as_intervals and not isinstance(estimator, SampledCohortSurvival)
    ends = np.array([TIME - EVENT * as_intervals, np.where(EVENT, TIME, inf), 0 * TIME]) / 10
    noisy = ends * (1 + 4e-15 * rng.uniform(-1, 1, ends.shape)) + 1e-17 * rng.uniform(
        -1, 1, ends.shape
    )
    one, other = (
        fit(estimator, X, IntervalSurv.from_arrays(left, right, entry=entry, rounding="up"))
        for left, right, entry in (ends, noisy)
    )
    assert_allclose(curves(other, X, YEARS / 10 - 1e-16), curves(one, X, YEARS / 10), atol=1e-6)


GROUP = np.digitize(X[:, 0] + np.random.default_rng(1).normal(size=len(y)), [-0.3, 1])


def table(labels, levels=None):
    column = pd.Categorical(np.array(labels)[GROUP], levels)
    return pd.DataFrame({"group": column, "noise": np.cos(np.arange(len(y)))})


@with_features
def test_the_order_and_spelling_of_labels_change_nothing(estimator):
    labels = ["none", " b", "NA"]
    levels = ["NA", "none", " b"]
    number = np.arange(len(y)) % 15
    names = np.array([f"{labels[k % 3]}{'x' * (k // 3)}" for k in range(15)])
    fits = [
        (
            fit(
                estimator,
                X,
                IntervalSurv.from_right_censored(TIME, EVENT, rounding="up", cluster=c),
            ),
            X,
        )
        for X, c in [(table([1, 2, 3]), number), (table(labels, levels), names[number])]
    ]
    assert_allclose(curves(*fits[0]), curves(*fits[1]), atol=1e-5)
    assert_allclose(fits[0][0].feature_importances_, fits[1][0].feature_importances_, atol=1e-4)


@cases_in_turn(
    estimators_having("wald_test", among=quick_classes),
    "frame",
    {
        "category": table([1, 2, 3]),
        "text": table([1, 2, 3])
        .astype({"group": int})
        .replace({"group": {1: "a", 2: "b", 3: "none"}}),
        "polars": pl.DataFrame(
            {
                "group": pl.Series((GROUP + 1).astype(str), dtype=pl.Categorical),
                "noise": table([1, 2, 3])["noise"].to_numpy(),
            }
        ),
    },
)
def test_a_category_is_its_indicator_columns(estimator, frame):
    model = fit(estimator, frame, y)
    by_hand = fit(estimator, np.column_stack([GROUP == 1, GROUP == 2, frame["noise"]]), y)
    assert_allclose(model.coef_, by_hand.coef_, atol=1e-8)
    assert model.wald_test("group") == pytest.approx(by_hand.wald_test([0, 1]))
    if type(model) is ParametricSurvival:
        spreads = [
            np.r_[0, model.coef_[:2]][GROUP].std(),
            np.std(model.coef_[2] * np.array(frame["noise"])),
        ]
        assert_allclose(model.feature_importances_, spreads / np.sum(spreads))


@with_features
def test_a_level_without_training_rows_is_scored_only_if_it_was_declared(estimator):
    frame = table(["a", "b", "c"], ["rare", "a", "b", "c"])
    model, new = fit(estimator, frame, y), frame[:2].assign(group=["rare", "a"])
    with pytest.warns(UnseenLevelWarning, match="'rare'"):
        assert np.isfinite(model.score(new, y[:2]))
    with pytest.raises(
        ValueError, match=r"'group' has a level that fit did not see in row 1 \('z'\)"
    ):
        model.predict(new.assign(group=["a", "z"]))


def test_columns_are_chosen_by_their_own_names_beside_categories():
    frame = table(["a", "b", "c"])[["noise", "group"]]
    model = ParametricSurvival(reference={"noise": 0, "group": "c"}).fit(frame, y)
    assert list(model.summary().index) == ["noise", "group_b", "group_c"]
    assert list(model.reference_) == [0, 0, 1]
    assert model.likelihood_ratio_test(frame, y, "group").df == 2
    varying = GroupedTimeSurvival(time_varying=[1]).fit(frame, y).interval_coef_
    assert list(np.ptp(varying, axis=1) > 1e-9) == [False, True, True]
    selector = SelectFromModel(ParametricSurvival(), importance_getter="feature_importances_")
    assert list(selector.fit(frame, y).get_feature_names_out()) == ["group"]
    with pytest.raises(ValueError, match=r"NaN or inf \('group'\) in row 0"):
        model.predict(frame[:1].assign(group=None))


def with_outlier(value):
    """A subject of huge risk dies in the first year, and one of tiny risk lives to the end."""
    time = 1 if value > 0 else 5
    target = IntervalSurv.from_right_censored(
        np.r_[TIME, time], np.r_[EVENT, value > 0], rounding="up"
    )
    return np.vstack([X, [value]]), target


@every_class_and_case(taking_features(quick_estimators()), "value", [999, -1e7])
def test_one_outlier_that_agrees_with_the_trend_changes_nothing(estimator, value):
    plain = fit_once(estimator, X, y)
    is_additive = isinstance(estimator, AdditiveHazardsSurvival)
    if is_additive and value < 0:
        with pytest.warns(OutlierWarning, match="row 400 .* bind"):
            model = fit(estimator, *with_outlier(value))
    else:
        model = fit(estimator, *with_outlier(value))
    if hasattr(model, "wald_test"):
        assert_allclose(curves(model), curves(plain), atol=1e-6)
        assert_allclose(model.standard_errors_, plain.standard_errors_, rtol=1e-6)
    else:  # the trees hold other rows out
        assert np.abs(curves(model, X) - curves(plain, X)).mean() < 0.05


@pytest.mark.parametrize("value", [999, 1e7])
@pytest.mark.parametrize(
    "estimator", [BernsteinSurvival("ph"), ParametricSurvival(), *STEP_MODELS[1:]], ids=repr
)
def test_an_outlier_whose_exact_time_follows_the_model_changes_nothing(estimator, value):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=300), value][:, None]
    time = rng.exponential(size=301) * np.exp(-0.5 * X[:, 0])
    y = IntervalSurv.from_arrays(time, time)
    assert_allclose(fit(estimator, X, y).coef_, fit(estimator, X[:-1], y[:-1]).coef_, 1e-6)


def test_the_earliest_exact_time_agrees_with_any_risk_under_a_step_baseline():
    X, y = make_interval_censored(300, model="ph", coef=[1], exact=1, random_state=0)
    first = y["right"].argmin()
    for estimator in STEP_MODELS[1:]:
        expected = fit(estimator, np.delete(X, first, 0), np.delete(y, first)).coef_
        far = np.where(np.arange(300)[:, None] == first, 1e7, X)
        assert_allclose(fit(estimator, far, y).coef_, expected)


@pytest.mark.parametrize("estimator", [BernsteinSurvival(), *STEP_MODELS[1:]], ids=repr)
def test_an_outlier_that_overturns_the_fit_is_named(estimator):
    far, target = with_outlier(-999)
    with pytest.warns(OutlierWarning, match="'x0' lies far out in row 400, against"):
        fit(estimator, np.vstack([X, -far[-1]]), target)


def test_the_additive_model_names_the_row_that_binds():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(size=500), -4]
    time = np.r_[rng.exponential(1 / (0.5 + x[:-1])), 3]
    with pytest.warns(OutlierWarning, match="features of row 500 .* holds the coefficients down"):
        AdditiveHazardsSurvival().fit(x[:, None], IntervalSurv.from_arrays(time, time))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "coef"), [(500, 0.5), (500, -0.5)])
def test_a_skewed_feature_gives_coxs_fit(seed, n, coef):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 1.5, (n, 1))
    time = rng.exponential(size=n) / np.exp(coef * X[:, 0])
    y = Surv.from_arrays(time < 1e9, np.minimum(time, 1e9))
    cox = SampledCohortSurvival().fit(X, y)
    if seed == 0:
        assert_allclose(cox.coef_[0], CoxPHSurvivalAnalysis().fit(X, y).coef_, atol=1e-4)
    for estimator in (SemiparametricSurvival(), BernsteinSurvival("ph"), ParametricSurvival("ph")):
        model, error = fit(estimator, X, y), cox.standard_errors_.item()
        assert abs(model.coef_.item() - cox.coef_.item()) < 1.5 * error
        assert 0.5 * error < model.standard_errors_.item() < 1.6 * error


@pytest.mark.parametrize("n", [500, 6000])
def test_a_skewed_feature_under_proportional_odds_with_a_heavy_tail(n):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (n, 1))
    time = np.expm1(rng.exponential(size=n)) / np.exp(0.5 * X[:, 0])
    y = IntervalSurv.from_arrays(time, time)
    model = BernsteinSurvival().fit(X, y)
    assert abs(model.coef_[0] - 0.5) < 3 * model.standard_errors_[0] < 3 / np.sqrt(n)
    assert model.score(X, y) * n == pytest.approx(model.log_likelihood_)


@every_quick_class
def test_set_params_after_fit_changes_no_result(estimator):
    model = copy.deepcopy(fit_once(estimator, X, y))

    def results():
        table = model.summary().to_numpy() if hasattr(model, "summary") else 0
        bounds = model.predict_survival_interval(X[:1], [2]) if hasattr(model, "variance") else 0
        return model.predict(X), curves(model), model.score(X, y), table, bounds

    before, own = results(), model.get_params()
    others = {"model": "ph" if own.get("model") == "aft" else "aft", "alpha": 1.0, "link": "log"}
    others |= {"n_components": 2, "method": "mle", "latency_features": [], "variance": None}
    model.set_params(**{name: value for name, value in others.items() if name in own})
    for old, new in zip(before, results(), strict=True):
        assert_array_equal(new, old)


@every_quick_class
def test_no_times_give_no_columns(estimator):
    model = fit_once(estimator, X, y)
    for name in dir(model):
        if name.endswith("_function") and name.startswith("predict"):
            assert getattr(model, name)(X[:3], times=[]).shape == (3, 0)
        elif (
            name.endswith(("_interval", "incidence", "susceptible_survival")) and "cure" not in name
        ):
            options = {"onset": 1.0} if "after_illness" in name else {}
            assert np.shape(getattr(model, name)(X[:3], [], **options))[-1] == 0


def test_rfecv_falls_back_on_the_log_likelihood():
    X, y = load_hiv_denmark()
    search = RFECV(ParametricSurvival(), cv=3).fit(X, y)
    expected = cross_val_score(ParametricSurvival(), X, y, cv=3).mean()
    assert search.cv_results_["mean_test_score"][-1] == pytest.approx(expected)
    assert np.isfinite(search.score(X, y))


def test_quadrature_nodes_settle_where_three_years_leave_the_weights_open():
    X, time, event = whole_years(2000, 3)
    y = IntervalSurv.from_arrays(time - event, np.where(event, time, inf))
    model = CompetingRisksSurvival(degree=6).fit(X, y)
    assert model.converged_
    best = SemiparametricSurvival().fit(X, y).log_likelihood_
    assert model.log_likelihood_ == pytest.approx(best, abs=0.01)
