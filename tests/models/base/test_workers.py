"""Results do not depend on the workers, and whatever goes to a worker survives the journey.

A worker process takes seconds to start, and joblib then keeps it. So every test that needs one is
in this file. Other tests of `n_jobs` use threads.
"""

import pickle

import pytest
from distributed import Client, LocalCluster, get_task_stream
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TIMES, X, assert_same_fit, estimators_with, fit, fit_once, quick_classes, y

import sksurv_ic as ic
from sksurv_ic._utils.tasks import workers_for_search
from sksurv_ic.datasets import load_hiv_denmark, make_cure

WORK = {
    "degree search": lambda: fit(ic.BernsteinSurvival()).selection_path_["log_likelihood"],
    "sieve search": lambda: fit(
        ic.AdditiveHazardsSurvival(range(1, 4), selection="cv", random_state=0)
    ).selection_path_["cv"],
    "bootstrap": lambda: (
        fit(ic.ParametricSurvival(variance="bootstrap", n_bootstrap=6, random_state=0)).covariance_
    ),
    "grid search": lambda: (
        GridSearchCV(ic.BernsteinSurvival(), {"model": ["po", "ph"]}, cv=2)
        .fit(X, y)
        .cv_results_["mean_test_score"]
    ),
}


def test_dask_gives_the_serial_results():
    serial = {name: work() for name, work in WORK.items()}
    # The worker lives in this process, but tasks and results are serialised to reach it by TCP.
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster):
        for name, work in WORK.items():
            with get_task_stream() as tasks, parallel_config(backend="dask"):
                assert_allclose(work(), serial[name], rtol=1e-9, err_msg=name)
            assert tasks.data, name


@estimators_with("wald_test", among=quick_classes)
def test_the_bootstrap_does_not_depend_on_n_jobs(estimator):
    one, two = (
        fit(estimator, variance="bootstrap", n_bootstrap=3, random_state=0, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    assert_allclose(two.coef_, one.coef_, rtol=1e-10)
    assert_allclose(two.covariance_, one.covariance_, rtol=1e-8)
    lower, upper = two.predict_survival_interval(X[:1], [2.0])
    assert 0 < lower < upper < 1


def test_imputation_is_close_to_the_likelihood_for_narrow_windows_whatever_n_jobs():
    X, y = make_cure(300, origin_window=0.2, random_state=0)
    exact = ic.MixtureCureSurvival().fit(X, y).summary()
    imputing = ic.MixtureCureSurvival(method="imputation", random_state=0)
    one, two = (fit(imputing, X, y, n_jobs=n).summary() for n in (1, 2))
    assert_allclose(one, two)
    assert_allclose(one[["coef", "se"]], exact[["coef", "se"]], rtol=0.03)


def test_a_search_gets_workers_only_if_it_is_long(monkeypatch):
    assert workers_for_search(2, 500, range(17)) == 1
    assert workers_for_search(2, 100_000, range(17)) == 2
    monkeypatch.setattr("sksurv_ic._utils.tasks._MIN_PARALLEL_COST", 0)
    two_chains = range(1, 13)
    for estimator in (
        ic.BernsteinSurvival(),
        ic.AdditiveHazardsSurvival(),
        ic.BernsteinSurvival(degree=two_chains),
        ic.AdditiveHazardsSurvival(two_chains),
    ):
        assert_same_fit(fit_once(estimator), fit(estimator, n_jobs=2), X, TIMES, 1e-10)


def test_a_parallel_search_equals_a_serial_one_and_unwraps():
    X, y = load_hiv_denmark()
    pipe = make_pipeline(StandardScaler(), "passthrough", ic.BernsteinSurvival(degree=2))
    grid = {"bernsteinsurvival__model": ["po", "ph", "aft"]}
    serial, parallel = (GridSearchCV(pipe, grid, cv=2, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_allclose(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])
    model, scaled = ic.unwrap(parallel, X)
    assert isinstance(model, ic.BernsteinSurvival)
    assert_array_equal(model.predict(scaled), parallel.predict(X))


def test_an_ensembles_members_come_back_whole_from_its_workers():
    def interval(model):
        return model.predict_survival_interval(X[:1], [2.0])

    def reloaded(ensemble):
        return pickle.loads(pickle.dumps(ensemble)).named_estimators_["step"]

    members = [("step", ic.SemiparametricSurvival()), ("smooth", ic.ParametricSurvival())]
    model = ic.SurvivalEnsemble(members, cv=2, n_jobs=2).fit(X, y)
    expected = interval(fit_once(ic.SemiparametricSurvival()))
    assert_allclose(interval(model.named_estimators_["step"]), expected)
    with pytest.raises(ValueError, match="keep_data=True"):
        interval(reloaded(model))
    assert_allclose(interval(reloaded(model.set_params(keep_data=True))), expected)
