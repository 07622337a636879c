"""Gray's test, the log-rank test for one cause, and differences of nonparametric incidences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sksurv.nonparametric import cumulative_incidence_competing_risks
from support import shared_table

from sksurv_ic import CompetingRisksSurvival, IntervalSurv
from sksurv_ic.compare import gray_test, logrank_test, standardized_incidence
from sksurv_ic.compare._group_tests.cause_hazards import _NullModel
from sksurv_ic.compare._group_tests.groups import read_groups
from sksurv_ic.compare._group_tests.incidences import _WeightedStratum
from sksurv_ic.compare._group_tests.risk_sets import gray_moments
from sksurv_ic.datasets import make_competing_visits

X, y = make_competing_visits(80, random_state=0)
ARM = X["arm"].to_numpy()
BOTH_TESTS = pytest.mark.parametrize("test", [gray_test, logrank_test])


def exact_table(seed, tied):
    """Three groups that differ in the second cause and in censoring, in two strata."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=150)
    stratum = rng.integers(2, size=150)
    scales = [np.full(150, 12.0), 10 / (1 + 0.3 * group), (4 + 8 * stratum) * (1 + group)]
    latent = rng.exponential(size=(3, 150)) * scales
    time = np.ceil(latent.min(axis=0)) if tied else latent.min(axis=0)
    return IntervalSurv.from_competing_risks(latent.argmin(axis=0), time), group, stratum


def mgus2():
    data, _ = shared_table("mgus2")
    target = IntervalSurv.from_competing_risks(data["cause"], data["months"])
    return target, data["male"], data["age"] > 70


def rebuilt(target, **fields):
    parts = {name: target[name] for name in ("left", "right", "cause")}
    return IntervalSurv.from_arrays(**parts | fields)


def sample_of(target, group):
    options = {"strata": None, "sample_weight": None, "trend": False}
    return read_groups(target, group, fields=("cause", "entry"), **options).for_cause(1)[0]


# The statistics of causes 1 and 2, without and then with strata: first by cuminc of cmprsk 2.2-11,
# and then by survdiff of survival 3.5-3. Where 7.263914 stands, cuminc has 7.280278, because it
# gives a negative variance to a tie in a nearly empty risk set.
@pytest.mark.parametrize(
    ("data", "cuminc", "survdiff"),
    [
        (
            mgus2,
            [1.194508, 11.651259, 1.748026, 23.848801],
            [0.100645, 10.985680, 0.085996, 25.395516],
        ),
        (
            lambda: exact_table(0, tied=True),
            [10.562815, 22.352797, 7.263914, 25.154465],
            [3.044945, 20.268444, 2.141960, 23.676090],
        ),
        (
            lambda: exact_table(1, tied=False),
            [3.957835, 2.846018, 4.439732, 4.127136],
            [3.576919, 1.656728, 3.283579, 3.367953],
        ),
    ],
)
def test_the_figures_of_r_on_exact_times(data, cuminc, survdiff):
    target, group, stratum = data()
    for test, expected in [(gray_test, cuminc), (logrank_test, survdiff)]:
        found = [
            test(target, group, cause=cause, strata=strata).statistic
            for strata in (None, stratum)
            for cause in (1, 2)
        ]
        assert_allclose(found, expected, atol=1e-6)


def test_the_weighted_rows_give_grays_scores_on_exact_times():
    """Censoring ends one group's follow-up, and an event ends another's."""
    target, group, _ = exact_table(1, tied=False)
    sample = sample_of(target, group)
    stratum = _WeightedStratum(sample)
    assert {stand_ins.maximum.masses[-1] > 0 for _, stand_ins in stratum.groups} == {True, False}
    assert stratum.likelihood.sample.weight.sum() == pytest.approx(150)
    # Finkelstein's scores differ a little from the log-rank scores where few are at risk.
    assert_allclose(stratum.likelihood.scores, gray_moments(sample).scores, atol=0.1)


@pytest.mark.parametrize("is_last_censored", [True, False])
def test_each_rows_effect_on_grays_scores_matches_finite_differences(is_last_censored):
    sample = sample_of(y, ARM)
    if not is_last_censored:
        sample = sample.take(sample.event | (sample.left < 3))
    change = 1e-3 * np.random.default_rng(0).normal(size=len(sample))
    up, down = (
        _WeightedStratum(replace(sample, weight=1 + sign * change)).likelihood.scores
        for sign in (1, -1)
    )
    assert_allclose(_WeightedStratum(sample).row_scores() @ change, (up - down) / 2, rtol=1e-3)


