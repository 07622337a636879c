"""A simulated trial with a scan every four months, from the table of visits to the results."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from sksurv_ic import BernsteinSurvival, IntervalSurv, Turnbull
from sksurv_ic import plotting as plot
from sksurv_ic.compare import logrank_test, standardized_restricted_mean

visits = pd.read_csv(Path(__file__).parent / "data" / "trial_visits.csv")
columns = "patient", "month", "progressed"
X, y = IntervalSurv.from_visits(*columns, visits, features=["arm", "age", "stage"])

curves, arms = Turnbull(strata="arm").fit(X, y), X.drop_duplicates("arm").sort_values("arm")
lower, upper = curves.predict_quantile_interval(arms)
medians = {"median": curves.predict_quantile(arms), "lower": lower, "upper": upper}
print(pd.DataFrame(medians, arms["arm"]).round(1))
print(f"Stratified log-rank p = {logrank_test(y, X['arm'], strata=X['stage']).p_value:.4f}")

model = BernsteinSurvival("ph", formula="arm + stage + I(age / 10)").fit(X, y)
print(model.summary().round(3), model.proportionality_test(X, y).round(3), sep="\n")
means = standardized_restricted_mean(model, X, "arm", ["placebo", "treated"], 24)
print(means.round(3).to_string(index=False))

figure, axes = plt.subplots(2, 2, figsize=(12, 8), layout="constrained")
options = {"labels": arms["arm"], "risk": True, "ax": axes[0, 0]}
plot.SurvivalCurveDisplay.from_estimator(curves, arms, **options).add_at_risk(y, X["arm"].values)
plot.CoefficientDisplay.from_estimator(model, ratio=True, ax=axes[0, 1])
plot.FitDisplay.from_estimator(model, X, y, X["arm"], ax=axes[1, 0])
plot.ResidualDisplay.from_estimator(model, X, y, feature="age", ax=axes[1, 1])
figure.savefig("trial.png", dpi=100)
