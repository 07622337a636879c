from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import trapezoid
from support import shared_data

from sksurv_ic import datasets
from sksurv_ic.datasets import make_interval_censored

STATED_DIFFERENCES = {
    "breast_cosmesis": ({(0, 18, 26), (1, 34, 34), (1, 48, 48)}, {(0, 19, 26), (1, 48, np.inf)})
}


@pytest.mark.parametrize("name", [name[5:] for name in datasets.__all__ if name[:5] == "load_"])
def test_a_loader_matches_the_validation_copy(name):
    X, y = getattr(datasets, f"load_{name}")()
    expected_X, expected_y, _ = shared_data(name)
    if name == "wilms_tumour":
        expected_X = expected_X.drop(columns=["subcohort", "local_unfavourable", "age"])
    assert list(X.columns) == list(expected_X.columns)

    def rows(X, y):
        return Counter(
            map(tuple, np.column_stack([X, *(y[field] for field in sorted(y.dtype.names))]))
        )

    ours, theirs = rows(X, y), rows(expected_X, expected_y)
    assert (set(ours - theirs), set(theirs - ours)) == STATED_DIFFERENCES.get(name, (set(), set()))


@pytest.mark.parametrize("model", ["po", "ph", "aft"])
@pytest.mark.parametrize("baseline", ["gamma", "two_humped"])
def test_simulated_times_follow_the_truth(model, baseline):
    X, y, truth = make_interval_censored(
        5000,
        model=model,
        baseline=baseline,
        exact=1,
        follow_up=(0, 1e9),
        return_truth=True,
        random_state=0,
    )
    times, high = np.array([1.0, 4.0, 9.0]), X[:, 0] > 0
    observed = (y["left"][high, None] > times).mean(axis=0)
    assert_allclose(observed, truth.survival(X[high], times).mean(axis=0), atol=0.03)
    grid = np.linspace(1, 9, 500)
    lost = -np.diff(truth.survival(X[:2], [1, 9]))[:, 0]
    assert_allclose(trapezoid(truth.density(X[:2], grid), grid), lost, rtol=1e-3)


@pytest.mark.parametrize(("covariates", "levels"), [("guan1", [-1, 1]), ("guan2", [-2, 0, 2])])
@pytest.mark.parametrize("share", [0.25, 0.75])
def test_the_current_status_design_of_the_paper(covariates, levels, share):
    X, y = make_interval_censored(
        5000,
        baseline="exponential",
        covariates=covariates,
        n_visits=1,
        left_censored=share,
        random_state=0,
    )
    assert list(np.unique(X[:, 1])) == levels
    assert (y["left"] == 0).mean() == pytest.approx(share, abs=0.02)


def test_entry_and_the_seed():
    first, second = (make_interval_censored(50, entry=(5, 9), random_state=3)[1] for _ in range(2))
    assert_array_equal(first, second)
    assert len(first) == 50
    assert ((first["entry"] >= 5) & (first["left"] >= first["entry"])).all()


@pytest.mark.parametrize(
    ("name", "in_scipy"),
    [("gamma", stats.gamma(5, scale=2)), ("ages", stats.gamma(6, loc=55, scale=4))],
)
def test_the_gamma_baselines_are_scipys(name, in_scipy):
    baseline = make_interval_censored(baseline=name, return_truth=True, random_state=0)[2].baseline
    times = np.r_[0, np.geomspace(1e-9, 1e9, 300), np.inf]
    assert_allclose(baseline.logsf(times), in_scipy.logsf(times), rtol=1e-14)
    assert_allclose(baseline.logpdf(times[:-1]), in_scipy.logpdf(times[:-1]), rtol=1e-14)
