"""Progress through scikit-learn's callbacks."""

from collections import Counter

import pytest
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.model_selection import GridSearchCV
from support import X, y

from sksurv_ic import AdditiveHazardsSurvival, BernsteinSurvival, BoostedSurvival


class StepCounter:
    def __init__(self, stop=False):
        self.steps, self.stop = Counter(), stop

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
            BernsteinSurvival(degree=[1, 2], variance="bootstrap", n_bootstrap=3, n_jobs=2),
            {"search": 2, "bootstrap": 3},
        ),
        (AdditiveHazardsSurvival([1, 2], selection="cv"), {"search": 2, "cross-validation": 5}),
        (BoostedSurvival(n_estimators=12, early_stopping=False), {"boosting": 12}),
    ],
)
def test_each_step_is_reported_once_and_nothing_is_printed(model, steps, capsys):
    counter = StepCounter()
    clone(model).set_callbacks(counter).fit(X, y)
    assert steps.items() <= counter.steps.items()
    assert capsys.readouterr() == ("", "")


def test_a_callback_can_stop_boosting():
    model = BoostedSurvival(n_estimators=500, early_stopping=False)
    assert model.set_callbacks(StepCounter(stop=True)).fit(X, y).n_iter_ == 1


def test_a_progress_bar_reaches_inside_a_search(capsys):
    model = BernsteinSurvival(variance="bootstrap", n_bootstrap=2)
    GridSearchCV(model, {"degree": [1]}, cv=2).set_callbacks(ProgressBar()).fit(X, y)
    assert "bootstrap" in capsys.readouterr().out
