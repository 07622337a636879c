"""The metrics for one cause among several, and for illness in illness-death data."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurv_ic import (
    CompetingRisksSurvival,
    FineGraySurvival,
    IllnessDeathSurvival,
    IntervalSurv,
    ParametricSurvival,
    metrics,
)
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.curves import Curves
from sksurv_ic._models.multistate.quadrature import row_log_likelihood
from sksurv_ic._models.multistate.states import States
from sksurv_ic.compare import compare_models
from sksurv_ic.datasets import make_competing_visits, make_illness_death
from sksurv_ic.metrics._reference_hazards import ReferenceHazards, _Histories, spline_basis
from sksurv_ic.model_selection import cross_val_curves
from sksurv_ic.plotting import CalibrationDisplay

HORIZONS = np.array([0.5, 1.0])
SCORERS = [
    metrics.brier_scorer,
    metrics.auc_scorer,
    metrics.calibration_scorer,
    metrics.concordance_scorer,
]


def simulate(n, seed=0):
    """Return a feature, the exact times and causes, and the true incidence of relapse."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(n)
    relapse_rate = 0.5 * np.exp(x)
    total_rate = relapse_rate + 0.5 * np.exp(-x)
    time = rng.exponential(1 / total_rate)
    share = relapse_rate / total_rate
    cause = np.where(rng.random(n) < share, "relapse", "death")
    incidence = share[:, None] * -np.expm1(-total_rate[:, None] * HORIZONS)
    return x, time, cause, incidence


def at_one_visit(time, cause, **fields):
    visit = np.random.default_rng(1).uniform(0.1, 2, len(time))
    is_found = time <= visit
    left = np.where(is_found, 0, visit)
    right = np.where(is_found, visit, np.inf)
    return IntervalSurv.from_arrays(left, right, cause=np.where(is_found, cause, ""), **fields)


def plain_values(time, is_of_cause, incidence):
    """Return the Brier scores, the AUCs and the concordance, by their definitions."""
    onset = np.where(is_of_cause, time, np.inf)
    is_case = onset[:, None] <= HORIZONS
    brier = ((is_case - incidence) ** 2).mean(axis=0)
    auc = [roc_auc_score(*columns) for columns in zip(is_case.T, incidence.T, strict=True)]
    signs = np.sign(incidence[:, :1] - incidence[:, 0])[onset[:, None] < onset]
    return np.hstack([brier, auc, (1 + signs.mean()) / 2])


def our_values(y, incidence, cause, **options):
    brier = metrics.brier_score(y, 1 - incidence, HORIZONS, cause=cause, **options)
    auc = metrics.time_dependent_auc(y, incidence, HORIZONS, cause=cause, **options)
    concordance = metrics.concordance_index(y, incidence[:, 0], cause=cause, **options)
    return np.hstack([brier, auc, concordance])


@pytest.mark.parametrize("step", [0, 0.25])
def test_exact_times_give_the_plain_definitions(step):
    _, time, cause, incidence = simulate(150)
    if step:
        time = np.ceil(time / step) * step
    y = IntervalSurv.from_arrays(time, time, cause=cause)
    expected = plain_values(time, cause == "relapse", incidence)
    assert_allclose(our_values(y, incidence, "relapse"), expected)

    table = metrics.calibration_table(
        y, 1 - incidence, HORIZONS, horizons=[1], n_groups=2, cause="relapse"
    )
    is_case = (time <= 1) & (cause == "relapse")
    halves = np.argsort(incidence[:, 1]).reshape(2, -1)
    assert_allclose(table["observed"], is_case[halves].mean(axis=1))


def test_exact_illnesses_and_deaths_give_the_plain_definitions():
    _, time, cause, incidence = simulate(100)
    is_ill = cause == "relapse"
    right = np.where(is_ill, time, np.inf)
    y = IntervalSurv.from_illness_death(time, right, time + is_ill, np.ones(100, dtype=bool))
    labels = {"illness": is_ill, "death without illness": ~is_ill, "any": is_ill | ~is_ill}
    for label, is_of_cause in labels.items():
        assert_allclose(our_values(y, incidence, label), plain_values(time, is_of_cause, incidence))


def test_hidden_times_and_causes_are_filled_in():
    _, time, cause, incidence = simulate(2000)
    y = at_one_visit(time, np.where(np.arange(2000) % 4, cause, "unknown cause"))
    expected = plain_values(time, cause == "relapse", incidence)
    assert_allclose(our_values(y, incidence, "relapse"), expected, atol=0.025)


