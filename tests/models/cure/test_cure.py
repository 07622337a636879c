import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.integrate import trapezoid
from scipy.special import expit
from support import assert_derivatives, assert_same_fit, shared_data

from sksurv_ic import IntervalSurv, MixtureCureSurvival, Turnbull
from sksurv_ic._baselines.piecewise.baseline import PiecewiseBaseline
from sksurv_ic._baselines.piecewise.pieces import Pieces
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic._models.cure.model import CureModel, MixtureCureEffect
from sksurv_ic._models.cure.origins import estimate_origins
from sksurv_ic._optimize.problem import Problem
from sksurv_ic._optimize.solvers.newton import StoppingRule
from sksurv_ic.datasets import make_cure
from sksurv_ic.exceptions import NoPlateauWarning

X, y = make_cure(300, origin_window=1.6, exact=0.2, random_state=0)


@pytest.mark.parametrize("design", [{"origin_window": 2.0}, {"entry": (0, 1)}], ids=str)
def test_derivatives_match_finite_differences(design):
    X, y = make_cure(60, exact=0.3, follow_up=(0, 10), random_state=0, **design)
    weight = np.random.default_rng(0).uniform(0.5, 2, 60)
    sample = Sample.from_target(np.c_[X, np.ones(60), X], y, weight)
    baseline = PiecewiseBaseline(Pieces(np.array([0.8, 2])), np.array([-1.0, -0.3, 0.2]), 20.0)
    coef = np.array([0.3, -0.2, 0.5, 0.6, -0.4])
    model = CureModel(MixtureCureEffect(2), coef, baseline, estimate_origins(sample))
    problem = Problem(Terms(sample, False, model._origin_quadrature), StoppingRule())
    assert_derivatives(problem.likelihood(model), model)


def origin_grid(y, points):
    """Evenly spaced origins in each of Turnbull's intervals, and each row's weights on them."""
    if "origin_left" not in y.dtype.names:
        return np.zeros(1), np.ones((len(y), 1))
    law = Turnbull().fit(None, IntervalSurv.from_arrays(y["origin_left"], y["origin_right"]))
    grid = np.linspace(*law.support_.T, 2 * points + 1)[1::2].T.ravel()
    inside = (y["origin_left"][:, None] < grid) & (grid <= y["origin_right"][:, None])
    weights = inside * np.repeat(law.probabilities_, points)
    return grid, weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", ["aids_cohort", "smoking_relapse"])
def test_a_direct_maximisation_of_the_documented_objective_agrees(name):
    X, y, _ = shared_data(name)
    model = MixtureCureSurvival().fit(X, y)
    x, d, (grid, weights) = (X - X.mean()).to_numpy(), X.shape[1], origin_grid(y, 20)
    starts, widths = np.r_[0, model.knots_], np.diff(np.r_[0, model.knots_, 1e3])
    times = [y[end][:, None] - grid for end in ("left", "right")]
    exposures = [np.clip(t[..., None] - starts, 0, widths) for t in times]
    event = np.isfinite(y["right"])
    middle = (y["origin_left"] + y["origin_right"]) / 2 if name == "aids_cohort" else 0
    typical = (np.maximum(y["left"] - middle, 0) + y["right"] - middle)[event].mean() / 2

    def parts(params):
        theta, alpha, beta, log_rates = np.split(params, [d, d + 1, 2 * d + 1])
        left, right = (
            (
                weights
                * (t < model.end_time_)
                * np.exp(-np.exp(x @ theta)[:, None] * (e @ np.exp(log_rates)))
            ).sum(axis=1)
            for t, e in zip(times, exposures, strict=True)
        )
        chance = expit(alpha + x @ beta)
        rows = chance * (left - right) + ~event * (1 - chance)
        penalty = (alpha[0] ** 2 + np.mean((x @ beta) ** 2)) / 2.5**2
        penalty += np.sum(np.diff(log_rates) ** 2) / 3**2
        penalty += np.sum((log_rates + np.log(typical)) ** 2) / 30**2
        return np.log(np.maximum(rows, 1e-300)).sum(), penalty / 2

    scale = np.r_[x.std(axis=0), 1, x.std(axis=0), np.ones(len(starts))]
    start = np.r_[np.zeros(2 * d + 1), np.full(len(starts), -np.log(typical))]
    # The smoking data have two maxima, with a low and a high last rate.
    tries = [start, start + 4 * np.eye(len(start))[-1]]
    found = [optimize.minimize(lambda p: -np.subtract(*parts(p / scale)), each) for each in tries]
    direct = min(found, key=lambda result: result.fun)
    params, errors = (
        direct.x / scale,
        np.r_[model.standard_errors_, model.incidence_standard_errors_],
    )
    gaps = np.r_[model.coef_, model.incidence_coef_] - np.delete(params[: 2 * d + 1], d)
    assert (np.abs(gaps) < 0.01 * errors).all()
    assert model.log_likelihood_ == pytest.approx(parts(params)[0], abs=0.01)
    assert (errors * np.tile(x.std(axis=0), 2) < 0.5).all()
    assert model.score(X, y) * len(y) == pytest.approx(model.log_likelihood_)