def test_the_derivatives_of_the_piecewise_likelihood():
    """There are exact times, intervals, unknown causes and late entries."""
    row = np.arange(len(y))
    has_event = np.isfinite(y["right"])
    mixed = rebuilt(
        y,
        left=np.where(has_event & (row % 3 == 0), y["right"], y["left"]),
        cause=np.where(has_event & (row % 5 == 0), -1, y["cause"]),
        entry=y["left"] * (row % 2) / 2,
    )
    model = _NullModel(sample_of(mixed, ARM))
    params, direction = np.random.default_rng(0).normal(size=(2, 3 * len(model.widths)))
    up, down = model(params + 1e-5 * direction), model(params - 1e-5 * direction)
    point = model(params)
    assert point.gradient @ direction == pytest.approx((up.value - down.value) / 2e-5)
    assert_allclose(point.hessian @ direction, (up.gradient - down.gradient) / 2e-5, atol=1e-6)


def test_the_other_causes_hazard_does_not_pass_for_the_tested_ones():
    """The counts are those expected under one rising hazard of cause 1, with yearly visits."""
    times = (np.arange(3000).reshape(3, 1000) + 0.5) / 1000
    rows = []
    for arm, other_hazard in enumerate([0.1, 1.5]):
        survival = np.exp(-0.4 * times**1.5 - other_hazard * times)
        rows.append((arm, 3, np.inf, 0, 1e4 * np.exp(-0.4 * 3**1.5 - 3 * other_hazard)))
        for cause, hazard in [(1, 0.6 * np.sqrt(times)), (2, other_hazard)]:
            for year, chance in enumerate((survival * hazard).mean(axis=1)):
                rows.append((arm, year, year + 1, cause, 1e4 * chance))
    arm, left, right, cause, count = np.transpose(rows)
    target = IntervalSurv.from_arrays(left, right, cause=cause, count=count)
    assert logrank_test(target, arm, cause=1).statistic < 0.1
    censored = IntervalSurv.from_arrays(left, np.where(cause == 1, right, np.inf), count=count)
    assert logrank_test(censored, arm).statistic > 10
    assert logrank_test(target, arm, cause=2).statistic > 1000


def test_grays_scores_vanish_for_equal_incidences_under_unequal_visits_and_dropout():
    """The counts are again the expected ones. Each pair is a schedule and the share who keep it."""
    schedules = [[([0, 1, 2, 3, 4], 0.9), ([0, 1], 0.1)], [([0, 2, 4], 0.3), ([0, 2], 0.7)]]
    rows = []
    for arm, other_rate in enumerate([0.1, 1.5]):
        for visits, share in schedules[arm]:
            incidences = -np.expm1(-np.outer([1, other_rate], visits)) * [[0.4], [0.6]]
            rows.append((arm, visits[-1], np.inf, 0, share * (1 - incidences[:, -1].sum())))
            for (k, gap), rise in np.ndenumerate(np.diff(incidences)):
                rows.append((arm, visits[gap], visits[gap + 1], k + 1, share * rise))
    arm, left, right, cause, share = np.transpose(rows)
    target = IntervalSurv.from_arrays(left, right, cause=cause, count=1e4 * share)
    assert gray_test(target, arm, cause=1).statistic < 1e-4
    assert gray_test(target, arm, cause=2).statistic > 1000


@BOTH_TESTS
@settings(max_examples=2, derandomize=True, deadline=None)
@given(unit=st.floats(0.01, 100), seed=st.integers(0, 100))
def test_weights_are_repeated_rows_and_units_and_names_do_not_matter(test, unit, seed):
    weight = np.random.default_rng(seed).integers(3, size=len(y))
    rows = np.repeat(np.arange(len(y)), weight)
    names = np.array(["", "relapse", "death"])[y["cause"]]
    renamed = rebuilt(y, left=unit * y["left"], right=unit * y["right"], cause=names)
    weighted = test(y, ARM, cause=1, sample_weight=weight)
    repeated = test(renamed[rows], 1 - ARM[rows], cause="relapse")
    assert weighted.statistic == pytest.approx(repeated.statistic, rel=1e-4)
    assert "cause 'relapse'" in repr(repeated)