def test_an_illness_that_a_death_hid_is_a_case():
    _, time, cause, incidence = simulate(2000)
    is_ill = cause == "relapse"
    death = time + is_ill * np.random.default_rng(1).exponential(0.5, 2000)
    last_healthy = np.floor(time / 0.5) * 0.5
    right = np.where(is_ill & (last_healthy + 0.5 < death), last_healthy + 0.5, np.inf)
    y = IntervalSurv.from_illness_death(last_healthy, right, death, death > 0)
    table = metrics.calibration_table(
        y, 1 - incidence, HORIZONS, horizons=[1], n_groups=1, cause="illness"
    )
    fell_ill = np.mean(is_ill & (time <= 1))
    assert np.mean(right <= 1) < fell_ill - 0.1
    assert table["observed"].item() == pytest.approx(fell_ill, abs=0.04)


@pytest.mark.parametrize("make", [make_competing_visits, make_illness_death])
def test_the_reference_likelihood_and_its_derivatives(make):
    X, y = make(40, random_state=0)
    rows = Sample.from_target(spline_basis(np.asarray(X)[:, 0]), y).informative()
    rows = replace(rows, entry=rows.left / 3)
    n_transitions = 2 if rows.death is None else 3
    edges = np.linspace(0, rows.unique_times()[-1], 4)
    histories = _Histories.of(rows, edges)
    rng = np.random.default_rng(0)
    log_hazards, direction = rng.normal(-1, 1, (2, n_transitions, 3, len(rows)))
    _, observed, expected = histories.expectations(np.exp(log_hazards))
    above = histories.expectations(np.exp(log_hazards + 1e-6 * direction)).log_likelihood
    below = histories.expectations(np.exp(log_hazards - 1e-6 * direction)).log_likelihood
    slopes = ((observed - expected) * direction).sum(axis=(0, 1))
    assert_allclose(slopes, (above - below) / 2e-6, atol=1e-6)

    # With constant hazards, the closed form must equal the estimators' quadrature.
    rates = np.array([0.2, 0.1, 0.6])[:n_transitions]
    coef = np.log(rates)[:, None, None] + np.zeros((3, rows.X.shape[1]))
    transitions = {k: ConstantHazard(rate) for k, rate in enumerate(rates)}
    states = States(("a", "b", "c")[:n_transitions], (), rows.death is not None)
    by_quadrature = row_log_likelihood(rows, states, transitions, n_nodes=8)
    closed_form = ReferenceHazards(edges, 1.0, coef).log_likelihood(rows)
    assert_allclose(closed_form, by_quadrature, atol=1e-5)


@dataclass(frozen=True)
class ConstantHazard(Curves):
    rate: float

    def cumulative_hazard(self, X, times):
        return self.rate * times + np.zeros((len(X), 1))

    def log_hazard(self, X, times):
        return np.log(self.rate) + np.zeros((len(X), times.shape[1]))


@settings(max_examples=2, deadline=None, derandomize=True)
@given(unit=st.floats(1e-3, 1e3), seed=st.integers(0, 100))
def test_counts_equal_repeated_rows_in_any_unit_of_time(unit, seed):
    _, time, cause, incidence = simulate(60, seed)
    count = 1 + np.arange(60) % 3
    y = at_one_visit(time, cause)
    expected = our_values(np.repeat(y, count), np.repeat(incidence, count, axis=0), "relapse")
    assert_allclose(our_values(y, incidence, "relapse", sample_weight=count), expected, atol=1e-4)
    y["left"] *= unit
    y["right"] *= unit
    brier = metrics.brier_score(
        y, 1 - incidence, HORIZONS * unit, cause="relapse", sample_weight=count
    )
    assert_allclose(brier, expected[:2], atol=1e-4)


def test_a_model_with_its_causes_swapped_scores_worse():
    x, time, cause, _ = simulate(300)
    X = x[:, None]
    y = at_one_visit(time, cause)
    swapped_y = at_one_visit(time, np.where(cause == "death", "relapse", "death"))
    model = make_pipeline(StandardScaler(), CompetingRisksSurvival("weibull")).fit(X, y)
    swapped = CompetingRisksSurvival("weibull").fit(X, swapped_y)
    for scorer in SCORERS:
        of_relapse = scorer.for_cause("relapse")
        assert of_relapse(model, X, y) > of_relapse(swapped, X, y) + 0.1

    # The label is found wherever it stands among the causes of y.
    reordered = IntervalSurv.from_arrays(
        y["left"], y["right"], cause=pd.Categorical(y["cause"], ["", "relapse", "death"])
    )
    at_horizons = partial(metrics.integrated_brier_score, horizons=HORIZONS, cause="relapse")
    survival = 1 - model.predict_cumulative_incidence(X, HORIZONS)[:, 1]
    expected = at_horizons(y, survival, HORIZONS)
    assert metrics.Scorer(at_horizons)(model, X, reordered) == pytest.approx(expected, abs=1e-5)

    display = CalibrationDisplay.from_estimator(model, X, y, cause="relapse", horizons=[1])
    assert display.ax_.get_xlabel() == "Predicted risk (Relapse)"
    assert_allclose(display.table["observed"], display.table["predicted"], atol=0.15)