def test_with_known_origins_both_methods_are_the_ordinary_model():
    X, y = make_cure(200, random_state=0)
    origin = np.arange(200) / 8
    shifted = IntervalSurv.from_doubly_censored(
        origin, origin, y["left"] + origin, y["right"] + origin
    )
    for method in ("likelihood", "imputation"):
        other = MixtureCureSurvival(method=method).fit(X, shifted)
        assert_same_fit(MixtureCureSurvival().fit(X, y), other, X, [1, 3, 30])


def test_weights_are_repeated_rows_for_doubly_censored_times():
    weight = np.arange(300) % 3
    rows = np.repeat(np.arange(300), weight)
    repeated = MixtureCureSurvival().fit(X[rows], y[rows])
    assert_same_fit(repeated, MixtureCureSurvival().fit(X, y, weight), X, [1, 3, 30], 1e-5)


def test_the_predictions_fit_together():
    model, times = MixtureCureSurvival().fit(X, y), np.linspace(0, 40, 8001)
    cured = model.predict_cure_probability(X[:5])
    assert_allclose(cured, expit(-model.incidence_intercept_ - X[:5] @ model.incidence_coef_))
    curves, own = (
        model.predict_survival_function(X[:5], times=times),
        model.predict_susceptible_survival(X[:5], times),
    )
    assert_allclose(curves, cured[:, None] + (1 - cured[:, None]) * own)
    seen = times <= model.unique_times_[-1]
    assert_allclose(model.predict(X[:5]), -trapezoid(curves[:, seen], times[seen]), atol=0.01)
    assert (np.isinf(model.predict_quantile(X[:5], 0.7)) == (cured > 0.3)).all()


def test_an_event_after_the_last_one_in_training_scores_above_the_floor():
    X, y = make_cure(300, exact=1, random_state=0)
    model = MixtureCureSurvival().fit(X, y)
    late = [1.1 * model.end_time_]
    assert model.score([[-1, 1]], IntervalSurv.from_arrays(late, late)) > -15


def test_each_part_takes_its_own_features():
    X, y = make_cure(4000, coef=[0.5, 0], incidence_coef=[0, -1], random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = MixtureCureSurvival(incidence_features=["b"], latency_features=[0]).fit(frame, y)
    assert model.coef_[1] == model.incidence_coef_[0] == 0
    table = model.summary()
    assert list(table.index) == [("incidence", "intercept"), ("incidence", "b"), ("latency", "a")]
    assert (np.abs(table["coef"] - [np.log(0.65 / 0.35), -1, 0.5]) < 3 * table["se"]).all()
    with pytest.raises(ValueError, match="latency_features holds 'c'"):
        MixtureCureSurvival(latency_features=["c"]).fit(frame, y)


@pytest.mark.parametrize(
    ("seed", "design"), [(0, {}), (1, {"exact": 1}), (2, {"origin_window": 1.6})], ids=str
)
def test_only_follow_up_without_a_plateau_gets_the_warning(seed, design):
    with pytest.warns(NoPlateauWarning, match="no plateau"):
        MixtureCureSurvival().fit(
            *make_cure(cured=0, follow_up=(0, 3), random_state=seed, **design)
        )
    with warnings.catch_warnings(action="error"):
        MixtureCureSurvival().fit(*make_cure(random_state=seed, **design))


def test_steps_in_the_rates_reach_the_maximum_of_steps_in_their_logs_sooner(monkeypatch):
    X, y = make_cure(3000, random_state=0)
    quick = MixtureCureSurvival(40).fit(X, y)
    monkeypatch.delattr("sksurv_ic._models.cure.fit.CureProblem.step_rule")
    slow = MixtureCureSurvival(40).fit(X, y)
    assert_allclose(quick.summary()[["coef", "se"]], slow.summary()[["coef", "se"]], atol=1e-5)
    assert quick.n_iter_ < slow.n_iter_
