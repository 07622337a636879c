"""What a fit does beyond plain maximum likelihood is listed, and can be turned off."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import (
    estimators_having,
    estimators_with,
    every_class_and_case,
    fit,
    quick_classes,
    quick_estimators,
    simulate_for,
)

from sksurv_ic import (
    BernsteinSurvival,
    IllnessDeathSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.datasets import make_illness_death, make_interval_censored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def says(model, words):
    return any(words in sentence for sentence in model.adjustments_)


def right_censored(n, scale, seed=0, **options):
    """The first feature marks four subjects and has no effect. The second has 0.7."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.arange(n) < 4, rng.normal(size=n)])
    time = scale * (rng.exponential(size=n) / np.exp(0.7 * X[:, 1])) ** (1 / 1.5)
    time[:4] = np.maximum(time[:4], 2)
    return X, IntervalSurv.from_right_censored(np.minimum(time, 1), time <= 1, **options)


@estimators_with("adjust", among=quick_classes)
def test_every_estimator_lists_its_adjustments_and_a_summary_prints_them(estimator):
    X, y = simulate_for(estimator, 150, random_state=0)
    if hasattr(estimator, "grid"):
        estimator = estimator.set_params(grid=[1, 2, 4])
    model = fit(estimator, X, y, sample_weight=1 + np.arange(150) % 2)
    assert says(model, "sample_weight was read as counts")
    if hasattr(model, "wald_test"):
        printed = " ".join(repr(model.summary()).split())
        assert all(sentence in printed for sentence in model.adjustments_)
    assert not says(model.fit(X, y), "sample_weight")


@pytest.mark.parametrize(
    "estimator", [Turnbull(), SemiparametricSurvival(), ParametricSurvival()], ids=repr
)
def test_an_ordinary_fit_has_no_adjustments(estimator):
    assert estimator.fit(*make_interval_censored(random_state=0)).adjustments_ == []


def whole_years():
    X, y = make_interval_censored(exact=1, random_state=0)
    return X, IntervalSurv.from_right_censored(np.ceil(y["left"]), y["right"] < np.inf)


def with_an_outlier():
    X, y = make_interval_censored(model="ph", random_state=0)
    X[np.flatnonzero(y["right"] == np.inf)[0], 0] = -9999
    return X, y


def late_entry():
    return make_interval_censored(entry=(5, 10), random_state=0)


def an_early_entrant_who_fails():
    left = np.r_[0.5, 0.6, np.linspace(2, 6, 98)]
    entry = np.r_[0.5, 0.6, np.linspace(1.1, 2, 98)]
    return None, IntervalSurv.from_arrays(left, np.r_[1.5, np.inf, left[2:] + 1], entry=entry)


def a_tiny_stratum():
    X, y = make_interval_censored(random_state=0)
    return np.column_stack([X, np.arange(len(X)) < 4]), y