def test_an_illness_death_model_with_its_causes_swapped_scores_worse():
    x, time, cause, _ = simulate(150)
    X = x[:, None]

    def target(is_ill):
        right = np.where(is_ill, time, np.inf)
        return IntervalSurv.from_illness_death(time, right, time + is_ill * np.exp(x), time > 0)

    y = target(cause == "relapse")
    model = IllnessDeathSurvival("weibull").fit(X, y)
    swapped = IllnessDeathSurvival("weibull").fit(X, target(cause == "death"))
    for scorer in SCORERS:
        of_illness = scorer.for_cause("illness")
        assert of_illness(model, X, y) > of_illness(swapped, X, y) + 0.1


def test_late_entry_needs_incidences_from_the_start():
    _, time, cause, incidence = simulate(3000)
    entry = np.random.default_rng(2).uniform(0.2, 0.8, 3000) * (np.arange(3000) % 2) + 0.2
    seen = time > entry
    y = IntervalSurv.from_arrays(time[seen], time[seen], cause=cause[seen], entry=entry[seen])
    with pytest.raises(ValueError, match="not 1 there"):
        metrics.brier_score(y, 1 - incidence[seen], HORIZONS, cause="relapse")
    with pytest.raises(ValueError, match="first of their times"):
        metrics.brier_score(y, 1 - incidence[seen], HORIZONS, cause="relapse", start=0.2)

    # The hazards are constant, so the incidences from any start are those from time 0.
    survival = np.column_stack([np.ones(3000), 1 - incidence])[seen]
    brier = metrics.brier_score(y, survival, np.append(0, HORIZONS) + 0.2, cause="relapse")
    later = time > 0.2
    expected = plain_values(time[later] - 0.2, cause[later] == "relapse", incidence[later])
    assert_allclose(brier[1:], expected[:2], atol=0.01)


def test_comparisons_and_held_out_curves_follow_the_cause():
    x, time, cause, _ = simulate(120)
    X = x[:, None]
    y = IntervalSurv.from_arrays(time, time, cause=cause)
    model = CompetingRisksSurvival("weibull")
    curves = {
        label: cross_val_curves(model, X, y, HORIZONS, cv=2, cause=label)
        for label in ("relapse", "death", None)
    }
    assert_allclose(curves["relapse"] + curves["death"] - 1, curves[None])
    assert np.corrcoef(x, curves["relapse"][:, 1])[0, 1] < -0.8

    models = {"all causes": model, "Fine-Gray": FineGraySurvival(cause="relapse")}
    table = compare_models(models, X, y, cv=2, cause="relapse")
    assert table["log_likelihood"].isna().to_dict() == {"all causes": False, "Fine-Gray": True}
    assert table["brier"].is_monotonic_increasing
    assert (table["concordance"] > 0.7).all()
    with pytest.raises(ValueError, match="Pass cause='relapse'"):
        compare_models(models, X, y, cv=2)


def test_what_cannot_be_scored_for_one_cause_is_refused():
    x, time, cause, incidence = simulate(50)
    y = IntervalSurv.from_arrays(time, time, cause=cause)
    with pytest.raises(ValueError, match=r"one of \['death', 'relapse'\]"):
        metrics.concordance_index(y, x, cause=1)
    with pytest.raises(ValueError, match="does not give the likelihood"):
        metrics.log_likelihood(y, 1 - incidence, HORIZONS, cause="relapse")
    with pytest.raises(ValueError, match="all causes together"):
        metrics.log_likelihood_scorer.for_cause("relapse")
    truncated = IntervalSurv.from_arrays(time, time, cause=cause, cutoff=time + 1)
    with pytest.raises(ValueError, match="cutoff"):
        metrics.concordance_index(truncated, x, cause="relapse")
    single = ParametricSurvival().fit(x[:, None], y[["left", "right"]])
    with pytest.raises(ValueError, match="no predict_cumulative_incidence"):
        metrics.brier_scorer.for_cause("relapse")(single, x[:, None], y)
    with pytest.raises(ValueError, match="death without illness"):
        metrics.concordance_index(make_illness_death(50, random_state=0)[1], x)
