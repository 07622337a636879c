"""Features that change over time."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    all_estimators,
    estimators_with,
    fit,
    quick_classes,
    quick_estimators,
    shared_table,
)

from sksurv_ic import (
    BernsteinSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.datasets import make_episodes, make_interval_censored
from sksurv_ic.exceptions import LeftOutWarning
from sksurv_ic.metrics import concordance_index
from sksurv_ic.model_selection import ClusterKFold

X, y = make_episodes(200, design="treatment", random_state=0)
TIMES, WEIBULL = np.array([0.7, 1.5, 2.5, 4.0]), ParametricSurvival("ph")
SPLINE = ParametricSurvival(formula="treatment + bs(x, df=5)")
TAKERS = [each for each in quick_estimators() if "subject" in each._fields]
classes = estimators_with(
    "wald_test",
    among=lambda: [estimator for estimator in quick_classes() if "subject" in estimator._fields],
)
regressions = pytest.mark.parametrize(
    "estimator", [e for e in TAKERS if hasattr(e, "wald_test")], ids=repr
)


def rebuilt(y, **options):
    return IntervalSurv.from_episodes(y["subject"], y["start"], y["left"], y["right"], **options)


@pytest.mark.parametrize(
    ("key", "estimator"),
    [
        ("exponential_ph", ParametricSurvival("ph", "exponential")),
        ("weibull_ph", WEIBULL),
        ("npmle_ph", SemiparametricSurvival()),
    ],
)
def test_liver_visits_match_the_reference(key, estimator):
    data, reference = shared_table("liver_visits")
    own = {"features": list(reference[key]["coef"]), "time_varying": True}
    model = fit(estimator, *IntervalSurv.from_visits("subject", "years", "enlarged", data, **own))
    assert_allclose(model.coef_, [*reference[key]["coef"].values()], atol=1e-5)
    assert model.log_likelihood_ == pytest.approx(reference[key]["log_likelihood"], abs=1e-4)
    if "se" in reference[key]:
        assert_allclose(model.standard_errors_, [*reference[key]["se"].values()], 1e-4)


def test_heart_transplant_is_close_to_cox():
    data, reference = shared_table("heart_transplant")
    cox = pd.DataFrame(reference["cox_efron"])
    y = IntervalSurv.from_start_stop("subject", "start", "stop", "event", data)
    model = SemiparametricSurvival().fit(data[cox.index], y)
    assert (np.abs(model.coef_ - cox["coef"]) < cox["se"] / 10).all()
    assert_allclose(model.standard_errors_, cox["se"], 0.01)


@regressions
def test_start_stop_rows_with_gaps_are_rows_with_entry_times(estimator):
    rng = np.random.default_rng(0)
    start, stop = rng.uniform(0.2, 1, (150, 4)).cumsum(axis=1).reshape(-1, 2).T
    start[::4], X = 0.0, rng.uniform(size=(300, 1))
    event = (np.arange(300) % 2 == 1) | (np.arange(300) % 6 == 0)
    kept = np.arange(300) % 6 != 1
    X, start, stop, event = (each[kept] for each in (X, start, stop, event))
    y = IntervalSurv.from_start_stop(np.flatnonzero(kept) // 2, start, stop, event)
    # What the fits choose from the subjects would differ.
    own = {"tau": 5.0, "degree": 3, "knots": [1.0, 2.0], "reference": [0.5]}
    own = {name: value for name, value in own.items() if hasattr(estimator, name)}
    if own.get("tau") and estimator.model == "aft":  # its range grows with the fastest row
        own = {"degree": 0}
    plain = fit(estimator, X, IntervalSurv.from_right_censored(stop, event, entry=start), **own)
    model = fit(estimator, X, y, **own)
    assert_allclose(model.coef_, plain.coef_, atol=1e-4)
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-5)


@pytest.mark.parametrize("estimator", TAKERS, ids=repr)
def test_cutting_rows_into_episodes_changes_nothing(estimator):
    X, y = make_interval_censored(120, baseline="weibull", exact=0.2, entry=(0, 1), random_state=0)
    rows = np.repeat(np.arange(120), 3)
    start = y["entry"][rows] + np.tile([0, 0.4, 1.7], 120)
    cut = IntervalSurv.from_episodes(rows, start, y["left"][rows], y["right"][rows])
    plain, model = fit(estimator, X, y), fit(estimator, X[rows], cut)
    assert model.score(X[rows], cut) == plain.score(X, y)
    assert_array_equal(model.residuals(X[rows], cut), plain.residuals(X, y))
    path = {"subject": rows[:6], "start": np.tile([0, 0.4, 1.7], 2)}
    bounds = model.predict_survival_interval(X[rows[:6]], TIMES[1:2], episodes=path)
    assert_array_equal(bounds, plain.predict_survival_interval(X[:2], TIMES[1:2]))


@pytest.mark.parametrize("estimator", [WEIBULL, SPLINE, SemiparametricSurvival()], ids=repr)
def test_neither_order_nor_late_rows_matter(estimator):
    late = y["start"] >= np.where(y["right"] < np.inf, y["right"], y["left"])
    order, spoilt = np.random.default_rng(0).permutation(len(y)), X.mask(np.tile(late, (2, 1)).T)
    model, other = (
        fit(estimator, X[~late], rebuilt(y[~late])),
        fit(estimator, spoilt.iloc[order], y[order]),
    )
    assert_array_equal(other.coef_, model.coef_)
    assert other.score(spoilt, y) == model.score(X, y)


@regressions
def test_a_count_is_so_many_subjects_and_the_score_is_the_likelihood(estimator):
    twice = np.concatenate([y, y[:100]])
    twice["subject"][len(y) :] += 1000
    model = fit(estimator, X, rebuilt(y, count=1 + (y["subject"] < 50)))
    repeated = fit(estimator, pd.concat([X, X[:100]]), twice)
    assert_allclose(model.coef_, repeated.coef_, atol=1e-5)
    assert_allclose(model.standard_errors_, repeated.standard_errors_, 1e-4)
    if not isinstance(estimator, SemiparametricSurvival):
        assert 250 * model.score(X, y, 1 + (y["subject"] < 50)) == pytest.approx(
            model.log_likelihood_
        )


@classes
def test_strata_weights_and_clusters_go_by_subject(estimator):
    grouped = X.assign(site=y["subject"] % 2)
    model = fit(estimator, grouped, rebuilt(y, weight=3.0), strata="site")
    clustered = fit(estimator, grouped, rebuilt(y, cluster=y["subject"]), strata="site")
    assert_allclose(model.coef_, clustered.coef_, atol=1e-6)
    assert_allclose(model.standard_errors_, clustered.standard_errors_, 0.02)
    assert model.summary().attrs["n_subjects"] == 200
    lower, upper = model.predict_survival_interval(grouped[:4], TIMES[1:2], episodes=y[:4])
    curves = model.predict_survival_function(grouped[:4], times=TIMES[1:2], episodes=y[:4])
    assert ((lower < curves) & (curves < upper)).all()


def test_a_rounded_time_does_not_reach_into_a_gap():
    start, stop = [0, 1.9, 1.5, 0, 0, 0, 0], [0.5, 2, 3, 1, 3, 3, 4]
    y = IntervalSurv.from_start_stop(
        [0, 0, 1, 2, 3, 4, 5], start, stop, [0, 1, 1, 1, 1, 0, 0], resolution=1, rounding="up"
    )
    curve = Turnbull().fit(None, y).predict_survival_function(None, times=[1, 2, 3])
    assert_allclose(curve[0], np.cumprod([3 / 4, 4 / 5, 2 / 4]))


def test_the_lasso_leaves_zero_where_the_slope_says():
    path = BernsteinSurvival("ph", l1_ratio=1.0).penalty_path(X, y, alphas=12, eps=1e-3)
    assert not path.coefs.iloc[0].any()
    assert path.coefs.iloc[1].any()
    plain = BernsteinSurvival("ph", bias_reduction=False).fit(X, y)
    assert_allclose(path.coefs.iloc[-1], plain.coef_, atol=0.01)


@regressions
def test_a_path_adds_up_the_hazards_of_its_rows(estimator):
    model, rows = fit(estimator, X, y), pd.DataFrame({"treatment": [1, 0, 0], "x": [0.5, 0.5, -1]})
    path = pd.DataFrame({"subject": ["b", "b", "a"], "start": [2.0, 0.0, 1.0]})
    after, before, other = (
        lambda times, row=row: model.predict_cumulative_hazard_function(rows, times=times)[row]
        for row in range(3)
    )
    changing = before(np.minimum(TIMES, 2)) + after(np.maximum(TIMES, 2)) - after([2])
    expected = np.exp(-np.array([changing, other(np.maximum(TIMES, 1)) - other([1])]))
    assert_allclose(model.predict_survival_function(rows, times=TIMES, episodes=path), expected)
    assert_allclose(model.predict_survival_function(rows, episodes=path)[0](TIMES), expected[0])
    median = model.predict_quantile(rows, episodes=path)[0] * np.array([1 - 1e-9, 1 + 1e-9])
    above, below = model.predict_survival_function(rows, times=median, episodes=path)[0]
    assert above > 0.5 > below


@regressions
def test_a_tiny_change_gives_the_intervals_of_a_constant_row(estimator):
    model, rows = fit(estimator, X, y), pd.DataFrame({"treatment": 0.5, "x": [0.3, 0.3 + 1e-9]})
    times = TIMES[::2]  # one before the change and one after it
    along = model.predict_survival_interval(rows, times, episodes={"subject": 0, "start": [0, 1]})
    assert_allclose(along, model.predict_survival_interval(rows[:1], times), atol=0.005)


def test_cross_validation_keeps_subjects_whole_or_names_the_splitter():
    pipeline, folds = make_pipeline(StandardScaler(), clone(WEIBULL)), ClusterKFold(3)
    by_hand = [fit(WEIBULL, X.iloc[a], y[a]).score(X.iloc[b], y[b]) for a, b in folds.split(X, y)]
    assert_allclose(cross_val_score(pipeline, X, y, cv=folds), by_hand)
    assert GridSearchCV(WEIBULL, {"alpha": [0, 10]}, cv=folds).fit(X, y).best_params_["alpha"] == 0
    with pytest.raises(ValueError, match="ClusterKFold"):
        cross_val_score(pipeline, X, y, cv=KFold(shuffle=True, random_state=0))
    with pytest.raises(ValueError, match=r"subject 0\..*ClusterKFold"):
        fit(WEIBULL, X, y).score(X[1:], y[1:])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_visits_features_hold_after_it(frame):
    visits = frame(
        {
            "id": list("abaabcac"),
            "t": [2, 1, 0, 1, 3, 0, 3, 1],
            "ill": [1, 0, 0, None, 0, 1, 1, 1],
            "x": range(8),
        }
    )
    with pytest.warns(LeftOutWarning, match="'c'"):
        X, y = IntervalSurv.from_visits("id", "t", "ill", visits, features="x", time_varying=True)
    assert list(X["x"]) == [2, 3, 1]
    rows = [("a", 0, 1, 0, 2), ("a", 1, np.inf, 0, 2), ("b", 1, np.inf, 3, np.inf)]
    assert y[["subject", "start", "stop", "left", "right"]].tolist() == rows


@pytest.mark.parametrize(
    ("build", "columns", "options", "message"),
    [
        ("from_episodes", ([0, 0], 1, 2), {}, "same start for subject 'a'"),
        ("from_episodes", ([0, 1], [1, 2], 3), {}, "left differs between the rows for subject 'a'"),
        ("from_episodes", ([0, 1], 1, [3, None]), {}, "right differs"),
        ("from_episodes", ([0, None], 1, 2), {}, "start is missing or infinite in row 1"),
        ("from_episodes", ([2, 3], 1, 4), {}, "before entry"),
        ("from_episodes", ([1, 3], 2, 4), {"entry": 0.5}, "before the first start"),
        ("from_episodes", ([0, 1], 1, 2), {"cluster": [1, 2]}, "cluster differs"),
        ("from_episodes", ([0, 1], 1, 2), {"cutoff": 5}, "cannot be combined with"),
        ("from_start_stop", ([0, 1], [2, 3], [0, 1]), {}, "overlap for subject 'a'"),
        ("from_start_stop", ([0, 1], [1, 1], [0, 1]), {}, "does not stop after it starts"),
        ("from_start_stop", ([0, 1], [1, 2], [1, 1]), {}, "More than one row has the event"),
    ],
)
def test_bad_episodes_are_named(build, columns, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(IntervalSurv, build)("a", *columns, **options)


def test_what_cannot_take_episodes_says_so():
    for estimator in all_estimators():
        if "subject" not in estimator._fields:
            with pytest.raises(ValueError, match="For subject, see"):
                clone(estimator).fit(X, y)
    with pytest.raises(ValueError, match="no episodes"):
        concordance_index(y, X["x"])
    with pytest.raises(ValueError, match="constancy_test"):
        fit(WEIBULL, X, y).proportionality_test(X, y)
    with pytest.raises(ValueError, match="stays in one stratum"):
        Turnbull(strata="treatment").fit(X, y)
    with pytest.raises(ValueError, match="sample_weight differs"):
        fit(WEIBULL, X, y, 1 + X["treatment"])


@pytest.mark.parametrize("estimator", [WEIBULL, SemiparametricSurvival()], ids=repr)
def test_the_likelihood_ratio_and_dfbeta_agree_with_refits(estimator):
    model = fit(estimator, X, y)
    gain = model.log_likelihood_ - fit(estimator, X[["x"]], y).log_likelihood_
    assert model.likelihood_ratio_test(X, y, "treatment").statistic == pytest.approx(2 * gain, 1e-5)
    change = model.coef_ - fit(estimator, X[2:], y[2:]).coef_
    assert_allclose(model.residuals(X, y, "dfbeta")[0], change, atol=0.15 * np.abs(change).max())
