"""Recurrent events, and weights that change from row to row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sksurv_ic import (
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
    SurvivalForest,
    Turnbull,
)
from sksurv_ic.compare import compare_models, expected_events, logrank_test
from sksurv_ic.model_selection import cross_val_curves


def simulate(n=30):
    """Subjects with gaps, late entry, a feature that changes, and a weight for each row."""
    rng = np.random.default_rng(0)
    rows = []
    for subject in range(n):
        frailty = rng.gamma(2, 0.5)
        start = rng.uniform() if subject % 4 == 3 else 0.0
        end = rng.uniform(2, 4)
        while start < end:
            x = rng.normal()
            time = start + rng.exponential(np.exp(-0.5 * x) / frailty)
            stop = min(time, start + 1, end)
            rows.append((subject, start, stop, time == stop, x, rng.uniform(0.5, 2)))
            start = stop + 0.1 * (rng.uniform() < 0.3)
    return pd.DataFrame(rows, columns=["id", "start", "stop", "event", "x", "w"])


def build(table, **options):
    return IntervalSurv.from_start_stop("id", "start", "stop", "event", table, **options)


TABLE = simulate()
EARLIER_EVENTS = TABLE.groupby("id")["event"].cumsum() - TABLE["event"]
FIRST = TABLE[EARLIER_EVENTS == 0]
X = TABLE[["x"]]
Y = build(TABLE, recurrent=True)
AT_ZERO = pd.DataFrame({"x": [0.0]})


def clustered_cox(table, weight):
    """The root of the weighted partial likelihood's score, and its robust standard error."""
    start, stop, event, x = (table[name].to_numpy() for name in ["start", "stop", "event", "x"])
    at_risk = (start < stop[event, None]) & (stop[event, None] <= stop)

    def parts(coef):
        risk = at_risk * weight * np.exp(coef * x)
        share = risk / risk.sum(axis=1, keepdims=True)
        deviation = x - (share @ x)[:, None]
        scores = -weight[event] @ (share * deviation)
        scores[event] += weight[event] * (x[event] - share @ x)
        return scores, weight[event] @ (share * deviation**2).sum(axis=1)

    coef = brentq(lambda coef: parts(coef)[0].sum(), -3, 3)
    scores, information = parts(coef)
    return coef, np.linalg.norm(np.bincount(table["id"], scores)) / information


@pytest.mark.parametrize(
    ("table", "recurrent", "weight"), [(TABLE, True, None), (TABLE, True, "w"), (FIRST, False, "w")]
)
def test_the_fit_is_the_clustered_cox_fit(table, recurrent, weight):
    y = build(table, recurrent=recurrent, weight=weight)
    model = SemiparametricSurvival().fit(table[["x"]], y)
    coef, se = clustered_cox(table, table["w"].to_numpy() if weight else np.ones(len(table)))
    assert_allclose(model.coef_, coef, rtol=1e-5)
    assert_allclose(model.standard_errors_ / model._correction.factor, se, rtol=1e-4)
    heading = f"30 subjects in {len(table)} rows, {table['event'].sum()} events"
    assert heading in repr(model.summary())


def test_a_sample_weight_may_change_too():
    by_field = ParametricSurvival("ph").fit(FIRST[["x"]], build(FIRST, weight="w"))
    by_argument = ParametricSurvival("ph").fit(FIRST[["x"]], build(FIRST), FIRST["w"])
    assert_allclose(by_argument.summary(), by_field.summary())


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_cutting_and_shuffling_rows_changes_no_estimate(seed):
    rng = np.random.default_rng(seed)
    cut = rng.uniform(TABLE["start"], TABLE["stop"])
    halves = pd.concat([TABLE.assign(stop=cut, event=False), TABLE.assign(start=cut)])
    halves = halves.sample(frac=1, random_state=seed)
    y = build(halves, recurrent=True)
    model = ParametricSurvival("ph", variance=None).fit(halves[["x"]], y)
    whole = ParametricSurvival("ph", variance=None).fit(X, Y)
    assert_allclose(model.coef_, whole.coef_, rtol=1e-5)
    assert_allclose(model.score(halves[["x"]], y), whole.score(X, Y))