@BOTH_TESTS
def test_copies_in_a_cluster_add_nothing(test):
    alone = rebuilt(y, cluster=np.arange(len(y)))
    rows = np.repeat(np.arange(len(y)), 3)
    expected = test(alone, ARM, cause=1).statistic
    # Tripled rows weigh more against the prior of the log-rank test, which moves a little.
    assert test(alone[rows], ARM[rows], cause=1).statistic == pytest.approx(expected, rel=0.1)


@BOTH_TESTS
def test_groups_that_share_no_stratum_have_no_test(test):
    with pytest.raises(ValueError, match="no information"):
        test(y, ARM, cause=1, strata=ARM)


def test_any_cause_is_the_test_without_causes():
    plain = logrank_test(IntervalSurv.from_arrays(y["left"], y["right"]), ARM)
    assert logrank_test(y, ARM, cause="any").statistic == plain.statistic


@BOTH_TESTS
def test_a_trend(test):
    target, group, _ = exact_table(1, tied=False)
    trend = test(target, group, cause=1, trend=True)
    assert trend.df == 1
    ordered = pd.Categorical.from_codes(group, ["low", "middle", "high"], ordered=True)
    assert test(target, ordered, cause=1, trend=True).statistic == pytest.approx(trend.statistic)
    # With these doses it is the test of the last group against the rest.
    last = test(target, group, cause=1, trend={0: 5, 1: 5, 2: 7})
    assert last.statistic == pytest.approx(last.groups["z"][2] ** 2)
    with pytest.raises(ValueError, match="needs a number for group"):
        test(target, np.asarray(ordered), cause=1, trend=True)


@pytest.mark.parametrize(
    ("test", "target", "options", "message"),
    [
        (logrank_test, y, {}, r"y has the causes \[1, 2\]"),
        (logrank_test, y, {"cause": 3}, "cause must be one of"),
        (logrank_test, y, {"cause": 1, "scores": "sun"}, "does not hold for one cause"),
        (gray_test, y, {"cause": "any"}, "use logrank_test"),
        (gray_test, y[["left", "right"]], {}, "y has no causes"),
        (gray_test, rebuilt(y, entry=y["left"] / 2), {}, "enter together"),
        (gray_test, rebuilt(y, cause=np.where(y["cause"] == 2, -1, y["cause"])), {}, "unknown"),
    ],
)
def test_refusals(test, target, options, message):
    with pytest.raises(ValueError, match=message):
        test(target, ARM, **options)


def test_step_incidences_and_their_errors_are_aalen_and_johansens():
    target, group, _ = exact_table(0, tied=True)
    features = pd.DataFrame({"arm": group > 0})
    model = CompetingRisksSurvival("step", strata="arm").fit(features, target)
    table = standardized_incidence(model, features, "arm", [False, True], [3.0])
    estimates, errors = [], []
    for arm in (False, True):
        rows = target[features["arm"] == arm]
        times, incidence, bounds = cumulative_incidence_competing_risks(
            rows["cause"] * (rows["left"] <= 3), rows["left"], conf_type="log-log", var_type="Dinse"
        )
        estimates.append(incidence[1:, times == 3].ravel())
        errors.append(np.diff(bounds[1:, :, times == 3], axis=1).ravel() / (2 * 1.96))
    assert_allclose(table["estimate"], np.ravel(estimates), atol=1e-6)
    assert_allclose(table["ratio"][2:], estimates[1] / estimates[0], rtol=1e-5)
    assert_allclose(table["difference_se"][2:], np.hypot(*errors), rtol=0.05)
    with pytest.raises(ValueError, match="intervals only for curves"):
        model.predict_hazard_interval(features[:1], [3.0])


def test_the_perturbations_of_step_incidences_have_the_multinomial_variance():
    target = IntervalSurv.from_arrays([0, 0, 1], [1, 1, None], cause=[1, 2, 0], count=[20, 30, 50])
    model = CompetingRisksSurvival("step").fit(None, target)
    times = np.ones(1)
    perturbations = model._intervals.perturbations_for_means(model._curves, times)
    _, errors = perturbations.errors(
        model._curves, lambda curves, Z: model._incidences(curves, Z, times)[..., 0], X[:1].values
    )
    assert_allclose(errors[0] ** 2, [0.2 * 0.8 / 100, 0.3 * 0.7 / 100], rtol=1e-3)
