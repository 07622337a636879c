import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from support import interval_estimators, quick

from sksurv_ic import IntervalSurv, ParametricSurvival
from sksurv_ic.datasets import make_interval_censored
from sksurv_ic.model_selection import ClusterKFold, cross_val_curves

X, plain = make_interval_censored(900, model="ph", coef=[1.5, -1], exact=0.3, random_state=0)
CLUSTER = np.array([f"site {row % 40}" for row in range(900)])
y = IntervalSurv.from_arrays(plain["left"], plain["right"], cluster=CLUSTER)


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "random_state": 0}])
def test_no_cluster_is_split(options):
    folds = list(ClusterKFold(4, **options).split(X, y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(900))
    assert not any(set(CLUSTER[train]) & set(CLUSTER[test]) for train, test in folds)
    with pytest.raises(ValueError, match="no cluster field"):
        ClusterKFold().split(X, plain)


def test_one_search_chooses_among_the_estimators():
    candidates = [quick(each) for each in interval_estimators() if "cluster" in each._fields]
    for candidate in candidates:
        if hasattr(candidate, "variance"):
            candidate.set_params(variance=None)
    search = GridSearchCV(Pipeline([("model", candidates[0])]), {"model": candidates})
    search.set_params(cv=ClusterKFold(2), error_score="raise").fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_["model"].model == "ph"


def test_held_out_curves_take_a_word_that_a_fold_has_not_seen():
    table = pd.DataFrame({"x": X[:, 0], "site": ["rare", *["north", "south"] * 449, "north"]})
    with warnings.catch_warnings(action="ignore"):
        curves = cross_val_curves(ParametricSurvival(), table, plain, [1.0, 2.0], cv=2)
    assert ((curves > 0) & (curves < 1)).all()
