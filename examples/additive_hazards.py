"""How many more deaths a year do the men of Channing House have than the women?"""

import pandas as pd

from sksurv_ic import AdditiveHazardsSurvival, IntervalSurv
from sksurv_ic.datasets import load_channing_house
from sksurv_ic.plotting import SurvivalCurveDisplay

X, months = load_channing_house()
y = IntervalSurv.from_arrays(months["left"] / 12, months["right"] / 12, entry=months["entry"] / 12)

model = AdditiveHazardsSurvival().fit(X, y)
print(model.selection_path_.round(1).to_string(index=False), "\n")
print("Extra deaths per resident and year")
print(model.summary().round(4), "\n")
starts = [model.start_time_, *model.knots_]
for age, hazard in zip(starts, model.baseline_hazards_, strict=True):
    print(f"From age {age:.1f}: {hazard:.3f} deaths per average resident and year")

sexes = pd.DataFrame({"male": [0, 1]})
display = SurvivalCurveDisplay.from_estimator(model, sexes, labels=["Women", "Men"])
display.ax_.set(xlabel="Age", ylabel=f"Alive, of those who reach {model.start_time_:.0f}")
display.figure_.savefig("additive_hazards.png", dpi=100)