def test_scores_and_residuals_are_by_subject():
    model = ParametricSurvival("ph").fit(X, Y)
    assert_allclose(model.score(X, Y), model.log_likelihood_ / 30)
    assert_allclose(model.log_likelihood_samples(X, Y).mean(), model.score(X, Y))
    observed = model.residuals(X, Y) + model.residuals(X, Y, "cox_snell")
    assert_allclose(observed, TABLE.groupby("id")["event"].sum(), atol=1e-9)

    is_test = Y["subject"] % 2 == 1
    halves = [np.flatnonzero(is_test), np.flatnonzero(~is_test)]
    folds = [halves, halves[::-1]]
    table = compare_models({"Weibull": model}, X, Y, cv=folds)
    assert_allclose(table["log_likelihood"], cross_val_score(model, X, Y, cv=folds).mean())


def test_turnbull_gives_the_nelson_aalen_estimate_with_its_robust_error():
    event_times = TABLE["stop"][TABLE["event"] & (TABLE["stop"] <= 2)].to_numpy()[:, None]
    at_risk = (Y["start"] < event_times) & (event_times <= Y["stop"])
    n_at_risk = at_risk.sum(axis=1, keepdims=True)
    influence = ((Y["right"] == event_times) - at_risk / n_at_risk) / n_at_risk
    mean = np.sum(1 / n_at_risk)
    se = np.linalg.norm(np.bincount(TABLE["id"], influence.sum(axis=0)))

    model = Turnbull().fit(None, Y)
    table = expected_events(model, None, [1e-6, 2, 9])
    expected, lower, upper = table.to_numpy().T
    critical = model._bounds(0.95).critical_values(model._read_rows(None))
    assert_allclose(expected[1], mean, rtol=1e-5)
    assert_allclose(np.log([mean / lower[1], upper[1] / mean]), critical[0] * se / mean, rtol=1e-3)
    assert expected[0] == 0 < upper[0] < 1
    assert upper[2] == np.inf


def test_a_gamma_frailty_has_the_negative_binomial_likelihood():
    model = ParametricSurvival("ph", distribution="exponential", frailty="gamma", adjust=False)
    model.fit(X, Y)
    rate = expected_events(make_pipeline(model), X, [1.0], level=None)["expected"].to_numpy()
    exposure = np.bincount(TABLE["id"], rate * (TABLE["stop"] - TABLE["start"]))
    n_events = np.bincount(TABLE["id"], TABLE["event"])
    variance = model.frailty_variance_
    log_likelihood = np.log(rate * (1 + variance * EARLIER_EVENTS))[TABLE["event"]].sum() - (
        1 / variance + n_events
    ) @ np.log1p(variance * exposure)
    assert_allclose(model.log_likelihood_, log_likelihood, rtol=1e-5)


def test_the_mean_under_a_normal_frailty_is_averaged_over_it():
    model = ParametricSurvival("ph", frailty="normal", variance=None).fit(X, Y)
    hazard = -np.log(model.predict_cluster_survival(AT_ZERO, 0, [2.0]))[0]
    factor = np.exp(model.frailty_variance_ / 2 - model.cluster_effects_[0])
    assert_allclose(expected_events(model, AT_ZERO, [2.0], level=None), [factor * hazard], 1e-5)


def test_a_lone_subjects_event_has_a_finite_mean_or_is_refused():
    last = pd.DataFrame({"id": 0, "start": [5, 6], "stop": [6, 7], "event": [True, False], "x": 0})
    table = pd.concat([TABLE, last], ignore_index=True)
    y = build(table, recurrent=True)
    means = expected_events(Turnbull().fit(None, y), None, [5, 7], level=None)["expected"]
    assert_allclose(np.diff(means), 1, rtol=1e-4)
    model = SemiparametricSurvival(frailty="gamma", variance=None).fit(table[["x"]], y)
    with pytest.raises(ValueError, match="Everyone at risk at time"):
        expected_events(model, AT_ZERO, [7], level=None)


