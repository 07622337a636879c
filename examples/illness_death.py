"""A simulated cohort in which people die between visits, and what ignoring that would say."""

import pandas as pd

from sksurv_ic import BernsteinSurvival, IllnessDeathSurvival
from sksurv_ic.datasets import make_illness_death
from sksurv_ic.plotting import StateProbabilityDisplay

X, y, truth = make_illness_death(2000, return_truth=True, random_state=0)
model = IllnessDeathSurvival().fit(X, y)
print(model.summary().round(3))

death_as_censoring = BernsteinSurvival("ph").fit(X, y[["left", "right"]])
risks = {
    "true": truth.incidence(X[:200], [5])[:, 0],
    "illness-death": model.predict_cumulative_incidence(X[:200], [5])[:, 0],
    "death as censoring": 1 - death_as_censoring.predict_survival_function(X[:200], times=[5]),
}
print("Risk of the illness by time 5:", {name: f"{own.mean():.0%}" for name, own in risks.items()})

arms = pd.DataFrame({"arm": [0, 1], "x": 0.0})
years = model.predict_time_in_states(arms, horizon=5, start=1)
print("Mean time from 1 to 5", pd.DataFrame(years, columns=["healthy", "ill", "dead"]), sep="\n")
StateProbabilityDisplay.from_estimator(model, X).figure_.savefig("illness_death.png", dpi=100)
