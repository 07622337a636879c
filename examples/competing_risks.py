"""Two competing causes that are found at visits, in a simulated trial. Some causes are unknown."""

import matplotlib.pyplot as plt

from sksurv_ic import CompetingRisksSurvival
from sksurv_ic.compare import standardized_incidence
from sksurv_ic.datasets import make_competing_visits
from sksurv_ic.plotting import CumulativeIncidenceDisplay, StateProbabilityDisplay

X, y = make_competing_visits(unknown=0.1, random_state=0)
model = CompetingRisksSurvival().fit(X, y)
print(model.summary().round(3))
print(standardized_incidence(model, X, "arm", [0, 1], [4]).round(3).to_string(index=False))

arms = X[["arm"]].drop_duplicates().sort_values("arm")
steps = CompetingRisksSurvival("step", strata="arm").fit(X[["arm"]], y)
figure, axes = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
CumulativeIncidenceDisplay.from_estimator(model, arms.assign(x=0.0), ax=axes[0])
CumulativeIncidenceDisplay.from_estimator(steps, arms, level=None, ax=axes[1])
StateProbabilityDisplay.from_estimator(model, X, ax=axes[2])
figure.savefig("competing_risks.png", dpi=100)
