"""Displays of curves, coefficients, selection and calibration, on the shipped data."""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import train_test_split

from sksurv_ic import BernsteinSurvival, SampledCohortSurvival
from sksurv_ic.datasets import load_breast_cosmesis, load_mgus, make_interval_censored
from sksurv_ic.plotting import (
    CalibrationDisplay,
    CoefficientDisplay,
    CumulativeIncidenceDisplay,
    ProportionalityDisplay,
    SelectionPathDisplay,
    SurvivalCurveDisplay,
    TurnbullDisplay,
)

figure, axes = plt.subplots(2, 4, figsize=(17, 8), layout="constrained")
axes = axes.ravel()

X, y = load_breast_cosmesis()
model, women = BernsteinSurvival("ph").fit(X, y), pd.DataFrame({"chemo": [0, 1]})
SurvivalCurveDisplay.from_estimator(model, women, band=True, ax=axes[0])
for chemo, label in enumerate(["Radiotherapy alone", "With chemotherapy"]):
    TurnbullDisplay.from_target(y[X["chemo"] == chemo], label=label, ax=axes[1])
ProportionalityDisplay.from_target(y, X["chemo"], ax=axes[2:4])

X, y = load_mgus()
X = X.dropna(axis=1)
model = SampledCohortSurvival().fit(X, y)
CumulativeIncidenceDisplay.from_estimator(model, X[:1], causes=["Progression", "Death"], ax=axes[4])
CoefficientDisplay.from_estimator(model, ax=axes[5])

X, y = make_interval_censored(4000, baseline="two_humped", random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
model = BernsteinSurvival().fit(X_train, y_train)
SelectionPathDisplay.from_estimator(model, ax=axes[6])
CalibrationDisplay.from_estimator(model, X_test, y_test, ax=axes[7])

figure.savefig("plots.png", dpi=100)
print("Saved plots.png")
