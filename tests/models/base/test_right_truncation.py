"""Rows that are in the data only because their event came by a cutoff."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats
from support import (
    all_estimators,
    assert_derivatives,
    assert_same_fit,
    assert_valid_curves,
    cases_in_turn,
    fit,
    shared_data,
)

from sksurv_ic import IntervalSurv, ParametricSurvival, SemiparametricSurvival, Turnbull
from sksurv_ic._baselines.smooth.baseline import SmoothBaseline
from sksurv_ic._baselines.smooth.families import LogNormal
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.effects import EFFECTS
from sksurv_ic._likelihood.likelihood import Likelihood
from sksurv_ic._likelihood.model import Model
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic.compare import logrank_test
from sksurv_ic.exceptions import IdentifiabilityWarning
from sksurv_ic.metrics import concordance_index, log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore:Every row has a cutoff")
TIMES, INF = np.array([0.5, 1.0, 2.0, 3.0]), np.inf
TAKERS = [estimator for estimator in all_estimators() if "cutoff" in estimator._fields]
takers = pytest.mark.parametrize("estimator", TAKERS, ids=repr)


def delays(n, seed=0, entry=False, untruncated=0.0, effect=0.5):
    """Weibull delays under proportional hazards; a third are exact, and the rest in half units."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (4 * n, 1))
    time = 2 * (rng.exponential(size=4 * n) / np.exp(effect * X[:, 0])) ** (1 / 1.5)
    start = entry * rng.choice([0, 0.5, 1], 4 * n)
    cutoff = np.where(rng.uniform(size=4 * n) < untruncated, INF, 1 + rng.exponential(2, 4 * n))
    seen, exact = np.flatnonzero((start < time) & (time <= cutoff))[:n], np.arange(4 * n) % 3 == 0
    left, right = np.where(exact, time, [np.floor(2 * time) / 2, np.ceil(2 * time) / 2])
    return X[seen], IntervalSurv.from_arrays(
        left[seen], right[seen], entry=start[seen], cutoff=cutoff[seen]
    )


def test_the_builders_cut_the_right_end():
    y = IntervalSurv.from_arrays([1, 1, 3, 1], [5, None, 3, None], cutoff=[3, 4, 3, INF])
    assert y.tolist() == [(1, 3, 3), (1, 4, 4), (3, 3, 3), (1, INF, INF)]
    table = pd.DataFrame({"infected": ["2020-01-01"], "onset": ["2020-01-04"]})
    y = IntervalSurv.from_dataframe(
        "onset",
        "onset",
        table.assign(end="2020-01-11"),
        cutoff="end",
        origin="infected",
        unit="days",
    )
    assert y.tolist() == [(3, 3, 10)]


@pytest.mark.parametrize(
    ("left", "right", "cutoff", "message"),
    [(3, 4, 3, "after cutoff"), (4, 4, 3, "after cutoff"), (1, 2, None, "cutoff is missing")],
)
def test_impossible_rows_are_refused(left, right, cutoff, message):
    with pytest.raises(ValueError, match=f"{message} in row 1"):
        IntervalSurv.from_arrays([1, left], [2, right], cutoff=[5, cutoff])


@pytest.mark.parametrize(
    "estimator", [each for each in all_estimators() if "cutoff" not in each._fields], ids=repr
)
def test_the_other_estimators_name_those_that_take_it(estimator):
    with pytest.raises(ValueError, match="For cutoff, see Turnbull"):
        estimator.fit(*delays(50))


@pytest.mark.parametrize("kind", ["ph", "po", "aft"])
def test_derivatives_match_finite_differences(kind):
    baseline = SmoothBaseline(LogNormal(), 0.1, 0.2, 0.1, np.array([0.5, 0.2, 0.3]))
    directions = np.eye(6)
    directions[3:, 3:] -= baseline.weights
    terms = Terms(Sample.from_target(*delays(60, entry=True, untruncated=0.2)))
    assert_derivatives(
        Likelihood(terms), Model(EFFECTS[kind], np.array([0.4]), baseline), directions
    )


def test_lynden_bells_curve_by_hand():
    # Backwards in time, 1 of 2 falls at 4, 1 of 3 at 3, and 1 of 3 at 2.
    y = IntervalSurv.from_arrays(*[[1, 1.5, 2, 3, 4]] * 2, cutoff=[4, 2.5, 3.5, 3.2, 5])
    with pytest.warns(IdentifiabilityWarning, match="conditional on an event by then"):
        model = Turnbull().fit(None, y)
    cdf = 1 - model.predict_survival_function(None, times=[1.5, 2, 3, 4])[0]
    assert_allclose(cdf, [2 / 9, 1 / 3, 1 / 2, 1], atol=1e-6)
    assert model.cutoff_ == 5
    assert model.probabilities_.sum() == pytest.approx(1)