def test_gap_times_and_strata_by_event_number():
    features = X.assign(number=EARLIER_EVENTS.clip(upper=1))
    previous = TABLE["stop"].where(TABLE["event"]).groupby(TABLE["id"]).shift()
    origin = previous.groupby(TABLE["id"]).ffill().fillna(0)
    for gap_time in (False, True):
        by_hand = IntervalSurv.from_right_censored(
            time=TABLE["stop"] - gap_time * origin,
            event=TABLE["event"],
            entry=TABLE["start"] - gap_time * origin,
            cluster=TABLE["id"],
        )
        y = build(TABLE, recurrent=True, gap_time=gap_time)
        model = ParametricSurvival("ph", strata="number").fit(features, y)
        expected = ParametricSurvival("ph", strata="number").fit(features, by_hand)
        assert_allclose(model.summary(), expected.summary(), rtol=1e-6)
        assert model.strata_["n"].iloc[0] == 30
        with pytest.raises(ValueError, match="strata that change within a subject"):
            expected_events(model, features, [1.0])


def test_weights_may_change_outside_the_interval_of_the_event():
    rng = np.random.default_rng(0)
    episodes = pd.DataFrame({"id": np.arange(160) // 4, "start": np.arange(160) % 4})
    visit = np.repeat(rng.choice([0, 2, 4], 40), 4)
    episodes["left"] = visit
    episodes["right"] = np.where(visit < 4, visit + 2, np.inf)
    episodes["x"] = rng.normal(size=160)
    episodes["w"] = np.repeat(rng.uniform(0.5, 2, 80), 2)
    y = IntervalSurv.from_episodes("id", "start", "left", "right", episodes, weight="w")
    model = ParametricSurvival("ph").fit(episodes[["x"]], y)

    # By hand, the time between two visits is a subject of its own.
    pairs = episodes.assign(pair=np.arange(160) // 2, since=episodes["start"] // 2 * 2)
    pairs = pairs[pairs["since"] <= pairs["left"]]
    has_event = pairs["since"] == pairs["left"]
    left = pairs["since"].where(has_event, pairs["since"] + 2)
    right = pairs["right"].where(has_event, np.inf)
    by_hand = IntervalSurv.from_episodes("pair", "start", left, right, pairs, weight="w")
    expected = ParametricSurvival("ph").fit(pairs[["x"]], by_hand)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-5)

    y["weight"] += episodes["start"]
    with pytest.raises(ValueError, match="weight changes inside the interval"):
        model.fit(episodes[["x"]], y)


def test_dates_and_a_coarser_cluster():
    dates = ["2024-01-01", "2024-01-11", "2024-01-31", "2024-02-10"]
    y = IntervalSurv.from_start_stop(
        "a", dates[:3], dates[1:], [1, 1, 0], recurrent=True, origin=dates[0], unit="days"
    )
    assert y["right"].tolist() == [10, 30, np.inf]
    assert y["cluster"].tolist() == ["a"] * 3
    y = build(TABLE, recurrent=True, cluster=TABLE["id"] // 3)
    facts = ParametricSurvival("ph").fit(X, y).summary().attrs
    assert (facts["n_subjects"], facts["n_clusters"]) == (30, 10)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: build(TABLE), "pass recurrent=True"),
        (lambda: build(FIRST, gap_time=True), "needs recurrent=True"),
        (lambda: build(TABLE, recurrent=True, cause=1), "cannot be combined with cause"),
        (lambda: Turnbull().fit(None, Y[1:]), "ClusterKFold"),
        (lambda: Turnbull().fit(None, build(TABLE, recurrent=True, count=2)), "its own cluster"),
        (lambda: ParametricSurvival("po").fit(X, Y), "Pass model='ph'"),
        (lambda: SurvivalForest().fit(X, Y), "recurrent events"),
        (lambda: MixtureCureSurvival().fit(X, Y), "recurrent events"),
        (lambda: logrank_test(Y, TABLE["id"] % 2), "recurrent events"),
        (lambda: cross_val_curves(Turnbull(), X, Y, [1]), "recurrent events"),
        (lambda: Turnbull().fit(None, Y).residuals(None, Y, "deviance"), "recurrent events"),
        (lambda: expected_events(Turnbull().fit(None, build(FIRST)), None, [1]), "recurrent=True"),
        (
            lambda: ParametricSurvival("ph", frailty="gamma", frailty_entry="cluster").fit(X, Y),
            "Leave frailty_entry out",
        ),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action()
