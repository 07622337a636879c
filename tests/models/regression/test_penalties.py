import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv
from support import cases_in_turn, every_class_and_case, fit

from sksurv_ic import BernsteinSurvival, IntervalSurv, ParametricSurvival, SemiparametricSurvival
from sksurv_ic.datasets import make_cure, make_interval_censored
from sksurv_ic.exceptions import CollinearityWarning, IdentifiabilityWarning, OverfittingWarning

MODELS = [
    BernsteinSurvival("po"),
    BernsteinSurvival("ph", degree=5),
    BernsteinSurvival("aft", degree=3),
    ParametricSurvival("aft"),
    ParametricSurvival("po", "lognormal"),
    ParametricSurvival("ph", "exponential"),
]
STEPS = [SemiparametricSurvival("ph"), SemiparametricSurvival("po")]
models = pytest.mark.parametrize("estimator", MODELS, ids=repr)


def simulate(n, n_noise, **design):
    coef = np.r_[1, -1, 0.8, -0.8, 0.6, np.zeros(n_noise)]
    return make_interval_censored(n, coef=coef, baseline="weibull", random_state=0, **design)


def slopes_of_the_score(model, X, y, weight):
    """By central differences. Moving a row along the largest coefficient moves its predictor."""
    column, step = np.abs(model.coef_).argmax(), 1e-5
    slopes = []
    for centred in (X - model.reference_).T:
        move = np.outer(centred * step / model.coef_[column], np.eye(X.shape[1])[column])
        slopes.append(model.score(X + move, y, weight) - model.score(X - move, y, weight))
    return np.array(slopes) / (2 * step)


def assert_optimal(model, X, y, weight=None):
    l1, l2 = model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
    slopes, zero = slopes_of_the_score(model, X, y, weight) - l2 * model.coef_, model.coef_ == 0
    assert_allclose(slopes[~zero], l1 * np.sign(model.coef_[~zero]), atol=1e-6)
    assert (np.abs(slopes[zero]) <= l1 + 1e-6).all()
    assert zero.any() == (l1 > 0)


@every_class_and_case(MODELS, "l1_ratio", [0.5, 1, 0])
def test_the_solution_meets_the_optimality_conditions(estimator, l1_ratio):
    X, y = simulate(200, 25, exact=0.3, entry=(0, 1))
    X, weight = X * np.geomspace(0.5, 3, 30) + 7, np.random.default_rng(0).uniform(0.5, 2, 200)
    assert_optimal(fit(estimator, X, y, weight, alpha=0.06, l1_ratio=l1_ratio), X, y, weight)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_more_features_than_rows(l1_ratio):
    X, y = simulate(40, 95)
    assert_optimal(BernsteinSurvival("ph", alpha=0.1, l1_ratio=l1_ratio).fit(X, y), X, y)


def test_unknown_origins():
    X, y = make_cure(
        80, cured=0, coef=[1, 0, 0], incidence_coef=[0] * 3, origin_window=1, random_state=0
    )
    assert_optimal(ParametricSurvival("ph", alpha=0.2, l1_ratio=1).fit(X, y), X, y)


@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_a_log_normal_model_is_scikit_learns_elastic_net_at_its_own_variance(l1_ratio):
    X = simulate(200, 10)[0]
    log_time = X[:, :3] @ [1, -0.5, 0.2] + np.random.default_rng(0).normal(size=200)
    y = IntervalSurv.from_arrays(np.exp(log_time), np.exp(log_time))
    model = ParametricSurvival("aft", "lognormal", alpha=0.1, l1_ratio=l1_ratio).fit(X, y)
    alpha = 0.1 * model.baseline_params_["sdlog"] ** 2
    expected = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12).fit(X, log_time).coef_
    assert_allclose(model.coef_, expected, atol=1e-6)
    assert_array_equal(model.coef_ == 0, expected == 0)