def test_a_last_event_that_no_other_row_could_show_does_not_take_all_the_mass():
    y = IntervalSurv.from_arrays(*[[1, 2, 3, 9]] * 2, cutoff=[4, 4, 5, 10])
    model = Turnbull().fit(None, y)
    assert model.cutoff_ == 5
    assert_allclose(
        model.predict_survival_function(None, times=[1, 2, 3]), [[2 / 3, 1 / 3, 0]], 0, 1e-6
    )
    assert_allclose(model.probabilities_, 1 / 3, atol=1e-6)


def test_a_wide_last_interval_that_no_other_row_could_show_changes_nothing():
    y = delays(100)[1]
    columns = {"left": 1.0, "right": 99.0, "cutoff": 99.0}
    more = IntervalSurv.from_arrays(
        **{name: np.append(y[name], v) for name, v in columns.items()}, resolution=0, never=None
    )
    one, other = (Turnbull().fit(None, each) for each in (more[:-1], more))
    assert_same_fit(one, other, None, TIMES)
    assert other.log_likelihood_ == pytest.approx(one.log_likelihood_)
    assert other.n_iter_ < 2 * one.n_iter_


def test_transfusion_aids():
    X, y, reference = shared_data("transfusion_aids")
    y, child = IntervalSurv.from_arrays(y["left"], y["right"], cutoff=X["cutoff"]), X["adult"] == 0
    expected = reference["lynden_bell_all"]
    curve = Turnbull().fit(None, y).predict_survival_function(None, times=expected["times"])
    assert_allclose(1 - curve[0], expected["cdf"], atol=1e-6)
    model = ParametricSurvival().fit(None, y[child])
    found = model.baseline_params_ | {"log_likelihood": model.log_likelihood_}
    assert found == pytest.approx(reference["children_weibull_quarters"], abs=1e-5)
    assert model.cutoff_ == INF
    with pytest.warns(IdentifiabilityWarning, match="no maximum at a finite scale"):
        assert ParametricSurvival().fit(None, y[~child]).cutoff_ == 8


def test_the_weibull_fit_is_the_direct_maximum():
    X, y = delays(300, entry=True, untruncated=0.1)
    left, right, entry, cutoff = (y[name] for name in y.dtype.names)

    def log_likelihood(params):
        law = stats.weibull_min(np.exp(params[0]), scale=np.exp(params[1] + params[2] * X[:, 0]))
        chance = np.where(left == right, law.pdf(left), law.sf(left) - law.sf(right))
        return np.log(chance / (law.sf(entry) - law.sf(cutoff))).sum()

    direct = optimize.minimize(lambda params: -log_likelihood(params), [0.3, 0.5, 0.0])
    model = ParametricSurvival().fit(X, y)
    assert model.log_likelihood_ == pytest.approx(-direct.fun, abs=1e-6)
    assert model.coef_[0] == pytest.approx(direct.x[2], abs=1e-4)


@pytest.mark.parametrize("kind", ["ph", "po"])
def test_the_npmle_is_the_direct_maximum(kind):
    X, y = delays(80, entry=True, untruncated=0.3)
    grid, x = np.arange(0.5, 9, 0.5), X[:, :1] - X.mean()
    left, right, cutoff = (
        np.ceil(2 * y["right"]) / 2 - 0.5,
        np.ceil(2 * y["right"]) / 2,
        np.ceil(y["cutoff"]),
    )
    y = IntervalSurv.from_arrays(left, right, entry=y["entry"], cutoff=cutoff)

    def log_likelihood(params):
        def survival(times):
            baseline, ratio = (grid <= times[:, None]) @ params[1:], np.exp(params[0] * x[:, 0])
            own = (
                np.exp(-ratio * baseline) if kind == "ph" else 1 / (1 + ratio * np.expm1(baseline))
            )
            return own * (times < INF)

        chance = (survival(left) - survival(right)) / (survival(y["entry"]) - survival(cutoff))
        return np.log(np.maximum(chance, 1e-300)).sum()

    bounds = [(None, None)] + [(1e-9, 15)] * len(grid)
    start = np.r_[0, np.full(len(grid), 0.3)]
    direct = optimize.minimize(lambda p: -log_likelihood(p), start, bounds=bounds, tol=1e-13)
    model = SemiparametricSurvival(kind).fit(X, y)
    assert model.log_likelihood_ == pytest.approx(-direct.fun, abs=1e-3)
    assert model.coef_[0] == pytest.approx(direct.x[0], abs=1e-2)


def test_with_an_unknown_origin_both_chances_are_averaged_over_it():
    law, windows = stats.lognorm(0.5, scale=2), [(0, 2, 3, 4), (3, 6, 4, 5), (1, 1, 2, 2)]
    y = IntervalSurv.from_doubly_censored(*np.transpose(windows), cutoff=5)

    def mean(function, start, end):
        return (
            integrate.quad(function, start, end)[0] / (end - start)
            if start < end
            else function(start)
        )

    def row(start, end, left, right):
        event = law.pdf(left - start)
        if left < right:
            event = mean(lambda o: law.cdf(right - o) - law.cdf(left - o), start, end)
        return np.log(event / mean(lambda o: law.cdf(5 - o), start, end))

    assert log_likelihood(y, law.sf) == pytest.approx(np.mean([row(*w) for w in windows]), abs=1e-4)


