"""A baseline for each stratum, under shared coefficients."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.model_selection import cross_val_score
from support import (
    all_estimators,
    assert_valid_curves,
    cases_in_turn,
    estimators_with,
    fit,
    fit_once,
    one_of_each_class,
    quick,
    shared_data,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import make_interval_censored
from sksurv_ic.exceptions import CollinearityWarning, SeparationWarning
from sksurv_ic.plotting import SelectionPathDisplay, SurvivalCurveDisplay, TurnbullDisplay

TIMES, INF = np.array([0.5, 1.0, 2.0, 3.0]), np.inf
# A step curve's interval takes several refits at each time.
INTERVAL_TIMES = np.array([0.5, 3.0])
TAKERS = [
    e.set_params(strata="site")
    for e in all_estimators()
    if e.get_params().get("strata", "none") is None
]
QUICK_TAKERS = [quick(estimator) for estimator in TAKERS]
CLASSES = [quick(estimator) for estimator in one_of_each_class(TAKERS)]
takers = estimators_with(among=lambda: CLASSES)
regressions = estimators_with("wald_test", among=lambda: CLASSES)
# This one searches for a degree in each stratum, which the quick settings leave out.
SEARCHING = BernsteinSurvival(strata="site")


def sites(n=300, seed=0, **fields):
    """Three sites with Weibull baselines of their own. The feature x depends on the site."""
    rng = np.random.default_rng(seed)
    site = np.arange(n) % 3
    X = pd.DataFrame({"x": rng.uniform(size=n) + site / 2, "site": np.array(list("abc"))[site]})
    X["z"] = rng.integers(2, size=n)
    level = rng.exponential(size=n) / np.exp(0.5 * X["x"].to_numpy() - 0.3 * X["z"].to_numpy())
    time = (2.0 + site) * level ** (1 / (0.9 + 0.5 * site))
    visits = np.cumsum(rng.uniform(0.3, 1.2, (n, 5)), axis=1)
    left = np.where(visits < time[:, None], visits, 0).max(axis=1)
    right = np.where(visits >= time[:, None], visits, INF).min(axis=1)
    fields = {name: make(left, right, rng) for name, make in fields.items()}
    return X, IntervalSurv.from_arrays(left, right, **fields)


X, y = sites()


def curves(model, X=X):
    return model.predict_survival_function(X, times=TIMES)


def assert_usable(model, X, y):
    assert_valid_curves(model, X, TIMES)
    assert model.converged_
    assert np.isfinite(model.score(X, y))
    assert np.isfinite(model.predict(X)).all()
    if not getattr(model, "alpha", 0):
        rows = pd.concat([X.head(3), X.tail(1)])
        lower, upper = model.predict_survival_interval(rows, INTERVAL_TIMES)
        estimate = model.predict_survival_function(rows, times=INTERVAL_TIMES)
        assert ((lower <= estimate + 1e-9) & (estimate <= upper + 1e-9)).all()


def test_tooth_emergence():
    X, y, reference = shared_data("tooth_emergence")
    for name, estimator in [
        ("npmle_ph_by_girl", SemiparametricSurvival()),
        ("weibull_ph_by_girl", ParametricSurvival("ph")),
    ]:
        model, expected = fit(estimator, X, y, strata="girl"), reference[name]
        assert model.summary()["coef"].to_dict() == pytest.approx(expected["coef"], abs=1e-5)
        assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-4)
    assert_allclose(model.standard_errors_, list(expected["se"].values()), atol=1e-5)


def test_the_weibull_fit_is_the_maximum_of_the_likelihood_as_written():
    site = pd.factorize(X["site"])[0]

    def cost(p):
        def survival(t):
            return np.exp(-((t / np.exp(p[2:5][site])) ** np.exp(p[5:][site])) * risk)

        risk = np.exp(X[["x", "z"]].to_numpy() @ p[:2])
        seen = np.isfinite(y["right"])
        return -np.log(survival(y["left"]) - seen * survival(np.where(seen, y["right"], 1))).sum()

    best = optimize.minimize(cost, np.r_[0, 0, 1, 1, 1, 0, 0, 0], method="BFGS", jac="3-point")
    model = ParametricSurvival("ph", strata="site").fit(X, y)
    assert_allclose(model.coef_, best.x[:2], atol=1e-5)
    assert model.log_likelihood_ == pytest.approx(-best.fun)
    assert model.aic_ == pytest.approx(2 * best.fun + 2 * 8)
    shapes = {site: own["shape"] for site, own in model.baseline_params_.items()}
    assert shapes == pytest.approx(dict(zip("abc", np.exp(best.x[5:]), strict=True)), abs=1e-4)
    assert model.score(X, y) == pytest.approx(-best.fun / len(y))


@estimators_with(among=lambda: [*CLASSES, SEARCHING, AdditiveHazardsSurvival(strata="site")])
def test_without_features_it_is_the_separate_fits(estimator):
    model, total = fit(estimator, X[["site"]], y), 0.0
    for site in "abc":
        alone = fit(estimator, None, y[X["site"] == site], strata=None)
        row, total = pd.DataFrame({"site": [site]}), total + alone.log_likelihood_
        assert_allclose(curves(model, row), curves(alone, None), atol=1e-5)
        bounds = model.predict_survival_interval(row, INTERVAL_TIMES)
        assert_allclose(bounds, alone.predict_survival_interval(None, INTERVAL_TIMES), atol=1e-4)
    assert model.log_likelihood_ == pytest.approx(total)
    assert model.strata_["n"].to_dict() == dict.fromkeys("abc", 100)


@regressions
def test_one_level_is_no_strata(estimator):
    model, plain = (
        fit(estimator, X.assign(site=1), y),
        fit(estimator, X[["x", "z"]], y, strata=None),
    )
    pd.testing.assert_frame_equal(model.summary(), plain.summary(), rtol=1e-5)
    assert_allclose(curves(model, X.assign(site=1)), curves(plain, X[["x", "z"]]), atol=1e-6)
    assert model.feature_importances_[1] == 0


@pytest.mark.parametrize("model", ["ph", "po"])
@pytest.mark.parametrize("change", [("cab", 0.1, 3.0), ("bca", 10.0, -3.0)], ids=str)
def test_step_coefficients_ignore_each_stratum_s_name_clock_and_level(model, change):
    names, speed, shift = change
    own, other = (X["site"] == "b").to_numpy(), y.copy()
    for end in ("left", "right"):
        other[end][own] *= speed
    moved = X.assign(site=X["site"].map(dict(zip("abc", names, strict=True))))
    moved["x"] += shift * own
    estimator = SemiparametricSurvival(model, strata="site")
    expected = fit_once(estimator, X, y).summary()
    pd.testing.assert_frame_equal(fit(estimator, moved, other).summary(), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("estimator", "variance"),
    [
        (SemiparametricSurvival(), "profile"),
        (SemiparametricSurvival(), "bootstrap"),
        (ParametricSurvival("ph"), "profile"),
        (ParametricSurvival("ph"), "bootstrap"),
        (AdditiveHazardsSurvival(n_pieces=2), "profile"),
    ],
    ids=repr,
)
def test_the_variances_agree(estimator, variance):
    two_sites = X["site"] != "c"
    features = X[two_sites]
    target = y[two_sites]
    model = fit(estimator, features, target, strata="site", n_bootstrap=40, random_state=0)
    other = fit(model, features, target, variance=variance)
    assert_allclose(other.standard_errors_, model.standard_errors_, rtol=0.35)
    assert_usable(other, features, target)


@estimators_with("likelihood_ratio_test", among=lambda: CLASSES)
def test_the_likelihood_ratio_test_is_near_wald_s(estimator):
    model = fit_once(estimator, X, y)
    ratio, wald = model.likelihood_ratio_test(X, y, ["z"]), model.wald_test(["z"])
    assert ratio.statistic == pytest.approx(wald.statistic, rel=0.25, abs=0.3)


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@cases_in_turn(
    QUICK_TAKERS,
    "field",
    {
        "entry": {"entry": lambda left, right, rng: left * rng.choice([0, 0.5], len(left))},
        "cutoff": {
            "cutoff": lambda left, right, rng: (
                np.minimum(right, left + 2) + rng.exponential(3, len(left))
            )
        },
        "clusters": {"cluster": lambda left, right, rng: rng.integers(40, size=len(left))},
        "strata as clusters": {"cluster": lambda left, right, rng: np.arange(len(left)) % 3},
    },
)
def test_each_field_of_y(estimator, field):
    X, y = sites(**field)
    if "cutoff" in field and "cutoff" not in estimator._fields:
        with pytest.raises(ValueError, match="For cutoff, see"):
            fit(estimator, X, y)
        return
    assert_usable(fit(estimator, X, y), X, y)


def test_doubly_censored_times():
    windows = IntervalSurv.from_doubly_censored(
        0 * y["left"], 0 * y["left"] + 1e-4, y["left"], y["right"]
    )
    one, other = (ParametricSurvival(strata="site").fit(X, each) for each in (y, windows))
    assert_allclose(curves(one), curves(other), atol=0.01)


@takers
def test_weights_are_frequencies(estimator):
    weight = np.random.default_rng(0).integers(3, size=len(y))
    rows = np.repeat(np.arange(len(y)), weight)
    weighted = fit(estimator, X, y, weight, variance=None)
    repeated = fit(estimator, X.iloc[rows], y[rows], variance=None)
    assert_allclose(curves(weighted), curves(repeated), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@cases_in_turn(
    [
        # The cure model comes first, since it refuses a stratum without an event.
        *sorted(CLASSES, key=lambda each: not isinstance(each, MixtureCureSurvival)),
        SEARCHING,
        BernsteinSurvival("aft", strata="site"),
        ParametricSurvival("po", strata="site"),
    ],
    "ends",
    {
        "a handful": ([0.7, 1.3, 2, 0], [0.7, 1.9, INF, 3]),
        "no event": ([1, 2, 3], [INF] * 3),
        "one interval": ([1], [2]),
        "one time": ([1.5], [1.5]),
        "no survivor": ([0, 0], [1, 2]),
    },
)
def test_a_small_stratum_gets_valid_curves_and_spoils_no_other(estimator, ends):
    left, right = ends
    more = pd.concat([X, X.head(len(left)).assign(site="d")], ignore_index=True)
    longer = IntervalSurv.from_arrays(np.r_[y["left"], left], np.r_[y["right"], right])
    model = fit(estimator, more, longer)
    assert_usable(model, more, longer)
    assert_allclose(curves(model), curves(fit_once(estimator, X, y)), atol=0.05)
    if min(right) == INF:
        assert (curves(model, more.tail(3))[:, :2] > 0.7).all()


@pytest.mark.parametrize("estimator", [ParametricSurvival(), BernsteinSurvival("aft")], ids=repr)
@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
def test_two_events_that_the_coefficients_could_place_exactly_do_not_decide_them(estimator):
    plain = fit(estimator, X, y, strata="site")
    more = pd.concat([X, pd.DataFrame({"x": [0.0, 1.0], "site": "d", "z": 0})], ignore_index=True)
    times = np.exp([0.0, plain.coef_[0] + plain.standard_errors_[0] / 2])
    longer = IntervalSurv.from_arrays(np.r_[y["left"], times], np.r_[y["right"], times])
    model = fit(plain, more, longer)
    assert_usable(model, more, longer)
    pd.testing.assert_frame_equal(model.summary(), plain.summary(), atol=0.01)


# The base class reads the strata. These are a regression and a curve without features.
@pytest.mark.parametrize(
    "estimator", [ParametricSurvival(strata="site"), Turnbull(strata="site")], ids=repr
)
def test_unseen_and_missing_strata_are_refused(estimator):
    model, site = fit(estimator, X, y, 1.0 * (X["site"] != "c")), X["site"].where(X.index != 4)
    with pytest.raises(ValueError, match=r"saw no row of the stratum.*2, 5"):
        model.predict(X)
    with pytest.raises(ValueError, match="saw no row of the stratum"):
        model.score(X.assign(site="new"), y)
    with pytest.raises(ValueError, match=r"'site' is missing.*4"):
        fit(estimator, X.assign(site=site), y)
    with pytest.raises(ValueError, match="strata holds 'ward'"):
        fit(estimator, X, y, strata="ward")


@pytest.mark.parametrize(
    ("convert", "strata"),
    [
        (lambda X: pl.DataFrame(X.to_dict("list")), "site"),
        (lambda X: X.astype({"site": pd.CategoricalDtype(list("dcba"))}), ["site"]),
        (lambda X: X.to_numpy(), 1),
        (lambda X: X.assign(site=X["site"].map(ord)).to_numpy(), -2),
        (lambda X: sparse.csr_array(X.assign(site=X["site"].map(ord) - 97).to_numpy()), [1]),
        (lambda X: X.assign(site=X["site"] == "a", ward=X["site"] == "b"), ["ward", "site"]),
    ],
)
@pytest.mark.parametrize("estimator", [SemiparametricSurvival(), Turnbull()], ids=repr)
def test_any_container(estimator, convert, strata):
    # Without keep_data, Turnbull would compute the bounds of its medians before it is saved.
    model = fit(estimator, convert(X), y, strata=strata, keep_data=isinstance(estimator, Turnbull))
    model = pickle.loads(pickle.dumps(model))
    plain = fit_once(clone(estimator).set_params(strata="site"), X, y)
    assert_allclose(curves(model, convert(X)), curves(plain), 1e-6)


@regressions
def test_a_feature_that_is_constant_within_strata_is_collinear(estimator):
    with pytest.warns(CollinearityWarning, match="size"):
        model = fit(estimator, X.assign(size=X["site"].map({"a": 0.1, "b": 7.0, "c": 2.2})), y)
    plain = fit_once(estimator, X, y).coef_
    assert_allclose(model.coef_, np.insert(plain, plain.shape[-1], 0, axis=-1), atol=1e-6)


@pytest.mark.parametrize("estimator", [SemiparametricSurvival(), BernsteinSurvival()], ids=repr)
def test_separation(estimator):
    spared = X.assign(spared=(y["right"] == INF) & (X.index % 2 == 0))
    with pytest.warns(SeparationWarning, match="spared"):
        assert_usable(fit(estimator, spared, y, strata="site"), spared, y)


@pytest.mark.parametrize(
    "estimator", [ParametricSurvival("ph"), BernsteinSurvival(degree=2)], ids=repr
)
def test_penalties(estimator):
    estimator = clone(estimator).set_params(strata="site", l1_ratio=1.0)
    path, plain = estimator.penalty_path(X, y, alphas=4, eps=1e-3), fit(estimator, X, y)
    coefs = path.coefs.to_numpy()
    assert not coefs[0].any()
    assert_allclose(coefs[-1], plain.coef_, atol=0.05)
    assert_usable(model := fit(estimator, X, y, alpha=path.alphas[1]), X, y)
    assert_allclose(model.coef_, coefs[1], atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"fixed_coef": [0.5, -0.3]}, {"tau": 8.0}, {"degree": 3}, {"selection": "bic"}]
)
def test_the_bernstein_options(options):
    model = fit(BernsteinSurvival("ph", strata="site", **options), X, y)
    assert_usable(model, X, y)
    weibull = fit_once(ParametricSurvival("ph", strata="site"), X, y)
    assert_allclose(model.coef_, weibull.coef_, atol=0.2)


@regressions
def test_matched_pairs_are_refused(estimator):
    with pytest.raises(ValueError, match=r"so few events each.*cluster="):
        fit(estimator, X.assign(site=X.index // 2), y)


def test_curves_alone_take_any_number_of_small_strata():
    pairs = X.assign(site=X.index // 2)
    assert_valid_curves(Turnbull(strata="site").fit(pairs, y), pairs, TIMES)


def test_a_bias_of_half_a_standard_error_is_refused_unless_the_plain_fit_is_asked_for():
    X, y = sites(3000)
    X = X.assign(site=X.index % 120)
    with pytest.raises(ValueError, match=r"about 1\d% too large.*frailty"):
        SemiparametricSurvival(strata="site").fit(X, y)
    assert SemiparametricSurvival(strata="site", adjust=False).fit(X, y).converged_


def test_the_risk_is_minus_the_restricted_mean():
    model = ParametricSurvival(strata="site").fit(X, y)
    times = np.linspace(0, model.unique_times_[-1], 2000)
    means = np.trapezoid(model.predict_survival_function(X, times=times), times)
    assert_allclose(model.predict(X), -means, rtol=1e-3)


def test_a_refit_forgets_the_strata_and_cross_validation_prefers_them():
    model = ParametricSurvival("ph", strata="site").fit(X, y)
    with_strata = cross_val_score(model, X, y, cv=2).mean()
    model.set_params(strata=None).fit(X[["x", "z"]], y)
    assert not hasattr(model, "strata_")
    assert with_strata > cross_val_score(model, X[["x", "z"]], y, cv=2).mean()


def test_feature_selectors_do_not_take_one_column_for_another():
    model, numbers = ParametricSurvival(strata=1), X.assign(site=X["site"].map(ord))
    for selector in (RFE(model), RFECV(model, cv=2)):
        with pytest.raises(ValueError, match="RFE cannot keep track of strata"):
            selector.fit(numbers, y)
    for table in (numbers, numbers.to_numpy()):
        with pytest.raises(ValueError, match="importance_getter='feature_importances_'"):
            SelectFromModel(model).fit_transform(table, y)
    selector = SelectFromModel(model, threshold=0.01, importance_getter="feature_importances_")
    assert list(selector.fit(numbers, y).get_feature_names_out()) == ["x", "z"]


def test_the_plots():
    model = Turnbull(strata="site").fit(X, y)
    assert_array_equal(
        TurnbullDisplay.from_estimator(model, stratum="b").support, model.support_["b"]
    )
    assert len(SurvivalCurveDisplay.from_estimator(model, X.head(3), times=[1, 2]).lines_) == 3
    with pytest.raises(ValueError, match="stratum must be 'a', 'b', 'c'"):
        TurnbullDisplay.from_estimator(model, stratum="d")
    model = fit_once(SEARCHING, X, y)
    assert (
        SelectionPathDisplay.from_estimator(model, stratum="c").path is model.selection_path_["c"]
    )


@pytest.mark.parametrize("method", ["score", "permutation"])
def test_the_log_rank_test_sums_over_strata(method):
    found = logrank_test(y, X["z"], strata=X["site"], method=method)
    own = [
        logrank_test(y[X["site"] == s], X["z"][X["site"] == s], method=method).groups.iloc[0]
        for s in "abc"
    ]
    variance = sum((each["score"] / each["z"]) ** 2 for each in own)
    assert found.statistic == pytest.approx(sum(each["score"] for each in own) ** 2 / variance)


def test_strata_too_large_to_factor_reach_the_same_maximum():
    _, y = make_interval_censored(24_000, exact=0.3, random_state=0)
    site = np.arange(len(y)) % 3
    model = Turnbull(strata=0).fit(site[:, None], y)
    alone = [Turnbull().fit(None, y[site == k]).log_likelihood_ for k in range(3)]
    assert model.log_likelihood_ == pytest.approx(sum(alone), abs=1e-4)