def test_time_ratios_that_could_fit_every_row_keep_a_spread():
    X, y = simulate(60, 145, exact=0.5)
    with pytest.warns(IdentifiabilityWarning, match="place every time exactly"):
        model = ParametricSurvival(alpha=0.1, l1_ratio=1).fit(X, y)
    assert_optimal(model, X, y)
    with pytest.warns(IdentifiabilityWarning, match="place every time exactly"):
        assert BernsteinSurvival("aft", alpha=0.1, l1_ratio=1).fit(X, y).degree_ == 0
    null = ParametricSurvival().fit(None, y)
    assert model.baseline_params_["shape"] == pytest.approx(null.baseline_params_["shape"])


@pytest.mark.parametrize("estimator", [MODELS[0], MODELS[2], MODELS[4], STEPS[0]], ids=repr)
def test_the_path_starts_at_zero_and_equals_separate_fits(estimator):
    X, y = simulate(200, 5)
    X = pd.DataFrame(X).add_prefix("f")
    estimator = clone(estimator).set_params(l1_ratio=0.8)
    alphas, coefs, fits = estimator.penalty_path(X, y, alphas=5)
    assert list(coefs.columns) == list(X.columns)
    assert list(coefs.any(axis=1)) == [False] + [True] * 4
    cold = fit(estimator, X, y, alpha=alphas[3])
    assert_allclose(coefs.iloc[3], cold.coef_, atol=1e-5)
    assert fits[3].score(X, y) == pytest.approx(cold.score(X, y))
    assert estimator.alpha == 0


def test_a_cross_validated_lasso_finds_the_true_features():
    X, y = simulate(300, 500, model="ph")
    lasso = ParametricSurvival("ph", l1_ratio=1)
    search = GridSearchCV(
        lasso, {"alpha": lasso.penalty_path(X, y, alphas=8, eps=0.12).alphas}, cv=3
    )
    kept = search.fit(X, y).best_estimator_.coef_ != 0
    assert kept[:5].all()
    assert kept[5:].sum() < 50


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_copies_share_an_effect_and_a_constant_has_none(l1_ratio):
    X, y = simulate(200, 0)
    with pytest.warns(CollinearityWarning, match="columns: 'x6'"):
        model = BernsteinSurvival(alpha=0.05, l1_ratio=l1_ratio).fit(
            np.c_[X, X[:, 0], [3] * 200], y
        )
    assert model.coef_[0] == pytest.approx(model.coef_[5], rel=1e-4)
    assert model.coef_[6] == 0


