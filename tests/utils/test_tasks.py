"""Progress through scikit-learn's callbacks."""

from collections import Counter

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from support import X, y

from sksurv_ic import AdditiveHazardsSurvival, BernsteinSurvival, BoostedSurvival
from sksurv_ic.metrics import log_likelihood_scorer


class StepCounter:
    """A callback that counts the steps of each loop, and can ask to stop after every one."""

    def __init__(self, stop=False):
        self.steps = Counter()
        self.stop = stop

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        if context.task_name == "step":
            self.steps[context.parent.task_name] += 1
        return self.stop


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (
            BernsteinSurvival(degree=range(12), variance="bootstrap", n_bootstrap=3, n_jobs=2),
            {"search": 2, "bootstrap": 3},
        ),
        (
            AdditiveHazardsSurvival(range(1, 13), selection="cv"),
            {"search": 2, "cross-validation": 5},
        ),
        (BoostedSurvival(n_estimators=12, early_stopping=False), {"boosting": 12}),
    ],
)
def test_each_step_is_reported_once_and_nothing_is_printed(model, steps, capsys):
    counter = StepCounter()
    with parallel_config("threading"):
        clone(model).set_callbacks(counter).fit(X, y)
    assert steps.items() <= counter.steps.items()
    assert capsys.readouterr() == ("", "")


def test_a_callback_can_stop_boosting():
    model = BoostedSurvival(n_estimators=500, early_stopping=False)
    assert model.set_callbacks(StepCounter(stop=True)).fit(X, y).n_iter_ == 1


def test_a_stop_while_the_trees_are_counted_grows_no_more():
    counter = StepCounter(stop=True)
    BoostedSurvival(random_state=0).set_callbacks(counter).fit(X, y)
    assert counter.steps == {"early stopping": 1}


def test_a_callback_can_stop_the_bootstrap():
    model = BernsteinSurvival(degree=1, variance="bootstrap", n_jobs=2)
    with (
        pytest.warns(ConvergenceWarning, match="bootstrap after 2 of 200"),
        parallel_config("threading"),
    ):
        model.set_callbacks(StepCounter(stop=True)).fit(X, y)


def test_a_monitor_scores_each_tree_with_the_weights():
    monitor = ScoringMonitor(scoring={"score": log_likelihood_scorer})
    weight = np.arange(150) % 3
    model = BoostedSurvival(n_estimators=5, early_stopping=False).set_callbacks(monitor)
    model.fit(X, y, weight)
    final_score, *scores_by_tree = (row["score"] for row in monitor.get_logs().data)
    assert (np.diff(scores_by_tree) > 0).tolist() == [True] * 4
    assert final_score == model.score(X, y, weight)


def test_a_progress_bar_reaches_inside_a_search(capsys):
    model = BernsteinSurvival(variance="bootstrap", n_bootstrap=2)
    GridSearchCV(model, {"degree": [1]}, cv=2).set_callbacks(ProgressBar()).fit(X, y)
    assert "bootstrap" in capsys.readouterr().out