@pytest.mark.parametrize(
    ("estimator", "data", "words"),
    [
        (ParametricSurvival(), whole_years, "rounded to steps of about 1"),
        (ParametricSurvival("ph"), with_an_outlier, "leaves out row"),
        (BernsteinSurvival(), whole_years, "like Firth's"),
        (BernsteinSurvival(), late_entry, "odds at the first entry"),
        (Turnbull(), an_early_entrant_who_fails, "earliest entries are pooled"),
        (ParametricSurvival(strata=2), a_tiny_stratum, "1 of the 2 strata"),
        (MixtureCureSurvival(), late_entry, "Weak priors keep the incidence"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_adjustment_is_named_and_can_be_turned_off(estimator, data, words):
    assert says(estimator.fit(*data()), words)
    assert not says(estimator.set_params(adjust=False).fit(*data()), words)


def test_without_adjustment_the_bernstein_model_of_degree_0_is_the_weibull_maximum():
    X, y = whole_years()
    plain = BernsteinSurvival("ph", degree=0, adjust=False).fit(X, y)
    exact = IntervalSurv.from_arrays(y["left"], y["right"], resolution=0)
    weibull = ParametricSurvival("ph").fit(X, exact)
    assert plain.adjustments_ == []
    assert_allclose(plain.coef_, weibull.coef_, atol=1e-6)


def test_with_few_events_the_bernstein_errors_are_about_coxs():
    for seed in range(40):
        X, y = right_censored(100, 3.5, seed)
        ours, cox = (
            each("ph").fit(X[:, 1:], y) for each in (BernsteinSurvival, SemiparametricSurvival)
        )
        assert 0.75 < ours.standard_errors_[0] / cox.standard_errors_[0] < 1.05


@every_class_and_case(
    estimators_having("wald_test", among=quick_estimators), "design", ["weight", "cluster"]
)
def test_four_exposed_subjects_without_an_event_are_no_finding(estimator, design):
    options = {"weight": np.linspace(0.5, 2, 200)[::-1], "cluster": np.arange(200) % 50}
    X, y = right_censored(200, 2.5, **{design: options[design]})
    if hasattr(estimator, "grid"):
        estimator = estimator.set_params(grid=[0.5, 1])
    table = fit(estimator, X, y).summary()
    p_values = table.filter(like="x0", axis=0)["p_value"].dropna()
    assert p_values.min() > 0.05


def test_one_visit_under_clusters_leaves_a_cure_models_latency_unknown():
    X, y = right_censored(200, 1)
    y = IntervalSurv.from_current_status(1, y["right"] < np.inf, cluster=np.arange(200) % 50)
    assert (MixtureCureSurvival().fit(X[:, 1:], y).standard_errors_ > 2).all()


@estimators_with("wald_test", among=quick_classes)
def test_the_wald_test_gives_the_summarys_answer_also_after_saving(estimator):
    X, y = right_censored(200, 1)
    if hasattr(estimator, "grid"):
        estimator = estimator.set_params(grid=[0.5, 1])
    model = fit(estimator, X, y)
    row = model.summary().filter(like="x0", axis=0).dropna(subset="p_value").iloc[-1]
    part = {"part": "latency"} if hasattr(model, "incidence_coef_") else {}
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.wald_test(0, **part).p_value == pytest.approx(row["p_value"])
        assert each.wald_test().statistic > 0.99 * row["z"] ** 2


def test_where_the_likelihood_is_not_quadratic_a_joint_test_is_the_likelihood_ratios():
    X, y = right_censored(200, 1)
    model = SemiparametricSurvival().fit(X, y)
    assert model.summary().attrs["profile"] == ["x0"]
    assert_allclose(model.wald_test()[:2], model.likelihood_ratio_test(X, y)[:2], rtol=0.01)


@pytest.mark.parametrize("model", ["ph", "po"])
def test_a_free_baseline_that_is_cut_off_before_its_end_gives_no_coefficients(model):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1))
    time = (rng.exponential(size=600) / np.exp(0.7 * x[:, 0])) ** (1 / 1.5)

    def seen_by(cutoff):
        seen = time <= cutoff
        return x[seen], IntervalSurv.from_arrays(time[seen], time[seen], cutoff=cutoff)

    with pytest.raises(ValueError, match=r"shortly before the last one.*ParametricSurvival"):
        SemiparametricSurvival(model).fit(*seen_by(1.3))
    assert says(SemiparametricSurvival(model).fit(*seen_by(12)), "no event comes after")
    free = SemiparametricSurvival(model, adjust=False).fit(*seen_by(1.3))
    assert free.converged_


def test_entry_by_subject_is_refused_in_pairs_and_not_in_herds():
    def fit_clusters(size):
        rng = np.random.default_rng(0)
        cluster, x = np.arange(3000) // size, rng.normal(size=3000)
        hazard = rng.gamma(2, 0.5, 3000)[cluster] * np.exp(0.7 * x)
        time, entry = rng.exponential(1 / hazard) ** (1 / 1.5), rng.uniform(0, 1.5, 3000)
        seen = time > entry
        y = IntervalSurv.from_arrays(
            time[seen], time[seen], entry=entry[seen], cluster=cluster[seen]
        )
        return ParametricSurvival("ph", frailty="gamma", frailty_entry="subject").fit(
            x[seen, None], y
        )

    with pytest.raises(ValueError, match=r"biases the coefficient of .x0.*frailty_entry='cluster'"):
        fit_clusters(2)
    herds = fit_clusters(50)
    assert abs(herds.coef_[0] - 0.7) < 2 * herds.standard_errors_[0]


def test_an_illness_death_fit_does_not_depend_on_how_its_rows_are_counted():
    X, y = make_illness_death(120, n_visits=2, random_state=12)
    count = np.random.default_rng(12).integers(1, 4, 120)
    rows = np.repeat(np.arange(120), count)[::-1]
    counted = IllnessDeathSurvival().fit(X, y, sample_weight=count)
    repeated = IllnessDeathSurvival().fit(X.iloc[rows], y[rows])
    assert counted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-8)
    assert counted.degree_["ill_dead"] <= count @ (y["dead"] & (y["right"] < np.inf))


def test_two_features_that_place_the_only_two_deaths_after_illness_get_the_weak_prior():
    X, y = make_illness_death(120, random_state=0)
    ill_and_dead = np.flatnonzero(y["dead"] & (y["right"] < np.inf))
    rows = np.r_[ill_and_dead[:2].repeat(3), np.flatnonzero(y["right"] == np.inf)]
    model = IllnessDeathSurvival("weibull").fit(X.iloc[rows], y[rows])
    assert np.abs(model.coef_).max() < 20
    assert says(model, "weak prior")