def test_a_penalised_fit_gives_no_inference():
    X, y = simulate(100, 0)
    model = BernsteinSurvival(alpha=0.1).fit(X, y)
    assert model.summary()[["se", "lower", "upper", "p_value"]].isna().all().all()
    for call in [
        model.wald_test,
        lambda: model.likelihood_ratio_test(X, y),
        lambda: model.predict_survival_interval(X, [1]),
        lambda: fit(model, X, y, variance="bootstrap"),
    ]:
        with pytest.raises(ValueError, match="penalised fit has no valid"):
            call()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alpha": -1}, r"alpha must lie in \[0, inf\)"),
        ({"alpha": np.nan}, "alpha must lie"),
        ({"l1_ratio": 2}, r"l1_ratio must lie in \[0, 1\]"),
        ({"alpha": 1, "fixed_coef": [1, 1]}, "no coefficient to penalise"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        fit(BernsteinSurvival(), **params)


@pytest.mark.parametrize("estimator", STEPS, ids=repr)
@pytest.mark.parametrize(("l1_ratio", "strata"), [(0, None), (0.5, 0), (1, None)])
def test_a_step_model_meets_the_optimality_conditions(estimator, l1_ratio, strata):
    X, y = simulate(150, 20, exact=0.3)
    X[:, 0] = X[:, 0] > 0
    model = fit(estimator, X, y, alpha=0.05, l1_ratio=l1_ratio, strata=strata)
    Z = X[:, 1:] if strata == 0 else X

    def log_likelihood(move):
        """Of the steps themselves, from the predicted curves."""
        moved = X.copy()
        moved[:, -Z.shape[1] + column] += move / model.coef_[column]
        ends = np.r_[y["left"] * np.where(y["left"] == y["right"], 1 - 1e-9, 1), y["right"]]
        curves = model.predict_survival_function(moved, times=np.minimum(ends, 1e9))
        left, right = map(np.diag, np.hsplit(curves, 2))
        chance = left - right * np.isfinite(y["right"])
        if estimator.model == "ph":  # an exact time has Cox's form
            chance = np.where(
                y["left"] == y["right"], np.log(left / np.fmax(right, 1e-300)) * right, chance
            )
        return np.log(chance).mean()

    column, zero = np.abs(model.coef_).argmax(), model.coef_ == 0
    slopes = np.array([log_likelihood(1e-5 * z) - log_likelihood(-1e-5 * z) for z in Z.T]) / 2e-5
    slopes -= 0.05 * (1 - l1_ratio) * model.coef_
    assert_allclose(slopes[~zero], 0.05 * l1_ratio * np.sign(model.coef_[~zero]), atol=1e-5)
    assert (np.abs(slopes[zero]) <= 0.05 * l1_ratio + 1e-5).all()
    assert zero.any() == (l1_ratio > 0)


def test_a_penalised_step_model_is_near_coxnet_on_exact_times():
    X, y = simulate(400, 15, model="ph", exact=1)
    surv = Surv.from_arrays(np.isfinite(y["right"]), y["left"])
    expected = CoxnetSurvivalAnalysis(alphas=[0.05], l1_ratio=0.7).fit(X, surv).coef_[:, 0]
    model = SemiparametricSurvival(alpha=0.05, l1_ratio=0.7).fit(X, y)
    assert_allclose(model.coef_, expected, atol=0.01)


@cases_in_turn([ParametricSurvival("ph"), STEPS[0]], "l1_ratio", [0, 1])
def test_a_wide_fit_warns_and_a_cross_validated_penalty_mends_it(estimator, l1_ratio):
    X, y = simulate(1150, 35, model="ph")
    with pytest.warns(OverfittingWarning, match="40 coefficients .* alpha='cv'"):
        plain = fit(estimator, X[:150], y[:150], variance=None)
    model = fit(estimator, X[:150], y[:150], alpha="cv", l1_ratio=l1_ratio, random_state=0)
    assert model.score(X[150:], y[150:]) > plain.score(X[150:], y[150:]) + 0.2
    assert model.alpha_scores_.index[-1] < model.alpha_ < model.alpha_scores_.index[0]
    at_that_alpha = fit(model, X[:150], y[:150], alpha=model.alpha_)
    assert_allclose(model.coef_, at_that_alpha.coef_, atol=1e-5)


@pytest.mark.parametrize("estimator", [MODELS[0], MODELS[3], STEPS[0]], ids=repr)
def test_a_sparse_lasso_is_the_dense_one(estimator):
    X, y = simulate(200, 20)
    X, weight = X * (np.abs(X) > 1), np.arange(200) % 3
    dense = fit(estimator, X, y, weight, alpha=0.03, l1_ratio=0.9)
    model = fit(dense, sparse.csr_array(X), y, weight)
    for name in ("coef_", "reference_", "feature_importances_"):
        assert_allclose(getattr(model, name), getattr(dense, name), atol=1e-6)
    assert_allclose(model.predict(X), dense.predict(sparse.csc_array(X)), atol=1e-5)
    assert model.score(sparse.csr_array(X), y) == pytest.approx(dense.score(X, y), abs=1e-6)


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.CollinearityWarning")
def test_a_sparse_lasso_is_never_made_dense():
    X, y = simulate(2000, 0)
    X = sparse.hstack([X, sparse.random_array((2000, 10_000), density=0.002, rng=0)])
    tracemalloc.start()
    model = ParametricSurvival("ph", alpha=0.01, l1_ratio=1).fit(X, y)
    model.score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 10
    assert model.coef_[:5].all()


def test_a_missing_value_in_a_sparse_matrix_is_named():
    X, y = simulate(100, 0)
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN or inf \('x2'\).* 7"):
        ParametricSurvival(alpha=0.1, l1_ratio=1).fit(sparse.csr_array(X), y)
