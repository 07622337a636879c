import numpy as np
import pytest
from numpy.testing import assert_allclose
from sksurv.compare import compare_survival
from sksurv.util import Surv
from support import load_mable_cosmesis

from sksurv_ic import IntervalSurv, SemiparametricSurvival
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import load_channing_house, make_interval_censored

X, y = make_interval_censored(300, model="ph", coef=[0.2], exact=0.2, random_state=0)
GROUP = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]


def test_the_figures_of_the_interval_package():
    X, y = load_mable_cosmesis()
    sun = logrank_test(y, X["chemo"], scores="sun")
    assert sun.groups["z"][1] == pytest.approx(2.6684, abs=1e-4)
    assert logrank_test(y, X["chemo"]).statistic == pytest.approx(7.8749, abs=1e-4)


def test_suns_scores_are_observed_minus_expected_for_right_censored_times():
    right_censored = Surv.from_arrays(np.isfinite(y["right"]), np.ceil(y["left"]) + 1)
    table = compare_survival(right_censored, GROUP, return_stats=True)[2]
    test = logrank_test(right_censored, GROUP, scores="sun")
    assert test.df == 2
    assert_allclose(test.groups["score"], table["statistic"], atol=1e-6)


@pytest.mark.parametrize("scores", ["finkelstein", "sun"])
def test_weights_are_repeated_rows_and_labels_do_not_matter(scores):
    weight = np.arange(300) % 3
    rows = np.repeat(np.arange(300), weight)
    relabelled = np.array([label[::-1] for label in GROUP])
    weighted = logrank_test(y, GROUP, scores=scores, sample_weight=weight)
    repeated = logrank_test(y[rows], relabelled[rows], scores=scores)
    assert weighted.statistic == pytest.approx(repeated.statistic, rel=1e-6)


def test_entry_times_and_clusters_are_honoured():
    X, y = load_channing_house()
    test = logrank_test(y, X["male"])
    # The test is the score test of the model that takes whole months as intervals.
    months = IntervalSurv.from_arrays(
        y["left"] - 1e-3 * (y["left"] == y["right"]), y["right"], entry=y["entry"]
    )
    assert test.statistic == pytest.approx(
        SemiparametricSurvival().fit(X, months).wald_test().statistic, rel=0.02
    )
    rows = np.repeat(np.arange(len(y)), 3)
    copies = IntervalSurv.from_arrays(
        y["left"][rows], y["right"][rows], entry=y["entry"][rows], cluster=rows
    )
    assert logrank_test(copies, X["male"][rows]).statistic == pytest.approx(test.statistic, 0.2)
    with pytest.raises(ValueError, match="does not hold with entry times"):
        logrank_test(y, X["male"], scores="sun")


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (np.zeros(300), "it holds 1"),
        (np.arange(300), "it holds 300"),
        ([None, *GROUP[1:]], "group is missing in row 0"),
        (GROUP[1:], "differ in length"),
    ],
)
def test_bad_groups_are_refused(group, message):
    with pytest.raises(ValueError, match=message):
        logrank_test(y, group)