@cases_in_turn(TAKERS, "entry", [True, False])
def test_the_truncation_is_undone(estimator, entry):
    X, y = delays(3000, entry=entry, effect=0.0)
    model = fit(estimator, X, y)
    # A step curve's interval takes several refits at each time, so it gets the two outer ones.
    times = TIMES if hasattr(model, "predict_density_function") else TIMES[[0, -1]]
    truth, beyond = np.exp(-((times / 2) ** 1.5)), np.exp(-((model.cutoff_ / 2) ** 1.5))
    lower, upper = model.predict_survival_interval([[0]], times, level=0.999)
    assert (lower <= (truth - beyond) / (1 - beyond)).all()
    assert (upper >= (truth - beyond) / (1 - beyond)).all()
    # Ignoring the cutoffs gives 0.25 at time 2, where 0.37 is true.
    assert model.predict_survival_function([[0]], times=[2])[0, 0] == pytest.approx(0.37, abs=0.04)
    assert_valid_curves(model, X[:5], np.geomspace(0.01, 100, 50))
    assert log_likelihood(y, model.predict_survival_function(X)) == pytest.approx(model.score(X, y))
    if hasattr(model, "predict_density_function"):
        informative = (y["left"] > y["entry"]) | (y["right"] < y["cutoff"])
        assert model.score(X, y) * informative.sum() == pytest.approx(model.log_likelihood_)
        grid = np.linspace(0.1, 5, 20_001)
        curve, density = (
            f([[0]], times=grid)[0]
            for f in (model.predict_survival_function, model.predict_density_function)
        )
        assert integrate.trapezoid(density, grid) == pytest.approx(curve[0] - curve[-1], abs=1e-3)


@takers
def test_infinite_cutoffs_and_rows_that_say_nothing_change_nothing(estimator):
    X, y = delays(150, untruncated=1.0)
    plain = IntervalSurv.from_arrays(y["left"], y["right"])
    padded = np.append(y, IntervalSurv.from_arrays([0], [2], entry=0, cutoff=2))
    other = fit(estimator, np.vstack([X, [[5]]]), padded)
    assert_same_fit(fit(estimator, X, plain), other, X, TIMES, 1e-9)
    assert other.cutoff_ == INF


@cases_in_turn(TAKERS, "unit", [1.3e-6, 7e5])
def test_the_time_unit_changes_no_curve(estimator, unit):
    X, y = delays(150)
    scaled = IntervalSurv.from_arrays(**{name: y[name] * unit for name in y.dtype.names})
    assert_same_fit(
        fit(estimator, X, y), fit(estimator, X, scaled), X, TIMES, 1e-5, time_factor=unit
    )


@cases_in_turn(TAKERS, "rounding", ["up", "down"])
def test_cutoffs_are_rounded_with_the_times(estimator, rounding):
    X, y = delays(400)
    day, last = np.ceil(2 * y["right"]), np.floor(2 * y["cutoff"])
    X, day, last = X[day <= last], day[day <= last], last[day <= last]
    shift = 1 * (rounding == "down")
    rounded = IntervalSurv.from_arrays(
        day - shift, day - shift, cutoff=last - shift, rounding=rounding
    )
    one, other = (
        fit(estimator, X, rounded),
        fit(estimator, X, IntervalSurv.from_arrays(day - 1, day, cutoff=last)),
    )
    assert_allclose(
        *(m.predict_survival_function(X[:3], times=[1, 2, 5]) for m in (one, other)), atol=1e-4
    )


def test_groups_that_differ_only_in_their_cutoffs_do_not_differ():
    _, y = delays(2000, effect=0.0)
    early = y["cutoff"] < 2.5
    assert logrank_test(y, early).p_value > 0.01
    assert logrank_test(y[["left", "right"]], early).p_value < 1e-10
    X, y = delays(1000)
    assert logrank_test(y, X[:, 0] > 0).p_value < 1e-4


def test_the_concordance_counts_only_pairs_that_could_have_been_seen_either_way():
    X, y = delays(60)
    left, right, cutoff, risk = y["left"], y["right"], y["cutoff"], X[:, 0]
    earlier = (right[:, None] < left) | ((right[:, None] == left) & (left < right))
    known = earlier & (right <= cutoff[:, None])
    assert_array_equal(np.diag(known), False)
    assert concordance_index(y, risk) == pytest.approx((risk[:, None] > risk)[known].mean())


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@pytest.mark.parametrize("strata", [None, 0])
def test_no_bound_on_a_quantile_lies_after_the_cutoff(strata):
    X, y = delays(60)
    group = (X > 0).astype(float)
    model = Turnbull(strata=strata).fit(group, y)
    _, upper = model.predict_quantile_interval([[0], [1]], 0.99)
    cutoff = model.cutoff_ if strata is None else model.strata_["cutoff"]
    assert (upper <= cutoff).all()
