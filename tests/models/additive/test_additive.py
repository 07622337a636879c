import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn.model_selection import GridSearchCV
from support import assert_derivatives, assert_valid_curves, shared_data

from sksurv_ic import AdditiveHazardsSurvival, IntervalSurv
from sksurv_ic._baselines.piecewise.pieces import Pieces
from sksurv_ic._data.sample import Sample
from sksurv_ic._likelihood.model import Model
from sksurv_ic._likelihood.terms import Terms
from sksurv_ic._models.additive.model import AdditiveBaseline, AdditiveHazards
from sksurv_ic._optimize.problem import Problem
from sksurv_ic._optimize.solvers.newton import StoppingRule
from sksurv_ic.datasets import make_additive_hazards, make_interval_censored
from sksurv_ic.exceptions import SeparationWarning

X, y = make_additive_hazards(300, exact=0.3, entry=(0, 1), random_state=0)


@pytest.mark.parametrize("most_dense", [0, 10**6], ids=["sparse", "dense"])
def test_derivatives_match_finite_differences(most_dense, monkeypatch):
    monkeypatch.setattr("sksurv_ic._likelihood.lookup._MOST_DENSE_ENTRIES", most_dense)
    sample = Sample.from_target(X, y, np.random.default_rng(0).uniform(0.5, 2, 300))
    baseline = AdditiveBaseline(Pieces(np.array([0.8, 1.3, 2])), np.array([0.5, 0.7, 1, 2]), 0.6)
    model = Model(AdditiveHazards(), np.array([0.3, -0.2]), baseline)
    assert_derivatives(Problem(Terms(sample, False), StoppingRule()).likelihood(model), model)


@pytest.mark.parametrize("variance", ["hessian", "profile"])
def test_the_fit_of_epi(variance):
    X, y, reference = shared_data("mhcps")
    expected = reference["additive"]
    model = AdditiveHazardsSurvival(knots=expected["knots"], variance=variance).fit(X, y)
    assert model.coef_[0] == pytest.approx(expected["coef"]["male"], abs=1e-6)
    assert model.standard_errors_[0] == pytest.approx(expected["se"]["male"], rel=2e-3)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-5)
    hazards = model.predict_hazard_function(0 * X[:1], times=[70, 75, 80, 90])
    assert_allclose(hazards[0], expected["hazards_female"], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_direct_maximisation_agrees_where_the_constraints_bind(seed):
    X, y = make_interval_censored(
        120, model="ph", coef=[1.5, -1], baseline="weibull", exact=0.3, random_state=seed
    )
    starts, widths = np.array([0, 0.5, 1.5]), np.array([0.5, 1, 1e3])
    exact = y["left"] == y["right"]

    def hazards(params):
        return params[2:] + (X @ params[:2])[:, None]

    def loss(params):
        left, right = (
            (hazards(params) * np.clip(y[end][:, None] - starts, 0, widths)).sum(axis=1)
            for end in ("left", "right")
        )
        hazard = hazards(params)[np.arange(120), np.searchsorted(starts, y["left"]) - 1]
        event = np.where(exact, hazard, -np.expm1(np.minimum(left - right, 0)))
        return left.sum() - np.log(np.maximum(event[y["right"] < np.inf], 1e-12)).sum()

    constraints = {"type": "ineq", "fun": lambda params: hazards(params).ravel()}
    direct = optimize.minimize(loss, [0, 0, 1, 1, 1], constraints=constraints, tol=1e-11)
    model = AdditiveHazardsSurvival(knots=starts[1:]).fit(X, y)
    assert hazards(direct.x).min() == pytest.approx(0, abs=1e-7)
    assert model.log_likelihood_ == pytest.approx(-direct.fun, abs=1e-5)
    assert_allclose(model.coef_, direct.x[:2], atol=1e-4)


def test_a_group_without_events_has_no_hazard_at_first_and_far_rows_stay_valid():
    group = np.isinf(y["right"]) & (np.arange(300) < 150)
    with pytest.warns(SeparationWarning):
        model = AdditiveHazardsSurvival(n_pieces=1).fit(group[:, None], y)
    assert_allclose(model.predict_survival_function([[1], [50]], times=[2.0]), 1, atol=1e-9)
    assert_valid_curves(model, [[-1e6], [0], [1e6]], [0.1, 1, 10, np.inf])


@pytest.mark.parametrize(("rule", "best"), [("aic", "idxmin"), ("bic", "idxmin"), ("cv", "idxmax")])
def test_each_rule_picks_its_best_whatever_n_jobs(rule, best):
    X, y = make_additive_hazards(2000, random_state=0)
    one = AdditiveHazardsSurvival(selection=rule, random_state=0).fit(X, y)
    with parallel_config("threading"):
        two = AdditiveHazardsSurvival(selection=rule, random_state=0, n_jobs=2).fit(X, y)
    assert 1 < one.n_pieces_ == getattr(one.selection_path_.set_index("n_pieces")[rule], best)()
    assert_allclose(one.selection_path_[rule], two.selection_path_[rule])


def test_a_users_own_search_over_the_pieces():
    X, y = make_additive_hazards(2000, random_state=0)
    search = GridSearchCV(AdditiveHazardsSurvival(), {"n_pieces": [1, 4, 60]}).fit(X, y)
    assert search.best_estimator_.n_pieces_ == 4


def test_knots_outside_the_data_are_left_out():
    assert_array_equal(AdditiveHazardsSurvival(knots=[2, 0, 99, 1]).fit(X, y).knots_, [1, 2])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_pieces": 0}, "from 1 to 256"),
        ({"n_pieces": 10**9}, "from 1 to 256"),
        ({"knots": [1, np.nan]}, "knots must be"),
        ({"knots": [1], "n_pieces": 5}, "not both"),
        ({"selection": "change_point"}, "selection must be"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        AdditiveHazardsSurvival(**params).fit(X, y)


def test_doubly_censored_times_are_refused():
    y = IntervalSurv.from_doubly_censored([0], [1], [2], [3])
    with pytest.raises(ValueError, match=r"cannot be honoured here: \['origin_left'"):
        AdditiveHazardsSurvival().fit(None, y)
