"""The plot of one feature's effect."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import X, y

from sksurv_ic import CompetingRisksSurvival, ParametricSurvival, Turnbull
from sksurv_ic.datasets import make_competing_visits
from sksurv_ic.plotting import FeatureEffectDisplay

TRIAL = pd.DataFrame({"age": 60 + 10 * X[:, 0], "arm": np.where(X[:, 1] > 0, "drug", "control")})


def draw(*arguments, **options):
    return FeatureEffectDisplay.from_estimator(*arguments, ax=Figure().subplots(), **options)


def test_an_interaction_is_drawn_as_curves_or_as_points():
    # The default variance would check each point's interval against its profile likelihood.
    model = ParametricSurvival("ph", formula="arm * ns(age, 2)", variance="hessian").fit(TRIAL, y)
    curves = draw(model, TRIAL, "age", by="arm", reference=55)
    assert [line.get_label() for line in curves.lines_] == ["arm = control", "arm = drug"]
    ages, ratios = curves.lines_[1].get_data()
    expected = model.contrast({"arm": "drug", "age": ages}, {"age": 55})
    assert_allclose(ratios, expected["exp_coef"])
    assert curves.ax_.get_ylabel() == "Hazard ratio against age = 55"

    points = draw(model, TRIAL, "arm", by="age")
    assert [label.get_text() for label in points.ax_.get_xticklabels()] == ["control", "drug"]
    assert [line.get_ydata()[0] for line in points.lines_] == [1, 1, 1]


def test_a_pipeline_is_drawn_in_the_users_units_with_a_curve_for_each_cause():
    features, target = make_competing_visits(100, random_state=0)
    pipeline = make_pipeline(StandardScaler(), CompetingRisksSurvival("weibull"))
    display = draw(pipeline.fit(10 * features, target), 10 * features, 1, values=[5], reference=0)
    assert [line.get_label() for line in display.lines_] == ["Cause 1", "Cause 2"]
    slopes = pipeline[-1].coef_[:, 1] / pipeline[0].scale_[1]
    assert_allclose(display.table["coef"], 5 * slopes)


def test_a_model_without_coefficients_is_refused():
    with pytest.raises(ValueError, match="Turnbull has no coefficients"):
        draw(Turnbull().fit(None, y), X, 0)
