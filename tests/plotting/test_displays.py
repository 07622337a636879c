import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import X, adapt, estimators_with, fit, quick_classes, y

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    BoostedSurvival,
    CompetingRisksSurvival,
    GroupedTimeSurvival,
    IntervalSurv,
    SampledCohortSurvival,
    Turnbull,
    plotting,
)
from sksurv_ic.datasets import make_competing_risks, make_competing_visits, make_split_plot
from sksurv_ic.metrics import calibration_table


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@estimators_with(among=quick_classes)
def test_survival_curves_and_their_bounds(estimator):
    estimator, y = adapt(estimator)
    pipe = make_pipeline(StandardScaler(), estimator).fit(X, y)
    display = plotting.SurvivalCurveDisplay.from_estimator(pipe, X[:2], times=[2, 1], color="red")
    expected = pipe.predict_survival_function(X[:2], times=[1, 2])
    assert_allclose([line.get_ydata() for line in display.lines_], expected)
    assert len(display.ax_.collections) == 2 * hasattr(estimator, "predict_survival_interval")


def test_curves_are_named_by_the_columns_that_differ():
    model = fit(BernsteinSurvival(alpha=0.1), pd.DataFrame(X, columns=["dose", "age"]))
    rows = pd.DataFrame({"dose": [0, 1.5], "age": 0})
    display = plotting.SurvivalCurveDisplay.from_estimator(model, rows)
    assert [line.get_label() for line in display.lines_] == ["dose = 0", "dose = 1.5"]


def test_turnbulls_undetermined_regions():
    y = IntervalSurv.from_arrays([0, 2, 3, 6], [1, 2, 5, np.inf])
    boxes = [box.get_bbox().bounds for box in plotting.TurnbullDisplay.from_target(y).regions_]
    assert_allclose(boxes, [(0, 0.75, 1, 0.25), (3, 0.25, 2, 0.25)], atol=1e-6)


def test_cumulative_incidence():
    X, y = make_competing_risks(200, random_state=0)
    model = SampledCohortSurvival().fit(X, y)
    display = plotting.CumulativeIncidenceDisplay.from_estimator(model, X[:2])
    expected = model.predict_cumulative_incidence(X[:2], display.times).reshape(4, -1)
    assert_allclose([line.get_ydata() for line in display.lines_], expected)
    assert display.lines_[1].get_label() == "Cause 2, Row 0"


def test_a_smooth_incidence_stays_smooth_when_it_is_drawn_again():
    model = CompetingRisksSurvival(degree=0).fit(
        None, make_competing_visits(100, random_state=0)[1]
    )
    display = plotting.CumulativeIncidenceDisplay.from_estimator(model, level=None)
    assert display.plot().lines_[0].get_drawstyle() == "default"


def test_a_calibration_label_is_shown_as_written():
    display = plotting.CalibrationDisplay.from_estimator(
        fit(BernsteinSurvival()), X, y, label="$a$"
    )
    assert display.lines_[0].get_label().startswith(r"\$a\$")


@pytest.mark.parametrize("estimator", [BernsteinSurvival(), AdditiveHazardsSurvival()], ids=repr)
def test_the_selection_path_marks_the_choice(estimator):
    model = fit(estimator)
    display = plotting.SelectionPathDisplay.from_estimator(model)
    size = getattr(model, "degree_", None) or model.n_pieces_
    assert_allclose(display.chosen_.get_offsets(), [[size, model.log_likelihood_]])


@estimators_with("wald_test", among=lambda: [BernsteinSurvival(alpha=0.1), GroupedTimeSurvival()])
def test_coefficients(estimator):
    model = fit(estimator, *make_split_plot(random_state=0))
    display = plotting.CoefficientDisplay.from_estimator(model)
    assert_allclose(display.points_.get_xdata(), model.summary()["coef"])
    largest = plotting.CoefficientDisplay.from_estimator(model, max_features=1).points_
    assert_allclose(np.abs(largest.get_xdata()), model.summary()["coef"].abs().max())


def test_calibration():
    model = fit(BernsteinSurvival())
    display = plotting.CalibrationDisplay.from_estimator(model, X, y, horizons=[2], n_groups=3)
    table = calibration_table(y, model.predict_survival_function(X), horizons=[2], n_groups=3)
    assert_allclose(display.lines_[0].get_xydata(), table[["predicted", "observed"]])


def test_proportionality_by_hand():
    y = IntervalSurv.from_arrays([0, 1, 0, 1], [1, np.inf] * 2, count=[1, 1, 3, 1])
    lines = plotting.ProportionalityDisplay.from_target(y, list("aabb")).lines_
    expected = np.log([1, np.log(2), 3, np.log(4)])
    assert_allclose([line.get_ydata()[0] for line in lines], expected, atol=1e-6)


def test_refusals():
    with pytest.raises(ValueError, match="BoostedSurvival has no coefficients"):
        plotting.CoefficientDisplay.from_estimator(fit(BoostedSurvival(), None))
    with pytest.raises(ValueError, match="a picture takes 100"):
        plotting.SurvivalCurveDisplay.from_estimator(fit(Turnbull()), X)
    with pytest.raises(ValueError, match="groups has 150 values"):
        plotting.ProportionalityDisplay.from_target(y, X[:, 0])


def test_drawing_without_matplotlib_asks_for_it(monkeypatch):
    # test_layout.py checks that the package can be imported without it.
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="Plots need matplotlib"):
        plotting.TurnbullDisplay.from_target(y)


def test_risks_with_the_numbers_at_risk():
    y = IntervalSurv.from_arrays(
        [1, 2, 3, 2], [2, 2, None, 4], entry=[0, 0, 0, 1.5], count=[1, 2, 3, 4]
    )
    model = fit(BernsteinSurvival())
    display = plotting.SurvivalCurveDisplay.from_estimator(model, X[:1], times=[1, 2], risk=True)
    assert_allclose(display.lines_[0].get_ydata(), 1 - display.survival[0])
    table = display.add_at_risk(y, list("aabb"), times=[1, 2, 3]).at_risk_
    assert table.to_numpy().tolist() == [[3, 2, 0], [3, 7, 3]]


def test_a_forest_plot_shows_ratios_and_names_as_they_are():
    model = fit(BernsteinSurvival("ph"), pd.DataFrame(X, columns=[r"$\nonsense{$", "_b"]))
    display = plotting.CoefficientDisplay.from_estimator(model, ratio=True)
    display.figure_.canvas.draw()  # math text would fail here
    assert_allclose(display.points_.get_xdata(), np.exp(model.coef_))
    assert (display.ax_.get_xscale(), display.ax_.get_xlabel()) == ("log", "Hazard ratio")
    with pytest.raises(ValueError, match="no ratios"):
        plotting.CoefficientDisplay.from_estimator(fit(AdditiveHazardsSurvival()), ratio=True)


def test_residuals_and_fitted_curves():
    model, groups = fit(BernsteinSurvival()), np.where(X[:, 0] > 0, "_high", "$low^$")
    points = plotting.ResidualDisplay.from_estimator(model, X, y, feature=1).points_
    assert_allclose(points.get_xydata().T, [X[:, 1], model.residuals(X, y)])
    display = plotting.FitDisplay.from_estimator(model, X, y, groups)
    display.figure_.canvas.draw()
    times, mean = display.lines_[1].get_data()
    assert_allclose(mean, model.predict_survival_function(X[X[:, 0] > 0], times=times).mean(axis=0))
    assert len(display.ax_.get_legend().get_texts()) == 3
